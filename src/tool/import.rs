//! `image_to_tensor import`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::{SettingsArguments, print};
use crate::model;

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
        let is_given = preset.is_some() || !params_file.is_empty() || !param.is_empty();
        let base = is_given.then(|| self.settings.load()).transpose()?;
        let imported = model::import(&self.path, base.as_ref().map(|settings| &settings.recipe))?;
        imported.warnings.iter().for_each(|warning| log::warn!("{warning}"));
        print(imported.to_file().trim_end())
    }
}
