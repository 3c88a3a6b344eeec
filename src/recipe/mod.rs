//! What a model wants its input to be.

mod calibration;
mod camera;
mod choices;
mod lists;
mod normalization;
mod options;
mod pad_value;

use std::fmt;
use std::sync::Arc;

pub use calibration::{Calibration, CalibrationError, CalibrationFiles, CameraInfo};
pub use camera::CameraSettings;
pub(crate) use camera::{CAMERA_PARAMETERS, FLOAT_LIMIT};
pub use choices::*;
pub(crate) use normalization::Normalization;
pub use options::RecipeOptions;
pub use pad_value::PadValue;

use crate::base::limits;
use crate::frame::Encoding;
use crate::params::{self, LoadError, Node, ParameterError, Parameters, Source};

/// A model's preprocessing, valid by construction and cheap to clone.
///
/// The steps, in order: decode the colours, apply `input_range` and `white_balance`, rectify, crop or tile, rotate, flip,
/// turn grey, resize, crop the centre, pad, normalise, quantise.
#[derive(Clone, Debug, PartialEq)]
pub struct Recipe {
    options: Arc<RecipeOptions>,
    camera: Arc<CameraSettings>,
    /// Empty, unless the cameras of a batch have settings of their own.
    rig: Arc<[CameraSettings]>,
    pub(crate) normalization: Normalization,
}

impl Recipe {
    /// Checks `options`, each by itself and against each other, and reads the file that `camera_info_url` names.
    pub fn new(options: RecipeOptions) -> Result<Self, ParameterError> {
        Self::with_files(options, &mut CalibrationFiles::default())
    }

    pub(crate) fn with_files(options: RecipeOptions, files: &mut CalibrationFiles) -> Result<Self, ParameterError> {
        options.check_ranges()?;
        if options.color_order.channels() == 1 && !options.pad_value.is_gray() {
            return Err(ParameterError::new("pad_value", "has 3 values, but `color_order: gray` has 1: give one"));
        }
        if options.resize_mode == ResizeMode::ShortestEdge && options.center_crop && options.center_crop_size.is_some()
        {
            return Err(ParameterError::new("center_crop_size", "and `center_crop` both give a crop: set only one"));
        }
        if options.resize_mode == ResizeMode::Letterbox && options.size_multiple > options.width.min(options.height) {
            return Err(ParameterError::new("size_multiple", "does not fit in `width` and `height`: lower it"));
        }
        let recipe = Self {
            camera: Arc::new(CameraSettings::with_files(&options, files)?),
            rig: Arc::default(),
            normalization: Normalization::new(&options)?,
            options: Arc::new(options),
        };
        if let Some([width, height]) = recipe.fixed_size()
            && !recipe.fits(1, [width, height])
        {
            let limit = limits::TENSOR_BYTES >> 30;
            let problem = format!("and `height` give {width}x{height}, past the limit of {limit} GiB for a tensor");
            return Err(ParameterError::new("width", problem));
        }
        if recipe.fixed_size().is_some_and(|size| !recipe.fits(recipe.options.batch_size as usize, size)) {
            let problem = format!("makes a tensor past the limit of {} GiB: lower it", limits::TENSOR_BYTES >> 30);
            return Err(ParameterError::new("batch_size", problem));
        }
        Ok(recipe)
    }

    /// The recipe for a rig. Each batch must then have one frame, or `None`, for each of these cameras in turn.
    pub fn with_cameras(self, cameras: impl IntoIterator<Item = CameraSettings>) -> Self {
        Self { rig: cameras.into_iter().collect(), ..self }
    }

    /// The same recipe, with this `input_encoding` for every camera.
    pub fn with_input_encoding(mut self, input_encoding: Option<Encoding>) -> Self {
        Arc::make_mut(&mut self.options).input_encoding = input_encoding;
        Arc::make_mut(&mut self.camera).input_encoding = input_encoding;
        Arc::make_mut(&mut self.rig).iter_mut().for_each(|camera| camera.input_encoding = input_encoding);
        self
    }

    /// One of the built-in [presets](params::PRESETS).
    pub fn preset(name: &str) -> Result<Self, LoadError> {
        let options = params::load(&[Source::Preset(name.into())], Node::Named("/"), &mut drop)?;
        Self::new(options).map_err(|error| LoadError { origin: name.into(), problem: error.to_string() })
    }

    /// The parameters.
    pub fn options(&self) -> &RecipeOptions {
        &self.options
    }

    /// The settings of every camera that has none of its own.
    pub fn camera(&self) -> CameraSettings {
        (*self.camera).clone()
    }

    /// The cameras that [`with_cameras`](Self::with_cameras) was given.
    pub fn cameras(&self) -> &[CameraSettings] {
        &self.rig
    }

    /// The settings for the frame at this place in a batch.
    pub fn camera_at(&self, index: usize) -> &CameraSettings {
        self.rig.get(index).unwrap_or(&self.camera)
    }

    /// Whether the two make the same of a frame with given camera settings.
    pub(crate) fn has_options_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.options, &other.options) || self.options == other.options
    }

    /// The tensor's width and height, unless they follow the source.
    pub fn fixed_size(&self) -> Option<[u32; 2]> {
        self.options.fixed_size()
    }

    /// The most entries that one call may give, in all its tensors.
    pub fn most_entries(&self) -> usize {
        if self.options.batch_size == 0 { limits::BATCH } else { limits::ENTRIES }
    }

    /// Whether a tensor of this many entries of this size is within the limit.
    pub(crate) fn fits(&self, entries: usize, [width, height]: [u32; 2]) -> bool {
        let pixel_bytes = self.options.color_order.channels() * self.options.dtype.size();
        (entries * pixel_bytes) as u128 * u128::from(width) * u128::from(height) <= limits::TENSOR_BYTES.into()
    }

    /// What is valid here, but probably not meant.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.warnings_of_tensor();
        warnings.extend(self.unused_calibration());
        warnings
    }

    /// The warning for a calibration file that no frame is rectified by.
    pub(crate) fn unused_calibration(&self) -> Option<String> {
        let cameras = if self.rig.is_empty() { std::slice::from_ref(&*self.camera) } else { &self.rig };
        let is_used = |calibration| cameras.iter().any(|it| it.rectify && it.calibration.as_ref() == Some(calibration));
        let is_unused = cameras.iter().filter_map(|camera| camera.calibration.as_ref()).any(|it| !is_used(it));
        is_unused.then(|| "`camera_info_url` is set, but the frames stay distorted without `rectify: true`".into())
    }

    /// The other warnings.
    pub(crate) fn warnings_of_tensor(&self) -> Vec<String> {
        let RecipeOptions { resize_mode, center_crop, shortest_edge, width, height, .. } = *self.options;
        let mut warnings = self.ineffective();
        if resize_mode == ResizeMode::ShortestEdge && center_crop && shortest_edge < width.min(height) {
            warnings.push(format!("the {width}x{height} crop will be padded, since `shortest_edge` is only {shortest_edge}: raise that too"));
        }
        warnings.extend(self.normalization.warning());
        warnings
    }

    /// Of the parameters that were changed from their defaults, but that the others leave without effect.
    fn ineffective(&self) -> Vec<String> {
        let (options, defaults) = (self.options(), RecipeOptions::default());
        let is_mode = |modes: &[ResizeMode]| modes.contains(&options.resize_mode);
        let (letterbox, shortest_edge) = (is_mode(&[ResizeMode::Letterbox]), is_mode(&[ResizeMode::ShortestEdge]));
        let has_size = letterbox || is_mode(&[ResizeMode::Stretch, ResizeMode::NearestScale]);
        let is_scaled = letterbox || is_mode(&[ResizeMode::WithinEdges, ResizeMode::NearestScale]);
        let is_padded = options.pad_to_size.is_some() || options.pad_to_multiple > 0;
        let is_tiled = self.rig.iter().chain([&*self.camera]).any(|camera| camera.tile_size.is_some());
        let conditions: [(bool, &str, &[&str]); 10] = [
            (options.input_range.is_none(), "an empty `input_range`", &["input_bits"]),
            (is_tiled, "`tile_size`", &["tile_overlap", "tile_full_frame"]),
            (has_size || (shortest_edge && options.center_crop), "a `resize_mode` of fixed size", &["width", "height"]),
            (letterbox, "`resize_mode: letterbox`", &["pad_multiple", "allow_upscale"]),
            (letterbox || is_padded, "`resize_mode: letterbox`, or other padding", &["placement"]),
            (
                is_scaled || options.size_multiple > 0,
                "`resize_mode: letterbox`, or `size_multiple`",
                &["size_rounding"],
            ),
            (
                shortest_edge || is_mode(&[ResizeMode::WithinEdges]),
                "`resize_mode: shortest_edge`",
                &["shortest_edge", "longest_edge"],
            ),
            (shortest_edge, "`resize_mode: shortest_edge`", &["center_crop"]),
            (options.central_crop().is_some(), "`center_crop`", &["crop_rounding"]),
            (options.dtype.integer_range().is_some(), "an integer `dtype`", &["quant_scale", "quant_zero_point"]),
        ];
        let unused = conditions
            .into_iter()
            .filter(|(is_met, ..)| !is_met)
            .flat_map(|(_, need, names)| names.iter().map(move |name| (name, need)));
        let changed = unused.filter(|(name, _)| options.get(name) != defaults.get(name));
        changed.map(|(name, need)| format!("`{name}` is set, but has no effect without {need}")).collect()
    }
}

impl Default for Recipe {
    fn default() -> Self {
        let options = RecipeOptions::default();
        let normalization = Normalization::identity(options.dtype);
        Self { options: Arc::new(options), camera: Arc::default(), rig: Arc::default(), normalization }
    }
}

/// One line: the essentials, then whatever else differs from the defaults.
impl fmt::Display for Recipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const ESSENTIALS: [&str; 7] =
            ["resize_mode", "width", "height", "interpolation", "color_order", "dtype", "layout"];
        let RecipeOptions { resize_mode, width, height, interpolation, color_order, dtype, layout, .. } = *self.options;
        match resize_mode {
            ResizeMode::None => write!(f, "source size")?,
            ResizeMode::ShortestEdge if !self.options.center_crop => write!(f, "{resize_mode}")?,
            ResizeMode::WithinEdges => write!(f, "{resize_mode}")?,
            _ => write!(f, "{resize_mode} {width}x{height}")?,
        }
        write!(f, ", {interpolation}, {color_order}, {dtype}, {layout}")?;
        let defaults = RecipeOptions::default();
        for (descriptor, value) in self.options.values() {
            if !ESSENTIALS.contains(&descriptor.name) && defaults.get(descriptor.name).as_ref() != Some(&value) {
                write!(f, ", {}={}", descriptor.name, value.to_string().trim_matches('"'))?;
            }
        }
        Ok(())
    }
}
