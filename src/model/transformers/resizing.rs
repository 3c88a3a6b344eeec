//! The resizing steps, which are where the processors differ most.

use serde::Deserialize;

use super::steps::keep_center;
use crate::model::Result;
use crate::model::config::Config;
use crate::recipe::{Interpolation, RecipeOptions, ResizeMode, Rounding};

#[derive(Clone, Copy)]
pub(super) enum Size {
    /// The width and the height.
    Exact([u32; 2]),
    /// The largest width and height, with the aspect ratio kept.
    Within([u32; 2]),
    /// A longest edge of 0 is no limit.
    Edges {
        shortest: u32,
        longest: u32,
    },
    Longest(u32),
}

#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields)]
enum Written {
    Number(u32),
    HeightAndWidth([u32; 2]),
    Exact { height: u32, width: u32 },
    Within { max_height: u32, max_width: u32 },
    Edges { shortest_edge: u32, longest_edge: Option<u32> },
    Longest { longest_edge: u32 },
}

impl Size {
    /// `of_number` says what a bare number means.
    pub fn read(config: &Config, key: &str, of_number: impl FnOnce(u32) -> Self) -> Result<Self> {
        Ok(match config.need(key)? {
            Written::Number(number) => of_number(number),
            Written::HeightAndWidth([height, width]) | Written::Exact { height, width } => Self::Exact([width, height]),
            Written::Within { max_height, max_width } => Self::Within([max_width, max_height]),
            Written::Edges { shortest_edge, longest_edge } => {
                Self::Edges { shortest: shortest_edge, longest: longest_edge.unwrap_or(0) }
            }
            Written::Longest { longest_edge } => Self::Longest(longest_edge),
        })
    }

    pub fn of_image(config: &Config) -> Result<Self> {
        let is_square = config.is_on("default_to_square")?;
        Self::read(config, "size", |side| if is_square { Self::Exact([side; 2]) } else { Self::shortest(side) })
    }

    fn shortest(edge: u32) -> Self {
        Self::Edges { shortest: edge, longest: 0 }
    }

    /// In DETR and its heirs, a bare number is the shortest edge and `max_size` the longest.
    fn with_max_size(config: &Config) -> Result<Self> {
        let longest = config.get("max_size")?.unwrap_or(0);
        let mut config = config.clone();
        config.given.retain(|key, value| key != "size" || !value.is_null());
        Self::read(&config, "size", |shortest| Self::Edges { shortest, longest })
    }

    /// Most detectors take no shortest edge without a longest.
    fn bounded(self, config: &Config) -> Result<Self> {
        if let Self::Edges { longest: 0, .. } = self { wrong_size(config) } else { Ok(self) }
    }
}

fn wrong_size<T>(config: &Config) -> Result<T> {
    config.refuse("size", "this processor takes no size of that form")
}

/// Whether there is a resize at all. If so, its filter is set.
fn resizes(config: &Config, options: &mut RecipeOptions) -> Result<bool> {
    if !config.is_on("do_resize")? {
        return Ok(false);
    }
    options.interpolation = match config.need("resample")? {
        0 => Interpolation::PillowNearest,
        2 => Interpolation::PillowBilinear,
        3 => Interpolation::PillowBicubic,
        _ => return config.refuse("resample", "only 0 (nearest), 2 (bilinear) and 3 (bicubic) can"),
    };
    Ok(true)
}

/// Resizes to the size that `choose` gives, which may set more options. It is not called without `do_resize`.
fn resize_to(
    config: &Config,
    options: &mut RecipeOptions,
    choose: impl FnOnce(&mut RecipeOptions) -> Result<Size>,
) -> Result<()> {
    if !resizes(config, options)? {
        return Ok(());
    }
    match choose(options)? {
        Size::Exact(size) => (options.resize_mode, [options.width, options.height]) = (ResizeMode::Stretch, size),
        Size::Within(size) => {
            (options.resize_mode, [options.width, options.height]) = (ResizeMode::Letterbox, size);
            // The tensor shrinks to the image, so there is no padding.
            options.pad_multiple = 1;
        }
        Size::Edges { shortest, longest } => {
            options.resize_mode = ResizeMode::ShortestEdge;
            (options.shortest_edge, options.longest_edge) = (shortest, longest);
        }
        Size::Longest(_) => return wrong_size(config),
    }
    Ok(())
}

fn round_to(multiple: u32, rounding: Rounding, options: &mut RecipeOptions) {
    if multiple > 1 {
        (options.size_multiple, options.size_rounding) = (multiple, rounding);
    }
}

fn before_crop(side: u32, kept: f64) -> u32 {
    (f64::from(side) / kept) as u32
}

pub(super) fn resize(config: &Config, options: &mut RecipeOptions) -> Result<()> {
    resize_to(config, options, |_| Size::of_image(config))
}

pub(super) fn resize_within_bounds(config: &Config, options: &mut RecipeOptions) -> Result<()> {
    resize_to(config, options, |_| Size::of_image(config)?.bounded(config))
}

/// `use_square_size` takes the class's own size, whatever the file's is.
pub(super) fn resize_as_clip(config: &Config, options: &mut RecipeOptions) -> Result<()> {
    let is_square = config.is_on("use_square_size")?;
    resize_to(config, options, |_| if is_square { Ok(Size::Exact([224; 2])) } else { Size::of_image(config) })
}

/// Sizes below 384 are cut from a larger image, and the others are stretched to.
pub(super) fn resize_as_convnext(config: &Config, options: &mut RecipeOptions) -> Result<()> {
    let mut crop = None;
    resize_to(config, options, |_| match Size::of_image(config)? {
        Size::Edges { shortest: side @ 384.., .. } => Ok(Size::Exact([side; 2])),
        Size::Edges { shortest: side, .. } => {
            crop = Some([side; 2]);
            Ok(Size::shortest(before_crop(side, config.need("crop_pct")?)))
        }
        _ => wrong_size(config),
    })?;
    crop.into_iter().for_each(|size| keep_center(size, options));
    Ok(())
}

pub(super) fn resize_as_levit(config: &Config, options: &mut RecipeOptions) -> Result<()> {
    resize_to(config, options, |_| match Size::of_image(config)? {
        Size::Edges { shortest, .. } => Ok(Size::shortest((256.0 / 224.0 * f64::from(shortest)) as u32)),
        size @ Size::Exact(_) => Ok(size),
        _ => wrong_size(config),
    })
}

pub(super) fn resize_as_poolformer(config: &Config, options: &mut RecipeOptions) -> Result<()> {
    resize_to(config, options, |_| match (Size::of_image(config)?, config.get("crop_pct")?) {
        (size, None) => Ok(size),
        (Size::Edges { shortest, .. }, Some(kept)) => Ok(Size::shortest(before_crop(shortest, kept))),
        (Size::Exact([width, height]), Some(kept)) if width == height => Ok(Size::shortest(before_crop(width, kept))),
        (Size::Exact(size), Some(kept)) => Ok(Size::Exact(size.map(|side| before_crop(side, kept)))),
        _ => wrong_size(config),
    })
}

pub(super) fn resize_as_textnet(config: &Config, options: &mut RecipeOptions) -> Result<()> {
    resize_to(config, options, |options| {
        round_to(config.need("size_divisor")?, Rounding::Ceil, options);
        let Size::Edges { shortest, .. } = Size::of_image(config)? else { return wrong_size(config) };
        Ok(Size::shortest(shortest))
    })
}

pub(super) fn resize_as_detr(config: &Config, options: &mut RecipeOptions) -> Result<()> {
    resize_to(config, options, |_| Size::with_max_size(config)?.bounded(config))
}

pub(super) fn resize_as_yolos(config: &Config, options: &mut RecipeOptions) -> Result<()> {
    resize_as_detr(config, options)?;
    if options.resize_mode == ResizeMode::ShortestEdge {
        round_to(16, Rounding::Floor, options);
    }
    Ok(())
}

pub(super) fn resize_as_maskformer(config: &Config, options: &mut RecipeOptions) -> Result<()> {
    resize_to(config, options, |options| {
        round_to(config.need("size_divisor")?, Rounding::Ceil, options);
        let is_default = config.given.get("size").is_none_or(|size| size.is_null());
        match (Size::with_max_size(config)?, config.get("max_size")?) {
            (Size::Edges { shortest, .. }, Some(longest)) if is_default => Ok(Size::Edges { shortest, longest }),
            (Size::Within(_), _) if options.size_multiple > 0 => {
                config.refuse("size", "`size_divisor` would exceed it")
            }
            (size, _) => size.bounded(config),
        }
    })
}

pub(super) fn resize_as_sam(config: &Config, options: &mut RecipeOptions) -> Result<()> {
    resize_to(config, options, |options| {
        options.size_rounding = Rounding::HalfUp;
        match Size::of_image(config)? {
            Size::Longest(longest) | Size::Edges { longest: longest @ 1.., .. } => Ok(Size::Within([longest; 2])),
            _ => wrong_size(config),
        }
    })
}

pub(super) fn resize_as_dpt(config: &Config, options: &mut RecipeOptions) -> Result<()> {
    if !resizes(config, options)? {
        return Ok(());
    }
    let Size::Exact(size) = Size::of_image(config)? else { return wrong_size(config) };
    let multiple: u32 = config.need("ensure_multiple_of")?;
    (options.resize_mode, [options.width, options.height]) = (ResizeMode::Stretch, size);
    round_to(multiple, Rounding::HalfEven, options);
    if config.is_on("keep_aspect_ratio")? {
        (options.resize_mode, options.size_rounding) = (ResizeMode::NearestScale, Rounding::HalfEven);
    } else if size.iter().any(|&side| (f64::from(side) / f64::from(multiple)).fract() == 0.5) {
        return config.refuse("size", "it lies halfway between two multiples, so each frame's rounding errors choose");
    }
    Ok(())
}

pub(super) fn resize_as_glpn(config: &Config, options: &mut RecipeOptions) -> Result<()> {
    if resizes(config, options)? {
        round_to(config.need("size_divisor")?, Rounding::Floor, options);
    }
    Ok(())
}
