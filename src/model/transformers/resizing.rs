//! The resizing steps, which are where the processors differ most. None is taken without `do_resize`.

use serde::Deserialize;

use self::TargetSize::{Edges, Exact, Longest, Within};
use crate::model::Result;
use crate::model::config::Config;
use crate::recipe::{Interpolation, RecipeOptions, ResizeMode, Rounding};

/// A size, in the forms that Transformers writes.
#[derive(Clone, Copy, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
pub(super) enum TargetSize {
    Exact { height: u32, width: u32 },
    Within { max_height: u32, max_width: u32 },
    Edges { shortest_edge: u32, longest_edge: Option<u32> },
    Longest { longest_edge: u32 },
}

impl TargetSize {
    /// `of_number` says what a bare number means.
    pub fn read(config: &Config, key: &str, of_number: impl FnOnce(u32) -> Self) -> Result<Self> {
        match (config.need::<u32>(key), config.need::<[u32; 2]>(key)) {
            (Ok(number), _) => Ok(of_number(number)),
            (_, Ok([height, width])) => Ok(Exact { height, width }),
            _ => config.need(key),
        }
    }

    pub fn of_image(config: &Config) -> Result<Self> {
        Self::read(config, "size", if config.is_on("default_to_square")? { square } else { by_shortest_edge })
    }

    /// In DETR and its heirs, a bare number is the shortest edge and `max_size` the longest.
    fn with_max_size(config: &Config) -> Result<Self> {
        let longest_edge = config.get("max_size")?;
        let mut config = config.clone();
        config.given.retain(|key, value| key != "size" || !value.is_null());
        Self::read(&config, "size", |shortest_edge| Edges { shortest_edge, longest_edge })
    }

    /// Most detectors take no shortest edge without a longest.
    fn apply_if_bounded(self, config: &Config, options: &mut RecipeOptions) -> Result<()> {
        if let Edges { longest_edge: None | Some(0), .. } = self {
            wrong_size(config)
        } else {
            self.apply(config, options)
        }
    }

    fn apply(self, config: &Config, options: &mut RecipeOptions) -> Result<()> {
        match self {
            Exact { height, width } => {
                options.resize_mode = ResizeMode::Stretch;
                [options.width, options.height] = [width, height];
            }
            Within { max_height, max_width } => {
                options.resize_mode = ResizeMode::Letterbox;
                [options.width, options.height] = [max_width, max_height];
                // The tensor shrinks to the image, so there is no padding.
                options.pad_multiple = 1;
            }
            Edges { shortest_edge, longest_edge } => {
                options.resize_mode = ResizeMode::ShortestEdge;
                [options.shortest_edge, options.longest_edge] = [shortest_edge, longest_edge.unwrap_or(0)];
            }
            Longest { .. } => return wrong_size(config),
        }
        Ok(())
    }
}

pub(super) fn square(side: u32) -> TargetSize {
    Exact { height: side, width: side }
}

fn by_shortest_edge(shortest_edge: u32) -> TargetSize {
    Edges { shortest_edge, longest_edge: None }
}

fn wrong_size<T>(config: &Config) -> Result<T> {
    config.refuse("size", "this processor takes no size of that form")
}

pub(super) fn filter(config: &Config) -> Result<Interpolation> {
    match config.need("resample")? {
        0 => Ok(Interpolation::PillowNearest),
        2 => Ok(Interpolation::PillowBilinear),
        3 => Ok(Interpolation::PillowBicubic),
        _ => config.refuse("resample", "only 0 (nearest), 2 (bilinear) and 3 (bicubic) can"),
    }
}

/// An image that is smaller than the crop is padded with black.
pub(super) fn crop_center(size: [u32; 2], options: &mut RecipeOptions) {
    options.crop_rounding = Rounding::Floor;
    options.pad_value = 0.0.into();
    if options.resize_mode == ResizeMode::ShortestEdge {
        options.center_crop = true;
        [options.width, options.height] = size;
    } else {
        options.center_crop_size = Some(size);
    }
}

fn round_to(multiple: u32, rounding: Rounding, options: &mut RecipeOptions) {
    if multiple > 1 {
        options.size_multiple = multiple;
        options.size_rounding = rounding;
    }
}

fn before_crop(side: u32, kept: f64) -> u32 {
    (f64::from(side) / kept) as u32
}

pub(super) fn resize(config: &Config, options: &mut RecipeOptions) -> Result<()> {
    TargetSize::of_image(config)?.apply(config, options)
}

pub(super) fn resize_within_bounds(config: &Config, options: &mut RecipeOptions) -> Result<()> {
    TargetSize::of_image(config)?.apply_if_bounded(config, options)
}

/// `use_square_size` takes the class's own size, whatever the file's is.
pub(super) fn resize_as_clip(config: &Config, options: &mut RecipeOptions) -> Result<()> {
    if config.is_on("use_square_size")? { square(224).apply(config, options) } else { resize(config, options) }
}

/// Sizes below 384 are cut from a larger image, and the others are stretched to.
pub(super) fn resize_as_convnext(config: &Config, options: &mut RecipeOptions) -> Result<()> {
    let Edges { shortest_edge: side, .. } = TargetSize::of_image(config)? else { return wrong_size(config) };
    if side >= 384 {
        return square(side).apply(config, options);
    }
    by_shortest_edge(before_crop(side, config.need("crop_pct")?)).apply(config, options)?;
    crop_center([side; 2], options);
    Ok(())
}

pub(super) fn resize_as_levit(config: &Config, options: &mut RecipeOptions) -> Result<()> {
    let size = match TargetSize::of_image(config)? {
        Edges { shortest_edge, .. } => by_shortest_edge((256.0 / 224.0 * f64::from(shortest_edge)) as u32),
        size @ Exact { .. } => size,
        _ => return wrong_size(config),
    };
    size.apply(config, options)
}

pub(super) fn resize_as_poolformer(config: &Config, options: &mut RecipeOptions) -> Result<()> {
    let size = match (TargetSize::of_image(config)?, config.get("crop_pct")?) {
        (size, None) => size,
        (Edges { shortest_edge, .. }, Some(kept)) => by_shortest_edge(before_crop(shortest_edge, kept)),
        (Exact { height, width }, Some(kept)) if width == height => by_shortest_edge(before_crop(width, kept)),
        (Exact { height, width }, Some(kept)) => {
            Exact { height: before_crop(height, kept), width: before_crop(width, kept) }
        }
        _ => return wrong_size(config),
    };
    size.apply(config, options)
}

pub(super) fn resize_as_textnet(config: &Config, options: &mut RecipeOptions) -> Result<()> {
    round_to(config.need("size_divisor")?, Rounding::Ceil, options);
    let Edges { shortest_edge, .. } = TargetSize::of_image(config)? else { return wrong_size(config) };
    by_shortest_edge(shortest_edge).apply(config, options)
}

pub(super) fn resize_as_detr(config: &Config, options: &mut RecipeOptions) -> Result<()> {
    TargetSize::with_max_size(config)?.apply_if_bounded(config, options)
}

pub(super) fn resize_as_yolos(config: &Config, options: &mut RecipeOptions) -> Result<()> {
    resize_as_detr(config, options)?;
    if options.resize_mode == ResizeMode::ShortestEdge {
        round_to(16, Rounding::Floor, options);
    }
    Ok(())
}

pub(super) fn resize_as_maskformer(config: &Config, options: &mut RecipeOptions) -> Result<()> {
    round_to(config.need("size_divisor")?, Rounding::Ceil, options);
    let is_default = config.given.get("size").is_none_or(|size| size.is_null());
    match (TargetSize::with_max_size(config)?, config.get("max_size")?) {
        (Edges { shortest_edge, .. }, longest_edge @ Some(_)) if is_default => {
            Edges { shortest_edge, longest_edge }.apply(config, options)
        }
        (Within { .. }, _) if options.size_multiple > 0 => config.refuse("size", "`size_divisor` would exceed it"),
        (size, _) => size.apply_if_bounded(config, options),
    }
}

pub(super) fn resize_as_sam(config: &Config, options: &mut RecipeOptions) -> Result<()> {
    options.size_rounding = Rounding::HalfUp;
    match TargetSize::of_image(config)? {
        Longest { longest_edge: side } | Edges { longest_edge: Some(side @ 1..), .. } => {
            Within { max_height: side, max_width: side }.apply(config, options)
        }
        _ => wrong_size(config),
    }
}

pub(super) fn resize_as_dpt(config: &Config, options: &mut RecipeOptions) -> Result<()> {
    let size @ Exact { height, width } = TargetSize::of_image(config)? else { return wrong_size(config) };
    size.apply(config, options)?;
    let multiple: u32 = config.need("ensure_multiple_of")?;
    round_to(multiple, Rounding::HalfEven, options);
    if config.is_on("keep_aspect_ratio")? {
        options.resize_mode = ResizeMode::NearestScale;
        options.size_rounding = Rounding::HalfEven;
    } else if [width, height].iter().any(|&side| (f64::from(side) / f64::from(multiple)).fract() == 0.5) {
        return config.refuse("size", "it lies halfway between two multiples, so each frame's rounding errors choose");
    }
    Ok(())
}

pub(super) fn resize_as_glpn(config: &Config, options: &mut RecipeOptions) -> Result<()> {
    round_to(config.need("size_divisor")?, Rounding::Floor, options);
    Ok(())
}

/// For the processors that turn the pixels into floats before they resize them.
fn filter_floats(is_antialiased: bool, options: &mut RecipeOptions) {
    options.interpolation = match (options.interpolation, is_antialiased) {
        (Interpolation::PillowBilinear, true) => Interpolation::TorchBilinearFloat,
        (Interpolation::PillowBicubic, true) => Interpolation::TorchBicubicFloat,
        (Interpolation::PillowBilinear, false) => Interpolation::LinearFloat,
        (Interpolation::PillowBicubic, false) => Interpolation::CubicFloat,
        (other, _) => other,
    };
}

/// It is rescaling that makes the floats.
pub(super) fn resize_as_dinov3(config: &Config, options: &mut RecipeOptions) -> Result<()> {
    if config.is_on("do_rescale")? {
        filter_floats(true, options);
    }
    resize(config, options)
}

pub(super) fn resize_as_rf_detr(config: &Config, options: &mut RecipeOptions) -> Result<()> {
    if !config.is_on("do_rescale")? {
        return config.refuse("do_rescale", "it would resize bytes without antialiasing");
    }
    filter_floats(false, options);
    resize_as_detr(config, options)
}

pub(super) fn resize_as_depth_pro(config: &Config, options: &mut RecipeOptions) -> Result<()> {
    if !config.is_on("do_rescale")? && !config.is_on("do_normalize")? {
        return config.refuse("do_rescale", "it would resize bytes without antialiasing");
    }
    filter_floats(false, options);
    resize(config, options)
}
