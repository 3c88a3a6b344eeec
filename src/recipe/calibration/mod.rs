//! A camera's calibration: where each pixel of the rectified image lies in the raw one.

mod cache;
mod file;
mod ini;
mod lens;
mod plausibility;
mod url;

use std::sync::Arc;

pub use self::cache::CalibrationFiles;
use self::lens::{Family, Lens};
use crate::base::limits::SOURCE_SIDE;
use crate::params::{read_text, shortened};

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
    fn bins(&self) -> [u32; 2] {
        self.binning.map(|factor| factor.max(1))
    }

    fn region(&self) -> [u32; 4] {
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
pub struct CalibrationError(String);

/// A checked [`CameraInfo`], which is cheap to clone.
#[derive(Clone, Debug)]
pub struct Calibration(Arc<Checked>);

#[derive(Debug)]
struct Checked {
    info: CameraInfo,
    /// Nothing, if frames pass through as they are.
    lens: Option<Lens>,
    /// Where the frame starts in the binned image of the whole sensor.
    origin: [u32; 2],
}

impl PartialEq for Calibration {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.info() == other.info()
    }
}

impl Calibration {
    /// Checks that frames can be rectified by `info`.
    pub fn new(info: CameraInfo) -> Result<Self, CalibrationError> {
        Self::checked(info).map_err(CalibrationError)
    }

    fn checked(info: CameraInfo) -> Result<Self, String> {
        let [x, y, width, height] = info.region();
        let sensor = format!("{}x{}", info.width, info.height);
        if info.k[0] == 0.0 {
            return Err(
                "its K is zero, so the camera is not calibrated: calibrate it, and give the driver that file".into()
            );
        }
        if !info.k.iter().chain(&info.r).chain(&info.p).chain(&info.d).all(|number| number.is_finite()) {
            return Err("it holds a number that is not finite: calibrate the camera again".into());
        }
        if x.saturating_add(width) > info.width || y.saturating_add(height) > info.height {
            return Err(format!("its ROI {:?} reaches outside the {sensor} sensor: fix the camera driver", info.roi));
        }
        if !info.frame_size().iter().all(|side| (2..=SOURCE_SIDE).contains(side)) {
            return Err(format!(
                "its size {sensor}, after binning and ROI, is not within 2 to {SOURCE_SIDE} pixels a side"
            ));
        }
        let [across, down] = info.bins();
        let origin = [x / across, y / down];
        if !info.has_distortion() {
            return Ok(Self(Arc::new(Checked { info, lens: None, origin })));
        }
        plausibility::check_matrices(&info)?;
        let lens = Some(Lens::new(&info)?);
        let calibration = Self(Arc::new(Checked { info, lens, origin }));
        plausibility::check_view(&calibration)?;
        Ok(calibration)
    }

    /// Reads a calibration file, from a path, a `file://` URL or a `package://` URL.
    pub fn read(url: &str) -> Result<Self, CalibrationError> {
        let read = || {
            let text = read_text(&url::resolve(url)?).map_err(|problem| format!("it {problem}"))?;
            Self::checked(file::parse(&text)?)
        };
        read().map_err(|cause| CalibrationError(format!("{}: {cause}", shortened(url))))
    }

    /// The numbers that it was made from.
    pub fn info(&self) -> &CameraInfo {
        &self.0.info
    }

    /// Where a point of the rectified image lies in the raw frame. Pixel (0, 0) spans 0..1, as box corners do.
    pub fn point_to_raw(&self, [x, y]: [f64; 2]) -> [f64; 2] {
        let [left, top] = self.origin().map(|start| f64::from(start) - 0.5);
        let [x, y] = self.on_sensor([x + left, y + top]);
        [x - left, y - top]
    }

    /// The smallest box `[x1, y1, x2, y2]` in the raw frame around this one, whose edges the lens bends.
    pub fn box_to_raw(&self, [x1, y1, x2, y2]: [f64; 4]) -> [f64; 4] {
        const STEPS: u32 = 32;
        let outline = (0..=STEPS).map(|step| f64::from(step) / f64::from(STEPS)).flat_map(|along| {
            let (x, y) = (x1 + (x2 - x1) * along, y1 + (y2 - y1) * along);
            [[x, y1], [x, y2], [x1, y], [x2, y]]
        });
        let size = self.info().frame_size();
        let (mut low, mut high) = (size.map(f64::from), [0.0_f64; 2]);
        for point in outline.map(|point| self.point_to_raw(point)) {
            for axis in 0..2 {
                let clipped = point[axis].clamp(0.0, size[axis].into());
                (low[axis], high[axis]) = (low[axis].min(clipped), high[axis].max(clipped));
            }
        }
        [low[0], low[1], high[0], high[1]]
    }

    /// Where the frame starts in the binned image of the whole sensor.
    pub(crate) fn origin(&self) -> [u32; 2] {
        self.0.origin
    }

    /// From a rectified position to a raw one, both between pixel centres in the binned image of the whole sensor.
    #[inline]
    pub(crate) fn on_sensor(&self, rectified: [f64; 2]) -> [f64; 2] {
        self.0.lens.as_ref().map_or(rectified, |lens| lens.distort(rectified))
    }
}
