//! Finds a folder's image processor and its settings, as `AutoImageProcessor` does.

mod families;
mod resizing;
mod steps;

use std::path::{Path, PathBuf};

use serde_json::Value;

use self::families::{FAMILIES, Family};
use super::config::Config;
use super::{Imported, Result, refuse};
use crate::params::shortened;

pub(super) const MODEL_FILE: &str = "config.json";
const OWN_FILE: &str = "preprocessor_config.json";
/// Transformers 5 nests the settings in this file, which then wins over the other.
const SHARED_FILE: &str = "processor_config.json";
const NESTED: &str = "image_processor";

/// Every key that a step reads. As in Transformers, a processor that lacks the step ignores the key.
const STEP_KEYS: &str = "crop_pct crop_size default_to_square do_center_crop do_flip_channel_order do_normalize do_pad \
    do_rescale do_resize ensure_multiple_of image_mean image_std include_top keep_aspect_ratio max_size \
    pad_and_return_pixel_mask pad_size resample rescale rescale_factor rescale_offset size size_divisor use_square_size";

/// Keys that do not change the pixels of one RGB image.
const HARMLESS_KEYS: &str = "_max_size _processor_class _valid_processor_keys auto_map class_info_file device \
    disable_grouping do_convert_annotations do_convert_rgb do_reduce_labels feature_extractor_type format ignore_index \
    image_processor_type image_seq_length mask_pad_size mask_size metadata num_labels num_text pan_and_scan_max_num_crops \
    pan_and_scan_min_crop_size pan_and_scan_min_ratio_to_activate processor_class prompt_scale_to_meter reduce_labels \
    repo_path return_tensors size_divisibility transformers_version";

/// Keys of published models that Transformers no longer reads.
const RETIRED_KEYS: &str = "align do_flip_channels do_random_crop do_resize_and_center_crop image_scale keep_ratio \
    padding_value segmentation_padding_value";

pub(super) fn import(path: &Path) -> Result<Imported> {
    let (file, config) = settings(path)?;
    let mut imported = family(&config, &file)
        .and_then(|family| check_keys(&config).and_then(|()| family.import(config)))
        .map_err(|error| error.of(&file))?;
    if path.ends_with(OWN_FILE) && nested_settings(&path.with_file_name(SHARED_FILE))?.is_some() {
        let warning = format!("for this folder, Transformers reads {SHARED_FILE} and not this file: import the folder");
        imported.warnings.push(warning);
    }
    Ok(imported)
}

fn nested_settings(file: &Path) -> Result<Option<Config>> {
    Ok(Config::read_if_there(file)?.and_then(|config| config.nested(NESTED)))
}

/// The processor's settings, and the file that has them.
fn settings(path: &Path) -> Result<(PathBuf, Config)> {
    if !path.is_dir() {
        let config = Config::read(path)?;
        if config.has("architectures") || config.has("model_type") {
            return refuse(format!("{} describes the model, and not its input: give its folder", path.display()));
        }
        return Ok((path.into(), config.nested(NESTED).unwrap_or(config)));
    }
    let (shared, own) = (path.join(SHARED_FILE), path.join(OWN_FILE));
    match nested_settings(&shared)? {
        Some(config) => Ok((shared, config)),
        None if own.exists() => Config::read(&own).map(|config| (own, config)),
        None => refuse(format!(
            "{} has no {OWN_FILE}, no {SHARED_FILE} with an image processor, and no {MODEL_FILE} of timm's. For an ONNX \
             model, name the file itself",
            path.display()
        )),
    }
}

/// The processor's class, if these settings name one.
fn class(config: &Config) -> Result<Option<String>> {
    let own_code = config.nested("auto_map").unwrap_or_default();
    if own_code.has("AutoImageProcessor") || own_code.has("AutoFeatureExtractor") {
        return config.refuse("auto_map", "the model brings a processor of its own");
    }
    Ok(config.get("image_processor_type")?.or(config.get("feature_extractor_type")?))
}

fn family(config: &Config, file: &Path) -> Result<&'static Family> {
    let unknown = |what: String| refuse(format!("{what} cannot be reproduced: docs/presets.md lists those that can"));
    let of_class = |class: String| {
        let endings = ["ImageProcessor", "ImageProcessorFast", "ImageProcessorPil", "FeatureExtractor"];
        let name = endings.into_iter().find_map(|ending| class.strip_suffix(ending)).unwrap_or_default();
        let family = FAMILIES.iter().find(|family| family.name.eq_ignore_ascii_case(name));
        family.map_or_else(|| unknown(format!("the processor {}", shortened(&class))), Ok)
    };
    if let Some(class) = class(config)? {
        return of_class(class);
    }
    let model = Config::read_if_there(&file.with_file_name(MODEL_FILE))?.unwrap_or_default();
    if let Some(class) = class(&model)? {
        return of_class(class);
    }
    let Some(kind) = model.get::<String>("model_type")? else {
        return refuse(format!(
            "it names no processor: put the model's {MODEL_FILE} beside it, or add `image_processor_type`"
        ));
    };
    let family = FAMILIES.iter().find(|family| is_among(&kind, family.model_types));
    family.map_or_else(|| unknown(format!("the processor of {} models", shortened(&kind))), Ok)
}

fn is_among(word: &str, words: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

/// A key that nothing here knows may be a step, unless it is turned off.
fn check_keys(config: &Config) -> Result<()> {
    let is_harmless = |key: &str, value: &Value| match value {
        Value::Null | Value::Bool(false) => true,
        _ if key == "data_format" => value == "channels_first",
        _ => [STEP_KEYS, HARMLESS_KEYS, RETIRED_KEYS].iter().any(|keys| is_among(key, keys)),
    };
    match config.given.iter().find(|(key, value)| !is_harmless(key, value)) {
        Some((key, _)) => {
            config.refuse(key, "it is not a step that is known here. If the processor ignores it, remove it")
        }
        None => Ok(()),
    }
}
