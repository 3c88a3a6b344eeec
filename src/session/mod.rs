//! What every way in does with a batch's frames: judges each, plans it, and warns of each thing once.

mod boxes;
mod levels;
mod probes;
mod warning;

use std::collections::HashSet;

#[cfg(feature = "ros")]
pub(crate) use self::boxes::is_invalid as is_invalid_box;
use self::levels::Levels;
pub use self::warning::{Warning, WarningKind};
use crate::base::memory::Buffer;
use crate::engine::{Batch, Engine, Entry, Part, Planner, Stream, naming_camera};
use crate::error::{Error, Result};
use crate::recipe::Recipe;
use crate::tensor::Tensor;

/// A caller may have any number of rigs, and only so many of their warnings are remembered.
const MOST_WARNINGS: usize = 1 << 16;

/// An [`Engine`], with what it has learnt of its cameras.
///
/// It refuses input whose meaning is in doubt, such as 12-bit samples in a 16-bit frame without `input_bits`.
pub struct Session {
    engine: Engine,
    levels: Levels,
    /// By the camera's rig and number.
    warned: HashSet<(u64, usize, WarningKind)>,
}

/// The warnings for a frame that is in the batch, or why it is not.
pub type Verdict = Result<Vec<Warning>>;

/// What has become of some frames, of which any may have been refused.
pub struct Judged<'a> {
    /// One for each frame. The entry of a frame that was refused is all padding.
    pub verdicts: Vec<Verdict>,
    /// One batch, or as many as `batch_size` makes.
    pub batches: Result<Vec<Batch<'a>>>,
}

impl Session {
    /// A session that knows no camera yet.
    pub fn new(engine: Engine) -> Self {
        Self { engine, levels: Levels::default(), warned: HashSet::new() }
    }

    /// The engine, which decodes pictures.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// The engine, which runs the batches.
    pub fn engine_mut(&mut self) -> &mut Engine {
        &mut self.engine
    }

    /// Turns `entries` into `tensor`, and logs the warnings that are new.
    ///
    /// # Errors
    /// As [`plan`](Self::plan), and if `batch_size` would split the entries.
    pub fn convert<'a, B: Buffer>(
        &mut self,
        recipe: &Recipe,
        entries: impl IntoIterator<Item = impl Into<Entry<'a>>>,
        tensor: &mut Tensor<B>,
    ) -> Result<()> {
        let entries: Vec<Entry> = entries.into_iter().map(Into::into).collect();
        match &self.plan(recipe, &entries, None, &mut |warning| log::warn!("{warning}"))?[..] {
            [only] => self.engine.run(only, tensor),
            several => Err(Error::SeveralBatches(several.len())),
        }
    }

    /// Plans all of the entries or none. `warn` hears the warnings that are new.
    ///
    /// `stream` is the one that may still be writing frames in pinned or GPU memory.
    ///
    /// # Errors
    /// If there is no frame, if a frame's meaning is in doubt or its settings do not fit it, or if the entries pass a
    /// [limit](crate::limits).
    pub fn plan<'a>(
        &mut self,
        recipe: &Recipe,
        entries: &[Entry<'a>],
        stream: Option<Stream>,
        warn: &mut dyn FnMut(&Warning),
    ) -> Result<Vec<Batch<'a>>> {
        if entries.iter().all(|entry| entry.frame.is_none()) {
            return Err(Error::BatchSize(0));
        }
        let mut planner = Planner::new(recipe, entries)?;
        let mut warnings = Vec::with_capacity(entries.len());
        for (place, entry) in entries.iter().enumerate() {
            match self.admit(&mut planner, recipe, place, entry, stream) {
                Ok(own) => warnings.push(own),
                Err(cause) => return planner.abandon(&mut self.engine, naming_camera(recipe, entry, place, cause)),
            }
        }
        let batches = planner.finish(&mut self.engine)?;
        for (place, (entry, own)) in entries.iter().zip(warnings).enumerate() {
            self.mark_new(recipe, place, entry, own).iter().filter(|warning| warning.is_new).for_each(&mut *warn);
        }
        Ok(batches)
    }

    /// Plans the entries that can be. An error among `entries` is a frame that could not even be read.
    pub fn plan_each<'a>(&mut self, recipe: &Recipe, entries: Vec<Result<Entry<'a>>>) -> Judged<'a> {
        let readable: Vec<_> = entries.iter().map(|entry| entry.as_ref().map_or(None.into(), |it| *it)).collect();
        let mut planner = match Planner::new(recipe, &readable) {
            Ok(planner) => planner,
            Err(error) => {
                let verdicts = entries.into_iter().map(|entry| entry.map(|_| Vec::new())).collect();
                return Judged { verdicts, batches: Err(error) };
            }
        };
        let mut verdicts = Vec::with_capacity(entries.len());
        for (place, entry) in entries.into_iter().enumerate() {
            let verdict = entry.and_then(|entry| {
                let warnings = self.admit(&mut planner, recipe, place, &entry, None)?;
                Ok(self.mark_new(recipe, place, &entry, warnings))
            });
            if verdict.is_err() {
                planner.add_padding();
            }
            verdicts.push(verdict);
        }
        Judged { verdicts, batches: planner.finish(&mut self.engine) }
    }

    /// Makes every warning new again, as it is after a change of the settings.
    pub fn forget_warnings(&mut self) {
        self.warned.clear();
    }

    fn admit<'a>(
        &mut self,
        planner: &mut Planner<'_, 'a>,
        recipe: &Recipe,
        place: usize,
        entry: &Entry<'a>,
        stream: Option<Stream>,
    ) -> Verdict {
        let mut warnings = Vec::new();
        if let Some(frame) = entry.frame {
            let settings = entry.settings(recipe, place);
            settings.check()?;
            let frame = frame.read_as(settings.input_encoding)?;
            warnings.extend(warning::of_frame(&frame, settings));
            warnings.extend(entry.calibration(settings).and_then(warning::of_calibration));
            warnings.extend(self.levels.judge(&mut self.engine, entry.sender(place), &frame, settings, stream)?);
            if let Part::Boxes(boxes) = entry.part {
                warnings.extend(boxes::judge(boxes, frame.format())?);
            }
        }
        planner.add(&mut self.engine, place, entry)?;
        Ok(warnings)
    }

    fn mark_new(&mut self, recipe: &Recipe, place: usize, entry: &Entry, mut warnings: Vec<Warning>) -> Vec<Warning> {
        if self.warned.len() > MOST_WARNINGS {
            self.warned.clear();
        }
        for warning in &mut warnings {
            warning.is_new = self.warned.insert((entry.rig, entry.camera_number(recipe, place), warning.kind));
        }
        warnings
    }
}
