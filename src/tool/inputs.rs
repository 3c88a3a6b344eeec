//! Streams bags and picture files through an engine.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::record::{Record, Skipped};
use crate::bag::{BatchReader, CalibratedMessage, CameraMessage, Header, ImageData, Recording, TopicSelection};
use crate::base::limits;
use crate::engine::{Batch, Decoded, Engine};
use crate::error::Error;
use crate::pipeline::{Calibrated, FrameSet};
use crate::recipe::Recipe;
use crate::session::{Judged, Session};
use crate::settings::Settings;
use crate::tensor::Tensor;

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

/// How a run over the inputs went. What was skipped or damaged has been logged.
#[derive(Default)]
pub(super) struct Tally {
    pub converted: u64,
    pub skipped: Vec<Skipped>,
    pub is_damaged: bool,
}

impl Tally {
    /// The tensors and the bad frames so far, which is the number of the next.
    pub fn total(&self) -> u64 {
        self.converted + self.skipped.len() as u64
    }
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

type OnTensor<'a> = &'a mut dyn FnMut(&mut Engine, Record, &Tensor) -> Result<()>;

/// Gives `on_tensor` each tensor and its record, in order.
pub(super) fn convert(
    inputs: &[Input],
    settings: &Settings,
    recipe: &Recipe,
    session: &mut Session,
    on_tensor: OnTensor,
) -> Result<Tally> {
    let batches = inputs.iter().map(|it| if let Input::Bag(bag) = it { bag.expected_batches() } else { 1 });
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} frames, {eta} left")?;
    let progress = ProgressBar::new(batches.fold(0, u64::saturating_add));
    let progress = progress.with_style(style).with_finish(ProgressFinish::AndClear);
    let mut run =
        Run { settings, recipe, session, on_tensor, progress, tally: Tally::default(), tensor: Tensor::new() };

    let mut damage = Vec::new();
    for input in inputs {
        match input {
            Input::Bag(bag) => damage.extend(bag.play(&mut |_, set| run.convert(&bag.recording.path, set))?),
            Input::Picture(path, camera) => {
                let data = fs::read(path).with_context(|| path.display().to_string())?;
                let frame_id = path.file_name().unwrap_or_default().to_string_lossy().into();
                let pixels = ImageData::Compressed { format: String::new(), data: &data };
                let message = CameraMessage { header: Header { frame_id, ..Default::default() }, pixels };
                run.convert(path, Ok(FrameSet::of_frames([(*camera, Some(Calibrated::alone(message)))])))?;
            }
        }
    }
    run.progress.finish_and_clear();
    damage.iter().for_each(|damage| log::warn!("{damage}"));
    Ok(Tally { is_damaged: run.tally.is_damaged || !damage.is_empty(), ..run.tally })
}

struct Run<'a, 'b> {
    settings: &'a Settings,
    recipe: &'a Recipe,
    session: &'a mut Session,
    on_tensor: OnTensor<'b>,
    progress: ProgressBar,
    tally: Tally,
    tensor: Tensor,
}

impl Run<'_, '_> {
    fn convert(&mut self, origin: &Path, set: Result<FrameSet<CalibratedMessage>>) -> Result<()> {
        self.progress.inc(1);
        let set = match set {
            Ok(set) => set,
            Err(error) => return self.skip(origin, error),
        };
        let decoded = Decoded::several(set.frames.len());
        let batches = match self.plan(&set, &decoded) {
            Ok(batches) => batches,
            Err(error) => return self.skip(origin, error.into()),
        };
        let header_of = |frame: Option<usize>| Some(set.frames[frame?].1.as_ref()?.message.header.clone());
        let first_frame = batches.iter().flat_map(|batch| batch.frames()).flatten().next().or(Some(0));
        for batch in &batches {
            if let Err(error) = self.session.engine_mut().run(batch, &mut self.tensor) {
                return self.skip(origin, error.into());
            }
            let headers = batch.frames().map(|frame| header_of(frame).unwrap_or_default()).collect();
            let record =
                Record::new(self.tally.total(), header_of(first_frame).unwrap_or_default(), headers, &self.tensor);
            self.tally.converted += 1;
            (self.on_tensor)(self.session.engine_mut(), record, &self.tensor)?;
        }
        Ok(())
    }

    /// As in the node, a bad frame costs the batch, or with `on_missing: pad` its own entry.
    fn plan<'a>(
        &mut self,
        set: &'a FrameSet<CalibratedMessage>,
        decoded: &'a [Decoded],
    ) -> Result<Vec<Batch<'a>>, Error> {
        let entries = set.entries(self.recipe, decoded, |message| message.picture());
        let Judged { verdicts, batches, .. } = self.session.plan_each(self.recipe, entries);

        let index = self.tally.total();
        let refused = verdicts.iter().filter(|verdict| verdict.is_err()).count();
        let may_pad = self.settings.cameras.on_missing.allows_batch(set.present().count() - refused, set.frames.len());
        for warning in verdicts.iter().flatten().flatten().filter(|warning| warning.is_new) {
            self.warn(format_args!("frame {index}: {warning}"));
        }
        for (verdict, &(camera, _)) in verdicts.into_iter().zip(&set.frames) {
            match verdict {
                Ok(_) => {}
                Err(error) if set.frames.len() == 1 || error.is_of_gpu() => return Err(error),
                Err(cause) if !may_pad => return Err(Error::Camera { index: camera, cause: Box::new(cause) }),
                Err(cause) => {
                    self.tally.is_damaged = true;
                    self.warn(format_args!("frame {index}: camera{camera} is all padding: {cause}"));
                }
            }
        }
        batches
    }

    fn skip(&mut self, origin: &Path, error: anyhow::Error) -> Result<()> {
        if error.downcast_ref().is_some_and(Error::is_of_gpu) {
            return Err(error);
        }
        let index = self.tally.total();
        self.warn(format_args!("frame {index} ({}) is skipped: {error:#}", origin.display()));
        self.tally.skipped.push(Skipped { index, reason: format!("{error:#}") });
        Ok(())
    }

    fn warn(&self, text: std::fmt::Arguments) {
        self.progress.suspend(|| log::warn!("{text}"));
    }
}
