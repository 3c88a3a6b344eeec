//! Optional threads.
//!
//! Between two frames of a camera the cores go idle, and waking a thread then takes as long as its share of a frame. So
//! helpers can be roused ahead of their work, and nobody waits for a helper that has not begun.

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
const LINGERING: Duration = Duration::from_micros(50);

/// The calling thread and some helpers.
#[derive(Clone)]
pub(crate) struct Workers(Arc<Helpers>);

struct Helpers {
    board: Arc<Board>,
    threads: Vec<JoinHandle<()>>,
}

/// Where helpers find their work.
#[derive(Default)]
struct Board {
    notices: Mutex<Notices>,
    /// Goes up whenever the notices change, so that a helper can poll without the lock.
    version: AtomicUsize,
    has_changed: Condvar,
    has_finished: Condvar,
}

#[derive(Default)]
struct Notices {
    /// A job is here once for each further helper that it can use.
    jobs: VecDeque<Arc<Job>>,
    rousings: usize,
    sleepers: usize,
    is_closed: bool,
}

struct Job {
    /// It really lasts only as long as the job's [`Posting`].
    work: *const (dyn Fn() + Sync),
    helpers: AtomicUsize,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

// SAFETY: the work is `Sync`, and is only called while its posting keeps it alive.
unsafe impl Send for Job {}
// SAFETY: as above.
unsafe impl Sync for Job {}

/// Dropping this withdraws a job, and waits for the helpers who have begun it.
struct Posting<'a>(&'a Board, &'a Arc<Job>);

impl Workers {
    pub fn new(threads: usize) -> Self {
        let board = Arc::new(Board::default());
        let start = |number| {
            let board = board.clone();
            let thread = thread::Builder::new().name(format!("tensor-helper-{number}")).spawn(move || board.serve());
            thread.inspect_err(|error| log::warn!("working on fewer threads: {error}")).ok()
        };
        let threads = (1..threads).map_while(start).collect();
        Self(Arc::new(Helpers { board, threads }))
    }

    pub fn threads(&self) -> usize {
        1 + self.0.threads.len()
    }

    /// Wakes the helpers for work that is about to come.
    pub fn rouse(&self) {
        self.0.board.change(|notices| notices.rousings += 1);
    }

    /// Has a helper do `errand` while the caller does `work`. Without helpers, the errand comes first.
    pub fn alongside<A: Send, B>(&self, errand: impl FnOnce() -> A + Send, work: impl FnOnce() -> B) -> (A, B) {
        if self.threads() == 1 {
            return (errand(), work());
        }
        let (errand, answer) = (Mutex::new(Some(errand)), Mutex::new(None));
        let run_errand = || *lock(&answer) = lock(&errand).take().map(|errand| errand());
        let result = self.with_helpers(1, &run_errand, work);
        if lock(&errand).is_some() {
            run_errand();
        }
        (lock(&answer).take().expect("either a helper or the caller has run it"), result)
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
        let items = Mutex::new(items);
        let remaining = || std::iter::from_fn(|| lock(&items).next());
        self.with_helpers(helpers, &|| remaining().for_each(&work), || remaining().map(&work).for_each(|()| chore()));
    }

    /// Lets up to `count` helpers begin `theirs`, for as long as the caller is busy with its `own`.
    fn with_helpers<T>(&self, count: usize, theirs: &(dyn Fn() + Sync), own: impl FnOnce() -> T) -> T {
        if count == 0 {
            return own();
        }
        // SAFETY: only the lifetime changes. No helper uses the work once the posting is dropped, after a panic too.
        let work = unsafe { std::mem::transmute::<&(dyn Fn() + Sync), *const (dyn Fn() + Sync)>(theirs) };
        let job = Arc::new(Job { work, helpers: AtomicUsize::new(0), panic: Mutex::default() });
        let posting = Posting(&self.0.board, &job);
        self.0.board.change(|notices| notices.jobs.extend(std::iter::repeat_n(job.clone(), count)));
        let result = own();
        drop(posting);
        lock(&job.panic).take().map_or(result, |panic| panic::resume_unwind(panic))
    }
}

impl Board {
    fn change(&self, change: impl FnOnce(&mut Notices)) {
        let mut notices = lock(&self.notices);
        change(&mut notices);
        let has_sleepers = std::mem::take(&mut notices.sleepers) > 0;
        drop(notices);
        self.version.fetch_add(1, Release);
        if has_sleepers {
            self.has_changed.notify_all();
        }
    }

    /// A helper's whole life.
    fn serve(&self) {
        let (mut bedtime, mut rousings) = (Instant::now(), 0);
        loop {
            let version = self.version.load(Acquire);
            let mut notices = lock(&self.notices);
            if std::mem::replace(&mut rousings, notices.rousings) != notices.rousings {
                bedtime = Instant::now() + POLLING;
            }
            if let Some(job) = notices.jobs.pop_front() {
                job.helpers.fetch_add(1, Relaxed);
                drop(notices);
                self.help_with(&job);
                bedtime = Instant::now() + LINGERING;
            } else if notices.is_closed {
                return;
            } else if let Some(patience) = bedtime.checked_duration_since(Instant::now()) {
                drop(notices);
                poll(patience, || self.version.load(Relaxed) != version);
            } else {
                notices.sleepers += 1;
                drop(self.has_changed.wait(notices));
            }
        }
    }

    fn help_with(&self, job: &Job) {
        // SAFETY: this helper was counted while the job was posted, so the posting is still waiting for it.
        if let Err(panic) = panic::catch_unwind(AssertUnwindSafe(unsafe { &*job.work })) {
            *lock(&job.panic) = Some(panic);
        }
        job.helpers.fetch_sub(1, Release);
        // Whoever has just seen the old count is asleep once the lock is free.
        drop(lock(&self.notices));
        self.has_finished.notify_all();
    }
}

impl Drop for Posting<'_> {
    fn drop(&mut self) {
        let Self(board, job) = self;
        lock(&board.notices).jobs.retain(|posted| !Arc::ptr_eq(posted, job));
        let is_finished = || job.helpers.load(Acquire) == 0;
        if !poll(POLLING, is_finished) {
            let notices = board.has_finished.wait_while(lock(&board.notices), |_| !is_finished());
            drop(notices.unwrap_or_else(PoisonError::into_inner));
        }
    }
}

impl Drop for Helpers {
    fn drop(&mut self) {
        self.board.change(|notices| notices.is_closed = true);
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
    fn every_item_is_done_once_even_within_an_errand() {
        for threads in [1, 2, 5] {
            let workers = Workers::new(threads);
            for count in 0..300 {
                let (mut inner, mut outer) = (vec![0; count], vec![0; count]);
                let add_one = |items: &mut [u8]| workers.share(items.iter_mut(), |item| *item += 1);
                if count % 3 == 0 {
                    workers.rouse();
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
