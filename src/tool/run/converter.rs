//! Judges and converts each batch in its turn, and numbers the tensors and the bad frames.

use std::path::Path;

use anyhow::Result;
use indicatif::ProgressBar;

use super::output::{Converted, Output};
use crate::bag::CalibratedMessage;
use crate::engine::{Batch, Decoded};
use crate::error::Error;
use crate::pipeline::FrameSet;
use crate::recipe::Recipe;
use crate::session::{Judged, Session};
use crate::settings::Settings;
use crate::tensor::{Tensor, TensorInfo};
use crate::tool::record::{Record, Skipped};

/// How a run over the inputs went. What was skipped or damaged has been logged.
#[derive(Default)]
pub(in crate::tool) struct Tally {
    pub converted: u64,
    /// What the first tensor holds.
    pub info: Option<TensorInfo>,
    pub skipped: Vec<Skipped>,
    pub is_damaged: bool,
    pub lacks_previews: bool,
    /// The run ended at `--limit`, so the input may hold more.
    pub has_reached_limit: bool,
}

impl Tally {
    /// The tensors and the bad frames so far, which is the number of the next.
    pub fn total(&self) -> u64 {
        self.converted + self.skipped.len() as u64
    }
}

pub(super) struct Converter<'scope, 'env> {
    settings: &'env Settings,
    recipe: &'env Recipe,
    session: &'env mut Session,
    progress: ProgressBar,
    output: Output<'scope, 'env>,
    tally: Tally,
}

impl<'scope, 'env> Converter<'scope, 'env> {
    pub fn new(
        settings: &'env Settings,
        recipe: &'env Recipe,
        session: &'env mut Session,
        progress: ProgressBar,
        output: Output<'scope, 'env>,
    ) -> Self {
        Self { settings, recipe, session, progress, output, tally: Tally::default() }
    }

    /// `decoded` has each frame's pixels, or room for them.
    pub fn convert(
        &mut self,
        origin: &Path,
        set: Result<FrameSet<CalibratedMessage>>,
        decoded: &[Decoded],
    ) -> Result<()> {
        self.progress.inc(1);
        let set = match set {
            Ok(set) => set,
            Err(error) => return self.skip(origin, error),
        };
        let mut warnings = Vec::new();
        let batches = self.plan(&set, decoded, &mut warnings);
        for warning in warnings {
            self.log(log::Level::Warn, format_args!("frame {}: {warning}", self.tally.total()))?;
        }
        let batches = match batches {
            Ok(batches) => batches,
            Err(error) => return self.skip(origin, error.into()),
        };
        let header_of = |frame: Option<usize>| Some(set.frames[frame?].1.as_ref()?.message.header.clone());
        let first_frame = batches.iter().flat_map(|batch| batch.frames()).flatten().next().or(Some(0));
        for batch in &batches {
            let mut tensor = self.output.spare_tensor();
            if let Err(error) = self.session.engine_mut().run(batch, &mut tensor) {
                return self.skip(origin, error.into());
            }
            let header = header_of(first_frame).unwrap_or_default();
            let headers = batch.frames().map(|frame| header_of(frame).unwrap_or_default()).collect();
            let record = Record::without_hash(self.tally.total(), header, headers, tensor.info());
            self.tally.converted += 1;
            self.tally.info.get_or_insert_with(|| tensor.info().clone());
            self.pass_on(record, tensor)?;
        }
        Ok(())
    }

    pub fn catch_up(&mut self) -> Result<()> {
        self.output.catch_up()
    }

    pub fn finish(self) -> Result<Tally> {
        self.output.finish()?;
        self.progress.finish_and_clear();
        Ok(self.tally)
    }

    /// As in the node, a bad frame costs the batch, or with `on_missing: pad` its own entry.
    fn plan<'a>(
        &mut self,
        set: &'a FrameSet<CalibratedMessage>,
        decoded: &'a [Decoded],
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Batch<'a>>, Error> {
        let entries = set.entries(self.recipe, decoded, |message, decoded| message.entry(decoded));
        let Judged { verdicts, batches, .. } = self.session.plan_each(self.recipe, entries);

        let refused = verdicts.iter().filter(|verdict| verdict.is_err()).count();
        let may_pad = self.settings.cameras.on_missing.allows_batch(set.present().count() - refused, set.frames.len());
        for warning in verdicts.iter().flatten().flatten().filter(|warning| warning.is_new) {
            warnings.push(warning.to_string());
        }
        for (verdict, &(camera, _)) in verdicts.into_iter().zip(&set.frames) {
            match verdict {
                Ok(_) => {}
                Err(error) if set.frames.len() == 1 || error.is_of_gpu() => return Err(error),
                Err(cause) if !may_pad => return Err(Error::Camera { index: camera, cause: Box::new(cause) }),
                Err(cause) => {
                    self.tally.is_damaged = true;
                    warnings.push(format!("camera{camera} is all padding: {cause}"));
                }
            }
        }
        batches
    }

    fn pass_on(&mut self, record: Record, tensor: Tensor) -> Result<()> {
        if !self.output.wants_previews() || tensor.data().is_empty() {
            return self.output.push(Converted { record, tensor, preview: None });
        }
        match self.session.engine_mut().preview(tensor.info(), tensor.data()) {
            Ok(image) => self.output.push(Converted { record, tensor, preview: Some(image) }),
            Err(error) => {
                let text = format!("{record} has no preview: {error}");
                self.tally.lacks_previews = true;
                self.output.push(Converted { record, tensor, preview: None })?;
                self.log(log::Level::Error, text)
            }
        }
    }

    fn skip(&mut self, origin: &Path, error: anyhow::Error) -> Result<()> {
        if error.downcast_ref().is_some_and(Error::is_of_gpu) {
            self.catch_up()?;
            return Err(error);
        }
        let index = self.tally.total();
        self.log(log::Level::Warn, format_args!("frame {index} ({}) is skipped: {error:#}", origin.display()))?;
        self.tally.skipped.push(Skipped { index, reason: format!("{error:#}") });
        Ok(())
    }

    /// If an earlier tensor cannot be written, the run ends there, and says nothing of later frames.
    fn log(&mut self, level: log::Level, text: impl std::fmt::Display) -> Result<()> {
        self.catch_up()?;
        self.progress.suspend(|| log::log!(level, "{text}"));
        Ok(())
    }
}
