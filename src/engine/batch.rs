//! Frames with their plans, and the cache that those come from.

use std::sync::Arc;

use crate::backend::{Entry, Lines};
use crate::plan::Source;
use crate::tensor::Padding;
use crate::{Error, Frame, Plan, Recipe, Result, TensorInfo, limits};

/// Enough for several cameras with their previews; a camera that keeps changing size cannot grow it.
const CACHED_PLANS: usize = 32;

/// Frames that are planned and ready to run. See [`Engine::plan`](crate::Engine::plan).
pub struct Batch<'a> {
    info: TensorInfo,
    entries: Vec<(Arc<Plan>, Lines<'a>)>,
}

impl Batch<'_> {
    /// What the tensor will hold.
    pub fn info(&self) -> &TensorInfo {
        &self.info
    }

    pub(crate) fn plans(&self) -> impl Iterator<Item = &Arc<Plan>> {
        self.entries.iter().map(|(plan, _)| plan)
    }

    /// Gives `write` the work that remains for a buffer that holds `padding`, and keeps that up to date.
    pub(crate) fn write(&self, padding: &mut Padding, write: impl FnOnce(&[Entry]) -> Result<()>) -> Result<()> {
        let before = std::mem::take(padding);
        let entries = self.entries.iter().enumerate();
        let entries =
            entries.map(|(n, (plan, lines))| Entry { plan, lines: *lines, is_padded: before.is_in_place(n, plan) });
        write(&entries.collect::<Vec<_>>())?;
        *padding = Padding::of(self.plans());
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Subject {
    Pixels { source: Source, with_alpha: bool },
    Nothing { size: [u32; 2] },
}

/// The plans used last, the most recent at the end.
#[derive(Default)]
pub(crate) struct Planner(Vec<(Recipe, Subject, Arc<Plan>)>);

impl Planner {
    pub fn plan(&mut self, recipe: &Recipe, subject: Subject) -> Result<Arc<Plan>> {
        let plan = match self.0.iter().rposition(|cached| cached.1 == subject && cached.0 == *recipe) {
            Some(position) => self.0.remove(position).2,
            None => Arc::new(match subject {
                Subject::Pixels { source, with_alpha } => Plan::for_source(recipe, source, with_alpha)?,
                Subject::Nothing { size } => Plan::blank(recipe, size),
            }),
        };
        if self.0.len() == CACHED_PLANS {
            self.0.remove(0);
        }
        self.0.push((recipe.clone(), subject, plan.clone()));
        Ok(plan)
    }

    pub fn frame_plan(&mut self, recipe: &Recipe, format: crate::FrameFormat) -> Result<Arc<Plan>> {
        self.plan(recipe, Subject::Pixels { source: Source::of_frame(&format, recipe.options()), with_alpha: false })
    }

    pub fn batch<'a>(&mut self, recipe: &Recipe, frames: &[Option<Frame<'a>>]) -> Result<Batch<'a>> {
        let as_meant =
            |frame: &Option<Frame<'a>>| frame.map(|it| it.read_as(recipe.options().input_encoding)).transpose();
        let frames = frames.iter().map(as_meant).collect::<Result<Vec<_>, _>>()?;
        let first = frames.iter().flatten().next().ok_or(Error::BatchSize(0))?;
        let size = self.frame_plan(recipe, first.format)?.size();
        check_batch(recipe, frames.len(), size)?;
        let mut entries = Vec::with_capacity(frames.len());
        for (entry, frame) in frames.iter().enumerate() {
            let (plan, lines) = match frame {
                Some(frame) => (self.frame_plan(recipe, frame.format)?, Lines { data: frame.data, step: frame.step }),
                None => (self.plan(recipe, Subject::Nothing { size })?, Lines::default()),
            };
            if plan.size() != size {
                return Err(Error::MixedShapes { entry, expected: size, found: plan.size() });
            }
            entries.push((plan, lines));
        }
        let letterboxes = entries.iter().map(|(plan, _)| plan.letterbox()).collect();
        Ok(Batch { info: TensorInfo::new(recipe, size, letterboxes), entries })
    }
}

pub(super) fn check_batch(recipe: &Recipe, entries: usize, size @ [width, height]: [u32; 2]) -> Result<()> {
    if !(1..=limits::BATCH).contains(&entries) {
        return Err(Error::BatchSize(entries));
    }
    if recipe.fits(entries, size) { Ok(()) } else { Err(Error::TensorTooLarge { entries, width, height }) }
}
