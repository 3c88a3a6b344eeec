//! The numbers of a calibration.

/// The fields of a `sensor_msgs/CameraInfo`, unchecked. Matrices are row-major.
#[derive(Clone, Debug, Default, PartialEq)]
#[allow(missing_docs, reason = "the message documents them")]
pub struct CameraInfo {
    pub width: u32,
    pub height: u32,
    pub distortion_model: String,
    pub d: Vec<f64>,
    pub k: [f64; 9],
    pub r: [f64; 9],
    pub p: [f64; 12],
    /// Along x and y. 0 means 1.
    pub binning: [u32; 2],
    /// `[x, y, width, height]` on the sensor, or zeroes for all of it.
    pub roi: [u32; 4],
}

impl CameraInfo {
    pub(super) fn bins(&self) -> [u32; 2] {
        self.binning.map(|factor| factor.max(1))
    }

    pub(super) fn region(&self) -> [u32; 4] {
        if self.roi == [0; 4] { [0, 0, self.width, self.height] } else { self.roi }
    }

    /// The width and height of the frames that this describes.
    pub fn frame_size(&self) -> [u32; 2] {
        let ([_, _, width, height], [across, down]) = (self.region(), self.bins());
        [width / across, height / down]
    }

    /// image_geometry leaves a frame as it is when D is all zero, whatever R and P say.
    pub(crate) fn has_distortion(&self) -> bool {
        self.d.iter().any(|&coefficient| coefficient != 0.0)
    }

    /// Whether it is a fisheye, is turned or has another projection, so that a D of zeroes does not mean "rectified".
    pub(crate) fn asks_for_more_than_distortion(&self) -> bool {
        let Self { k, r, p, .. } = self;
        let is_fisheye = Family::named(&self.distortion_model) == Some(Family::Fisheye);
        let is_turned = [1, 2, 3, 5, 6, 7].iter().any(|&n| r[n].abs() > 1e-4);
        let has_other_projection = p[0] != 0.0 && (0..6).any(|n| (k[n] - p[n / 3 * 4 + n % 3]).abs() > 0.5);
        is_fisheye || is_turned || has_other_projection
    }

    /// Refuses frames of any other size than this describes.
    pub(crate) fn check_frame_size(&self, size @ [width, height]: [u32; 2]) -> Result<(), CalibrationError> {
        match self.frame_size() {
            described if described == size => Ok(()),
            [wide, high] => Err(CalibrationError(format!(
                "it describes {wide}x{high} frames, but these are {width}x{height}: calibrate at this size, or have the \
                 driver state its binning and ROI"
            ))),
        }
    }
}

/// Why a calibration cannot be used.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct CalibrationError(pub(super) String);

/// Which of OpenCV's two lens models a name stands for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Family {
    Polynomial,
    Fisheye,
}

impl Family {
    pub fn named(name: &str) -> Option<Self> {
        match name.trim().to_ascii_lowercase().replace([' ', '-'], "_").as_str() {
            "plumb_bob" | "rational_polynomial" | "radtan" | "radial_tangential" | "brown_conrady" => {
                Some(Self::Polynomial)
            }
            "equidistant" | "fisheye" | "equi" | "kannala_brandt" | "kannala_brandt4" => Some(Self::Fisheye),
            _ => None,
        }
    }
}
