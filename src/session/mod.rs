//! What every way in does with a batch's pictures: decodes and judges each, plans the batch, and warns of each thing once.

pub(crate) mod boxes;
mod checks;
mod levels;
mod probes;
mod warning;

use std::collections::HashSet;

use self::levels::Levels;
pub use self::warning::{Warning, WarningKind};
use crate::base::memory::Buffer;
use crate::engine::{Batch, Engine, EngineOptions, Entry, Planner, Selection, Stream};
use crate::error::{Error, Result};
use crate::frame::FrameFormat;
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
    /// For each frame that is in the batch, its size and encoding once decoded.
    pub formats: Vec<Option<FrameFormat>>,
    /// One batch, or as many as `batch_size` makes.
    pub batches: Result<Vec<Batch<'a>>>,
}

#[derive(Clone, Copy)]
enum OnRefusal {
    Stop,
    Pad,
}

impl Session {
    /// A session that knows no camera yet.
    pub fn new(engine: Engine) -> Self {
        Self { engine, levels: Levels::default(), warned: HashSet::new() }
    }

    /// A session on a new engine. It logs the recipe's warnings.
    ///
    /// # Errors
    /// As [`Engine::new`].
    pub fn start(options: &EngineOptions, recipe: &Recipe) -> Result<Self> {
        recipe.warnings().iter().for_each(|warning| log::warn!("{warning}"));
        Ok(Self::new(Engine::new(options)?))
    }

    /// The engine.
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
    /// As [`plan`](Self::plan) and [`Engine::run`], and [`Error::SeveralBatches`] if `batch_size` splits the entries.
    pub fn convert<'a, B: Buffer>(
        &mut self,
        recipe: &Recipe,
        entries: impl IntoIterator<Item = impl Into<Entry<'a>>>,
        tensor: &mut Tensor<B>,
    ) -> Result<()> {
        let entries: Vec<Entry> = entries.into_iter().map(Into::into).collect();
        let batches = self.plan(recipe, &entries, None, &mut |warning| log::warn!("{warning}"))?;
        self.engine.run(&Batch::only(batches)?, tensor)
    }

    /// Judges the entries, and plans all of them or none. `warn` hears the warnings that are new.
    ///
    /// `stream` is the one that may still be writing frames in pinned or GPU memory.
    ///
    /// # Errors
    /// As [`Engine::plan_batches`]. Also [`FrameError::UnknownRange`](crate::FrameError::UnknownRange) and
    /// [`Error::NormalizedBoxes`], for input whose meaning is in doubt.
    pub fn plan<'a>(
        &mut self,
        recipe: &Recipe,
        entries: &[Entry<'a>],
        stream: Option<Stream>,
        warn: &mut dyn FnMut(&Warning),
    ) -> Result<Vec<Batch<'a>>> {
        if entries.iter().all(Entry::is_missing) {
            return Err(Error::BatchSize(0));
        }
        let Judged { mut verdicts, batches, .. } = self.judge_each(recipe, entries, stream, OnRefusal::Stop);
        let batches = batches?;
        self.mark_new_warnings(recipe, entries, &mut verdicts);
        verdicts.iter().flatten().flatten().filter(|warning| warning.is_new).for_each(warn);
        Ok(batches)
    }

    /// Plans the entries that can be. An error among `entries` is a frame that the caller has refused already.
    pub fn plan_each<'a>(&mut self, recipe: &Recipe, entries: Vec<Result<Entry<'a>>>) -> Judged<'a> {
        let padded: Vec<_> = entries.iter().map(|entry| entry.clone().unwrap_or(Entry::missing())).collect();
        let mut judged = self.judge_each(recipe, &padded, None, OnRefusal::Pad);
        for (verdict, entry) in judged.verdicts.iter_mut().zip(entries) {
            if let Err(refusal) = entry {
                *verdict = Err(refusal);
            }
        }
        self.mark_new_warnings(recipe, &padded, &mut judged.verdicts);
        judged
    }

    /// Makes every warning new again, as it is after a change of the settings.
    pub fn forget_warnings(&mut self) {
        self.warned.clear();
    }

    fn judge_each<'a>(
        &mut self,
        recipe: &Recipe,
        entries: &[Entry<'a>],
        stream: Option<Stream>,
        on_refusal: OnRefusal,
    ) -> Judged<'a> {
        let mut formats = vec![None; entries.len()];
        let mut planner = match Planner::check_and_decode(&mut self.engine, recipe, entries) {
            Ok(planner) => planner,
            Err(error) => {
                return Judged { verdicts: vec![Ok(Vec::new()); entries.len()], formats, batches: Err(error) };
            }
        };
        let mut judge_and_add = |planner: &mut Planner<'_, 'a>, place: usize| {
            let Some(mut input) = planner.read(place, &entries[place])? else { return Ok(Vec::new()) };
            input.settings.yuv_matrix.check(input.frame.format.color_tags)?;
            planner.measure(&mut input, stream)?;
            let mut warnings = checks::warnings(recipe, &input);
            warnings.extend(self.levels.judge(planner.engine, &input, stream)?);
            if let Selection::Boxes(boxes) = input.entry.selection {
                warnings.extend(boxes::judge(boxes, input.frame.format())?);
            }
            planner.add(&input)?;
            formats[place] = Some(input.frame.format());
            Ok(warnings)
        };
        let mut verdicts = Vec::with_capacity(entries.len());
        for (place, entry) in entries.iter().enumerate() {
            let verdict: Verdict = judge_and_add(&mut planner, place);
            if let (Err(cause), OnRefusal::Stop) = (&verdict, on_refusal) {
                return Judged { verdicts, formats, batches: Err(entry.name_camera_in(cause.clone(), recipe, place)) };
            }
            if verdict.is_err() || entry.is_missing() {
                planner.add_padding(place, entry);
            }
            verdicts.push(verdict);
        }
        Judged { verdicts, formats, batches: planner.finish() }
    }

    fn mark_new_warnings(&mut self, recipe: &Recipe, entries: &[Entry], verdicts: &mut [Verdict]) {
        if self.warned.len() > MOST_WARNINGS {
            self.warned.clear();
        }
        for (place, (entry, verdict)) in entries.iter().zip(verdicts).enumerate() {
            // A batch from a data set has many frames with the same settings, and should warn once for them all.
            let camera = entry.camera_number.unwrap_or(if recipe.is_for_rig() { place } else { 0 });
            for warning in verdict.iter_mut().flatten() {
                warning.is_new = self.warned.insert((entry.rig, camera, warning.kind));
            }
        }
    }
}
