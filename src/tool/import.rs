//! `image_to_tensor import`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;

use super::{SettingsArguments, print};
use crate::model;
use crate::params::{self, Parameters, Value};
use crate::pipeline::settings::Settings;

#[derive(Args)]
pub(super) struct Import {
    /// A Transformers or timm folder, one of its JSON files, or an .onnx file
    #[arg(value_name = "MODEL")]
    path: PathBuf,
    // For an ONNX model that Ultralytics did not export, these say how its pixels are resized and normalised.
    #[command(flatten)]
    settings: SettingsArguments,
}

impl Import {
    pub fn run(&self) -> Result<()> {
        let SettingsArguments { preset, params_file, param, .. } = &self.settings;
        let is_given = preset.is_some() || !params_file.is_empty();
        // The defaults would be a guess at the model's normalisation.
        ensure!(is_given || param.is_empty(), "-p only adjusts a recipe: give --preset or --params-file too");
        let base = is_given.then(|| self.settings.load()).transpose()?;
        let imported = model::import(&self.path, base.as_ref().map(|settings| &settings.recipe))?;
        imported.warnings.iter().for_each(|warning| log::warn!("{warning}"));
        let recipe = imported.values().into_iter().map(|(name, value)| (name.into(), value));
        let file = params::to_file(recipe.chain(base.iter().flat_map(set_for_node)));
        print(format_args!("# {}\n{}", imported.origin, file.trim_end()))
    }
}

/// What was given beside the recipe, such as a rig's cameras. The model has no say in it.
fn set_for_node(settings: &Settings) -> Vec<(String, Value)> {
    let (mut values, defaults) = (settings.named_values(), Settings::default());
    values.retain(|(name, value)| settings.recipe.get(name).is_none() && defaults.get(name).as_ref() != Some(value));
    values
}
