//! Chooses the partners of one of the pacer's frames, the anchor.

use super::cadence::TimeBase;
use super::camera::{CameraQueue, MatchRules};
use super::trouble::{ARRIVAL_NOISE, Mismatch};
use crate::pipeline::{Nanos, SECOND, Timing, duration};

pub(super) enum Decision {
    /// For each camera, the place of its frame among those that wait, or none for padding.
    Batch(Vec<Option<usize>>),
    WaitUntil(Nanos),
    NoBatch,
}

pub(super) struct Pairing<'a, T> {
    pub cameras: &'a [CameraQueue<T>],
    pub rules: &'a MatchRules,
    pub pacer: usize,
    pub anchor: Timing,
    /// Among the pacer's waiting frames.
    pub anchor_place: usize,
    pub now: Nanos,
}

#[derive(Clone, Copy)]
struct Candidate {
    place: usize,
    /// From the anchor's time to its own.
    offset: Nanos,
    arrived: Nanos,
}

/// What one camera has for the anchor.
struct Prospects {
    /// Its nearest frames on either side that are within reach, the nearer first.
    candidates: Vec<Candidate>,
    /// Until when a frame that is still to come is waited for. Nothing, if all those would be further away.
    open_until: Option<Nanos>,
    /// Whether a frame that is still to come is unlikely to be nearer.
    is_good_enough: bool,
    is_optional: bool,
}

impl<T> Pairing<'_, T> {
    pub fn decision(&self) -> Decision {
        let tolerance = self.tolerance();
        let prospects: Vec<_> = (0..self.cameras.len()).map(|index| self.prospects(index, tolerance)).collect();
        let chosen = choose(&prospects, tolerance);
        // No frame waits for longer than the timeout, so neither does its batch.
        let oldest = prospects.iter().filter_map(|camera| Some(camera.candidates.first()?.arrived)).min();
        let deadline = oldest.unwrap_or(self.now) + self.rules.timeout;
        let open_until = |camera: &Prospects| Some(camera.open_until?.min(deadline)).filter(|&time| time > self.now);

        let is_hopeless =
            |camera: &Prospects| camera.candidates.is_empty() && !camera.is_optional && open_until(camera).is_none();
        if prospects.iter().any(is_hopeless) {
            return Decision::NoBatch;
        }
        let awaited = prospects.iter().filter(|camera| !camera.is_good_enough || chosen.is_none());
        match (awaited.filter_map(open_until).min(), chosen) {
            (Some(time), _) => Decision::WaitUntil(time),
            (None, Some(places)) => Decision::Batch(places),
            (None, None) => Decision::NoBatch,
        }
    }

    /// Why the anchor is in no batch, unless a camera is simply not there.
    pub fn mismatch(&self) -> Option<Mismatch> {
        if self.cameras.iter().any(|camera| !self.rules.pads && camera.is_absent(self.rules, self.now)) {
            return None;
        }
        let partners = self.partners().filter(|&index| !self.cameras[index].is_optional(self.rules, self.now));
        let gap = |index: usize| self.offsets(index).map(Nanos::abs).min().unwrap_or(Nanos::MAX);
        let camera = partners.max_by_key(|&index| gap(index))?;
        let base = self.time_base(camera);
        let lateness = self.lateness(camera)?;
        let cadence = &self.cameras[camera].cadence;
        if self.now - cadence.last()?.arrived > 3 * cadence.period(TimeBase::Arrival)? {
            return None;
        }
        let is_among_its_frames = cadence.period(base).is_some_and(|period| gap(camera) <= period);
        if base == TimeBase::Arrival || is_among_its_frames {
            return (gap(camera) < Nanos::MAX)
                .then(|| Mismatch::Apart { cameras: [self.pacer, camera], gap: duration(gap(camera)) });
        }
        let (behind, ahead) = if lateness > 0 { (camera, self.pacer) } else { (self.pacer, camera) };
        Some(Mismatch::Behind { behind, ahead, by: duration(lateness) })
    }

    /// Of the frames at these places, the pacer's and those that are matched to it by their stamps.
    pub fn matched_by_stamp(&self, places: &[Option<usize>]) -> Vec<(usize, Timing)> {
        let by_stamp =
            (0..self.cameras.len()).filter(|&index| index == self.pacer || self.time_base(index) == TimeBase::Stamp);
        by_stamp.filter_map(|index| Some((index, self.cameras[index].timings().nth(places[index]?)?))).collect()
    }

    fn partners(&self) -> impl Iterator<Item = usize> {
        (0..self.cameras.len()).filter(|&index| index != self.pacer)
    }

    fn tolerance(&self) -> Nanos {
        let by_arrival = self
            .partners()
            .any(|index| self.time_base(index) == TimeBase::Arrival && !self.cameras[index].waiting.is_empty());
        self.rules.tolerance.max(if by_arrival { ARRIVAL_NOISE } else { 0 })
    }

    /// How much later than the anchor this camera's frames come, allowing for their stamps.
    fn lateness(&self, index: usize) -> Option<Nanos> {
        Some(self.cameras[index].cadence.arrived_nearest(self.anchor.arrived)?.lateness_to(self.anchor))
    }

    /// Stamps, unless they say less than arrivals do about which of this camera's frames goes with the anchor.
    fn time_base(&self, index: usize) -> TimeBase {
        let (pacer, partner) = (&self.cameras[self.pacer].cadence, &self.cameras[index].cadence);
        let Some(lateness) = self.lateness(index).map(Nanos::abs) else { return TimeBase::Arrival };
        let has_stamps = self.anchor.stamp != 0 && pacer.has_clock() && partner.has_clock();
        // A tight tolerance says that the cameras are triggered together, so that even coarse stamps are equal.
        let is_within_a_tick =
            self.rules.tolerance >= ARRIVAL_NOISE && lateness < pacer.tick().max(partner.tick()).saturating_mul(3) / 2;
        // Matching stamps could not be waited for, and the tolerance says that the clocks differ by this much.
        let has_other_clock = lateness > self.rules.timeout.min(SECOND) && lateness <= self.rules.tolerance;
        if self.rules.by_arrival || !has_stamps || is_within_a_tick || has_other_clock {
            TimeBase::Arrival
        } else {
            TimeBase::Stamp
        }
    }

    fn offsets(&self, index: usize) -> impl Iterator<Item = Nanos> {
        let base = self.time_base(index);
        self.cameras[index].timings().map(move |timing| timing.on(base) - self.anchor.on(base))
    }

    fn prospects(&self, index: usize, tolerance: Nanos) -> Prospects {
        let camera = &self.cameras[index];
        let anchor = self.anchor;
        if index == self.pacer {
            let candidates = vec![Candidate { place: self.anchor_place, offset: 0, arrived: anchor.arrived }];
            return Prospects { candidates, open_until: None, is_good_enough: true, is_optional: false };
        }
        let base = self.time_base(index);
        let is_optional = camera.is_optional(self.rules, self.now);
        let pacer = &self.cameras[self.pacer].cadence;
        let own_period = camera.cadence.period(base);
        // A frame further off than this belongs to the next anchor or the last. It is well over half a period, or
        // jitter would keep apart cameras that run in antiphase.
        let reach =
            |period: Option<Nanos>, quarters: Nanos| period.map_or(tolerance, |it| tolerance.min(it / 4 * quarters));
        let before = -reach(pacer.period(base).max(own_period), 3)..=0;
        let after = 1..=reach(pacer.period(base).or(own_period), if is_optional { 2 } else { 3 });

        let all = self.offsets(index).zip(camera.timings()).enumerate();
        let all = all.map(|(place, (offset, timing))| Candidate { place, offset, arrived: timing.arrived });
        let in_time: Vec<_> = all.filter(|it| (it.arrived - anchor.arrived).abs() <= self.rules.timeout).collect();
        let nearest_in = |side: std::ops::RangeInclusive<Nanos>| {
            in_time.iter().copied().filter(|it| side.contains(&it.offset)).min_by_key(|it| it.offset.abs())
        };
        let mut candidates: Vec<_> = [before, after].into_iter().filter_map(nearest_in).collect();
        candidates.sort_by_key(|it| it.offset.abs());

        let has_passed = camera.cadence.last().is_some_and(|last| last.on(base) >= anchor.on(base));
        // The same wait for every anchor keeps the stream steady, and lets a late camera's frames find theirs.
        let lateness = if base == TimeBase::Stamp { camera.lateness } else { 0 };
        let usual_delay = lateness + reach(pacer.period(TimeBase::Arrival), 3);
        let patience = if is_optional { usual_delay } else { self.rules.timeout };
        let is_good_enough =
            candidates.first().is_some_and(|it| own_period.is_none_or(|period| -it.offset <= period / 2));
        Prospects {
            candidates,
            open_until: (!has_passed).then_some(anchor.arrived + patience),
            is_good_enough,
            is_optional,
        }
    }
}

/// Each camera's nearest frame or, if those are too far from each other, its nearest in a span that has one of each.
fn choose(prospects: &[Prospects], tolerance: Nanos) -> Option<Vec<Option<usize>>> {
    let nearest = prospects.iter().filter_map(|camera| Some(camera.candidates.first()?.offset));
    let mut starts: Vec<_> =
        prospects.iter().flat_map(|camera| &camera.candidates).map(|it| it.offset.min(0)).collect();
    let preferred = nearest.min()?;
    starts.sort_by_key(|start| start.abs_diff(preferred));
    'spans: for start in starts {
        let mut places = Vec::new();
        for camera in prospects {
            match camera.candidates.iter().find(|it| (start..=start + tolerance).contains(&it.offset)) {
                Some(candidate) => places.push(Some(candidate.place)),
                None if camera.is_optional => places.push(None),
                None => continue 'spans,
            }
        }
        return Some(places);
    }
    None
}
