//! The executors of plans. They agree bit for bit.

pub(crate) mod cpu;
#[cfg(feature = "cuda")]
pub(crate) mod cuda;
mod prefetch;

#[cfg(feature = "cuda")]
use std::ops::Range;
use std::sync::{Arc, Weak};

use crate::frame::{Frame, Plane};
use crate::plan::Plan;

/// The rows that a pass reads, numbered through all the planes.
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
        let (start, plane) = self.chroma.filter(|&(start, _)| line >= start).unwrap_or((0, self.first));
        &plane.data[(line - start) as usize * plane.step..]
    }

    /// The same, made up to this many bytes in `copy` if the data ends sooner.
    fn at_least<'b>(&self, line: u32, bytes: usize, copy: &'b mut Vec<u8>) -> &'b [u8]
    where
        'a: 'b,
    {
        let rest = self.starting_at(line);
        if rest.len() >= bytes {
            return rest;
        }
        rest.clone_into(copy);
        copy.resize(bytes, 0);
        copy
    }
}

#[cfg(feature = "cuda")]
impl<'a> Lines<'a> {
    fn planes(&self) -> impl Iterator<Item = Plane<'a>> {
        std::iter::once(self.first).chain(self.chroma.map(|(_, plane)| plane))
    }

    /// With each plane replaced, if there is a replacement for all of them.
    fn replaced(self, replace: impl Fn(Plane<'a>) -> Option<Plane<'a>>) -> Option<Self> {
        let chroma = match self.chroma {
            Some((start, plane)) => Some((start, replace(plane)?)),
            None => None,
        };
        Some(Self { first: replace(self.first)?, chroma })
    }
}

/// The work for one entry of a batch.
#[derive(Clone, Copy)]
pub(crate) struct Task<'a> {
    pub plan: &'a Arc<Plan>,
    pub lines: Lines<'a>,
    /// Whether the destination already holds this plan's padding.
    pub is_padded: bool,
    /// Set for a tile or a region. Neighbouring tasks with the same number are cut from one frame, in one way.
    #[cfg_attr(not(feature = "cuda"), expect(dead_code, reason = "only the GPU shares work among them"))]
    pub cutting: Option<usize>,
}

/// The parts of a tensor that these tasks write.
#[cfg(feature = "cuda")]
pub(crate) fn written_bytes(tasks: &[Task]) -> impl Iterator<Item = Range<usize>> {
    tasks.iter().enumerate().flat_map(|(entry, task)| {
        let (target, rows) = (task.plan.target(), task.plan.rows_to_write(task.is_padded));
        let planes = (entry * target.bytes()..(entry + 1) * target.bytes()).step_by(target.plane_bytes());
        planes.map(move |plane| plane + rows.start * target.row_bytes()..plane + rows.end * target.row_bytes())
    })
}

/// What a back end derives from a plan or a map, kept for as long as that is.
struct Derived<From, T>(Vec<(Weak<From>, T)>);

impl<From, T> Derived<From, T> {
    fn new() -> Self {
        Self(Vec::new())
    }

    fn get_or_make<E>(&mut self, from: &Arc<From>, make: impl FnOnce() -> Result<T, E>) -> Result<&T, E> {
        self.0.retain(|(known, _)| known.strong_count() > 0);
        let position = self.0.iter().position(|(known, _)| known.as_ptr() == Arc::as_ptr(from));
        let position = position.unwrap_or(self.0.len());
        if position == self.0.len() {
            self.0.push((Arc::downgrade(from), make()?));
        }
        Ok(&self.0[position].1)
    }
}
