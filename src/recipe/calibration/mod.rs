//! A camera's calibration: where each pixel of the rectified image lies in the raw one.

mod file;
mod info;
mod ini;
mod lens;
mod plausibility;
mod url;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use self::info::{CalibrationError, CameraInfo};
use self::lens::Lens;
use crate::base::limits::SOURCE_SIDE;
use crate::params::{read_text, shortened};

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
    ///
    /// # Errors
    /// If the camera is not calibrated, or the numbers are ones that no camera has.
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
        let lens = Lens::new(&info)?;
        plausibility::check_view(&info, &lens)?;
        Ok(Self(Arc::new(Checked { info, lens: Some(lens), origin })))
    }

    /// Reads a calibration file, from a path, a `file://` URL or a `package://` URL.
    ///
    /// # Errors
    /// If the file cannot be read or is in none of the known formats, and as [`new`](Self::new).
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
        let mut low = size.map(f64::from);
        let mut high = [0.0_f64; 2];
        for point in outline.map(|point| self.point_to_raw(point)) {
            for axis in 0..2 {
                let clipped = point[axis].clamp(0.0, size[axis].into());
                low[axis] = low[axis].min(clipped);
                high[axis] = high[axis].max(clipped);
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

/// Calibrations by their `camera_info_url`. Each file is read once, so a recipe that is made again with the same
/// value has the same numbers, whatever has become of the files.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CalibrationFiles(pub BTreeMap<String, Calibration>);

impl CalibrationFiles {
    pub(crate) fn read(&mut self, url: &str) -> Result<Calibration, CalibrationError> {
        if !self.0.contains_key(url) {
            self.0.insert(url.into(), Calibration::read(url)?);
        }
        Ok(self.0[url].clone())
    }
}
