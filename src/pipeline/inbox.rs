//! The queue between the thread that receives frames and the one that converts them. Receiving never waits.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Instant;

use super::{
    Backlog, Batcher, Calibrated, Calibrations, FrameOutcome, FrameSet, Nanos, Room, SECOND, Statistics, Trouble,
    duration, nanos,
};
use crate::base::sync::lock;
use crate::settings::{CameraOptions, Settings};

/// A reliable publisher delivers up to this many frames at once after it has repaired a loss.
pub(crate) const BURST_FRAMES: usize = 5;
/// A converter that has worked for longer than this without a break is behind its cameras, and not in a burst.
const BURST_TIME: Nanos = 30 * SECOND / 1000;

pub(crate) struct Inbox<T> {
    queue: Mutex<BatchQueue<T>>,
    has_changed: Condvar,
    start: Instant,
}

/// The inbox without its threads and its clock.
struct BatchQueue<T> {
    batcher: Batcher<T>,
    batches: Backlog<FrameSet<Calibrated<T>>>,
    room: Room,
    /// The batches that one round of the cameras gives.
    batches_per_round: usize,
    statistics: Arc<Statistics>,
    max_rate: f64,
    /// When the rate limit next lets a batch through.
    due: Nanos,
    /// Since when the converter has had work without a break.
    busy_since: Option<Nanos>,
    is_closed: bool,
}

impl<T: Clone> Inbox<T> {
    /// `calibrations` has one for each camera.
    pub fn new(calibrations: Vec<Calibrations>, room: Room, settings: &Settings, statistics: Arc<Statistics>) -> Self {
        let options = &settings.cameras;
        let queue = BatchQueue {
            batches_per_round: options.batches_at_once(calibrations.len()),
            batcher: Batcher::new(calibrations, settings, room),
            batches: Backlog::default(),
            room,
            statistics,
            max_rate: options.max_rate,
            due: 0,
            busy_since: None,
            is_closed: false,
        };
        Self { queue: Mutex::new(queue), has_changed: Condvar::new(), start: Instant::now() }
    }

    fn now(&self) -> Nanos {
        self.start.elapsed().as_nanos() as Nanos
    }

    pub fn configure(&self, options: &CameraOptions) {
        let mut queue = lock(&self.queue);
        queue.batcher.configure(options);
        queue.max_rate = options.max_rate;
        queue.due = 0;
        self.has_changed.notify_one();
    }

    /// Lets `give` hand a message to the batcher, with the time, and queues the batches that follow from that. Returns
    /// whether one is now waiting.
    pub fn feed(&self, give: impl FnOnce(&mut Batcher<T>, Nanos)) -> bool {
        let mut queue = lock(&self.queue);
        let now = self.now();
        give(&mut queue.batcher, now);
        queue.collect(now);
        let has_batch = !queue.batches.is_empty();
        drop(queue);
        self.has_changed.notify_one();
        has_batch
    }

    /// For when the cameras are unsubscribed: their silence is then no stall.
    pub fn forget_cameras(&self) {
        lock(&self.queue).empty_batcher(FrameOutcome::NoSubscriber);
    }

    pub fn trouble(&self) -> Trouble {
        lock(&self.queue).batcher.trouble()
    }

    /// Waits for the next batch, or for the inbox to be closed.
    pub fn pop(&self) -> Option<FrameSet<Calibrated<T>>> {
        let mut queue = lock(&self.queue);
        while !queue.is_closed {
            let now = self.now();
            if let Some(batch) = queue.pop(now) {
                return Some(batch);
            }
            let idle = duration(queue.batcher.wake().map_or(3600 * SECOND, |wake| wake - now));
            queue = self.has_changed.wait_timeout(queue, idle).unwrap_or_else(PoisonError::into_inner).0;
        }
        None
    }

    /// The next batch, if one is waiting.
    pub fn try_pop(&self) -> Option<FrameSet<Calibrated<T>>> {
        let mut queue = lock(&self.queue);
        if queue.batches.is_empty() { None } else { queue.pop(self.now()) }
    }

    /// Waits while `must_wait` says so, or until another batch comes or the inbox is closed. Each call of
    /// [`feed`](Self::feed) makes it ask again.
    pub fn wait_while(&self, must_wait: impl Fn() -> bool) {
        let must_wait = |queue: &mut BatchQueue<T>| must_wait() && queue.batches.is_empty() && !queue.is_closed;
        drop(self.has_changed.wait_while(lock(&self.queue), must_wait));
    }

    pub fn close(&self) {
        let mut queue = lock(&self.queue);
        queue.empty_batcher(FrameOutcome::Shutdown);
        while let Some((batch, _)) = queue.batches.pop() {
            queue.statistics.count_dropped(FrameOutcome::Shutdown, &batch);
        }
        queue.is_closed = true;
        self.has_changed.notify_one();
    }
}

impl<T: Clone> BatchQueue<T> {
    /// Takes every batch that the batcher can decide by `now`.
    fn collect(&mut self, now: Nanos) {
        if self.is_closed {
            return self.empty_batcher(FrameOutcome::Shutdown);
        }
        while let Some((batch, bytes)) = self.batcher.next(now) {
            if batch.is_announced || self.is_within_rate(now) {
                self.batches.push(batch, bytes);
                self.drop_surplus(now);
            } else {
                self.statistics.count_dropped(FrameOutcome::RateLimit, &batch);
            }
        }
        self.statistics.count(FrameOutcome::Unmatched, self.batcher.take_dropped());
        self.batcher.take_misses().into_iter().for_each(|miss| self.statistics.note_miss(miss));
    }

    fn pop(&mut self, now: Nanos) -> Option<FrameSet<Calibrated<T>>> {
        self.collect(now);
        self.drop_surplus(now);
        let batch = self.batches.pop().map(|(batch, _)| batch);
        if batch.is_none() {
            self.busy_since = None;
        }
        batch
    }

    fn is_within_rate(&mut self, now: Nanos) -> bool {
        let is_due = now >= self.due;
        if is_due && self.max_rate > 0.0 {
            // Counted from when the batch was due, so that the average is the limit and not below it.
            let period = nanos(self.max_rate.recip());
            let is_on_schedule = self.due > 0 && now - self.due < period;
            self.due = if is_on_schedule { self.due + period } else { now + period };
        }
        is_due
    }

    /// A burst is no reason to drop frames, so the queue's size applies only once the converter has fallen behind.
    fn drop_surplus(&mut self, now: Nanos) {
        let is_behind = now - *self.busy_since.get_or_insert(now) > BURST_TIME;
        let items = if is_behind { self.room.items } else { self.room.items.max(BURST_FRAMES) };
        while let Some(batch) = self.batches.pop_surplus(Room { items: items * self.batches_per_round, ..self.room }) {
            self.statistics.count_dropped(FrameOutcome::QueueFull, &batch);
        }
    }

    fn empty_batcher(&mut self, outcome: FrameOutcome) {
        self.batcher.reset();
        self.statistics.count(outcome, self.batcher.take_dropped());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pipeline::{IncomingFrame, Label};

    fn inbox(cameras: usize, options: &CameraOptions) -> Inbox<Nanos> {
        let calibrations = (0..cameras).map(|camera| Calibrations::for_camera(&[], camera)).collect();
        let settings = Settings { cameras: options.clone(), ..Settings::default() };
        Inbox::new(calibrations, Room { items: 1, bytes: 100 }, &settings, Arc::new(Statistics::new(cameras)))
    }

    /// What is left of four frames of this size, the last of which comes so much later.
    fn kept(bytes: usize, later: Nanos) -> Vec<Nanos> {
        let inbox = inbox(1, &CameraOptions::default());
        let mut queue = lock(&inbox.queue);
        for (stamp, time) in [(0, 0), (1, 0), (2, 0), (3, later)] {
            let frame = IncomingFrame {
                camera: 0,
                label: Label { stamp, ..Label::default() },
                message: stamp,
                bytes,
                clock: None,
            };
            queue.batcher.push(frame, time);
            queue.collect(time);
        }
        assert_eq!(queue.statistics.totals().of(FrameOutcome::QueueFull), 4 - queue.batches.len() as u64);
        queue.batches.iter().flat_map(FrameSet::present).map(|(_, frame)| frame.message).collect()
    }

    #[test]
    fn a_burst_is_kept_but_a_backlog_is_not() {
        assert_eq!(kept(1, BURST_TIME), [0, 1, 2, 3]);
        assert_eq!(kept(1, BURST_TIME * 2), [3]);
    }

    #[test]
    fn the_lists_of_a_whole_rig_are_one_burst() {
        let options = CameraOptions { use_regions: true, ..Default::default() };
        let inbox = inbox(8, &options);
        for camera in 0..8 {
            let label = Label { stamp: 1, frame_id: camera.to_string() };
            let frame = IncomingFrame { camera, label: label.clone(), message: 1, bytes: 1, clock: None };
            inbox.feed(|batcher, now| batcher.push(frame, now));
            inbox.feed(|batcher, now| batcher.push_boxes(label, Vec::new(), now));
        }
        assert_eq!(lock(&inbox.queue).batches.len(), 8);
    }

    #[test]
    fn a_burst_is_bounded_in_bytes_but_one_frame_always_fits() {
        assert_eq!(kept(50, 0), [2, 3]);
        assert_eq!(kept(1000, 0), [3]);
    }
}
