//! Streams bags and picture files through an engine.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::record::{Record, Skipped};
use crate::bag::{CameraMessage, Header, Pixels, Recording};
use crate::engine::Engine;
use crate::error::Error;
use crate::recipe::Recipe;
use crate::tensor::Tensor;

#[derive(Args)]
pub(super) struct InputArguments {
    /// A rosbag2 folder, an .mcap or .db3 file, or PNG and JPEG files
    #[arg(required = true, value_name = "INPUT")]
    pub paths: Vec<PathBuf>,
    /// The image topic, if the bag has more than one
    #[arg(long)]
    topic: Option<String>,
}

enum Input {
    Bag(Recording),
    Picture(PathBuf),
}

pub(super) struct Inputs(Vec<Input>);

/// How a run over the inputs went. What was skipped or damaged has been logged.
#[derive(Default)]
pub(super) struct Tally {
    pub converted: u64,
    pub skipped: Vec<Skipped>,
    pub is_damaged: bool,
}

impl InputArguments {
    pub fn open(&self) -> Result<Inputs> {
        let open = |path: &Path| match Recording::is_at(path)? {
            true => Recording::open(path, self.topic.as_deref()).map(Input::Bag),
            false if path.extension().is_some_and(|it| it == "mcap" || it == "db3" || it == "zstd") => {
                anyhow::bail!("it is empty, or does not start as MCAP or sqlite3 does")
            }
            false => Ok(Input::Picture(path.into())),
        };
        self.paths
            .iter()
            .map(|path| open(path).with_context(|| path.display().to_string()))
            .collect::<Result<_>>()
            .map(Inputs)
    }
}

impl Inputs {
    /// Gives `on_tensor` each good frame's record and tensor, in order.
    pub fn convert(
        &self,
        recipe: &Recipe,
        engine: &mut Engine,
        mut on_tensor: impl FnMut(&mut Engine, Record, &Tensor) -> Result<()>,
    ) -> Result<Tally> {
        let frames = self.0.iter().map(|input| if let Input::Bag(bag) = input { bag.topic.messages } else { 1 });
        let frames = frames.fold(0, u64::saturating_add);
        let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} frames, {eta} left")?;
        let progress = ProgressBar::new(frames).with_style(style).with_finish(ProgressFinish::AndClear);
        let (mut tally, mut tensor, mut warned) = (Tally::default(), Tensor::new(), HashSet::new());

        let mut convert = |origin: &Path, message: Result<CameraMessage>| {
            let index = tally.converted + tally.skipped.len() as u64;
            progress.inc(1);
            let mut storage = None;
            let header = message.and_then(|message| {
                let frame = message.frame(recipe.options().input_encoding, &mut storage)?;
                // Each kind is given once, though a camera's numbers may change with every frame.
                for warning in frame.warnings(recipe.options()) {
                    if warned.insert(warning.replace(|it: char| it.is_ascii_digit(), "")) {
                        progress.suspend(|| log::warn!("frame {index}: {warning}"));
                    }
                }
                engine.convert(recipe, [frame], &mut tensor)?;
                Ok(message.header)
            });
            match header {
                Ok(header) => {
                    tally.converted += 1;
                    on_tensor(engine, Record::new(index, &header, &tensor), &tensor)
                }
                Err(error) if matches!(error.downcast_ref(), Some(Error::Gpu(_))) => Err(error),
                Err(error) => {
                    tally.skipped.push(Skipped { index, reason: format!("{error:#}") });
                    progress.suspend(|| log::warn!("frame {index} ({}) is skipped: {error:#}", origin.display()));
                    Ok(())
                }
            }
        };

        let mut damage = Vec::new();
        for input in &self.0 {
            match input {
                Input::Bag(bag) => damage.extend(bag.read(|_, message| convert(&bag.path, message))?),
                Input::Picture(path) => {
                    let data = fs::read(path).with_context(|| path.display().to_string())?;
                    let frame_id = path.file_name().unwrap_or_default().to_string_lossy().into();
                    let pixels = Pixels::Compressed { format: String::new(), data: &data };
                    convert(path, Ok(CameraMessage { header: Header { frame_id, ..Default::default() }, pixels }))?;
                }
            }
        }
        progress.finish_and_clear();
        damage.iter().for_each(|damage| log::warn!("{damage}"));
        Ok(Tally { is_damaged: !damage.is_empty(), ..tally })
    }
}
