//! Optional threads.
//!
//! Between two frames of a camera the cores go idle, and waking a thread then takes as long as its share of a frame. So
//! helpers can be woken ahead of their work, and nobody waits for a helper that has not begun.

use std::any::Any;
use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::sync::{POLLING, lock, poll};

/// How long a helper looks for more work before it sleeps. A plan's next pass comes within this time.
const POLLING_AFTER_WORK: Duration = Duration::from_micros(50);

/// The calling thread and some helpers.
#[derive(Clone)]
pub(crate) struct Workers(Arc<Helpers>);

struct Helpers {
    queue: Arc<WorkQueue>,
    threads: Vec<JoinHandle<()>>,
}

/// Where helpers find their work.
#[derive(Default)]
struct WorkQueue {
    state: Mutex<QueueState>,
    /// Goes up whenever the state changes, so that a helper can poll without the lock.
    version: AtomicUsize,
    has_changed: Condvar,
    has_finished: Condvar,
}

#[derive(Default)]
struct QueueState {
    /// A job is here once for each further helper that it can use.
    jobs: VecDeque<Arc<Job>>,
    early_wakes: usize,
    sleeping: usize,
    is_closed: bool,
}

struct Job {
    /// It really lasts only as long as the job's [`QueuedJob`].
    work: *const (dyn Fn() + Sync),
    helpers: AtomicUsize,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

// SAFETY: the work is `Sync`, and is only called while its `QueuedJob` keeps it alive.
unsafe impl Send for Job {}
// SAFETY: the work is `Sync`, and the other fields are an atomic and a mutex.
unsafe impl Sync for Job {}

/// Dropping this withdraws a job, and waits for the helpers who have begun it.
struct QueuedJob<'a>(&'a WorkQueue, &'a Arc<Job>);

impl Workers {
    pub fn new(threads: usize) -> Self {
        let queue = Arc::new(WorkQueue::default());
        let start = |number| {
            let queue = queue.clone();
            let thread = thread::Builder::new().name(format!("tensor-helper-{number}")).spawn(move || queue.serve());
            thread.inspect_err(|error| log::warn!("working on fewer threads: {error}")).ok()
        };
        let threads = (1..threads).map_while(start).collect();
        Self(Arc::new(Helpers { queue, threads }))
    }

    pub fn threads(&self) -> usize {
        1 + self.0.threads.len()
    }

    /// Wakes the helpers for work that is about to come.
    pub fn wake_early(&self) {
        self.0.queue.change(|state| state.early_wakes += 1);
    }

    /// Has a helper do `background` while the caller does `work`. Without helpers, `background` comes first.
    pub fn alongside<A: Send, B>(&self, background: impl FnOnce() -> A + Send, work: impl FnOnce() -> B) -> (A, B) {
        if self.threads() == 1 {
            return (background(), work());
        }
        let background = Mutex::new(Some(background));
        let answer = Mutex::new(None);
        let run_background = || {
            if let Some(background) = lock(&background).take() {
                *lock(&answer) = Some(background());
            }
        };
        let result = self.with_helpers(1, &run_background, work);
        // This does nothing if a helper has begun in time.
        run_background();
        (lock(&answer).take().expect("either a helper or the caller has run it"), result)
    }

    /// Does `work` on every item. The caller starts at once, and helpers join in as they wake.
    pub fn share<T>(&self, items: impl ExactSizeIterator<Item = T> + Send, work: impl Fn(T) + Sync) {
        self.share_with_progress(items, work, || ());
    }

    /// The same, and the caller calls `progress` after each item of its own.
    pub fn share_with_progress<T>(
        &self,
        items: impl ExactSizeIterator<Item = T> + Send,
        work: impl Fn(T) + Sync,
        mut progress: impl FnMut(),
    ) {
        let helpers = (self.threads() - 1).min(items.len().saturating_sub(1));
        let items = Mutex::new(items);
        let remaining = || std::iter::from_fn(|| lock(&items).next());
        self.with_helpers(helpers, &|| remaining().for_each(&work), || {
            for item in remaining() {
                work(item);
                progress();
            }
        });
    }

    /// Lets up to `count` helpers begin `theirs`, for as long as the caller is busy with its `own`.
    fn with_helpers<T>(&self, count: usize, theirs: &(dyn Fn() + Sync), own: impl FnOnce() -> T) -> T {
        if count == 0 {
            return own();
        }
        // SAFETY: only the lifetime changes. No helper uses the work once `queued` is dropped, after a panic too.
        let work = unsafe { std::mem::transmute::<&(dyn Fn() + Sync), *const (dyn Fn() + Sync)>(theirs) };
        let job = Arc::new(Job { work, helpers: AtomicUsize::new(0), panic: Mutex::default() });
        let queued = QueuedJob(&self.0.queue, &job);
        self.0.queue.change(|state| state.jobs.extend(std::iter::repeat_n(job.clone(), count)));
        let result = own();
        drop(queued);
        if let Some(panic) = lock(&job.panic).take() {
            panic::resume_unwind(panic);
        }
        result
    }
}

impl WorkQueue {
    fn change(&self, change: impl FnOnce(&mut QueueState)) {
        let mut state = lock(&self.state);
        change(&mut state);
        let has_sleeping = std::mem::take(&mut state.sleeping) > 0;
        drop(state);
        self.version.fetch_add(1, Release);
        if has_sleeping {
            self.has_changed.notify_all();
        }
    }

    /// A helper's whole life.
    fn serve(&self) {
        let mut sleep_at = Instant::now();
        let mut early_wakes = 0;
        loop {
            let version = self.version.load(Acquire);
            let mut state = lock(&self.state);
            if early_wakes != state.early_wakes {
                early_wakes = state.early_wakes;
                sleep_at = Instant::now() + POLLING;
            }
            if let Some(job) = state.jobs.pop_front() {
                job.helpers.fetch_add(1, Relaxed);
                drop(state);
                self.help_with(&job);
                sleep_at = Instant::now() + POLLING_AFTER_WORK;
            } else if state.is_closed {
                return;
            } else if let Some(remaining) = sleep_at.checked_duration_since(Instant::now()) {
                drop(state);
                poll(remaining, || self.version.load(Relaxed) != version);
            } else {
                state.sleeping += 1;
                drop(self.has_changed.wait(state));
            }
        }
    }

    fn help_with(&self, job: &Job) {
        // SAFETY: this helper was counted while the job was queued, so its `QueuedJob` is still waiting for it.
        if let Err(panic) = panic::catch_unwind(AssertUnwindSafe(unsafe { &*job.work })) {
            *lock(&job.panic) = Some(panic);
        }
        job.helpers.fetch_sub(1, Release);
        // Whoever has just seen the old count is asleep once the lock is free.
        drop(lock(&self.state));
        self.has_finished.notify_all();
    }
}

impl Drop for QueuedJob<'_> {
    fn drop(&mut self) {
        let Self(queue, job) = self;
        lock(&queue.state).jobs.retain(|other| !Arc::ptr_eq(other, job));
        let is_finished = || job.helpers.load(Acquire) == 0;
        if !poll(POLLING, is_finished) {
            let state = queue.has_finished.wait_while(lock(&queue.state), |_| !is_finished());
            drop(state.unwrap_or_else(PoisonError::into_inner));
        }
    }
}

impl Drop for Helpers {
    fn drop(&mut self) {
        self.queue.change(|state| state.is_closed = true);
        for thread in self.threads.drain(..) {
            thread.join().ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn every_item_is_done_once_even_within_background_work() {
        for threads in [1, 2, 5] {
            let workers = Workers::new(threads);
            for count in 0..300 {
                let (mut inner, mut outer) = (vec![0; count], vec![0; count]);
                let add_one = |items: &mut [u8]| workers.share(items.iter_mut(), |item| *item += 1);
                if count % 3 == 0 {
                    workers.wake_early();
                }
                workers.alongside(|| add_one(&mut inner), || add_one(&mut outer));
                assert_eq!([inner, outer].concat(), vec![1; count * 2]);
            }
        }
    }

    #[test]
    fn sleeping_helpers_join_in_and_are_waited_for() {
        let (workers, everyone, mut items) = (Workers::new(4), Barrier::new(4), [0; 4]);
        for round in 1..=3 {
            thread::sleep(POLLING * 10);
            workers.share(items.iter_mut(), |item| {
                everyone.wait();
                if thread::current().name().is_some_and(|name| name.starts_with("tensor-helper")) {
                    thread::sleep(POLLING * 10);
                }
                *item += 1;
            });
            assert_eq!(items, [round; 4]);
        }
    }

    #[test]
    fn a_helpers_panic_reaches_the_caller_and_the_helper_lives_on() {
        let (workers, both) = (Workers::new(2), Barrier::new(2));
        let fail = || {
            both.wait();
            panic!("on purpose")
        };
        assert!(panic::catch_unwind(AssertUnwindSafe(|| workers.alongside(fail, || both.wait()))).is_err());
        workers.alongside(|| both.wait(), || both.wait());
    }
}
