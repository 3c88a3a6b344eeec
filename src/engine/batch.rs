//! Entries that are planned and ready to run.

use std::sync::Arc;

use crate::backend::{Lines, Task};
use crate::error::Result;
use crate::frame::Frame;
use crate::plan::Plan;
use crate::recipe::Recipe;
use crate::tensor::{Padding, TensorInfo};

/// Entries that are planned and ready to run. See [`Engine::plan`](super::Engine::plan).
pub struct Batch<'a> {
    info: TensorInfo,
    entries: Vec<Planned<'a>>,
}

#[derive(Clone)]
pub(super) struct Planned<'a> {
    pub plan: Arc<Plan>,
    pub lines: Lines<'a>,
    /// The place of its frame among those that were given.
    pub frame: Option<usize>,
    /// As in [`Task`].
    pub cutting: Option<usize>,
}

impl Planned<'_> {
    fn with_lines<'b>(self, lines: Lines<'b>) -> Planned<'b> {
        Planned { plan: self.plan, lines, frame: self.frame, cutting: self.cutting }
    }
}

/// A [`Batch`] without its frames, for a caller that plans in one call and runs in another.
pub struct BatchPlan(Batch<'static>);

impl BatchPlan {
    /// What the tensor will hold.
    pub fn info(&self) -> &TensorInfo {
        self.0.info()
    }

    /// As [`Batch::frames`].
    pub fn frames(&self) -> impl Iterator<Item = Option<usize>> {
        self.0.frames()
    }

    /// The batch again, with the frame for each place.
    ///
    /// # Safety
    /// Each frame must have the format of the one that was planned at its place. The GPU reads as much as that had.
    pub unsafe fn with_frames<'a>(&self, frames: &[Option<Frame<'a>>]) -> Batch<'a> {
        let lines = |place: Option<usize>| place.and_then(|place| frames[place].as_ref()).map(Lines::of);
        let entries = self.0.entries.iter().map(|it| it.clone().with_lines(lines(it.frame).unwrap_or_default()));
        Batch { info: self.0.info.clone(), entries: entries.collect() }
    }
}

impl<'a> Batch<'a> {
    pub(super) fn new(recipe: &Recipe, size: [u32; 2], entries: Vec<Planned<'a>>) -> Self {
        let letterboxes = entries.iter().map(|entry| entry.plan.letterbox()).collect();
        Self { info: TensorInfo::new(recipe, size, letterboxes), entries }
    }

    /// What the tensor will hold.
    pub fn info(&self) -> &TensorInfo {
        &self.info
    }

    /// For each entry of the tensor, the place of its frame among those that were given. Padding has none.
    pub fn frames(&self) -> impl Iterator<Item = Option<usize>> {
        self.entries.iter().map(|entry| entry.frame)
    }

    /// Lets go of the frames, so that the plans can be kept for longer than those are borrowed.
    pub fn without_frames(self) -> BatchPlan {
        let entries = self.entries.into_iter().map(|entry| entry.with_lines(Lines::default())).collect();
        BatchPlan(Batch { info: self.info, entries })
    }

    pub(crate) fn plans(&self) -> impl Iterator<Item = &Arc<Plan>> {
        self.entries.iter().map(|entry| &entry.plan)
    }

    /// Gives `write` the work that remains for a buffer that holds `padding`, and keeps that up to date.
    pub(crate) fn write(&self, padding: &mut Padding, write: impl FnOnce(&[Task]) -> Result<()>) -> Result<()> {
        let before = std::mem::take(padding);
        let tasks = self.entries.iter().enumerate().map(|(n, &Planned { ref plan, lines, cutting, .. })| Task {
            plan,
            lines,
            is_padded: before.is_in_place(n, plan),
            cutting,
        });
        if !self.entries.is_empty() {
            write(&tasks.collect::<Vec<_>>())?;
        }
        *padding = Padding::of(self.plans());
        Ok(())
    }
}
