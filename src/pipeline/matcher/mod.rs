//! Puts frames that were taken at the same time into batches.
//!
//! The slowest camera is the *pacer*, and each of its frames is given the nearest unused frame of every other camera.
//! docs/cameras.md states the guarantees, and `simulation.rs` holds the matcher to them.

mod camera;
mod pairing;
mod rhythm;
#[cfg(test)]
mod simulation;
mod skew;

use std::time::Duration;

use self::camera::Camera;
use self::pairing::{Pairing, Verdict};
use self::rhythm::Axis;
pub(crate) use self::skew::Skew;
use super::{Nanos, Room, SECOND, Timing, nanos};
use crate::pipeline::settings::{CameraOptions, MatchBy, OnMissing};

/// The frames of one camera that may wait for the others, unless `queue_size` is more.
const MOST_WAITING: usize = 64;

/// A frame for each camera, or none for one that is padded, and their size in bytes.
pub(super) type Matched<T> = (Vec<Option<T>>, usize);

/// Why cameras that are all sending make no batch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mismatch {
    /// Their nearest frames are further apart than the tolerance.
    Apart { cameras: [usize; 2], gap: Duration },
    /// Of two frames that arrive together, one has a much older stamp.
    Behind { behind: usize, ahead: usize, by: Duration },
}

impl Mismatch {
    /// The cause and the fix, with each camera called by its `topic`.
    pub fn explain<'a>(self, topic: impl Fn(usize) -> &'a str) -> String {
        match self {
            Self::Apart { cameras: [a, b], gap } => format!(
                "the nearest frames of {} and {} are {gap:.3?} apart, and no batch fits `sync_tolerance`: raise that, or \
                 trigger the cameras together",
                topic(a),
                topic(b)
            ),
            Self::Behind { behind, ahead, by } => format!(
                "the cameras' stamps differ by {by:.3?}: those of {} are behind those of {}. If their clocks differ, \
                 synchronise them or set `match_by: arrival`; a `sync_tolerance` well above that difference does the \
                 same. If the frames really come that late, raise `camera_timeout`, with `queue_size` and \
                 `queue_memory` to hold the others for so long",
                topic(behind),
                topic(ahead)
            ),
        }
    }
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Trouble {
    pub stalled: Vec<usize>,
    pub mismatch: Option<Mismatch>,
    pub skew: Option<Skew>,
}

struct Rules {
    tolerance: Nanos,
    timeout: Nanos,
    pads: bool,
    by_arrival: bool,
}

impl From<&CameraOptions> for Rules {
    fn from(options: &CameraOptions) -> Self {
        Self {
            tolerance: nanos(options.sync_tolerance),
            timeout: nanos(options.camera_timeout),
            pads: options.on_missing == OnMissing::Pad,
            by_arrival: options.match_by == MatchBy::Arrival,
        }
    }
}

pub(crate) struct Matcher<T> {
    cameras: Vec<Camera<T>>,
    rules: Rules,
    /// The room of the queue that the batches go to.
    queue: Room,
    pacer: usize,
    /// The latest mismatch since the last batch, and when the first one was.
    mismatch: Option<(Mismatch, Nanos)>,
    /// The latest skew, and since when every batch has had one.
    skew: Option<(Skew, Nanos)>,
    /// What to add to a time of arrival for the time on the clock that the cameras should have, if there is one.
    pub clock_offset: Option<Nanos>,
    wake: Option<Nanos>,
}

impl<T> Matcher<T> {
    pub fn new(cameras: usize, options: &CameraOptions, queue: Room) -> Self {
        let cameras = (0..cameras).map(|_| Camera::new()).collect();
        Self {
            cameras,
            rules: options.into(),
            queue,
            pacer: 0,
            mismatch: None,
            skew: None,
            clock_offset: None,
            wake: None,
        }
    }

    pub fn configure(&mut self, options: &CameraOptions) {
        self.rules = options.into();
    }

    /// The frames that it holds. Any other that it was given is in a batch, or has been dropped.
    pub fn waiting(&self) -> usize {
        self.cameras.iter().map(|camera| camera.waiting.len()).sum()
    }

    /// Drops the frames, and forgets what it has learnt of the cameras.
    pub fn reset(&mut self) {
        self.cameras.fill_with(Camera::new);
        (self.mismatch, self.skew, self.wake) = (None, None, None);
    }

    /// When to call [`next`](Self::next) again if no frame comes.
    pub fn wake(&self) -> Option<Nanos> {
        self.wake
    }

    pub fn trouble(&self) -> Trouble {
        // Time stands still while no camera sends, so that a pause is nobody's fault.
        let now = self.last_arrival();
        let stalled = (0..self.cameras.len()).filter(|&index| self.cameras[index].has_stalled(&self.rules, now));
        let lasting = self.mismatch.filter(|(_, since)| now - since >= SECOND / 2);
        let skew = self.skew.filter(|(skew, since)| skew.is_proven || now - since >= SECOND);
        Trouble {
            stalled: stalled.collect(),
            mismatch: lasting.map(|(mismatch, _)| mismatch),
            skew: skew.map(|(skew, _)| skew),
        }
    }

    fn last_arrival(&self) -> Nanos {
        self.cameras.iter().filter_map(|camera| Some(camera.rhythm.last()?.arrived)).max().unwrap_or(0)
    }

    /// Adds a frame that has arrived `now`. Call [`next`](Self::next) afterwards until it gives nothing.
    pub fn push(&mut self, index: usize, stamp: Nanos, frame: T, bytes: usize, now: Nanos) {
        let timing = Timing { stamp, arrived: now };
        self.forgive_pause(index, now);
        if let Some(last) = self.cameras[index].rhythm.last().filter(|last| stamp < last.stamp) {
            self.drop_other_pass(index, last.stamp, stamp);
        }
        let present =
            self.cameras.iter().enumerate().filter(|&(other, it)| other != index && !it.is_absent(&self.rules, now));
        let lateness = present.filter_map(|(_, camera)| Some(timing.lateness_to(camera.rhythm.last()?))).max();

        let camera = &mut self.cameras[index];
        camera.lateness = lateness.filter(|lateness| (0..self.rules.timeout).contains(lateness)).unwrap_or(0);
        camera.was_absent = camera.is_absent(&self.rules, now);
        camera.awaited_since = None;
        camera.rhythm.note(timing);
        camera.waiting.push((timing, frame), bytes);
    }

    /// When the whole rig has paused, as a bag does, no camera has kept the others waiting.
    fn forgive_pause(&mut self, index: usize, now: Nanos) {
        let (last, period) = (self.last_arrival(), self.cameras[index].rhythm.period(Axis::Arrival));
        if period.is_some_and(|period| now - last > 2 * period + self.rules.timeout / 2) {
            for camera in self.cameras.iter_mut().filter(|camera| !camera.is_absent(&self.rules, last)) {
                camera.awaited_since = None;
            }
        }
    }

    /// Time has jumped back, as when a bag loops: frames that are nearer to the old time belong to another pass.
    fn drop_other_pass(&mut self, index: usize, old: Nanos, new: Nanos) {
        // Stamps that merely jitter go back by less than frames are apart.
        if old - new > self.cameras[index].rhythm.best_period().unwrap_or(0) && new != 0 {
            for camera in &mut self.cameras {
                camera.waiting.retain(|(timing, _)| timing.stamp.abs_diff(new) < timing.stamp.abs_diff(old));
            }
        }
    }

    /// The next batch that can be decided by `now`.
    pub fn next(&mut self, now: Nanos) -> Option<Matched<T>> {
        self.note_awaited();
        self.pacer = self.choose_pacer(now);
        let mut undecided_until = None;
        while let Some(verdict) = self.pairing(0, now).map(|pairing| pairing.verdict()) {
            match verdict {
                Verdict::Batch(places) if !self.is_outdated(&places, now) => {
                    self.note_skew(&places, now);
                    let batch = self.take(&places);
                    if !self.skew.is_some_and(|(skew, _)| skew.is_proven) {
                        return Some(batch);
                    }
                }
                Verdict::Batch(_) => drop(self.cameras[self.pacer].waiting.pop()),
                Verdict::WaitUntil(time) if !self.cameras[self.pacer].waiting.is_over(self.room()) => {
                    undecided_until = Some(time);
                    break;
                }
                Verdict::WaitUntil(_) | Verdict::NoBatch => self.give_up_anchor(now),
            }
        }
        let (room, timeout) = (self.room(), self.rules.timeout);
        for camera in &mut self.cameras {
            camera.waiting.retain(|(timing, _)| now - timing.arrived < timeout);
            while camera.waiting.pop_surplus(room).is_some() {}
        }
        let expiries = self.cameras.iter().filter_map(|camera| Some(camera.timings().next()?.arrived + timeout));
        let absences = self.cameras.iter().filter_map(|camera| camera.absent_from(&self.rules));
        self.wake = expiries.chain(absences).chain(undecided_until).filter(|&time| time > now).min();
        None
    }

    fn room(&self) -> Room {
        Room { items: self.queue.items.max(MOST_WAITING), ..self.queue }
    }

    fn note_awaited(&mut self) {
        let newest = self.cameras.iter().filter_map(|camera| Some(camera.timings().last()?.arrived)).max();
        for camera in &mut self.cameras {
            let own = camera.rhythm.last().map(|last| last.arrived);
            camera.awaited_since = camera.awaited_since.or(newest.filter(|_| newest > own));
        }
    }

    /// The slowest camera that is waited for, or the fastest that is there if none is.
    fn choose_pacer(&self, now: Nanos) -> usize {
        let period = |&index: &usize| self.cameras[index].rhythm.best_period().unwrap_or(Nanos::MAX);
        let is_required = |&index: &usize| !self.cameras[index].is_optional(&self.rules, now);
        let is_present = |&index: &usize| !self.cameras[index].is_absent(&self.rules, now);
        let all = 0..self.cameras.len();
        match all.clone().filter(is_required).max_by_key(period) {
            // A change costs a batch, so cameras of about one rate do not take turns.
            Some(slowest) if is_required(&self.pacer) && period(&slowest) / 5 * 4 <= period(&self.pacer) => self.pacer,
            Some(slowest) => slowest,
            None => all.filter(is_present).min_by_key(period).unwrap_or(self.pacer),
        }
    }

    fn pairing(&self, place: usize, now: Nanos) -> Option<Pairing<'_, T>> {
        let anchor = (place, self.cameras[self.pacer].timings().nth(place)?);
        Some(Pairing { cameras: &self.cameras, rules: &self.rules, pacer: self.pacer, anchor, now })
    }

    /// When the wait for a camera ends, the frames that piled up would come out in a burst that no queue holds.
    fn is_outdated(&self, places: &[Option<usize>], now: Nanos) -> bool {
        let later = || self.pairing(self.queue.items + 1, now).map(|pairing| pairing.verdict());
        places.contains(&None) && matches!(later(), Some(Verdict::Batch(places)) if places.contains(&None))
    }

    fn note_skew(&mut self, places: &[Option<usize>], now: Nanos) {
        let frames = self.pairing(0, now).map(|pairing| pairing.matched_by_stamp(places)).unwrap_or_default();
        let since = self.skew.map_or(now, |(_, since)| since);
        self.skew = Skew::among(&frames, self.rules.tolerance, self.clock_offset).map(|skew| (skew, since));
    }

    fn give_up_anchor(&mut self, now: Nanos) {
        let since = self.mismatch.map_or(now, |(_, since)| since);
        self.mismatch = self.pairing(0, now).and_then(|pairing| pairing.mismatch()).map(|mismatch| (mismatch, since));
        self.cameras[self.pacer].waiting.pop();
    }

    /// Takes these frames, and drops those before them.
    fn take(&mut self, places: &[Option<usize>]) -> Matched<T> {
        self.mismatch = None;
        let mut total = 0;
        let frames = self.cameras.iter_mut().zip(places).map(|(camera, &place)| {
            let ((_, frame), bytes) = std::iter::from_fn(|| camera.waiting.pop()).nth(place?)?;
            camera.awaited_since = None;
            total += bytes;
            Some(frame)
        });
        (frames.collect(), total)
    }
}
