//! Entries that are planned and ready to run.

use std::sync::Arc;

use crate::backend::{Lines, Task};
use crate::error::{Error, Result};
use crate::frame::Frame;
use crate::plan::{Plan, Window};
use crate::recipe::Recipe;
use crate::tensor::{Padding, TensorInfo};

/// Entries that are planned and ready to run. See [`Engine::plan`](super::Engine::plan).
pub struct Batch<'a> {
    info: TensorInfo,
    entries: Vec<PlannedEntry<'a>>,
}

pub(super) struct PlannedEntry<'a> {
    pub plan: Arc<Plan>,
    /// For a box that shares its plan with others.
    pub window: Option<Window>,
    pub lines: Lines<'a>,
    /// The place of its frame among those that were given.
    pub frame: Option<usize>,
    /// For a tile or a box, the place at which its frame first came. Regions of one frame share its upload.
    pub region_of: Option<usize>,
}

impl PlannedEntry<'_> {
    pub fn padding(plan: Arc<Plan>) -> Self {
        Self { plan, window: None, lines: Lines::default(), frame: None, region_of: None }
    }

    fn with_lines<'b>(&self, lines: Lines<'b>) -> PlannedEntry<'b> {
        PlannedEntry {
            plan: self.plan.clone(),
            window: self.window.clone(),
            lines,
            frame: self.frame,
            region_of: self.region_of,
        }
    }
}

impl<'a> Batch<'a> {
    pub(super) fn new(recipe: &Recipe, size: [u32; 2], entries: Vec<PlannedEntry<'a>>) -> Self {
        let letterbox = |entry: &PlannedEntry| entry.window.as_ref().map_or(entry.plan.letterbox(), |it| it.letterbox);
        let letterboxes = entries.iter().map(letterbox).collect();
        Self { info: TensorInfo::new(recipe, size, letterboxes), entries }
    }

    /// For the calls that give one tensor.
    pub(crate) fn only(batches: Vec<Self>) -> Result<Self> {
        let [only] = batches.try_into().map_err(|several: Vec<_>| Error::SeveralBatches(several.len()))?;
        Ok(only)
    }

    /// What the tensor will hold.
    pub fn info(&self) -> &TensorInfo {
        &self.info
    }

    /// For each entry of the tensor, the place of its frame among those that were given. Padding has none.
    pub fn frames(&self) -> impl Iterator<Item = Option<usize>> {
        self.entries.iter().map(|entry| entry.frame)
    }

    /// Keeps the plans for longer than the frames are borrowed. The result runs only after [`with_frames`](Self::with_frames).
    pub(crate) fn without_frames(self) -> Batch<'static> {
        Batch {
            entries: self.entries.iter().map(|entry| entry.with_lines(Lines::default())).collect(),
            info: self.info,
        }
    }

    /// The same plans, with the frame for each place.
    ///
    /// # Safety
    /// Each frame must have the format of the one that was planned at its place. The GPU reads as much as that had.
    pub(crate) unsafe fn with_frames<'b>(&self, frames: &[Option<Frame<'b>>]) -> Batch<'b> {
        let with_frame = |entry: &PlannedEntry| {
            let frame = entry.frame.and_then(|place| frames[place].as_ref());
            entry.with_lines(frame.map(Lines::of).unwrap_or_default())
        };
        Batch { info: self.info.clone(), entries: self.entries.iter().map(with_frame).collect() }
    }

    pub(crate) fn plans(&self) -> impl Iterator<Item = &Arc<Plan>> {
        self.entries.iter().map(|entry| &entry.plan)
    }

    /// How many boxes it has, if each is a window on its frame's plan and the rest is padding.
    pub(crate) fn windows(&self) -> Option<usize> {
        let mut filled = self.entries.iter().filter(|entry| !entry.plan.target().rows.is_empty());
        filled.try_fold(0, |count, entry| entry.window.as_ref().map(|_| count + 1))
    }

    /// Gives `write` a task for each entry. `padding` says which entries of the buffer have theirs already, and is
    /// brought up to date.
    pub(crate) fn write(&self, padding: &mut Padding, write: impl FnOnce(&[Task]) -> Result<()>) -> Result<()> {
        // After a failure, the buffer's contents are unknown.
        let before = std::mem::take(padding);
        let mut tasks = Vec::with_capacity(self.entries.len());
        for (index, PlannedEntry { plan, window, lines, region_of, .. }) in self.entries.iter().enumerate() {
            let is_padded = window.is_none() && before.is_in_place(index, plan);
            tasks.push(Task { plan, window: window.as_ref(), lines: *lines, is_padded, region_of: *region_of });
        }
        if !tasks.is_empty() {
            write(&tasks)?;
        }
        *padding = Padding::of(self.plans());
        Ok(())
    }
}
