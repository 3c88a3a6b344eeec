//! A queue that knows its size in bytes.

use std::collections::VecDeque;

use crate::settings::InputOptions;

/// How much a queue may hold. One item always fits, however large it is.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Room {
    pub items: usize,
    pub bytes: usize,
}

impl Room {
    /// For the batches that wait to be converted.
    pub fn of(input: &InputOptions) -> Self {
        Self { items: input.queue_size as usize, bytes: (input.queue_memory as usize) << 20 }
    }

    pub fn for_at_least(self, items: usize) -> Self {
        Self { items: self.items.max(items), ..self }
    }

    /// How many items of this size fit.
    pub fn for_items_of(self, bytes: usize) -> usize {
        self.items.min(self.bytes / bytes.max(1)).max(1)
    }
}

pub(crate) struct Backlog<T> {
    items: VecDeque<(T, usize)>,
    bytes: usize,
}

impl<T> Default for Backlog<T> {
    fn default() -> Self {
        Self { items: VecDeque::new(), bytes: 0 }
    }
}

impl<T> Backlog<T> {
    pub fn len(&self) -> usize {
        self.items.len()
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// The oldest first.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.items.iter().map(|(item, _)| item)
    }

    pub fn push(&mut self, item: T, bytes: usize) {
        self.bytes += bytes;
        self.items.push_back((item, bytes));
    }

    /// The oldest item, and its size.
    pub fn pop(&mut self) -> Option<(T, usize)> {
        self.items.pop_front().inspect(|(_, bytes)| self.bytes -= bytes)
    }

    pub fn is_over(&self, room: Room) -> bool {
        self.len() > 1 && (self.len() > room.items || self.bytes > room.bytes)
    }

    /// The oldest item, if there is no room for it.
    pub fn pop_surplus(&mut self, room: Room) -> Option<T> {
        if self.is_over(room) { self.pop().map(|(item, _)| item) } else { None }
    }

    pub fn retain(&mut self, keep: impl Fn(&T) -> bool) {
        self.items.retain(|(item, _)| keep(item));
        self.bytes = self.items.iter().map(|(_, bytes)| bytes).sum();
    }
}
