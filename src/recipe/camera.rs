//! The steps that belong to a camera, and not to the model.

use super::calibration::CalibrationFiles;
use super::options::{CameraSettings, RecipeOptions};
use crate::base::limits::SOURCE_SIDE;
use crate::frame::Encoding;
use crate::params::ParameterError;

/// Float samples are kept within this, so that no sum becomes infinite or NaN.
pub(crate) const FLOAT_LIMIT: f32 = 16_777_216.0;

impl Default for CameraSettings {
    fn default() -> Self {
        Self::unchecked(&RecipeOptions::default(), None)
    }
}

impl CameraSettings {
    /// Takes the camera's part of `options`, and reads the file that `camera_info_url` names.
    ///
    /// # Errors
    /// The first of those parameters that is invalid.
    pub fn new(options: &RecipeOptions) -> Result<Self, ParameterError> {
        Self::with_files(options, &mut CalibrationFiles::default())
    }

    pub(crate) fn with_files(options: &RecipeOptions, files: &mut CalibrationFiles) -> Result<Self, ParameterError> {
        let unusable = |error| ParameterError::new("camera_info_url", format!("is unusable: {error}"));
        let calibration = match options.camera_info_url.trim() {
            "" => None,
            url => Some(files.read(url).map_err(unusable)?),
        };
        let settings = Self::unchecked(options, calibration);
        settings.check()?;
        Ok(settings)
    }

    /// Whether the frames cannot be converted without their `camera_info`.
    pub fn needs_camera_info(&self) -> bool {
        self.rectify && self.calibration.is_none()
    }

    /// Whether `input_encoding` says that the frames are depth.
    pub(crate) fn is_depth(&self) -> bool {
        self.input_encoding.is_some_and(Encoding::is_depth)
    }

    /// These settings for a frame of this encoding. Levels and gains mean nothing to depth, and may be another camera's.
    pub(crate) fn for_encoding(&self, encoding: Encoding) -> Self {
        if encoding.is_depth() {
            return Self { input_range: None, input_percentiles: None, white_balance: [1.0; 3], ..self.clone() };
        }
        self.clone()
    }

    /// The range that a plan is made for. With `input_percentiles`, each frame brings its own in place of this one.
    pub(crate) fn planned_range(&self) -> Option<[f64; 2]> {
        if self.input_percentiles.is_some() { Some([0.0, 1.0]) } else { self.input_range }
    }

    /// The sample that becomes 255 in a 16-bit frame, unless there is an `input_range`.
    pub(crate) fn brightest_sample(&self) -> u32 {
        if self.input_bits == 0 { u16::MAX.into() } else { (1 << self.input_bits) - 1 }
    }

    pub(crate) fn check(&self) -> Result<(), ParameterError> {
        let refuse = |name, problem: &str| Err(ParameterError::new(name, problem));
        self.crop.map_or(Ok(()), check_crop)?;
        if self.input_bits > 16 {
            return refuse("input_bits", "must be 16 at most");
        }
        if let Some(range) = self.input_range
            && !is_usable_range(range)
        {
            let problem = format!("is {range:?}: give a low value and then a higher one, both within {FLOAT_LIMIT}");
            return refuse("input_range", &problem);
        }
        if let Some(percentiles @ [low, high]) = self.input_percentiles {
            if !(0.0 <= low && low < high && high <= 100.0) {
                let problem =
                    format!("is {percentiles:?}: give a low percentile and then a higher one, such as [1, 99]");
                return refuse("input_percentiles", &problem);
            }
            if self.input_range.is_some() || self.white_balance != [1.0; 3] {
                return refuse("input_percentiles", "cannot be used with `input_range` or `white_balance`: remove one");
            }
        }
        if !(1e-9..=1.0).contains(&self.depth_scale) {
            let problem =
                format!("is {}: give the metres for each unit, such as 0.001 for millimetres", self.depth_scale);
            return refuse("depth_scale", &problem);
        }
        if !self.white_balance.iter().all(|&gain| gain > 0.0 && gain <= 255.0) {
            return refuse(
                "white_balance",
                &format!("is {:?}: each gain must be above 0, and 255 at most", self.white_balance),
            );
        }
        if self.tile_size.is_some_and(|size| size.contains(&0)) {
            return refuse("tile_size", "has no area: give [width, height], or [] for no tiles");
        }
        if !(0.0..1.0).contains(&self.tile_overlap) {
            return refuse("tile_overlap", &format!("is {}: give a fraction below 1, such as 0.2", self.tile_overlap));
        }
        Ok(())
    }
}

pub(crate) fn check_crop(crop @ [_, _, width, height]: [u32; 4]) -> Result<(), ParameterError> {
    if width == 0 || height == 0 {
        return Err(ParameterError::new("crop", "has no area: give [x, y, width, height], or [] for no crop"));
    }
    if crop.iter().any(|&number| number > SOURCE_SIDE) {
        return Err(ParameterError::new(
            "crop",
            format!("is {crop:?}, and no frame is over {SOURCE_SIDE} pixels a side"),
        ));
    }
    Ok(())
}

fn is_usable_range(range: [f64; 2]) -> bool {
    let [low, high] = range.map(|value| value as f32);
    -FLOAT_LIMIT <= low && low < high && high <= FLOAT_LIMIT && (high - low).is_normal()
}
