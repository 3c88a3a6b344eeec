//! Counts lost frames from the gaps in a camera's stamps, where the middleware does not number its messages.

use std::collections::VecDeque;

use super::{Nanos, SECOND, push_bounded};

/// The camera's period is judged from this many intervals, and from no fewer than a quarter of them.
const INTERVALS: usize = 32;
/// So many equal gaps in a row are a camera that has slowed down, as for a longer exposure.
const NEW_RATE: u64 = 5;
/// A longer silence is a camera that has paused.
const LONGEST_GAP: Nanos = 2 * SECOND;

#[derive(Default)]
pub(crate) struct Gaps {
    last_stamp: Option<Nanos>,
    intervals: VecDeque<Nanos>,
    /// The frames missing from the latest interval, and how many intervals in a row have lacked as many. They are
    /// counted only once that series ends, since it may turn out to be a new rate.
    missing: u64,
    in_a_row: u64,
}

impl Gaps {
    /// The frames that this stamp shows to have been lost, if the camera keeps a steady rate.
    pub fn note(&mut self, stamp: Nanos) -> u64 {
        let Some(interval) = self.last_stamp.replace(stamp).map(|last| stamp - last) else { return 0 };
        if !(1..=LONGEST_GAP).contains(&interval) {
            // A coarse clock's repeated stamps say nothing of the rate.
            self.start_afresh();
            return 0;
        }
        push_bounded(&mut self.intervals, interval, INTERVALS);
        let periods = self.period().and_then(|period| whole_periods(interval, period));
        let missing = periods.unwrap_or(1) - 1;
        if missing != self.missing {
            let lost = self.missing * self.in_a_row;
            self.missing = missing;
            self.in_a_row = 1;
            return lost;
        }
        self.in_a_row += 1;
        if missing > 0 && self.in_a_row == NEW_RATE {
            self.start_afresh();
        }
        0
    }

    fn start_afresh(&mut self) {
        *self = Self { last_stamp: self.last_stamp, ..Self::default() };
    }

    /// The typical one of the shortest intervals, if nearly all intervals are multiples of it.
    fn period(&self) -> Option<Nanos> {
        let mut sorted = Vec::from(self.intervals.clone());
        sorted.sort_unstable();
        let shortest = sorted.partition_point(|&interval| interval < sorted[sorted.len() / 16] * 3 / 2 + 1);
        let period = sorted[shortest / 2];
        let regular = sorted.iter().filter(|&&interval| whole_periods(interval, period).is_some()).count();
        (sorted.len() >= INTERVALS / 4 && regular * 8 >= sorted.len() * 7).then_some(period)
    }
}

fn whole_periods(interval: Nanos, period: Nanos) -> Option<u64> {
    let periods = (interval + period / 2) / period;
    (periods > 0 && (interval - periods * period).abs() <= period / 5).then_some(periods as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lost(stamps: impl Iterator<Item = Nanos>) -> u64 {
        let mut gaps = Gaps::default();
        stamps.map(|milliseconds| gaps.note(milliseconds * 1_000_000)).sum()
    }

    #[test]
    fn a_steady_camera_shows_its_losses() {
        assert_eq!(lost((0..300).filter(|n| n % 50 != 20).map(|n| n * 33 + n % 3)), 6);
        let mut random = fastrand::Rng::with_seed(0);
        assert!((550..=720).contains(&lost((0..1000).filter(|_| random.f64() < 0.3).map(|n| n * 33))));
    }

    #[test]
    fn jitter_pauses_and_coarse_or_irregular_stamps_are_no_losses() {
        let mut random = fastrand::Rng::with_seed(0);
        assert_eq!(lost((0..1000).map(|n| n * 33 + random.i64(0..10))), 0);
        assert_eq!(lost((0..300).map(|n| n * 33 + n / 100 * 3300)), 0);
        assert_eq!(lost((0..300).filter(|n| n % 2 == 0 || !(100..200).contains(n)).map(|n| n * 33)), 0);
        assert_eq!(lost((0..300).map(|n| n / 3 * 100)), 0);
        assert_eq!(lost((0..300).scan(0, |time, _| Some(std::mem::replace(time, *time + random.i64(20..200))))), 0);
    }
}
