//! Puts frames that were taken at the same time into batches.
//!
//! The slowest camera is the *pacer*, and each of its frames is given the nearest unused frame of every other camera.
//! docs/cameras.md states the guarantees, and `simulation.rs` holds the matcher to them.

mod cadence;
mod camera;
mod pairing;
#[cfg(test)]
mod simulation;
mod trouble;

use self::cadence::TimeBase;
use self::camera::{CameraQueue, MatchRules};
use self::pairing::{Decision, Pairing};
pub(crate) use self::trouble::Trouble;
use self::trouble::{Mismatch, Skew};
use super::{Nanos, Room, SECOND, Timing};
use crate::settings::CameraOptions;

/// The frames of one camera that may wait for the others, unless `queue_size` is more.
const MOST_WAITING: usize = 64;
/// A frame that is held up on its way hides that its clock is ahead. So the proof stands until it has been missing so long.
const PROOF_LASTS: Nanos = SECOND;

/// A frame for each camera, or none for one that is padded, and their size in bytes.
pub(super) type Matched<T> = (Vec<Option<T>>, usize);

pub(crate) struct Matcher<T> {
    cameras: Vec<CameraQueue<T>>,
    rules: MatchRules,
    /// The room of the queue that the batches go to.
    queue: Room,
    pacer: usize,
    /// The latest mismatch since the last batch, and when the first one was.
    mismatch: Option<(Mismatch, Nanos)>,
    /// The latest skew, and since when every batch has had one.
    skew: Option<(Skew, Nanos)>,
    /// Since when no batch has confirmed a skew that was proven.
    unconfirmed_since: Option<Nanos>,
    /// What to add to a time of arrival for the time on the clock that the cameras should have, if there is one.
    pub clock_offset: Option<Nanos>,
    wake: Option<Nanos>,
}

impl<T> Matcher<T> {
    pub fn new(cameras: usize, options: &CameraOptions, queue: Room) -> Self {
        Self {
            cameras: (0..cameras).map(|_| CameraQueue::new()).collect(),
            rules: options.into(),
            queue,
            pacer: 0,
            mismatch: None,
            skew: None,
            unconfirmed_since: None,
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
        self.cameras.fill_with(CameraQueue::new);
        (self.mismatch, self.skew, self.unconfirmed_since, self.wake) = (None, None, None, None);
    }

    /// When to call [`next`](Self::next) again if no frame comes.
    pub fn wake(&self) -> Option<Nanos> {
        self.wake
    }

    pub fn trouble(&self) -> Trouble {
        // Time stands still while no camera sends, so that a pause is nobody's fault.
        let now = self.last_arrival();
        let stalled = (0..self.cameras.len()).filter(|&index| self.cameras[index].has_stalled(&self.rules, now));
        let mismatch = self.mismatch.filter(|(_, since)| now - since >= SECOND / 2);
        let skew = self.skew.filter(|(skew, since)| skew.is_proven || now - since >= SECOND);
        Trouble {
            stalled: stalled.collect(),
            mismatch: mismatch.map(|(mismatch, _)| mismatch),
            skew: skew.map(|(skew, _)| skew),
        }
    }

    fn last_arrival(&self) -> Nanos {
        self.cameras.iter().filter_map(|camera| Some(camera.cadence.last()?.arrived)).max().unwrap_or(0)
    }

    /// Adds a frame that has arrived `now`. Call [`next`](Self::next) afterwards until it gives nothing.
    pub fn push(&mut self, index: usize, stamp: Nanos, frame: T, bytes: usize, now: Nanos) {
        let timing = Timing { stamp, arrived: now };
        self.discount_pause(index, now);
        if let Some(last) = self.cameras[index].cadence.last() {
            self.drop_earlier_pass(index, last.stamp, stamp);
        }
        let present =
            self.cameras.iter().enumerate().filter(|&(other, it)| other != index && !it.is_absent(&self.rules, now));
        let lateness = present.filter_map(|(_, camera)| Some(timing.lateness_to(camera.cadence.last()?))).max();

        let camera = &mut self.cameras[index];
        camera.lateness = lateness.filter(|lateness| (0..self.rules.timeout).contains(lateness)).unwrap_or(0);
        camera.was_absent = camera.is_absent(&self.rules, now);
        camera.awaited_since = None;
        camera.cadence.note(timing);
        camera.waiting.push((timing, frame), bytes);
    }

    /// When the whole rig has paused, as a bag does, no camera has kept the others waiting.
    fn discount_pause(&mut self, index: usize, now: Nanos) {
        let Some(period) = self.cameras[index].cadence.period(TimeBase::Arrival) else { return };
        let last = self.last_arrival();
        if now - last > 2 * period + self.rules.timeout / 2 {
            for camera in self.cameras.iter_mut().filter(|camera| !camera.is_absent(&self.rules, last)) {
                camera.awaited_since = None;
            }
        }
    }

    /// If time has jumped back, as when a bag loops, the frames that are nearer to the old time are of the earlier pass.
    fn drop_earlier_pass(&mut self, index: usize, old: Nanos, new: Nanos) {
        // Stamps that merely jitter go back by less than frames are apart.
        if old - new > self.cameras[index].cadence.best_period().unwrap_or(0) && new != 0 {
            for camera in &mut self.cameras {
                camera.waiting.retain(|(timing, _)| timing.stamp.abs_diff(new) < timing.stamp.abs_diff(old));
            }
        }
    }

    /// The next batch that can be decided by `now`.
    pub fn next(&mut self, now: Nanos) -> Option<Matched<T>> {
        self.note_awaited();
        self.pacer = self.choose_pacer(now);
        let room = self.queue.for_at_least(MOST_WAITING);
        let mut undecided_until = None;
        while let Some(pairing) = self.pairing(0, now) {
            match pairing.decision() {
                Decision::Batch(places) if !self.is_outdated(&places, now) => {
                    let skew = Skew::among(&pairing.matched_by_stamp(&places), self.rules.tolerance, self.clock_offset);
                    self.note_skew(skew, now);
                    let batch = self.take(&places);
                    if !self.has_proven_skew() {
                        return Some(batch);
                    }
                }
                Decision::Batch(_) => drop(self.cameras[self.pacer].waiting.pop()),
                Decision::WaitUntil(time) if !self.cameras[self.pacer].waiting.is_over(room) => {
                    undecided_until = Some(time);
                    break;
                }
                Decision::WaitUntil(_) | Decision::NoBatch => {
                    self.mismatch = lasting(self.mismatch, pairing.mismatch(), now);
                    self.cameras[self.pacer].waiting.pop();
                }
            }
        }
        let timeout = self.rules.timeout;
        for camera in &mut self.cameras {
            camera.waiting.retain(|(timing, _)| now - timing.arrived < timeout);
            while camera.waiting.pop_surplus(room).is_some() {}
        }
        let expiries = self.cameras.iter().filter_map(|camera| Some(camera.timings().next()?.arrived + timeout));
        let absences = self.cameras.iter().filter_map(|camera| camera.absent_from(&self.rules));
        self.wake = expiries.chain(absences).chain(undecided_until).filter(|&time| time > now).min();
        None
    }

    fn has_proven_skew(&self) -> bool {
        self.skew.is_some_and(|(skew, _)| skew.is_proven)
    }

    fn note_skew(&mut self, skew: Option<Skew>, now: Nanos) {
        let is_unconfirmed = self.has_proven_skew() && !skew.is_some_and(|skew| skew.is_proven);
        if is_unconfirmed && now - *self.unconfirmed_since.get_or_insert(now) < PROOF_LASTS {
            return;
        }
        self.unconfirmed_since = None;
        self.skew = lasting(self.skew, skew, now);
    }

    fn note_awaited(&mut self) {
        let newest = self.cameras.iter().filter_map(|camera| Some(camera.timings().last()?.arrived)).max();
        for camera in &mut self.cameras {
            if camera.awaited_since.is_none() && newest > camera.cadence.last().map(|last| last.arrived) {
                camera.awaited_since = newest;
            }
        }
    }

    /// The slowest camera that is waited for, or the fastest that is there if none is.
    fn choose_pacer(&self, now: Nanos) -> usize {
        let period = |&index: &usize| self.cameras[index].cadence.best_period().unwrap_or(Nanos::MAX);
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

    /// For the pacer's frame at this place, if it has one there.
    fn pairing(&self, anchor_place: usize, now: Nanos) -> Option<Pairing<'_, T>> {
        let anchor = self.cameras[self.pacer].timings().nth(anchor_place)?;
        Some(Pairing { cameras: &self.cameras, rules: &self.rules, pacer: self.pacer, anchor, anchor_place, now })
    }

    /// When the wait for a camera ends, the frames that piled up would come out in a burst that no queue holds.
    fn is_outdated(&self, places: &[Option<usize>], now: Nanos) -> bool {
        let later = || self.pairing(self.queue.items + 1, now).map(|pairing| pairing.decision());
        places.contains(&None) && matches!(later(), Some(Decision::Batch(places)) if places.contains(&None))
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

/// A condition that holds `now`, if one does, with the time since which there has been one.
fn lasting<C>(before: Option<(C, Nanos)>, condition: Option<C>, now: Nanos) -> Option<(C, Nanos)> {
    Some((condition?, before.map_or(now, |(_, since)| since)))
}
