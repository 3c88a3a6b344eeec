//! The bags and picture files that a command is given.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;

use crate::bag::{BatchReader, Recording, TopicSelection};
use crate::base::limits;
use crate::recipe::Recipe;
use crate::settings::Settings;

#[derive(Args)]
pub(super) struct InputArguments {
    /// A rosbag2 folder, an .mcap or .db3 file, or PNG and JPEG files
    #[arg(required = true, value_name = "INPUT")]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    topics: TopicSelection,
}

pub(super) enum Input {
    Bag(Box<BatchReader>),
    /// With the number of the camera whose settings apply.
    Picture(PathBuf, usize),
}

impl InputArguments {
    pub fn open(&self, settings: &Settings, recipe: &Recipe) -> Result<Vec<Input>> {
        let open = |path: &Path| {
            if Recording::is_at(path)? {
                let bag = BatchReader::new(Recording::open(path)?, settings, recipe, &self.topics)?;
                return Ok(Input::Bag(Box::new(bag)));
            }
            let is_named_as_bag = path.extension().is_some_and(|it| it == "mcap" || it == "db3" || it == "zstd");
            ensure!(!is_named_as_bag, "it is empty, or does not start as MCAP or sqlite3 does");
            let gibibytes = limits::PICTURE_FILE_BYTES >> 30;
            let is_too_large = fs::metadata(path)?.len() > limits::PICTURE_FILE_BYTES;
            ensure!(!is_too_large, "it is no bag, and is larger than the limit of {gibibytes} GiB for a picture");
            ensure!(!settings.cameras.use_regions, "`use_regions` is set, and only a bag has regions");
            Ok(Input::Picture(path.into(), self.topics.camera_of_pictures(settings)?))
        };
        warn_of_padding(settings, recipe);
        self.paths.iter().map(|path| open(path).with_context(|| path.display().to_string())).collect()
    }
}

/// People take `batch_size` to join successive frames, as a data loader's does.
fn warn_of_padding(settings: &Settings, recipe: &Recipe) {
    let size = recipe.options().batch_size as usize;
    if let Some(entries) = settings.fixed_entries(recipe).filter(|&entries| entries < size) {
        log::warn!(
            "`batch_size` is {size}, so each tensor has {} entries of padding: successive frames are never joined. \
             Remove it for one entry from each camera",
            size - entries
        );
    }
}
