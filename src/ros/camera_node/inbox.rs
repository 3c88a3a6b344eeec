//! Between the thread that receives frames and the one that converts them. Receiving never waits.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::matcher::{Matcher, Outcome};
use super::statistics::{Fate, Statistics};
use crate::ros::input::Input;
use crate::settings::CameraOptions;
use crate::sync::lock;

/// A converter that has worked for longer than this without a break is behind its cameras.
const BURST: Duration = Duration::from_millis(30);

pub(super) struct Inbox<T> {
    state: Mutex<State<T>>,
    has_work: Condvar,
    queue_size: usize,
    statistics: Arc<Statistics>,
}

struct State<T> {
    options: CameraOptions,
    matcher: Matcher<T>,
    batches: VecDeque<Vec<Option<T>>>,
    /// When the rate limit next lets a batch through.
    due: Instant,
    /// Since when the converter has had work without a break.
    busy_since: Option<Instant>,
    is_closed: bool,
}

fn frames<T>(batch: &[Option<T>]) -> usize {
    batch.iter().flatten().count()
}

impl<T> Inbox<T> {
    pub fn new(cameras: usize, queue_size: usize, options: CameraOptions, statistics: Arc<Statistics>) -> Self {
        let matcher = Matcher::new(cameras, queue_size);
        let state = State {
            options,
            matcher,
            batches: VecDeque::new(),
            due: Instant::now(),
            busy_since: None,
            is_closed: false,
        };
        Self { state: Mutex::new(state), has_work: Condvar::new(), queue_size, statistics }
    }

    pub fn configure(&self, options: CameraOptions) {
        let mut state = lock(&self.state);
        (state.options, state.due) = (options, Instant::now());
    }

    pub fn push(&self, camera: usize, stamp: i64, frame: T) {
        self.statistics.note_arrival();
        let displaced = lock(&self.state).matcher.push(camera, stamp, frame, Instant::now());
        self.statistics.count(Fate::Unmatched, displaced);
        self.settle();
    }

    /// Queues the batches that can be decided by now.
    pub fn settle(&self) {
        let (mut guard, now) = (lock(&self.state), Instant::now());
        let state = &mut *guard;
        while let Some(outcome) = state.matcher.next(&state.options, now) {
            match outcome {
                Outcome::Unmatched => self.statistics.count(Fate::Unmatched, 1),
                Outcome::Batch(batch) if now < state.due => self.statistics.count(Fate::RateLimit, frames(&batch)),
                Outcome::Batch(batch) => {
                    if state.options.max_rate > 0.0 {
                        // Counted from when the batch was due, so that the average is the limit and not below it.
                        let period = Duration::from_secs_f64(state.options.max_rate.recip().min(1e9));
                        state.due = if now - state.due < period { state.due } else { now } + period;
                    }
                    state.batches.push_back(batch);
                    self.drop_surplus(state, now);
                }
            }
        }
        let has_work = !state.batches.is_empty();
        drop(guard);
        if has_work {
            self.has_work.notify_one();
        }
    }

    /// A reliable camera delivers in a burst after it has repaired a loss. That is no reason to drop
    /// frames, so `queue_size` applies only once the converter has fallen behind.
    fn drop_surplus(&self, state: &mut State<T>, now: Instant) {
        let is_behind = now - *state.busy_since.get_or_insert(now) > BURST;
        let room = if is_behind { self.queue_size } else { Input::depth_before(self.queue_size as u32) as usize };
        let surplus = state.batches.drain(..state.batches.len().saturating_sub(room));
        self.statistics.count(Fate::QueueFull, surplus.map(|batch| frames(&batch)).sum());
    }

    /// For when the cameras are unsubscribed: their silence is then no stall.
    pub fn forget_cameras(&self) {
        self.statistics.count(Fate::NoSubscriber, lock(&self.state).matcher.reset());
    }

    /// The cameras that have stalled, and by how much the stamps miss each other if they do.
    pub fn trouble(&self) -> (Vec<usize>, Option<Duration>) {
        let state = lock(&self.state);
        (state.matcher.stalled().collect(), state.matcher.mismatch)
    }

    /// Waits for the next batch, or for the inbox to be closed.
    pub fn pop(&self) -> Option<Vec<Option<T>>> {
        let mut state = lock(&self.state);
        state.busy_since = state.busy_since.filter(|_| !state.batches.is_empty());
        let state = self.has_work.wait_while(state, |state| state.batches.is_empty() && !state.is_closed);
        let mut state = state.unwrap_or_else(PoisonError::into_inner);
        self.drop_surplus(&mut state, Instant::now());
        state.batches.pop_front()
    }

    pub fn close(&self) {
        let mut state = lock(&self.state);
        let waiting = state.batches.drain(..).map(|batch| frames(&batch)).sum::<usize>() + state.matcher.reset();
        self.statistics.count(Fate::Shutdown, waiting);
        state.is_closed = true;
        self.has_work.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The frames that are left of four, after the converter has been busy for so long.
    fn kept_after(busy: Duration) -> Vec<i64> {
        let (inbox, start) = (Inbox::new(1, 1, CameraOptions::default(), Arc::default()), Instant::now());
        let mut state = lock(&inbox.state);
        for (frame, time) in [(0, start), (1, start), (2, start), (3, start + busy)] {
            state.batches.push_back(vec![Some(frame)]);
            inbox.drop_surplus(&mut state, time);
        }
        assert_eq!(inbox.statistics.totals().of(Fate::QueueFull), 4 - state.batches.len() as u64);
        state.batches.iter().flatten().flatten().copied().collect()
    }

    #[test]
    fn a_burst_is_kept_but_a_backlog_is_not() {
        assert_eq!(kept_after(BURST), [0, 1, 2, 3]);
        assert_eq!(kept_after(BURST * 2), [3]);
    }
}
