//! `image_to_tensor import`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::print;
use crate::model;

#[derive(Args)]
pub(super) struct Import {
    /// A Transformers or timm folder, one of its JSON files, or an .onnx file
    #[arg(value_name = "MODEL")]
    path: PathBuf,
    /// The preset that an ONNX model was trained with, unless Ultralytics exported it
    #[arg(long, value_name = "NAME")]
    preset: Option<String>,
}

impl Import {
    pub fn run(&self) -> Result<()> {
        let imported = model::import(&self.path, self.preset.as_deref())?;
        imported.warnings.iter().for_each(|warning| log::warn!("{warning}"));
        print(imported.to_file().trim_end())
    }
}
