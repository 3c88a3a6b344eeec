//! `image_to_tensor import`: the recipe that equals one of Transformers' Pillow-backed image processors.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use serde_json::{Map, Value, json};

use super::print;
use crate::params::{self, Parameters};
use crate::recipe::{Interpolation, Recipe, RecipeOptions, ResizeMode, Rounding};

const FILE_NAME: &str = "preprocessor_config.json";

/// Keys that do not change the pixels of one RGB image.
const HARMLESS: [&str; 12] = [
    "_processor_class",
    "processor_class",
    "image_processor_type",
    "feature_extractor_type",
    "_valid_processor_keys",
    "do_convert_rgb",
    "do_convert_annotations",
    "do_reduce_labels",
    "reduce_labels",
    "format",
    "return_tensors",
    "transformers_version",
];

#[derive(Args)]
pub(super) struct Import {
    /// A preprocessor_config.json, or the model folder that holds one
    #[arg(value_name = "CONFIG")]
    path: PathBuf,
}

impl Import {
    pub fn run(&self) -> Result<()> {
        ensure!(
            self.path.exists(),
            "{} does not exist. For a model on the hub, download it first: hf download NAME",
            self.path.display()
        );
        let path = if self.path.is_dir() { self.path.join(FILE_NAME) } else { self.path.clone() };
        let (family, options) = import(&path).with_context(|| path.display().to_string())?;
        // All but what describes the camera is spelt out, so that the file means the same over any preset.
        let values = options.values().into_iter().map(|(descriptor, value)| (descriptor.name, value));
        let values = values.skip_while(|(name, _)| *name != "resize_mode");
        print(format_args!(
            "# Equal to Transformers' Pillow-backed {family} image processor.\n{}",
            params::to_file(values).trim_end()
        ))
    }
}

fn read_object(path: &Path) -> Result<Map<String, Value>> {
    serde_json::from_str(fs::read_to_string(path)?.trim_start_matches('\u{feff}')).context("it is not a JSON object")
}

fn import(path: &Path) -> Result<(String, RecipeOptions)> {
    let mut given = read_object(path)?;
    ensure!(!given.contains_key("architectures"), "this is the model's config.json: give its {FILE_NAME}");
    given.retain(|key, value| !value.is_null() && (key != "data_format" || value != "channels_first"));
    ensure!(!given.is_empty(), "it describes no preprocessing");
    let family = family(&given, path)?;
    let mut config = defaults(&family)?;
    config.extend(given);
    let mut config = Config(config);
    let options = config.geometry(&family).and_then(|options| config.values(options))?;

    config.0.retain(|key, value| !HARMLESS.contains(&key.as_str()) && *value != false);
    if let Some((key, value)) = config.0.iter().next() {
        bail!("`{key}: {value}` is a step that cannot be reproduced");
    }
    Recipe::new(options.clone())?;
    Ok((family, options))
}

/// The processor's class without its suffix, in lower case.
fn family(config: &Map<String, Value>, path: &Path) -> Result<String> {
    let class = ["image_processor_type", "feature_extractor_type"].iter().find_map(|key| config.get(*key)?.as_str());
    if let Some(class) = class {
        return Ok(class
            .split("ImageProcessor")
            .next()
            .unwrap_or_default()
            .trim_end_matches("FeatureExtractor")
            .to_lowercase());
    }
    let model = path.with_file_name("config.json");
    if !model.exists() {
        log::warn!("the file names no processor and has no config.json beside it, so it is read as ViT's");
        return Ok("vit".into());
    }
    let model = read_object(&model).context("the config.json beside it")?;
    Ok(match model.get("model_type").and_then(Value::as_str).context("neither it nor config.json names a processor")? {
        "resnet" | "regnet" | "convnextv2" => "convnext",
        "dinov2" => "bit",
        "swin" | "swinv2" | "vit_mae" => "vit",
        other => other,
    }
    .into())
}

/// What each processor assumes for the keys that a file leaves out.
fn defaults(family: &str) -> Result<Map<String, Value>> {
    let own = match family {
        "vit" => json!({"size": 224, "resample": 2}),
        "siglip" => json!({"size": {"height": 224, "width": 224}, "resample": 3}),
        "convnext" => json!({"size": 384, "resample": 3, "crop_pct": 0.875}),
        "bit" | "clip" => json!({
            "size": 224, "resample": 3, "do_center_crop": true, "crop_size": 224,
            "image_mean": [0.48145466, 0.4578275, 0.40821073], "image_std": [0.26862954, 0.26130258, 0.27577711],
        }),
        "detr" => json!({
            "size": 800, "max_size": 1333, "resample": 2, "image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225],
        }),
        _ => bail!(
            "its processor ({family}) is not one that can be reproduced: ViT, SigLIP, ConvNeXt, BiT, CLIP or DETR"
        ),
    };
    let common = json!({
        "do_resize": true, "do_rescale": true, "rescale_factor": 1.0 / 255.0, "do_normalize": true, "image_mean": 0.5, "image_std": 0.5,
    });
    Ok([common, own]
        .iter()
        .filter_map(Value::as_object)
        .flatten()
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect())
}

/// Keys are taken out as they are understood, so that what is left can be refused.
struct Config(Map<String, Value>);

#[derive(serde::Deserialize)]
#[serde(untagged, deny_unknown_fields)]
enum Size {
    Number(u32),
    Pair([u32; 2]),
    Exact { height: u32, width: u32 },
    Edges { shortest_edge: u32, longest_edge: Option<u32> },
}

#[derive(serde::Deserialize)]
#[serde(untagged)]
enum PerChannel {
    All(f64),
    Each(Vec<f64>),
}

impl Config {
    fn take<T: serde::de::DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>> {
        let read = |value: Value| {
            T::deserialize(&value).ok().with_context(|| format!("`{key}: {value}` cannot be reproduced"))
        };
        self.0.remove(key).map(read).transpose()
    }

    /// The value of `key`, if the `switch` for its step is on.
    fn step<T: serde::de::DeserializeOwned>(&mut self, is_on: bool, key: &str) -> Result<Option<T>> {
        if !is_on {
            self.0.remove(key);
            return Ok(None);
        }
        self.take(key)?.with_context(|| format!("`{key}` is missing")).map(Some)
    }

    fn switch(&mut self, key: &str) -> Result<bool> {
        Ok(self.take(key)?.unwrap_or(false))
    }

    fn geometry(&mut self, family: &str) -> Result<RecipeOptions> {
        let interpolation = match self.take("resample")? {
            Some(2) => Interpolation::PillowBilinear,
            Some(3) => Interpolation::PillowBicubic,
            other => bail!(
                "`resample: {}` cannot be reproduced: only 2 (bilinear) and 3 (bicubic) can",
                other.unwrap_or(0_u32)
            ),
        };
        let plain = RecipeOptions { interpolation, ..Default::default() };
        let stretch = |[height, width]: [u32; 2]| RecipeOptions {
            resize_mode: ResizeMode::Stretch,
            width,
            height,
            ..plain.clone()
        };
        let edges = |shortest_edge, longest_edge: Option<u32>| RecipeOptions {
            resize_mode: ResizeMode::ShortestEdge,
            shortest_edge,
            longest_edge: longest_edge.unwrap_or(0),
            ..plain.clone()
        };
        let (resizes, crops) = (self.switch("do_resize")?, self.switch("do_center_crop")?);
        let (size, mut crop) = (self.step(resizes, "size")?, self.step(crops, "crop_size")?);
        let max_size = if family == "detr" { self.take("max_size")? } else { None };
        let crop_pct: Option<f64> = if family == "convnext" { self.take("crop_pct")? } else { None };
        if family == "detr" {
            // It pads a batch to its largest image, which leaves one image as it is.
            self.0.retain(|key, _| key != "do_pad" && key != "pad_and_return_pixel_mask");
        }
        let resized = match (size, crop_pct) {
            (None, _) => RecipeOptions { resize_mode: ResizeMode::None, ..plain.clone() },
            (Some(Size::Number(edge) | Size::Edges { shortest_edge: edge, .. }), Some(_)) if edge >= 384 => {
                stretch([edge; 2])
            }
            (Some(Size::Number(edge) | Size::Edges { shortest_edge: edge, .. }), Some(share)) => {
                ensure!(
                    crop.replace(Size::Number(edge)).is_none(),
                    "`do_center_crop` after `crop_pct` cannot be reproduced"
                );
                edges((f64::from(edge) / share) as u32, None)
            }
            (Some(Size::Number(side)), _) if family == "vit" => stretch([side; 2]),
            (Some(Size::Number(edge)), _) => edges(edge, max_size),
            (Some(Size::Edges { shortest_edge, longest_edge }), _) => edges(shortest_edge, longest_edge),
            (Some(Size::Pair([height, width]) | Size::Exact { height, width }), _) => stretch([height, width]),
        };
        let [height, width] = match crop {
            None => return Ok(resized),
            Some(Size::Number(side)) => [side; 2],
            Some(Size::Pair([height, width]) | Size::Exact { height, width }) => [height, width],
            Some(Size::Edges { .. }) => bail!("`crop_size` needs a height and a width"),
        };
        match resized.resize_mode {
            ResizeMode::ShortestEdge => Ok(RecipeOptions {
                center_crop: true,
                crop_rounding: Rounding::Floor,
                pad_value: 0.0,
                width,
                height,
                ..resized
            }),
            ResizeMode::Stretch if [resized.height, resized.width] == [height, width] => Ok(resized),
            _ => bail!("`do_center_crop` can be reproduced only after a resize by `shortest_edge`"),
        }
    }

    fn values(&mut self, mut options: RecipeOptions) -> Result<RecipeOptions> {
        let (rescales, normalizes) = (self.switch("do_rescale")?, self.switch("do_normalize")?);
        if let Some(factor) = self.step::<f64>(rescales, "rescale_factor")? {
            // The arithmetic is in float32, and 255 reads better than 254.99999999999997.
            options.divide_by = (factor.recip() as f32).into();
        }
        for (key, values) in [("image_mean", &mut options.mean), ("image_std", &mut options.std)] {
            match self.step(normalizes, key)? {
                Some(PerChannel::All(value)) => *values = vec![value; 3],
                Some(PerChannel::Each(each)) => *values = each,
                None => {}
            }
        }
        Ok(options)
    }
}
