//! What a camera's latest frames say of its rate and its clock.

use std::collections::VecDeque;

use crate::pipeline::{Nanos, SECOND, Timing};

/// Enough for a median that ignores a few lost frames.
const FRAMES: usize = 10;
/// A stamp that has not changed for so long comes from no clock.
const FROZEN: Nanos = 3 * SECOND;

/// Which of a frame's two times is compared.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Axis {
    Stamp,
    Arrival,
}

impl Timing {
    pub(super) fn on(self, axis: Axis) -> Nanos {
        if axis == Axis::Stamp { self.stamp } else { self.arrived }
    }
}

#[derive(Default)]
pub(super) struct Rhythm {
    /// The oldest first.
    recent: VecDeque<Timing>,
    /// When the latest stamp first arrived, and by how much it differed from the one before.
    last_change: (Nanos, Nanos),
    stamp_period: Option<Nanos>,
    arrival_period: Option<Nanos>,
}

impl Rhythm {
    pub fn note(&mut self, frame: Timing) {
        match self.last() {
            Some(last) if frame.stamp == last.stamp => {}
            Some(last) if frame.stamp > last.stamp => self.last_change = (frame.arrived, frame.stamp - last.stamp),
            _ => self.last_change.0 = frame.arrived,
        }
        if self.recent.len() == FRAMES {
            self.recent.pop_front();
        }
        self.recent.push_back(frame);
        [self.stamp_period, self.arrival_period] = [Axis::Stamp, Axis::Arrival].map(|axis| {
            let mut steps: Vec<_> = self.steps(axis).filter(|&step| step > 0).collect();
            steps.sort_unstable();
            steps.get(steps.len().saturating_sub(1) / 2).copied()
        });
    }

    fn steps(&self, axis: Axis) -> impl DoubleEndedIterator<Item = Nanos> {
        self.recent.iter().zip(self.recent.iter().skip(1)).map(move |(before, after)| after.on(axis) - before.on(axis))
    }

    pub fn last(&self) -> Option<Timing> {
        self.recent.back().copied()
    }

    /// The time between the last two arrivals.
    pub fn last_interval(&self) -> Option<Nanos> {
        self.steps(Axis::Arrival).next_back()
    }

    pub fn arrived_nearest(&self, time: Nanos) -> Option<Timing> {
        self.recent.iter().copied().min_by_key(|frame| frame.arrived.abs_diff(time))
    }

    /// The usual time from one frame to the next.
    pub fn period(&self, axis: Axis) -> Option<Nanos> {
        if axis == Axis::Stamp { self.stamp_period } else { self.arrival_period }
    }

    /// The same, by the better of the two times.
    pub fn best_period(&self) -> Option<Nanos> {
        self.period(if self.has_clock() && self.tick() == 0 { Axis::Stamp } else { Axis::Arrival })
    }

    pub fn has_clock(&self) -> bool {
        self.last().is_some_and(|last| last.stamp != 0 && last.arrived - self.last_change.0 < FROZEN)
    }

    /// The step of a clock so coarse that frames share stamps, or 0.
    pub fn tick(&self) -> Nanos {
        let (changed, step) = self.last_change;
        // One frame that is sent twice makes no clock coarse.
        let is_coarse = self.steps(Axis::Stamp).filter(|&step| step == 0).count() >= 3;
        self.last().filter(|_| is_coarse).map_or(0, |last| step.max(last.arrived - changed))
    }
}
