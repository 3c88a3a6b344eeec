//! What a camera's latest frames say of its rate and its clock.

use std::collections::VecDeque;

use crate::pipeline::{Nanos, SECOND, Timing, push_bounded};

/// Enough for a median that ignores a few lost frames.
const FRAMES: usize = 10;
/// A stamp that has not changed for so long comes from no clock.
const FROZEN: Nanos = 3 * SECOND;

/// Which of a frame's two times is compared.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum TimeBase {
    Stamp,
    Arrival,
}

impl Timing {
    pub(super) fn on(self, base: TimeBase) -> Nanos {
        if base == TimeBase::Stamp { self.stamp } else { self.arrived }
    }
}

#[derive(Default)]
pub(super) struct Cadence {
    /// The oldest first.
    recent: VecDeque<Timing>,
    /// When the latest stamp first arrived.
    stamp_changed_at: Nanos,
    /// By how much the stamp last went up.
    stamp_step: Nanos,
    stamp_period: Option<Nanos>,
    arrival_period: Option<Nanos>,
}

impl Cadence {
    pub fn note(&mut self, frame: Timing) {
        match self.last() {
            Some(last) if frame.stamp == last.stamp => {}
            Some(last) if frame.stamp > last.stamp => {
                self.stamp_changed_at = frame.arrived;
                self.stamp_step = frame.stamp - last.stamp;
            }
            _ => self.stamp_changed_at = frame.arrived,
        }
        push_bounded(&mut self.recent, frame, FRAMES);
        self.stamp_period = self.median_step(TimeBase::Stamp);
        self.arrival_period = self.median_step(TimeBase::Arrival);
    }

    fn median_step(&self, base: TimeBase) -> Option<Nanos> {
        let mut steps: Vec<_> = self.steps(base).filter(|&step| step > 0).collect();
        steps.sort_unstable();
        steps.get(steps.len().saturating_sub(1) / 2).copied()
    }

    fn steps(&self, base: TimeBase) -> impl DoubleEndedIterator<Item = Nanos> {
        self.recent.iter().zip(self.recent.iter().skip(1)).map(move |(before, after)| after.on(base) - before.on(base))
    }

    pub fn last(&self) -> Option<Timing> {
        self.recent.back().copied()
    }

    /// The time between the last two arrivals.
    pub fn last_interval(&self) -> Option<Nanos> {
        self.steps(TimeBase::Arrival).next_back()
    }

    pub fn arrived_nearest(&self, time: Nanos) -> Option<Timing> {
        self.recent.iter().copied().min_by_key(|frame| frame.arrived.abs_diff(time))
    }

    /// The usual time from one frame to the next.
    pub fn period(&self, base: TimeBase) -> Option<Nanos> {
        if base == TimeBase::Stamp { self.stamp_period } else { self.arrival_period }
    }

    /// The period by the stamps if they come from a fine clock, and otherwise by the arrivals.
    pub fn best_period(&self) -> Option<Nanos> {
        self.period(if self.has_clock() && self.tick() == 0 { TimeBase::Stamp } else { TimeBase::Arrival })
    }

    pub fn has_clock(&self) -> bool {
        self.last().is_some_and(|last| last.stamp != 0 && last.arrived - self.stamp_changed_at < FROZEN)
    }

    /// The step of a clock so coarse that frames share stamps, or 0.
    pub fn tick(&self) -> Nanos {
        // One frame that is sent twice makes no clock coarse.
        let is_coarse = self.steps(TimeBase::Stamp).filter(|&step| step == 0).count() >= 3;
        match self.last() {
            Some(last) if is_coarse => self.stamp_step.max(last.arrived - self.stamp_changed_at),
            _ => 0,
        }
    }
}
