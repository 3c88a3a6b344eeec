//! The executors of plans. They agree bit for bit.

pub(crate) mod cpu;
pub(crate) mod cuda;
mod prefetch;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::{Arc, Weak};

use crate::error::Result;
use crate::frame::{Frame, Plane};
use crate::plan::{Plan, Window};

/// The stored rows of bytes that a pass reads, numbered through all the planes. A row of the picture may need several
/// such lines, as for luma and chroma.
#[derive(Clone, Copy, Default)]
pub(crate) struct Lines<'a> {
    pub first: Plane<'a>,
    /// The number of its first line, and the plane.
    pub chroma: Option<(u32, Plane<'a>)>,
    /// With `input_percentiles`, the frame's own `input_range`.
    pub range: Option<[f32; 2]>,
    /// What holds the frame, if one of our decoders has left it on the GPU.
    pub pooled: Option<&'a cuda::PooledMemory>,
}

impl<'a> Lines<'a> {
    pub fn of(frame: &Frame<'a>) -> Self {
        Self { first: frame.first, chroma: frame.chroma.map(|plane| (frame.format.height, plane)), ..Self::default() }
    }

    pub fn packed(data: &'a [u8], step: usize) -> Self {
        Self { first: Plane::new(data, step), chroma: None, ..Self::default() }
    }

    /// Everything from the start of this line on.
    pub fn starting_at(&self, line: u32) -> &'a [u8] {
        match self.chroma {
            Some((start, plane)) if line >= start => &plane.data[(line - start) as usize * plane.step..],
            _ => &self.first.data[line as usize * self.first.step..],
        }
    }

    /// The same, made up to this many bytes in `copy` if the data ends sooner.
    fn at_least(&self, line: u32, bytes: usize, copy: &'a mut Vec<u8>) -> &'a [u8] {
        let rest = self.starting_at(line);
        if rest.len() >= bytes {
            return rest;
        }
        rest.clone_into(copy);
        copy.resize(bytes, 0);
        copy
    }

    fn planes(&self) -> impl Iterator<Item = Plane<'a>> {
        std::iter::once(self.first).chain(self.chroma.map(|(_, plane)| plane))
    }

    fn planes_mut(&mut self) -> impl Iterator<Item = &mut Plane<'a>> {
        std::iter::once(&mut self.first).chain(self.chroma.as_mut().map(|(_, plane)| plane))
    }
}

/// Where a task writes in the tensor.
#[derive(Clone, Copy, Default)]
pub(crate) struct Position {
    /// The byte at which its first element starts.
    pub start: usize,
    /// Set if it writes only some of an entry's channels.
    pub stack: Option<Stacking>,
}

/// A camera's part of an entry that several cameras make.
#[derive(Clone, Copy)]
pub(crate) struct Stacking {
    pub first_channel: usize,
    /// The entry's channels in all.
    pub channels: usize,
    /// Whether they lie side by side in each pixel. The plan's target has planes even so.
    pub is_interleaved: bool,
}

/// The work for one entry of a batch, or for one camera's channels of it.
#[derive(Clone, Copy)]
pub(crate) struct Task<'a> {
    pub plan: &'a Arc<Plan>,
    /// For a box that shares its plan with others.
    pub window: Option<&'a Window>,
    pub lines: Lines<'a>,
    pub position: Position,
    /// Whether the destination already holds this plan's padding.
    pub is_padded: bool,
    /// Set for a tile or a region. Neighbouring tasks with the same number share a frame and its settings.
    pub region_of: Option<usize>,
}

impl Task<'_> {
    /// Rows that are all padding are written once for each buffer, not for each frame.
    fn rows_to_write(&self) -> Range<usize> {
        let target = self.plan.target();
        if self.is_padded { target.rows.clone() } else { 0..target.height }
    }

    /// Its stack, if other cameras' elements lie between its own.
    fn interleaving(&self) -> Option<Stacking> {
        self.position.stack.filter(|stack| stack.is_interleaved)
    }

    /// The bytes that it writes in, which are the whole entry's if that is interleaved.
    fn bytes(&self) -> Range<usize> {
        let (target, start) = (self.plan.target(), self.position.start);
        let Some(stack) = self.interleaving() else { return start..start + target.bytes() };
        let start = start - stack.first_channel * target.elements.dtype().size();
        start..start + stack.channels * target.plane_bytes()
    }
}

/// The parts of a tensor that are complete once these tasks, and those before them, have been done. A stack's tasks
/// must be those of one camera after another.
pub(crate) fn written_bytes(tasks: &[Task]) -> impl Iterator<Item = Range<usize>> {
    tasks.iter().flat_map(|task| {
        let (target, rows, bytes) = (task.plan.target(), task.rows_to_write(), task.bytes());
        let (planes, row_bytes) = match task.interleaving() {
            None => (target.elements.planes(), target.row_bytes()),
            Some(stack) => {
                let is_last = stack.first_channel + target.elements.channels == stack.channels;
                (usize::from(is_last), stack.channels * target.row_bytes())
            }
        };
        let starts = bytes.step_by(target.plane_bytes()).take(planes);
        starts.map(move |plane| plane + rows.start * row_bytes..plane + rows.end * row_bytes)
    })
}

/// What a back end derives from a plan or a map, by its address. The weak reference keeps that from being used again.
struct WeakCache<Key, Value>(HashMap<usize, (Weak<Key>, Value)>);

impl<Key, Value> Default for WeakCache<Key, Value> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<Key, Value> WeakCache<Key, Value> {
    fn get_or_make(&mut self, key: &Arc<Key>, make: impl FnOnce() -> Result<Value>) -> Result<&Value> {
        let (_, value) = match self.0.entry(Arc::as_ptr(key).addr()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert((Arc::downgrade(key), make()?)),
        };
        Ok(value)
    }

    /// Drops the values whose keys are gone.
    fn prune(&mut self) {
        self.0.retain(|_, (key, _)| key.strong_count() > 0);
    }
}
