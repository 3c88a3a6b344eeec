//! Between the thread that receives frames and the one that converts them. Receiving never waits.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use super::dictation::Dictation;
use super::{Backlog, Batcher, Fate, Label, Nanos, Room, SECOND, Statistics, Trouble, Work, duration, nanos};
use crate::base::sync::lock;
use crate::pipeline::settings::CameraOptions;

/// A reliable publisher delivers up to this many frames at once after it has repaired a loss.
pub(crate) const BURST_FRAMES: usize = 5;
/// A converter that has worked for longer than this without a break is behind its cameras, and not in a burst.
const BURST_TIME: Nanos = 30 * SECOND / 1000;

pub(crate) struct Inbox<T> {
    queue: Mutex<Queue<T>>,
    has_changed: Condvar,
    start: Instant,
}

/// The inbox without its threads and its clock.
struct Queue<T> {
    matcher: Batcher<T>,
    dictation: Dictation<T>,
    batches: Backlog<Work<T>>,
    room: Room,
    /// The batches that one round of the cameras gives.
    at_once: usize,
    statistics: Arc<Statistics>,
    max_rate: f64,
    /// When the rate limit next lets a batch through.
    due: Nanos,
    /// Since when the converter has had work without a break.
    busy_since: Option<Nanos>,
    is_closed: bool,
}

impl<T: Clone> Inbox<T> {
    pub fn new(cameras: usize, room: Room, options: &CameraOptions, statistics: Arc<Statistics>) -> Self {
        let queue = Queue {
            matcher: Batcher::new(cameras, options, room),
            dictation: Dictation::new(&[], 0),
            batches: Backlog::default(),
            room,
            at_once: options.batches_at_once(cameras),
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
        queue.matcher.configure(options);
        (queue.max_rate, queue.due) = (options.max_rate, 0);
        self.has_changed.notify_one();
    }

    /// Returns whether a batch is now waiting.
    pub fn push(&self, camera: usize, label: Label, frame: T, bytes: usize) -> bool {
        let mut queue = lock(&self.queue);
        queue.push(camera, label, frame, bytes, self.now());
        self.wake_converter(queue)
    }

    /// Returns whether a batch is now waiting.
    pub fn push_boxes(&self, label: Label, boxes: Vec<[f64; 4]>) -> bool {
        let (mut queue, now) = (lock(&self.queue), self.now());
        queue.statistics.note_regions();
        queue.matcher.push_boxes(label, boxes, now);
        let held = queue.matcher.waiting();
        queue.take_batches(held, now);
        self.wake_converter(queue)
    }

    fn wake_converter(&self, queue: MutexGuard<Queue<T>>) -> bool {
        let has_batch = !queue.batches.is_empty();
        drop(queue);
        self.has_changed.notify_one();
        has_batch
    }

    /// Makes the next frame of each of these cameras one batch, whatever the matcher and `max_rate` would say.
    pub fn dictate(&self, cameras: &[bool]) {
        lock(&self.queue).dictate(cameras, self.now());
    }

    /// For when the cameras are unsubscribed: their silence is then no stall.
    pub fn forget_cameras(&self) {
        lock(&self.queue).empty_matcher(Fate::NoSubscriber);
    }

    pub fn trouble(&self) -> Trouble {
        lock(&self.queue).matcher.trouble()
    }

    /// Waits for the next batch, or for the inbox to be closed.
    pub fn pop(&self) -> Option<Work<T>> {
        let mut queue = lock(&self.queue);
        while !queue.is_closed {
            let now = self.now();
            if let Some(batch) = queue.pop(now) {
                return Some(batch);
            }
            let idle = duration(queue.matcher.wake().map_or(3600 * SECOND, |wake| wake - now));
            queue = self.has_changed.wait_timeout(queue, idle).unwrap_or_else(PoisonError::into_inner).0;
        }
        None
    }

    /// The next batch, if one is waiting.
    pub fn try_pop(&self) -> Option<Work<T>> {
        let (mut queue, now) = (lock(&self.queue), self.now());
        if queue.batches.is_empty() { None } else { queue.pop(now) }
    }

    pub fn close(&self) {
        let mut queue = lock(&self.queue);
        queue.empty_matcher(Fate::Shutdown);
        while let Some((batch, _)) = queue.batches.pop() {
            queue.statistics.count_dropped(Fate::Shutdown, &batch);
        }
        queue.is_closed = true;
        self.has_changed.notify_one();
    }
}

impl<T: Clone> Queue<T> {
    fn push(&mut self, camera: usize, label: Label, frame: T, bytes: usize, now: Nanos) {
        if self.is_closed {
            return self.statistics.count(Fate::Shutdown, 1);
        }
        if self.dictation.awaits(camera, now) {
            if let Some((batch, bytes)) = self.dictation.push(camera, frame, bytes) {
                self.batches.push(batch, bytes);
                self.drop_surplus(now);
            }
            return;
        }
        self.dictate(&[], now);
        let held = self.matcher.waiting() + 1;
        self.matcher.push(camera, label, frame, bytes, now);
        self.take_batches(held, now);
    }

    fn dictate(&mut self, cameras: &[bool], now: Nanos) {
        let unfinished = std::mem::replace(&mut self.dictation, Dictation::new(cameras, now));
        self.statistics.count(Fate::Unmatched, unfinished.waiting());
    }

    fn pop(&mut self, now: Nanos) -> Option<Work<T>> {
        self.take_batches(self.matcher.waiting(), now);
        self.drop_surplus(now);
        let batch = self.batches.pop().map(|(batch, _)| batch);
        self.busy_since = self.busy_since.filter(|_| batch.is_some());
        batch
    }

    /// Queues what can be decided by now of the `held` frames that the matcher was given.
    fn take_batches(&mut self, mut held: usize, now: Nanos) {
        while let Some((batch, bytes)) = self.matcher.next(now) {
            held -= batch.new_frames();
            if self.is_within_rate(now) {
                self.batches.push(batch, bytes);
                self.drop_surplus(now);
            } else {
                self.statistics.count_dropped(Fate::RateLimit, &batch);
            }
        }
        self.statistics.count(Fate::Unmatched, held - self.matcher.waiting());
        self.matcher.take_misses().into_iter().for_each(|miss| self.statistics.note_miss(miss));
    }

    fn is_within_rate(&mut self, now: Nanos) -> bool {
        let is_due = now >= self.due;
        if is_due && self.max_rate > 0.0 {
            // Counted from when the batch was due, so that the average is the limit and not below it.
            let period = nanos(self.max_rate.recip());
            self.due = if now - self.due < period && self.due > 0 { self.due } else { now } + period;
        }
        is_due
    }

    /// A burst is no reason to drop frames, so the queue's size applies only once the converter has fallen behind.
    fn drop_surplus(&mut self, now: Nanos) {
        let is_behind = now - *self.busy_since.get_or_insert(now) > BURST_TIME;
        let items = if is_behind { self.room.items } else { self.room.items.max(BURST_FRAMES) };
        while let Some(batch) = self.batches.pop_surplus(Room { items: items * self.at_once, ..self.room }) {
            self.statistics.count_dropped(Fate::QueueFull, &batch);
        }
    }

    fn empty_matcher(&mut self, fate: Fate) {
        self.statistics.count(fate, self.matcher.waiting() + self.dictation.waiting());
        self.dictation = Dictation::new(&[], 0);
        self.matcher.reset();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is left of four frames of this size, the last of which comes so much later.
    fn kept(bytes: usize, later: Nanos) -> Vec<Nanos> {
        let room = Room { items: 1, bytes: 100 };
        let inbox = Inbox::new(1, room, &CameraOptions::default(), Arc::new(Statistics::new(1)));
        let mut queue = lock(&inbox.queue);
        for (frame, time) in [(0, 0), (1, 0), (2, 0), (3, later)] {
            queue.push(0, Label { stamp: frame, ..Label::default() }, frame, bytes, time);
        }
        assert_eq!(queue.statistics.totals().of(Fate::QueueFull), 4 - queue.batches.len() as u64);
        queue.batches.iter().flat_map(Work::present).map(|(_, &frame)| frame).collect()
    }

    #[test]
    fn a_burst_is_kept_but_a_backlog_is_not() {
        assert_eq!(kept(1, BURST_TIME), [0, 1, 2, 3]);
        assert_eq!(kept(1, BURST_TIME * 2), [3]);
    }

    #[test]
    fn the_lists_of_a_whole_rig_are_one_burst() {
        let options = CameraOptions { use_regions: true, ..Default::default() };
        let inbox = Inbox::new(8, Room { items: 1, bytes: 100 }, &options, Arc::new(Statistics::new(8)));
        for camera in 0..8 {
            let label = Label { stamp: 1, frame_id: camera.to_string() };
            inbox.push(camera, label.clone(), camera, 1);
            inbox.push_boxes(label, Vec::new());
        }
        assert_eq!(lock(&inbox.queue).batches.len(), 8);
    }

    #[test]
    fn a_burst_is_bounded_in_bytes_but_one_frame_always_fits() {
        assert_eq!(kept(50, 0), [2, 3]);
        assert_eq!(kept(1000, 0), [3]);
    }
}
