//! `image_to_tensor import`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::{SettingsArguments, print};
use crate::model::{self, Imported};
use crate::params::{self, Parameters, Source, Value};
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
        // Without either, the defaults would be a guess at the model's normalisation.
        let mut base = is_given.then(|| self.settings.load()).transpose()?;
        let mut imported = model::import(&self.path, base.as_ref().map(|settings| &settings.recipe))?;
        if !is_given && !param.is_empty() {
            base = Some(self.adjust(&mut imported)?);
        }
        imported.warnings.iter().for_each(|warning| log::warn!("{warning}"));
        let recipe = imported.values().into_iter().map(|(name, value)| (name.into(), value));
        let file = params::to_file(recipe.chain(base.iter().flat_map(set_for_node)));
        print(format_args!("# {}\n{}", imported.origin, file.trim_end()))
    }

    /// Applies each `-p` over the model's own recipe.
    fn adjust(&self, imported: &mut Imported) -> Result<Settings> {
        let own = imported.values().into_iter().map(|(name, value)| Source::Override(format!("{name}:={value}")));
        let settings = self.settings.load_over(own.collect())?;
        let before = imported.recipe.options().named_values();
        let changed = before.into_iter().filter(|(name, value)| settings.recipe.get(name).as_ref() != Some(value));
        let names = Vec::from_iter(changed.map(|(name, _)| name));
        if !names.is_empty() {
            imported.origin += &format!(" Then changed by hand: {}.", names.join(", "));
        }
        imported.recipe = settings.to_recipe()?;
        Ok(settings)
    }
}

/// What was given beside the recipe, such as a rig's cameras. The model has no say in it.
fn set_for_node(settings: &Settings) -> Vec<(String, Value)> {
    let (mut values, defaults) = (settings.named_values(), Settings::default());
    values.retain(|(name, value)| settings.recipe.get(name).is_none() && defaults.get(name).as_ref() != Some(value));
    values
}
