//! Finds a folder's image processor and its settings, as `AutoImageProcessor` does.

mod families;
mod resizing;
mod steps;

use std::path::{Path, PathBuf};

use serde_json::Value;

use self::families::{FAMILIES, ProcessorFamily};
use super::config::Config;
use super::{ImportError, Imported, ProcessorBackend, Result, refuse};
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

pub(super) fn import(path: &Path, backend: ProcessorBackend) -> Result<Imported> {
    let (file, config) = settings(path)?;
    let mut imported = import_settings(config, &file, backend).map_err(|error| error.in_file(&file))?;
    if path.ends_with(OWN_FILE) && Config::read_if_there(&path.with_file_name(SHARED_FILE))?.nested(NESTED).is_some() {
        let warning = format!("for this folder, Transformers reads {SHARED_FILE} and not this file: import the folder");
        imported.warnings.push(warning);
    }
    Ok(imported)
}

fn import_settings(config: Config, file: &Path, backend: ProcessorBackend) -> Result<Imported> {
    let family = family(&config, file)?;
    // A key that nothing here knows may be a step, unless it is turned off.
    if let Some((key, _)) = config.given.iter().find(|(key, value)| !is_known_or_off(key, value)) {
        return config.refuse(key, "it is not a step that is known here. If the processor ignores it, remove it");
    }
    family.import(config, backend)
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
    let [shared, own] = [SHARED_FILE, OWN_FILE].map(|name| path.join(name));
    match Config::read_if_there(&shared)?.nested(NESTED) {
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

fn family(config: &Config, file: &Path) -> Result<&'static ProcessorFamily> {
    if let Some(class) = class(config)? {
        return family_of_class(&class);
    }
    let model = Config::read_if_there(&file.with_file_name(MODEL_FILE))?;
    if let Some(class) = class(&model)? {
        return family_of_class(&class);
    }
    let Some(kind) = model.get::<String>("model_type")? else {
        return refuse(format!(
            "it names no processor: put the model's {MODEL_FILE} beside it, or add `image_processor_type`"
        ));
    };
    let family = FAMILIES.iter().find(|family| is_among(&kind, family.model_types));
    family.ok_or_else(|| unknown_processor(format!("of {} models", shortened(&kind))))
}

fn family_of_class(class: &str) -> Result<&'static ProcessorFamily> {
    let endings = ["ImageProcessor", "ImageProcessorFast", "ImageProcessorPil", "FeatureExtractor"];
    let name = endings.into_iter().find_map(|ending| class.strip_suffix(ending)).unwrap_or_default();
    let family = FAMILIES.iter().find(|family| family.name.eq_ignore_ascii_case(name));
    family.ok_or_else(|| unknown_processor(shortened(class)))
}

fn unknown_processor(which: String) -> ImportError {
    ImportError::new(format!("the processor {which} cannot be reproduced: docs/presets.md lists those that can"))
}

fn is_among(word: &str, words: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

fn is_known_or_off(key: &str, value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        _ if key == "data_format" => value == "channels_first",
        _ => [STEP_KEYS, HARMLESS_KEYS, RETIRED_KEYS].iter().any(|keys| is_among(key, keys)),
    }
}
