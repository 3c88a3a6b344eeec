//! Work that is done on other threads, and whose results are taken in the order in which it was given.

use std::collections::VecDeque;
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::sync::{Arc, Mutex};
use std::thread::{self, Scope};

use anyhow::{Context, Result, bail};

use crate::base::sync::lock;

type Job<'scope> = Box<dyn FnOnce() + Send + 'scope>;

#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub threads: usize,
    /// The jobs whose results have not been taken.
    pub jobs: usize,
    /// The memory of those jobs. A single job that is larger runs while the caller waits.
    pub bytes: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wait {
    /// Until the stage is within its limits.
    ForRoom,
    ForAll,
}

pub(super) struct Stage<'scope, 'env, T> {
    scope: &'scope Scope<'scope, 'env>,
    name: &'static str,
    limits: Limits,
    threads: usize,
    /// The threads end when this is dropped.
    jobs: Sender<Job<'scope>>,
    queue: Arc<Mutex<Receiver<Job<'scope>>>>,
    /// Each job's result to come, and its bytes.
    pending: VecDeque<(Receiver<T>, usize)>,
}

impl<'scope, 'env, T: Send + 'scope> Stage<'scope, 'env, T> {
    /// Its threads start when there is work for them.
    pub fn new(scope: &'scope Scope<'scope, 'env>, name: &'static str, limits: Limits) -> Self {
        let (jobs, queue) = mpsc::channel();
        Self { scope, name, limits, threads: 0, jobs, queue: Arc::new(Mutex::new(queue)), pending: VecDeque::new() }
    }

    /// Starts a job that holds so many bytes. To keep the limits, call [`next`](Self::next) until it gives nothing.
    pub fn push(&mut self, bytes: usize, job: impl FnOnce() -> T + Send + 'scope) {
        if self.threads < self.limits.threads && self.threads <= self.pending.len() {
            self.start_thread();
        }
        let (sender, result) = mpsc::sync_channel(1);
        self.pending.push_back((result, bytes));
        // After an error, nobody waits for the result.
        let job = move || _ = sender.send(job());
        if self.threads == 0 {
            job();
        } else {
            self.jobs.send(Box::new(job)).expect("the stage holds the other end");
        }
    }

    /// The oldest job's result, if it is ready or must be waited for.
    pub fn next(&mut self, wait: Wait) -> Result<Option<T>> {
        let Some((oldest, _)) = self.pending.front() else { return Ok(None) };
        let failure = || format!("the thread {} has failed", self.name);
        let result = if wait == Wait::ForAll || self.is_over_limits() {
            oldest.recv().with_context(failure)?
        } else {
            match oldest.try_recv() {
                Ok(result) => result,
                Err(TryRecvError::Empty) => return Ok(None),
                Err(TryRecvError::Disconnected) => bail!(failure()),
            }
        };
        self.pending.pop_front();
        Ok(Some(result))
    }

    fn is_over_limits(&self) -> bool {
        let bytes = self.pending.iter().map(|&(_, bytes)| bytes).fold(0, usize::saturating_add);
        self.pending.len() > self.limits.jobs || bytes > self.limits.bytes
    }

    /// If the system refuses, the work is left to the threads that there are, or else to the caller.
    fn start_thread(&mut self) {
        let queue = self.queue.clone();
        let serve = move || std::iter::from_fn(|| lock(&queue).recv().ok()).for_each(|job| job());
        match thread::Builder::new().name(self.name.into()).spawn_scoped(self.scope, serve) {
            Ok(_) => self.threads += 1,
            Err(_) => self.limits.threads = self.threads,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_come_in_order_though_the_first_job_ends_last() {
        thread::scope(|scope| {
            let mut stage = Stage::new(scope, "test", Limits { threads: 2, jobs: 9, bytes: 9 });
            let (release, gate) = mpsc::channel();
            stage.push(1, move || gate.recv().unwrap());
            stage.push(1, || 2);
            assert_eq!(stage.next(Wait::ForRoom).unwrap(), None);
            stage.push(1, move || release.send(1).map(|()| 3).unwrap());
            let results = std::iter::from_fn(|| stage.next(Wait::ForAll).unwrap());
            assert_eq!(Vec::from_iter(results), [1, 2, 3]);
        });
    }

    #[test]
    fn the_limits_hold_with_any_number_of_threads() {
        for (threads, bytes, most_pending) in [(0, 1, 0), (1, 1, 4), (3, 1, 4), (3, 40, 2), (3, usize::MAX, 0)] {
            thread::scope(|scope| {
                let mut stage = Stage::new(scope, "test", Limits { threads, jobs: 4, bytes: 100 });
                let mut results = Vec::new();
                for number in 0..200 {
                    stage.push(bytes, move || number);
                    results.extend(std::iter::from_fn(|| stage.next(Wait::ForRoom).unwrap()));
                    assert!(number + 1 - results.len() <= most_pending);
                }
                results.extend(std::iter::from_fn(|| stage.next(Wait::ForAll).unwrap()));
                assert_eq!(results, Vec::from_iter(0..200));
            });
        }
    }
}
