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
}

impl<'a> Lines<'a> {
    pub fn of(frame: &Frame<'a>) -> Self {
        Self { first: frame.first, chroma: frame.chroma.map(|plane| (frame.format.height, plane)) }
    }

    pub fn packed(data: &'a [u8], step: usize) -> Self {
        Self { first: Plane::new(data, step), chroma: None }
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

/// The work for one entry of a batch.
#[derive(Clone, Copy)]
pub(crate) struct Task<'a> {
    pub plan: &'a Arc<Plan>,
    /// For a box that shares its plan with others.
    pub window: Option<&'a Window>,
    pub lines: Lines<'a>,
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
}

/// The parts of a tensor that these tasks write.
pub(crate) fn written_bytes(tasks: &[Task]) -> impl Iterator<Item = Range<usize>> {
    tasks.iter().enumerate().flat_map(|(entry, task)| {
        let (target, rows) = (task.plan.target(), task.rows_to_write());
        let planes = (entry * target.bytes()..(entry + 1) * target.bytes()).step_by(target.plane_bytes());
        planes.map(move |plane| plane + rows.start * target.row_bytes()..plane + rows.end * target.row_bytes())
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
