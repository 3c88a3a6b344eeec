//! The way back: an image-like tensor is planned and run as one more kind of source.

use super::cache::Content;
use super::{Destination, Engine, pictures};
use crate::backend::{Lines, Position, Task};
use crate::base::limits::SOURCE_SIDE;
use crate::error::{Error, Result};
use crate::frame::{ColorOrder, Encoding, FrameFormat, Image};
use crate::params::{Parameters, choice, parameters, shortened};
use crate::plan::{Channels, Decoding, Samples, Source};
use crate::recipe::{ChannelKind, Dtype, Interpolation, Layout, Recipe, RecipeOptions, ResizeMode};
use crate::tensor::{TensorInfo, allocate};

choice! {
    /// The encodings that a tensor can be turned into. Alpha is at full scale, and floats are on 0..255.
    #[allow(missing_docs)]
    ImageEncoding {
        Rgb8 = "rgb8",
        Bgr8 = "bgr8",
        Rgba8 = "rgba8",
        Mono8 = "mono8",
        Rgba32f = "rgba32f",
    }
}

parameters! {
    /// How a tensor is turned into an image.
    pub struct ImageOptions {
        /// The image's encoding. Alpha is at full scale, and floats are on 0..255.
        live encoding: ImageEncoding = ImageEncoding::Rgb8;
        /// Whether to cut away the letterbox's padding, before any resizing.
        live remove_padding: bool = false;
        /// The image's width. 0 keeps the tensor's, or the aspect ratio if `height` is set.
        live width: u32 = 0, 0..=SOURCE_SIDE;
        /// The image's height, as `width`.
        live height: u32 = 0, 0..=SOURCE_SIDE;
        /// The resizing filter. Nothing is rounded until the end.
        live interpolation: Interpolation = Interpolation::Linear;
    }
}

impl Engine {
    /// Turns one `entry` of a tensor back into an image: denormalises it, clips it to 0..255, and then
    /// removes its padding and resizes it if `options` say so. NaN becomes black.
    ///
    /// Of a stack it shows the first camera. Depth is shown in colours, as in a [`preview`](Self::preview).
    ///
    /// # Errors
    /// [`Error::NotAnImage`] if `info` and `data` do not fit each other, [`Error::NoLetterbox`] if the padding cannot be
    /// removed, and [`Error::Parameter`] for an option out of range. Otherwise as [`run`](Self::run).
    pub fn restore(&mut self, info: &TensorInfo, data: &[u8], entry: usize, options: &ImageOptions) -> Result<Image> {
        self.restore_layer(info, data, [entry, 0], options)
    }

    fn restore_layer(
        &mut self,
        info: &TensorInfo,
        data: &[u8],
        [entry, layer]: [usize; 2],
        options: &ImageOptions,
    ) -> Result<Image> {
        options.check_ranges()?;
        check_shape(info, data.len(), entry).map_err(Error::NotAnImage)?;
        let (info, data) = &pictures::of_layer(info, &data[entry * info.entry_bytes()..][..info.entry_bytes()], layer);
        let source = source(info)?;
        let recipe = recipe(options, content(info, entry, options, &source)?)?;
        let with_alpha = matches!(options.encoding, ImageEncoding::Rgba8 | ImageEncoding::Rgba32f);
        let plan = self
            .cache
            .plan(&recipe, Content::Pixels { source, camera: recipe.camera(), kind: ChannelKind::Color, with_alpha })?;
        self.cache.trim();

        let encoding = Encoding::named(options.encoding.name()).expect("every image encoding is an encoding");
        let format = FrameFormat::new(plan.size()[0], plan.size()[1], encoding)?;
        let mut image = Image::new(format, allocate(format.packed_bytes())?);
        let lines = Lines::packed(data, (source.width * source.pixel_bytes) as usize);
        self.execute(
            &[Task {
                plan: &plan,
                window: None,
                lines,
                position: Position::default(),
                is_padded: true,
                region_of: None,
            }],
            Destination::host(&mut image.data),
        )?;
        Ok(image)
    }

    /// What the network sees, in rgb8, with the entries one below the other. It may be higher than any frame.
    ///
    /// A stack's cameras are one below the other too. Depth goes from red at 0.2 m to blue at 20 m, with holes in black.
    ///
    /// # Errors
    /// As [`restore`](Self::restore).
    pub fn preview(&mut self, info: &TensorInfo, data: &[u8]) -> Result<Image> {
        let mut stack = self.restore(info, data, 0, &ImageOptions::default())?;
        let layers = info.layers().count();
        for index in 1..info.shape[0] * layers {
            let image = self.restore_layer(info, data, [index / layers, index % layers], &ImageOptions::default())?;
            stack.format.height += image.format.height;
            stack.data.extend_from_slice(&image.data);
        }
        Ok(stack)
    }
}

fn source(info: &TensorInfo) -> Result<Source> {
    let [channels, height, width] = info.entry_shape();
    let planar = info.layout == Layout::Nchw;
    Ok(Source {
        width: width as u32,
        height: height as u32,
        pixel_bytes: (info.dtype.size() * if planar { 1 } else { channels }) as u32,
        channels: match (channels, planar) {
            (1, _) => Channels::ONE,
            (_, true) => Channels::planar(height as u32),
            (_, false) => Channels::interleaved(info.dtype.size() as u32),
        },
        order: info.color_order,
        decoding: Decoding::Deep { samples: denormalized(info).map_err(Error::NotAnImage)? },
    })
}

fn check_shape(info: &TensorInfo, bytes: usize, entry: usize) -> Result<(), String> {
    let TensorInfo { dtype, shape, layout, mean, std, .. } = info;
    let [channels, height, width] = info.entry_shape();
    let colors: usize = info.layers().map(|(_, channels)| channels.len()).sum();
    if channels != colors {
        let color_order = shortened(&info.color_orders());
        return Err(format!("its {layout} shape {shape:?} has {channels} channels, and {color_order} has {colors}"));
    }
    if ![width, height].iter().all(|side| (1..=SOURCE_SIDE as usize).contains(side)) {
        return Err(format!("its size {width}x{height} is outside the limits of 1 to {SOURCE_SIDE} pixels a side"));
    }
    if bytes != info.bytes() {
        return Err(format!("it has {bytes} bytes, and {dtype} of shape {shape:?} takes {}", info.bytes()));
    }
    if entry >= shape[0] {
        return Err(format!("its shape {shape:?} has no entry {entry}"));
    }
    if [mean, std].iter().any(|values| values.len() > 1 && values.len() != channels) {
        return Err(format!(
            "its `mean` and `std` have {} and {} values for {channels} channels",
            mean.len(),
            std.len()
        ));
    }
    Ok(())
}

/// Undoes the quantisation and the normalisation in one step.
fn denormalized(info: &TensorInfo) -> Result<Samples, String> {
    let mut samples = Samples { number: info.dtype.into(), range: [0.0, 255.0], ..Samples::FLOAT };
    for channel in 0..3 {
        let [gain, bias] = info.gain_and_bias(channel);
        samples.gain[channel] = gain as f32;
        // Adding zero turns -0 into 0, so that no level is -0.
        samples.bias[channel] = bias as f32 + 0.0;
        if !samples.gain[channel].is_normal() || !samples.bias[channel].is_finite() {
            return Err(
                "its `divide_by`, `std` and `quant_scale` must be finite and not 0, and its `mean` finite".into()
            );
        }
    }
    Ok(samples)
}

/// The region to show, as `[x, y, width, height]`.
fn content(info: &TensorInfo, entry: usize, options: &ImageOptions, source: &Source) -> Result<[u32; 4]> {
    if !options.remove_padding {
        return Ok([0, 0, source.width, source.height]);
    }
    let fits = |start: u32, length: u32, side: u32| length > 0 && start.saturating_add(length) <= side;
    let region = info.letterboxes.get(entry).map(|it| [it.pad_left, it.pad_top, it.content_width, it.content_height]);
    region
        .filter(|&[x, y, width, height]| fits(x, width, source.width) && fits(y, height, source.height))
        .ok_or(Error::NoLetterbox { entry, width: source.width, height: source.height })
}

fn recipe(options: &ImageOptions, region @ [_, _, width, height]: [u32; 4]) -> Result<Recipe> {
    let scaled = |side: u32, to: u32, from: u32| ((side * to + from / 2) / from).clamp(1, SOURCE_SIDE);
    let (width, height) = match (options.width, options.height) {
        (0, 0) => (width, height),
        (0, wanted) => (scaled(width, wanted, height), wanted),
        (wanted, 0) => (wanted, scaled(height, wanted, width)),
        wanted => wanted,
    };
    Ok(Recipe::new(RecipeOptions {
        crop: Some(region),
        resize_mode: ResizeMode::Stretch,
        width,
        height,
        interpolation: options.interpolation,
        color_order: match options.encoding {
            ImageEncoding::Bgr8 => ColorOrder::Bgr,
            ImageEncoding::Mono8 => ColorOrder::Gray,
            _ => ColorOrder::Rgb,
        },
        dtype: if options.encoding == ImageEncoding::Rgba32f { Dtype::Float32 } else { Dtype::Uint8 },
        layout: Layout::Nhwc,
        ..RecipeOptions::default()
    })?)
}
