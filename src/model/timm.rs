//! The transforms that timm evaluates a model with.

use super::config::Config;
use super::{Imported, Result};
use crate::recipe::{Interpolation, RecipeOptions, ResizeMode};

/// The width and height. A model may have been built, with `arguments`, for another size than its weights were.
fn input_size(pretrained: &Config, arguments: &Config) -> Result<[u32; 2]> {
    let [channels, height, width]: [u32; 3] = pretrained.need("input_size")?;
    if channels != 3 {
        return pretrained.refuse("input_size", "only models of three channels can be");
    }
    if arguments.get("in_chans")?.unwrap_or(3) != 3 {
        return arguments.refuse("in_chans", "only models of three channels can be");
    }
    let takes_any_size = arguments.is_on("dynamic_img_size")?
        || arguments.is_on("use_naflex")?
        || arguments.get("strict_img_size")? == Some(false);
    if !arguments.has("img_size") || !pretrained.is_on("fixed_input_size")? || takes_any_size {
        return Ok([width, height]);
    }
    match arguments.need::<[u32; 2]>("img_size") {
        Ok([height, width]) => Ok([width, height]),
        Err(_) => Ok([arguments.need("img_size")?; 2]),
    }
}

/// Returns `None` unless this is timm's `config.json`. Its early form has the settings at the top.
pub(super) fn import(file: &Config) -> Result<Option<Imported>> {
    let early_form = file.has("architecture").then(|| file.clone());
    let Some(config) = file.nested("pretrained_cfg").or(early_form).filter(|config| config.has("input_size")) else {
        return Ok(None);
    };
    let size @ [width, height] = input_size(&config, &file.nested("model_args").unwrap_or_default())?;
    let interpolation = match config.get::<String>("interpolation")?.as_deref() {
        Some("nearest") => Interpolation::PillowNearest,
        Some("bilinear") => Interpolation::PillowBilinear,
        Some("bicubic") | None => Interpolation::PillowBicubic,
        _ => return config.refuse("interpolation", "only nearest, bilinear and bicubic can"),
    };
    let common = RecipeOptions {
        interpolation,
        pad_value: 0.0.into(),
        divide_by: 255.0,
        mean: config.per_channel("mean")?,
        std: config.per_channel("std")?,
        ..Default::default()
    };
    let kept = config.get("crop_pct")?.filter(|&share: &f64| share != 0.0).unwrap_or(0.875);
    let [resized_width, resized_height] = size.map(|side| (f64::from(side) / kept) as u32);
    let options = match config.get::<String>("crop_mode")?.as_deref() {
        Some("squash") => RecipeOptions {
            resize_mode: ResizeMode::Stretch,
            width: resized_width,
            height: resized_height,
            center_crop_size: Some(size),
            ..common
        },
        Some("center") | None if resized_width == resized_height => RecipeOptions {
            resize_mode: ResizeMode::ShortestEdge,
            shortest_edge: resized_width,
            center_crop: true,
            width,
            height,
            ..common
        },
        Some("center") | None => return config.refuse("input_size", "a central crop must be square"),
        _ => return config.refuse("crop_mode", "only center and squash can"),
    };
    Imported::new(options, "Equal to timm's evaluation transforms.".into()).map(Some)
}
