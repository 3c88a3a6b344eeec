//! What a model wants its input to be.

mod calibration;
mod camera;
mod channels;
mod choices;
mod lists;
mod normalization;
mod options;
mod pad_value;
mod values;
mod warnings;

use std::fmt;
use std::sync::Arc;

pub use calibration::{Calibration, CalibrationError, CalibrationFiles, CameraInfo};
pub(crate) use camera::{FLOAT_LIMIT, check_crop};
pub use channels::ChannelSettings;
pub(crate) use channels::{ChannelKind, ChannelRecipe};
pub use choices::*;
pub(crate) use normalization::Normalization;
pub use options::{CameraSettings, RecipeOptions};
pub use pad_value::PadValue;
pub(crate) use values::Values;

use crate::base::limits;
use crate::error::Error;
use crate::frame::ColorOrder;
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
    /// For a camera that has no channel settings of its own, and shows what `input_encoding` says.
    pub(crate) channels: Arc<ChannelRecipe>,
}

impl Recipe {
    /// Checks `options`, each by itself and against each other, and reads the file that `camera_info_url` names.
    ///
    /// # Errors
    /// The first parameter that is invalid, with what to set.
    pub fn new(options: RecipeOptions) -> Result<Self, ParameterError> {
        Self::with_files(options, &mut CalibrationFiles::default())
    }

    pub(crate) fn with_files(options: RecipeOptions, files: &mut CalibrationFiles) -> Result<Self, ParameterError> {
        options.check_ranges()?;
        if options.resize_mode == ResizeMode::ShortestEdge && options.center_crop && options.center_crop_size.is_some()
        {
            return Err(ParameterError::new("center_crop_size", "and `center_crop` both give a crop: set only one"));
        }
        if options.resize_mode == ResizeMode::Letterbox && options.size_multiple > options.width.min(options.height) {
            return Err(ParameterError::new("size_multiple", "does not fit in `width` and `height`: lower it"));
        }
        let is_depth = options.input_encoding.is_some_and(Encoding::is_depth) && options.stack == Stack::Batch;
        let recipe = Self {
            camera: Arc::new(CameraSettings::with_files(&options, files)?),
            rig: Arc::default(),
            channels: Arc::new(ChannelRecipe::new(
                &options,
                &ChannelSettings::default(),
                ChannelKind::of(is_depth, false),
            )?),
            options: Arc::new(options),
        };
        let Some(size @ [width, height]) = recipe.fixed_size() else { return Ok(recipe) };
        let limit = limits::TENSOR_BYTES >> 30;
        if !recipe.fits(1, size) {
            let problem = format!("and `height` give {width}x{height}, past the limit of {limit} GiB for a tensor");
            return Err(ParameterError::new("width", problem));
        }
        if !recipe.fits(recipe.options.batch_size as usize, size) {
            return Err(ParameterError::new(
                "batch_size",
                format!("makes a tensor past the limit of {limit} GiB: lower it"),
            ));
        }
        Ok(recipe)
    }

    /// The recipe for a rig. Each batch must then have one frame, or `None`, for each of these cameras in turn.
    pub fn with_cameras(self, cameras: impl IntoIterator<Item = CameraSettings>) -> Self {
        Self { rig: cameras.into_iter().collect(), ..self }
    }

    /// The same recipe, with this `input_encoding` for every camera. The depth cameras of a stack stay depth.
    pub fn with_input_encoding(mut self, input_encoding: Option<Encoding>) -> Self {
        Arc::make_mut(&mut self.options).input_encoding = input_encoding;
        Arc::make_mut(&mut self.camera).input_encoding = input_encoding;
        let is_stacked = self.is_stacked();
        for camera in Arc::make_mut(&mut self.rig).iter_mut().filter(|camera| !(is_stacked && camera.is_depth())) {
            camera.input_encoding = input_encoding;
        }
        self
    }

    /// One of the built-in [presets](params::PRESETS).
    ///
    /// # Errors
    /// If there is none of this name.
    pub fn preset(name: &str) -> Result<Self, LoadError> {
        let loaded = params::read::<RecipeOptions>(&[Source::Preset(name.into())], Node::Named("/"), &mut drop)?;
        Self::new(loaded.parameters.clone()).map_err(|error| loaded.locate(error))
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

    /// Whether its cameras have settings of their own.
    pub(crate) fn is_for_rig(&self) -> bool {
        !self.rig.is_empty()
    }

    /// The rig's cameras, or else the one set of settings.
    pub(crate) fn all_cameras(&self) -> &[CameraSettings] {
        if self.is_for_rig() { &self.rig } else { std::slice::from_ref(&self.camera) }
    }

    /// Whether any camera is cut into tiles.
    pub(crate) fn has_tiles(&self) -> bool {
        self.all_cameras().iter().any(|camera| camera.tile_size.is_some())
    }

    /// The settings for the frame at this place in a batch.
    pub fn camera_at(&self, index: usize) -> &CameraSettings {
        self.rig.get(index).unwrap_or(&self.camera)
    }

    /// Whether the cameras are the channels of one entry.
    pub(crate) fn is_stacked(&self) -> bool {
        self.options.stack == Stack::Channels
    }

    /// What such a camera's pixels become, if it has these settings of its own.
    pub(crate) fn channels_for(
        &self,
        own: &ChannelSettings,
        kind: ChannelKind,
    ) -> Result<Arc<ChannelRecipe>, ParameterError> {
        if kind == self.channels.kind && *own == self.channels.own {
            return Ok(self.channels.clone());
        }
        ChannelRecipe::new(&self.options, own, kind).map(Arc::new)
    }

    /// What each camera's pixels become, as far as the settings say. A `compressedDepth` message needs no setting, so it
    /// can still prove to be depth.
    pub(crate) fn stated_channels(&self) -> impl Iterator<Item = Result<Arc<ChannelRecipe>, ParameterError>> {
        let is_beside_color = self.is_stacked() && !self.all_cameras().iter().all(CameraSettings::is_depth);
        let kind = move |camera: &CameraSettings| ChannelKind::of(camera.is_depth(), is_beside_color);
        self.all_cameras().iter().map(move |camera| self.channels_for(&camera.channels, kind(camera)))
    }

    /// Those of the cameras that make up one entry.
    pub(crate) fn stated_layers(&self) -> Result<Vec<Arc<ChannelRecipe>>, ParameterError> {
        self.stated_channels().take(if self.is_stacked() { usize::MAX } else { 1 }).collect()
    }

    /// Their colour orders. Settings that are invalid give none at all.
    pub(crate) fn stated_orders(&self) -> Vec<ColorOrder> {
        self.stated_layers().iter().flatten().map(|layer| layer.order).collect()
    }

    pub(crate) fn channel_count(&self) -> usize {
        self.stated_orders().iter().map(|order| order.channels()).sum()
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

    /// Lets a caller refuse too many frames before it looks at any.
    ///
    /// # Errors
    /// [`Error::BatchSize`].
    pub fn check_frame_count(&self, frames: usize) -> Result<(), Error> {
        if frames > self.most_entries() { Err(Error::BatchSize(frames)) } else { Ok(()) }
    }

    /// Lets a caller refuse too many tiles or boxes before it looks at any.
    ///
    /// # Errors
    /// [`Error::TooManyEntries`].
    pub fn check_entry_count(&self, entries: usize) -> Result<(), Error> {
        let most = self.most_entries();
        if entries > most { Err(Error::TooManyEntries { entries, most }) } else { Ok(()) }
    }

    /// Whether a tensor of this many entries of this size is within the limit.
    pub(crate) fn fits(&self, entries: usize, size: [u32; 2]) -> bool {
        self.fits_planes(entries * self.channel_count(), size)
    }

    /// The same for so many channels, in all the entries together.
    pub(crate) fn fits_planes(&self, planes: usize, [width, height]: [u32; 2]) -> bool {
        let pixel_bytes = planes * self.options.dtype.size();
        pixel_bytes as u128 * u128::from(width) * u128::from(height) <= limits::TENSOR_BYTES.into()
    }
}

impl Default for Recipe {
    fn default() -> Self {
        Self::new(RecipeOptions::default()).expect("the defaults are valid")
    }
}

/// One line: the essentials, then whatever else differs from the defaults.
impl fmt::Display for Recipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const ESSENTIALS: [&str; 7] =
            ["resize_mode", "width", "height", "interpolation", "color_order", "dtype", "layout"];
        let RecipeOptions { resize_mode, width, height, dtype, layout, .. } = *self.options;
        let interpolation = self.channels.interpolation;
        let color_order = Vec::from_iter(self.stated_orders().iter().map(|order| order.name())).join("+");
        match resize_mode {
            ResizeMode::None => write!(f, "source size")?,
            ResizeMode::ShortestEdge if !self.options.center_crop => write!(f, "{resize_mode}")?,
            ResizeMode::WithinEdges => write!(f, "{resize_mode}")?,
            _ => write!(f, "{resize_mode} {width}x{height}")?,
        }
        write!(f, ", {interpolation}, {color_order}, {dtype}, {layout}")?;
        for (name, value) in self.options.changes_from(&RecipeOptions::default()) {
            if !ESSENTIALS.contains(&name.as_str()) {
                write!(f, ", {name}={}", value.to_string().trim_matches('"'))?;
            }
        }
        Ok(())
    }
}
