//! Optional threads.

use std::sync::Mutex;

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::base::sync::lock;

/// The calling thread and some helpers.
pub(super) struct Workers {
    helpers: Option<ThreadPool>,
}

impl Workers {
    pub fn new(threads: usize) -> Self {
        let builder = ThreadPoolBuilder::new().num_threads(threads - 1).thread_name(|n| format!("tensor-helper-{n}"));
        let helpers = (threads > 1).then(|| builder.build()).transpose();
        Self { helpers: helpers.inspect_err(|error| log::warn!("working on one thread: {error}")).ok().flatten() }
    }

    pub fn threads(&self) -> usize {
        1 + self.helpers.as_ref().map_or(0, ThreadPool::current_num_threads)
    }

    /// Does `work` on every item. The caller starts at once, and helpers join in as they wake.
    pub fn share<T>(&self, items: impl ExactSizeIterator<Item = T> + Send, work: impl Fn(T) + Sync) {
        let Some(pool) = self.helpers.as_ref().filter(|_| items.len() > 1) else { return items.for_each(work) };
        let helpers = pool.current_num_threads().min(items.len() - 1);
        let items = Mutex::new(items);
        let drain = || std::iter::from_fn(|| lock(&items).next()).for_each(&work);
        pool.in_place_scope(|scope| {
            (0..helpers).for_each(|_| scope.spawn(|_| drain()));
            drain();
        });
    }
}
