//! Chooses the partners of one of the pacer's frames, the anchor.

use super::camera::Camera;
use super::rhythm::Axis;
use super::{Mismatch, Rules};
use crate::pipeline::{Nanos, SECOND, Timing, duration};

/// Frames that were taken together arrive up to about this far apart, whatever tolerance their stamps have.
pub(super) const ARRIVAL_NOISE: Nanos = SECOND / 40;

pub(super) enum Verdict {
    /// For each camera, the place of its frame among those that wait, or none for padding.
    Batch(Vec<Option<usize>>),
    WaitUntil(Nanos),
    NoBatch,
}

pub(super) struct Pairing<'a, T> {
    pub cameras: &'a [Camera<T>],
    pub rules: &'a Rules,
    pub pacer: usize,
    /// The anchor's place among the pacer's frames, and its times.
    pub anchor: (usize, Timing),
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
struct Offer {
    /// Its nearest frames on either side that are within reach, the nearer first.
    candidates: Vec<Candidate>,
    /// Until when a frame that is still to come is waited for. Nothing, if all those would be further away.
    open_until: Option<Nanos>,
    /// Whether a frame that is still to come is unlikely to be nearer.
    is_good_enough: bool,
    is_optional: bool,
}

impl<T> Pairing<'_, T> {
    pub fn verdict(&self) -> Verdict {
        let tolerance = self.tolerance();
        let offers: Vec<_> = (0..self.cameras.len()).map(|index| self.offer(index, tolerance)).collect();
        let chosen = choose(&offers, tolerance);
        // No frame waits for longer than the timeout, so neither does its batch.
        let oldest = offers.iter().filter_map(|offer| Some(offer.candidates.first()?.arrived)).min();
        let deadline = oldest.unwrap_or(self.now) + self.rules.timeout;
        let open_until = |offer: &Offer| Some(offer.open_until?.min(deadline)).filter(|&time| time > self.now);

        let is_hopeless =
            |offer: &Offer| offer.candidates.is_empty() && !offer.is_optional && open_until(offer).is_none();
        if offers.iter().any(is_hopeless) {
            return Verdict::NoBatch;
        }
        let awaited = offers.iter().filter(|offer| !offer.is_good_enough || chosen.is_none());
        match (awaited.filter_map(open_until).min(), chosen) {
            (Some(time), _) => Verdict::WaitUntil(time),
            (None, Some(places)) => Verdict::Batch(places),
            (None, None) => Verdict::NoBatch,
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
        let (axis, lateness, rhythm) = (self.axis(camera), self.lateness(camera)?, &self.cameras[camera].rhythm);
        if self.now - rhythm.last()?.arrived > 3 * rhythm.period(Axis::Arrival)? {
            return None;
        }
        let is_among_its_frames = rhythm.period(axis).is_some_and(|period| gap(camera) <= period);
        if axis == Axis::Arrival || is_among_its_frames {
            return (gap(camera) < Nanos::MAX)
                .then(|| Mismatch::Apart { cameras: [self.pacer, camera], gap: duration(gap(camera)) });
        }
        let (behind, ahead) = if lateness > 0 { (camera, self.pacer) } else { (self.pacer, camera) };
        Some(Mismatch::Behind { behind, ahead, by: duration(lateness) })
    }

    /// Of the frames at these places, the pacer's and those that are matched to it by their stamps.
    pub fn matched_by_stamp(&self, places: &[Option<usize>]) -> Vec<(usize, Timing)> {
        let by_stamp = (0..self.cameras.len()).filter(|&index| index == self.pacer || self.axis(index) == Axis::Stamp);
        by_stamp.filter_map(|index| Some((index, self.cameras[index].timings().nth(places[index]?)?))).collect()
    }

    fn partners(&self) -> impl Iterator<Item = usize> {
        (0..self.cameras.len()).filter(|&index| index != self.pacer)
    }

    fn tolerance(&self) -> Nanos {
        let by_arrival =
            self.partners().any(|index| self.axis(index) == Axis::Arrival && !self.cameras[index].waiting.is_empty());
        self.rules.tolerance.max(if by_arrival { ARRIVAL_NOISE } else { 0 })
    }

    fn lateness(&self, index: usize) -> Option<Nanos> {
        let anchor = self.anchor.1;
        Some(self.cameras[index].rhythm.arrived_nearest(anchor.arrived)?.lateness_to(anchor))
    }

    /// Stamps, unless they say less than arrivals do about which of this camera's frames goes with the anchor.
    fn axis(&self, index: usize) -> Axis {
        let (pacer, partner) = (&self.cameras[self.pacer].rhythm, &self.cameras[index].rhythm);
        let Some(lateness) = self.lateness(index).map(Nanos::abs) else { return Axis::Arrival };
        let has_stamps = self.anchor.1.stamp != 0 && pacer.has_clock() && partner.has_clock();
        // A tight tolerance says that the cameras are triggered together, so that even coarse stamps are equal.
        let is_within_a_tick =
            self.rules.tolerance >= ARRIVAL_NOISE && lateness < pacer.tick().max(partner.tick()).saturating_mul(3) / 2;
        // Matching stamps could not be waited for, and the tolerance says that the clocks differ by this much.
        let has_other_clock = lateness > self.rules.timeout.min(SECOND) && lateness <= self.rules.tolerance;
        if self.rules.by_arrival || !has_stamps || is_within_a_tick || has_other_clock {
            Axis::Arrival
        } else {
            Axis::Stamp
        }
    }

    fn offsets(&self, index: usize) -> impl Iterator<Item = Nanos> {
        let axis = self.axis(index);
        self.cameras[index].timings().map(move |timing| timing.on(axis) - self.anchor.1.on(axis))
    }

    fn offer(&self, index: usize, tolerance: Nanos) -> Offer {
        let (camera, (place, anchor)) = (&self.cameras[index], self.anchor);
        if index == self.pacer {
            let candidates = vec![Candidate { place, offset: 0, arrived: anchor.arrived }];
            return Offer { candidates, open_until: None, is_good_enough: true, is_optional: false };
        }
        let (axis, is_optional) = (self.axis(index), camera.is_optional(self.rules, self.now));
        let pacer = &self.cameras[self.pacer].rhythm;
        let (own_period, pacers_period) = (camera.rhythm.period(axis), pacer.period(axis));
        // A frame further off than this belongs to the next anchor or the last. It is well over half a period, or
        // jitter would keep apart cameras that run in antiphase.
        let reach =
            |period: Option<Nanos>, quarters: Nanos| period.map_or(tolerance, |it| tolerance.min(it / 4 * quarters));
        let before = -reach(pacers_period.max(own_period), 3)..=0;
        let after = 1..=reach(pacers_period.or(own_period), if is_optional { 2 } else { 3 });

        let all = self.offsets(index).zip(camera.timings()).enumerate();
        let all = all.map(|(place, (offset, timing))| Candidate { place, offset, arrived: timing.arrived });
        let in_time: Vec<_> = all.filter(|it| (it.arrived - anchor.arrived).abs() <= self.rules.timeout).collect();
        let nearest_in = |side: std::ops::RangeInclusive<Nanos>| {
            in_time.iter().copied().filter(|it| side.contains(&it.offset)).min_by_key(|it| it.offset.abs())
        };
        let mut candidates: Vec<_> = [before, after].into_iter().filter_map(nearest_in).collect();
        candidates.sort_by_key(|it| it.offset.abs());

        let has_passed = camera.rhythm.last().is_some_and(|last| last.on(axis) >= anchor.on(axis));
        // The same wait for every anchor keeps the stream steady, and lets a late camera's frames find theirs.
        let lateness = if axis == Axis::Stamp { camera.lateness } else { 0 };
        let usual_delay = lateness + reach(pacer.period(Axis::Arrival), 3);
        let patience = if is_optional { usual_delay } else { self.rules.timeout };
        let is_good_enough =
            candidates.first().is_some_and(|it| own_period.is_none_or(|period| -it.offset <= period / 2));
        Offer {
            candidates,
            open_until: (!has_passed).then_some(anchor.arrived + patience),
            is_good_enough,
            is_optional,
        }
    }
}

/// Each camera's nearest frame or, if those are too far from each other, its nearest in a span that has one of each.
fn choose(offers: &[Offer], tolerance: Nanos) -> Option<Vec<Option<usize>>> {
    let nearest = offers.iter().filter_map(|offer| Some(offer.candidates.first()?.offset));
    let mut starts: Vec<_> = offers.iter().flat_map(|offer| &offer.candidates).map(|it| it.offset.min(0)).collect();
    let preferred = nearest.min()?;
    starts.sort_by_key(|start| start.abs_diff(preferred));
    starts.into_iter().find_map(|start| {
        let pick = |offer: &Offer| {
            let place =
                offer.candidates.iter().find(|it| (start..=start + tolerance).contains(&it.offset)).map(|it| it.place);
            (place.is_some() || offer.is_optional).then_some(place)
        };
        offers.iter().map(pick).collect()
    })
}
