//! The bags and picture files that a command is given.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::picture_folder;
use super::sampling::Sampling;
use crate::bag::{BatchReader, Recording, TopicSelection};
use crate::base::limits;
use crate::recipe::Recipe;
use crate::settings::Settings;

#[derive(Args)]
pub(super) struct InputArguments {
    /// A rosbag2 folder, an .mcap or .db3 file, PNG and JPEG files, or a folder of those
    #[arg(required = true, value_name = "INPUT")]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    topics: TopicSelection,
    #[command(flatten)]
    pub sampling: Sampling,
}

pub(super) enum Input {
    Bag(Box<BatchReader>),
    /// With the number of the camera whose settings apply.
    Picture(PathBuf, usize),
}

impl InputArguments {
    pub fn open(&self, settings: &Settings, recipe: &Recipe) -> Result<Vec<Input>> {
        warn_of_padding(settings, recipe);
        let mut inputs = Vec::new();
        for path in &self.paths {
            inputs.extend(self.open_path(path, settings, recipe).with_context(|| path.display().to_string())?);
        }
        Ok(inputs)
    }

    fn open_path(&self, path: &Path, settings: &Settings, recipe: &Recipe) -> Result<Vec<Input>> {
        let is_bag = Recording::is_at(path)?;
        ensure!(
            !recipe.is_stacked() || settings.camera_count() == 1 || (is_bag && self.topics.topic.is_none()),
            "`stack: channels` needs a frame from each camera: give a bag that has them all, without --topic"
        );
        if is_bag {
            let bag = BatchReader::new(Recording::open(path)?, settings, recipe, &self.topics)?;
            return Ok(vec![Input::Bag(Box::new(bag))]);
        }
        let pictures = if path.is_dir() {
            let pictures = picture_folder::list(path)?;
            for picture in &pictures {
                ensure_may_be_picture(picture).with_context(|| picture.display().to_string())?;
            }
            pictures
        } else {
            ensure_may_be_picture(path)?;
            vec![path.into()]
        };
        ensure!(!settings.cameras.use_regions, "`use_regions` is set, and only a bag has regions");
        let camera = self.topics.camera_of_pictures(settings)?;
        Ok(pictures.into_iter().map(|path| Input::Picture(path, camera)).collect())
    }
}

fn ensure_may_be_picture(path: &Path) -> Result<()> {
    let is_named_as_bag = path.extension().is_some_and(|it| it == "mcap" || it == "db3" || it == "zstd");
    ensure!(!is_named_as_bag, "it is empty, or does not start as MCAP or sqlite3 does");
    let gibibytes = limits::PICTURE_FILE_BYTES >> 30;
    let is_too_large = fs::metadata(path)?.len() > limits::PICTURE_FILE_BYTES;
    ensure!(!is_too_large, "it is no bag, and is larger than the limit of {gibibytes} GiB for a picture");
    Ok(())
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
