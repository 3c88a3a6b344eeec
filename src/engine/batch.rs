//! Entries that are planned and ready to run.

use std::ops::Range;
use std::sync::Arc;

use super::Entry;
use crate::backend::{Lines, Position, Stacking, Task};
use crate::error::{Error, Result};
use crate::frame::Frame;
use crate::plan::{Letterbox, Plan, Window};
use crate::recipe::{ChannelRecipe, Layout, Recipe};
use crate::tensor::{Padding, TensorInfo};

/// Entries that are planned and ready to run. See [`Engine::plan`](super::Engine::plan).
pub struct Batch<'a> {
    info: TensorInfo,
    /// In a stack, those of one camera after another.
    entries: Vec<PlannedEntry<'a>>,
    is_stacked: bool,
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

    pub fn letterbox(&self) -> Letterbox {
        self.window.as_ref().map_or(self.plan.letterbox(), |window| window.letterbox)
    }

    /// Checks that it can be this entry of a tensor with this size and these channels.
    pub fn check_fits(&self, entry: usize, size: [u32; 2], channels: &Arc<ChannelRecipe>) -> Result<()> {
        let own = &self.plan.channels;
        if !Arc::ptr_eq(own, channels) && !own.is_described_like(channels) {
            return Err(Error::MixedChannels { entry, expected: channels.to_string(), found: own.to_string() });
        }
        if self.plan.size() != size {
            return Err(Error::MixedShapes { entry, expected: size, found: self.plan.size() });
        }
        Ok(())
    }

    fn with_lines<'b>(&self, lines: Lines<'b>) -> PlannedEntry<'b> {
        PlannedEntry {
            plan: self.plan.clone(),
            window: self.window.clone(),
            lines: Lines { range: self.lines.range, ..lines },
            frame: self.frame,
            region_of: self.region_of,
        }
    }
}

impl<'a> Batch<'a> {
    /// `layers` has the channels of each camera that makes up an entry.
    pub(super) fn new(
        recipe: &Recipe,
        size: [u32; 2],
        layers: &[Arc<ChannelRecipe>],
        entries: Vec<PlannedEntry<'a>>,
    ) -> Self {
        let letterboxes = entries[..entries.len() / layers.len()].iter().map(PlannedEntry::letterbox).collect();
        Self { info: TensorInfo::new(recipe, size, layers, letterboxes), entries, is_stacked: recipe.is_stacked() }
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
    /// Of a stack's frames, it is the first.
    pub fn frames(&self) -> impl Iterator<Item = Option<usize>> {
        self.entries[..self.info.shape[0]].iter().map(|entry| entry.frame)
    }

    /// Keeps the plans for longer than the frames are borrowed. The result runs only after [`with_frames`](Self::with_frames).
    pub(crate) fn without_frames(self) -> Batch<'static> {
        Batch {
            entries: self.entries.iter().map(|entry| entry.with_lines(Lines::default())).collect(),
            info: self.info,
            is_stacked: self.is_stacked,
        }
    }

    /// The same plans, with the frame for each place, and the entry that it is from.
    ///
    /// # Safety
    /// Each frame must have the format of the one that was planned at its place. The GPU reads as much as that had.
    pub(crate) unsafe fn with_frames<'b>(&self, frames: &[Option<Frame<'b>>], entries: &[Entry<'b>]) -> Batch<'b> {
        let lines_at =
            |place: usize| Some(Lines { pooled: entries[place].pooled_memory(), ..Lines::of(&frames[place]?) });
        let with_frame = |entry: &PlannedEntry| entry.with_lines(entry.frame.and_then(lines_at).unwrap_or_default());
        Batch {
            info: self.info.clone(),
            entries: self.entries.iter().map(with_frame).collect(),
            is_stacked: self.is_stacked,
        }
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
        let positions = self.positions();
        for (index, (PlannedEntry { plan, window, lines, region_of, .. }, position)) in
            self.entries.iter().zip(positions).enumerate()
        {
            // A plan does not say where in a stack it was written, so a stack's padding is written each time.
            let is_padded = window.is_none() && position.stack.is_none() && before.is_in_place(index, plan);
            tasks.push(Task {
                plan,
                window: window.as_ref(),
                lines: *lines,
                position,
                is_padded,
                region_of: *region_of,
            });
        }
        if !tasks.is_empty() {
            write(&tasks)?;
        }
        if !self.is_stacked {
            *padding = Padding::of(self.plans());
        }
        Ok(())
    }

    /// Where each of `entries` goes in the tensor.
    fn positions(&self) -> impl Iterator<Item = Position> {
        let (info, entry_bytes) = (&self.info, self.info.entry_bytes());
        let (channels, is_interleaved) = (info.entry_shape()[0], info.layout == Layout::Nhwc);
        let channel_bytes = if is_interleaved { info.dtype.size() } else { entry_bytes / channels };
        info.layers().flat_map(move |(_, Range { start: first_channel, .. })| {
            let stack = self.is_stacked.then_some(Stacking { first_channel, channels, is_interleaved });
            (0..info.shape[0])
                .map(move |entry| Position { start: entry * entry_bytes + first_channel * channel_bytes, stack })
        })
    }
}
