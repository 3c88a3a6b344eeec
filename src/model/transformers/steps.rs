//! The steps after the resize. Each reads its own keys, and writes its part of the recipe.

use super::resizing::{TargetSize, crop_center, square};
use crate::frame::ColorOrder;
use crate::model::Result;
use crate::model::config::Config;
use crate::recipe::{PadValue, Placement, RecipeOptions, ResizeMode};

pub(super) type ProcessorStep = fn(&Config, &mut RecipeOptions) -> Result<()>;

fn exact_size(config: &Config, key: &str) -> Result<[u32; 2]> {
    match TargetSize::read(config, key, square)? {
        TargetSize::Exact { height, width } => Ok([width, height]),
        _ => config.refuse(key, "it needs a height and a width"),
    }
}

pub(super) fn crop(config: &Config, options: &mut RecipeOptions) -> Result<()> {
    if !config.is_on("do_center_crop")? {
        return Ok(());
    }
    let size = exact_size(config, "crop_size")?;
    if options.fixed_size() != Some(size) {
        if options.central_crop().is_some() {
            return config.refuse("do_center_crop", "`crop_pct` has cropped already");
        }
        crop_center(size, options);
    }
    Ok(())
}

fn rescale_if(switch: &str, config: &Config, options: &mut RecipeOptions) -> Result<()> {
    if config.is_on(switch)? {
        // The arithmetic is in float32, and 255 reads better than 254.99999999999997.
        options.divide_by = (config.need::<f64>("rescale_factor")?.recip() as f32).into();
    }
    Ok(())
}

pub(super) fn rescale(config: &Config, options: &mut RecipeOptions) -> Result<()> {
    rescale_if("do_rescale", config, options)
}

pub(super) fn rescale_as_owlvit(config: &Config, options: &mut RecipeOptions) -> Result<()> {
    rescale_if(if config.given.contains_key("rescale") { "rescale" } else { "do_rescale" }, config, options)
}

pub(super) fn normalize(config: &Config, options: &mut RecipeOptions) -> Result<()> {
    if config.is_on("do_normalize")? {
        options.mean = config.per_channel("image_mean")?;
        options.std = config.per_channel("image_std")?;
    }
    Ok(())
}

/// It may subtract 1 after rescaling, and divide by the deviation a second time.
pub(super) fn adjust_as_efficientnet(config: &Config, options: &mut RecipeOptions) -> Result<()> {
    if config.is_on("do_rescale")? && config.is_on("rescale_offset")? {
        options.mean.iter_mut().for_each(|mean| *mean += 1.0);
    }
    if config.is_on("include_top")? {
        options.std.iter_mut().zip(config.per_channel("image_std")?).for_each(|(std, again)| *std *= again);
    }
    Ok(())
}

pub(super) fn flip_channels(config: &Config, options: &mut RecipeOptions) -> Result<()> {
    if config.is_on("do_flip_channel_order")? {
        options.color_order = ColorOrder::Bgr;
    }
    Ok(())
}

/// The pixel that is 0 after normalising.
fn zero_after_normalizing(options: &RecipeOptions) -> PadValue {
    let divide_by = options.divide_by as f32;
    PadValue(std::array::from_fn(|channel| {
        let mean = options.mean[channel] as f32;
        let product = mean * divide_by;
        let exact =
            [product, product.next_down(), product.next_up()].into_iter().find(|level| level / divide_by == mean);
        // The shortest digits that give this float32.
        exact.unwrap_or(product).to_string().parse().unwrap_or_default()
    }))
}

/// Without a `pad_size`, a batch is padded to its largest image, which leaves one image as it is.
pub(super) fn pad_to_size(config: &Config, options: &mut RecipeOptions) -> Result<()> {
    if !config.has("pad_size") {
        return Ok(());
    }
    match exact_size(config, "pad_size")? {
        size if options.fixed_size() == Some(size) => return Ok(()),
        _ if options.central_crop().is_some() => return config.refuse("pad_size", "the crop pads with another value"),
        size if options.resize_mode == ResizeMode::Letterbox && size == [options.width, options.height] => {
            options.pad_multiple = 0;
        }
        size => options.pad_to_size = Some(size),
    }
    options.pad_value = zero_after_normalizing(options);
    Ok(())
}

pub(super) fn pad(config: &Config, options: &mut RecipeOptions) -> Result<()> {
    if config.is_on("do_pad")? { pad_to_size(config, options) } else { Ok(()) }
}

pub(super) fn pad_as_detr(config: &Config, options: &mut RecipeOptions) -> Result<()> {
    let switch = if config.given.contains_key("do_pad") { "do_pad" } else { "pad_and_return_pixel_mask" };
    if config.is_on(switch)? { pad_to_size(config, options) } else { Ok(()) }
}

pub(super) fn pad_as_dpt(config: &Config, options: &mut RecipeOptions) -> Result<()> {
    if config.is_on("do_pad")?
        && let Some(multiple @ 2..) = config.get("size_divisor")?
    {
        options.pad_to_multiple = multiple;
        options.placement = Placement::Center;
        options.pad_value = zero_after_normalizing(options);
    }
    Ok(())
}

/// With black, to a height of the shortest edge and a width of the longest.
pub(super) fn pad_as_eomt(config: &Config, options: &mut RecipeOptions) -> Result<()> {
    if config.is_on("do_pad")? {
        let TargetSize::Edges { shortest_edge, longest_edge } = TargetSize::of_image(config)? else {
            return config.refuse("do_pad", "it needs a `size` with a shortest edge");
        };
        options.pad_to_size = Some([longest_edge.filter(|&edge| edge > 0).unwrap_or(shortest_edge), shortest_edge]);
        options.pad_value = 0.0.into();
    }
    Ok(())
}
