//! Entries that are planned and ready to run.

use std::sync::Arc;

use crate::backend::{Lines, Task};
use crate::error::Result;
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
