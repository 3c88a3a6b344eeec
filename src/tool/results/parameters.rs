//! The settings that `params.yaml` records: all that shape the tensors.

use crate::params::{Parameters, Value};
use crate::pipeline::settings::Settings;

/// Written only where they are set, so that a file which users have committed without them stays as it is.
const WHERE_SET: &[&str] = &[
    "jpeg_decoder",
    "input_range",
    "white_balance",
    "rectify",
    "camera_info_url",
    "tile_size",
    "tile_overlap",
    "tile_full_frame",
    "size_multiple",
    "center_crop_size",
    "pad_to_size",
    "pad_to_multiple",
    "batch_size",
    "image_topics",
    "image_transport",
    "use_regions",
    "sync_tolerance",
    "match_by",
    "camera_timeout",
    "on_missing",
];

pub fn recorded(settings: &Settings) -> Vec<(String, Value)> {
    let defaults = Settings::default();
    let mut values = settings.named_values();
    values.retain(|(name, value)| {
        if WHERE_SET.contains(&name.as_str()) {
            return defaults.get(name).as_ref() != Some(value);
        }
        settings.recipe.get(name).is_some() || settings.groups.get(name).is_some()
    });
    values
}
