//! `image_to_tensor import`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;

use super::{SettingsArguments, print};
use crate::model::{self, Imported, OnnxModel, ProcessorBackend};
use crate::params::{self, Parameters, Source, Value};
use crate::settings::Settings;

#[derive(Args)]
pub(super) struct Import {
    /// A Transformers or timm folder, one of its JSON files, or an .onnx file
    #[arg(value_name = "MODEL")]
    path: PathBuf,
    /// The form of a Transformers processor to equal: pil, or torchvision, which is Transformers' own default
    #[arg(long, value_name = "NAME", default_value = "pil", value_parser = processor_backend)]
    processor_backend: ProcessorBackend,
    // For an ONNX model that Ultralytics did not export, these say how its pixels are resized and normalised.
    #[command(flatten)]
    settings: SettingsArguments,
}

impl Import {
    pub fn run(&self) -> Result<()> {
        let SettingsArguments { preset, params_file, param, .. } = &self.settings;
        let has_base = preset.is_some() || !params_file.is_empty();
        // Without either, the defaults would be a guess at the model's normalisation.
        let mut given = if has_base { Some(self.settings.load()?) } else { None };
        let base = given.as_ref().map(|settings| &settings.recipe);
        let imported = model::import_with(&self.path, base, self.processor_backend);
        let mut imported = imported.map_err(|error| super::with_hint(&error, error.hint))?;
        if !has_base && !param.is_empty() {
            given = Some(self.adjust(&mut imported)?);
        }
        imported.warnings.iter().for_each(|warning| log::warn!("{warning}"));
        let recipe = imported.values().into_iter().map(|(name, value)| (name.into(), value));
        let file = params::to_file(recipe.chain(given.iter().flat_map(node_values)));
        print(format_args!("# {}\n{}", imported.origin, file.trim_end()))
    }

    /// Applies each `-p` over the model's own recipe.
    fn adjust(&self, imported: &mut Imported) -> Result<Settings> {
        let own = imported.values().into_iter().map(|(name, value)| Source::Override(format!("{name}:={value}")));
        let settings = self.settings.load_over(own.collect())?;
        let changed = settings.recipe.changes_from(imported.recipe.options());
        if !changed.is_empty() {
            let names = Vec::from_iter(changed.into_iter().map(|(name, _)| name));
            imported.origin += &format!(" Then changed by hand: {}.", names.join(", "));
        }
        imported.recipe = settings.to_recipe()?;
        if let Ok(model) = OnnxModel::read(&self.path) {
            let misfits = model.misfits(&imported.recipe, None);
            imported.warnings.extend(misfits.iter().map(|misfit| format!("`doctor --model` would fail: {misfit}")));
        }
        Ok(settings)
    }
}

fn processor_backend(name: &str) -> Result<ProcessorBackend> {
    ProcessorBackend::named(name).context("expected pil or torchvision")
}

/// What was given beside the recipe, such as a rig's cameras. The model has no say in it.
fn node_values(settings: &Settings) -> Vec<(String, Value)> {
    let mut values = settings.changes_from(&Settings::default());
    values.retain(|(name, _)| settings.recipe.get(name).is_none());
    values
}
