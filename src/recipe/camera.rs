//! The steps that belong to a camera, and not to the model.

use super::{Calibration, CalibrationFiles, Flip, JpegDecoder, RecipeOptions, Rotation, YuvMatrix};
use crate::base::limits::SOURCE_SIDE;
use crate::frame::Encoding;
use crate::params::ParameterError;

/// Float samples are kept within this, so that no sum becomes infinite or NaN.
pub(crate) const FLOAT_LIMIT: f32 = 16_777_216.0;

/// The parameters that are about a camera, and not about the model or the batch.
pub(crate) const CAMERA_PARAMETERS: &[&str] = &[
    "image_transport",
    "input_reliability",
    "input_encoding",
    "input_bits",
    "yuv_matrix",
    "jpeg_decoder",
    "input_range",
    "white_balance",
    "rectify",
    "camera_info_url",
    "crop",
    "tile_size",
    "tile_overlap",
    "tile_full_frame",
    "rotate",
    "flip",
];

/// How one camera's frames become the upright pictures that a recipe then resizes.
///
/// A [`Recipe`](super::Recipe) holds the settings for every camera. An entry of a batch can have its own. The fields
/// mean what those of the same name in [`RecipeOptions`] do.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "RecipeOptions documents them")]
pub struct CameraSettings {
    pub crop: Option<[u32; 4]>,
    pub input_encoding: Option<Encoding>,
    pub input_bits: u32,
    pub yuv_matrix: YuvMatrix,
    pub jpeg_decoder: JpegDecoder,
    pub input_range: Option<[f64; 2]>,
    pub white_balance: [f64; 3],
    pub rectify: bool,
    /// What `camera_info_url` holds. Where there is none, an entry must bring its own in order to be rectified.
    pub calibration: Option<Calibration>,
    pub tile_size: Option<[u32; 2]>,
    pub tile_overlap: f64,
    pub tile_full_frame: bool,
    pub rotate: Rotation,
    pub flip: Flip,
}

impl Default for CameraSettings {
    fn default() -> Self {
        Self::without_calibration(&RecipeOptions::default())
    }
}

impl CameraSettings {
    /// Checks the camera's part of `options`, and reads the file that `camera_info_url` names.
    pub fn new(options: &RecipeOptions) -> Result<Self, ParameterError> {
        Self::with_files(options, &mut CalibrationFiles::default())
    }

    pub(crate) fn with_files(options: &RecipeOptions, files: &mut CalibrationFiles) -> Result<Self, ParameterError> {
        let unusable = |error| ParameterError::new("camera_info_url", format!("is unusable: {error}"));
        let calibration = match options.camera_info_url.trim() {
            "" => None,
            url => Some(files.read(url).map_err(unusable)?),
        };
        let settings = Self { calibration, ..Self::without_calibration(options) };
        settings.check().map(|()| settings)
    }

    fn without_calibration(options: &RecipeOptions) -> Self {
        Self {
            crop: options.crop,
            input_encoding: options.input_encoding,
            input_bits: options.input_bits,
            yuv_matrix: options.yuv_matrix,
            jpeg_decoder: options.jpeg_decoder,
            input_range: options.input_range,
            white_balance: options.white_balance,
            rectify: options.rectify,
            calibration: None,
            tile_size: options.tile_size,
            tile_overlap: options.tile_overlap,
            tile_full_frame: options.tile_full_frame,
            rotate: options.rotate,
            flip: options.flip,
        }
    }

    /// Whether the frames cannot be converted without their `camera_info`.
    pub fn needs_camera_info(&self) -> bool {
        self.rectify && self.calibration.is_none()
    }

    /// The sample that becomes 255 in a 16-bit frame, unless there is an `input_range`.
    pub(crate) fn brightest_sample(&self) -> u32 {
        if self.input_bits == 0 { u16::MAX.into() } else { (1 << self.input_bits) - 1 }
    }

    pub(crate) fn check(&self) -> Result<(), ParameterError> {
        let is_usable_range = |[low, high]: [f64; 2]| {
            let [low, high] = [low as f32, high as f32];
            -FLOAT_LIMIT <= low && low < high && high <= FLOAT_LIMIT && (high - low).is_normal()
        };
        let (name, problem) = if self.crop.is_some_and(|[_, _, width, height]| width == 0 || height == 0) {
            ("crop", "has no area: give [x, y, width, height], or [] for no crop".into())
        } else if let Some(crop) = self.crop.filter(|crop| crop.iter().any(|&number| number > SOURCE_SIDE)) {
            ("crop", format!("is {crop:?}, and no frame is over {SOURCE_SIDE} pixels a side"))
        } else if self.input_bits > 16 {
            ("input_bits", "must be 16 at most".into())
        } else if let Some(range) = self.input_range.filter(|&range| !is_usable_range(range)) {
            ("input_range", format!("is {range:?}: give a low value and then a higher one, both within {FLOAT_LIMIT}"))
        } else if !self.white_balance.iter().all(|&gain| gain > 0.0 && gain <= 255.0) {
            ("white_balance", format!("is {:?}: each gain must be above 0, and 255 at most", self.white_balance))
        } else if self.tile_size.is_some_and(|size| size.contains(&0)) {
            ("tile_size", "has no area: give [width, height], or [] for no tiles".into())
        } else if !(0.0..1.0).contains(&self.tile_overlap) {
            ("tile_overlap", format!("is {}: give a fraction below 1, such as 0.2", self.tile_overlap))
        } else {
            return Ok(());
        };
        Err(ParameterError::new(name, problem))
    }
}
