//! Optional threads.
//!
//! Between two frames of a camera the cores go idle, and waking a thread then takes about a tenth of a millisecond. That
//! is as long as a thread's share of a frame. So short waits here poll, and do not sleep.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::base::sync::lock;

/// The longest that a thread polls before it sleeps after all.
const POLLING: Duration = Duration::from_micros(300);

/// The calling thread and some helpers.
#[derive(Clone)]
pub(crate) struct Workers {
    helpers: Option<Arc<ThreadPool>>,
    /// The jobs for which a roused helper should stop polling.
    new_jobs: Arc<AtomicUsize>,
}

impl Workers {
    pub fn new(threads: usize) -> Self {
        let builder = ThreadPoolBuilder::new().num_threads(threads - 1).thread_name(|n| format!("tensor-helper-{n}"));
        let helpers = (threads > 1).then(|| builder.build().map(Arc::new)).transpose();
        let helpers = helpers.inspect_err(|error| log::warn!("working on one thread: {error}")).ok().flatten();
        Self { helpers, new_jobs: Arc::default() }
    }

    pub fn threads(&self) -> usize {
        1 + self.helpers.as_deref().map_or(0, ThreadPool::current_num_threads)
    }

    /// Wakes the helpers for work that is about to come.
    pub fn rouse(&self) {
        let Some(pool) = &self.helpers else { return };
        self.new_jobs.store(0, Relaxed);
        for _ in 0..pool.current_num_threads() {
            let jobs = self.new_jobs.clone();
            pool.spawn(move || poll(|| jobs.fetch_update(Relaxed, Relaxed, |jobs| jobs.checked_sub(1)).is_ok()));
        }
    }

    /// Has a helper do `errand` while the caller does `work`. Without helpers, the errand comes first.
    pub fn alongside<A: Send, B>(&self, errand: impl FnOnce() -> A + Send, work: impl FnOnce() -> B) -> (A, B) {
        let Some(pool) = &self.helpers else { return (errand(), work()) };
        let mut answer = None;
        let result = pool.in_place_scope(|scope| {
            scope.spawn(|_| answer = Some(errand()));
            self.new_jobs.fetch_add(1, Relaxed);
            work()
        });
        (answer.expect("a scope ends after its jobs"), result)
    }

    /// Does `work` on every item. The caller starts at once, and helpers join in as they wake.
    pub fn share<T>(&self, items: impl ExactSizeIterator<Item = T> + Send, work: impl Fn(T) + Sync) {
        self.share_with_chore(items, work, || ());
    }

    /// The same, and the caller does `chore` after each item of its own.
    pub fn share_with_chore<T>(
        &self,
        items: impl ExactSizeIterator<Item = T> + Send,
        work: impl Fn(T) + Sync,
        mut chore: impl FnMut(),
    ) {
        let helpers = (self.threads() - 1).min(items.len().saturating_sub(1));
        let (items, busy) = (Mutex::new(items), AtomicUsize::new(helpers));
        let remaining = || std::iter::from_fn(|| lock(&items).next());
        let mut take_part = || remaining().map(&work).for_each(|()| chore());
        let Some(pool) = self.helpers.as_ref().filter(|_| helpers > 0) else { return take_part() };
        pool.in_place_scope(|scope| {
            for _ in 0..helpers {
                scope.spawn(|_| {
                    remaining().for_each(&work);
                    busy.fetch_sub(1, Relaxed);
                });
            }
            self.new_jobs.fetch_add(helpers, Relaxed);
            take_part();
            poll(|| busy.load(Relaxed) == 0);
        });
    }
}

fn poll(is_over: impl Fn() -> bool) {
    let start = Instant::now();
    while !is_over() && start.elapsed() < POLLING {
        thread::yield_now();
    }
}
