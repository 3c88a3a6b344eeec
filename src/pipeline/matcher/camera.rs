//! One camera's waiting frames, and whether it is still there.

use super::Rules;
use super::rhythm::{Axis, Rhythm};
use crate::pipeline::{Backlog, Nanos, Timing};

pub(super) struct Camera<T> {
    pub waiting: Backlog<(Timing, T)>,
    pub rhythm: Rhythm,
    /// Since when another camera's frame has waited for this one.
    pub awaited_since: Option<Nanos>,
    /// Whether it was absent until its latest frame, as a slow camera always is.
    pub was_absent: bool,
    /// How much later than the earliest camera's its frames come.
    pub lateness: Nanos,
}

impl<T> Camera<T> {
    pub fn new() -> Self {
        Self {
            waiting: Backlog::default(),
            rhythm: Rhythm::default(),
            awaited_since: None,
            was_absent: false,
            lateness: 0,
        }
    }

    pub fn timings(&self) -> impl Iterator<Item = Timing> {
        self.waiting.iter().map(|(timing, _)| *timing)
    }

    /// When the others will have waited long enough for it.
    pub fn absent_from(&self, rules: &Rules) -> Option<Nanos> {
        let overdue = self.rhythm.period(Axis::Arrival).map(|period| period + rules.timeout / 2);
        Some(self.awaited_since? + overdue.unwrap_or(rules.timeout).min(rules.timeout))
    }

    pub fn is_absent(&self, rules: &Rules, now: Nanos) -> bool {
        self.absent_from(rules).is_some_and(|time| now >= time)
    }

    /// Whether batches go on without it.
    pub fn is_optional(&self, rules: &Rules, now: Nanos) -> bool {
        rules.pads && (self.was_absent || self.is_absent(rules, now))
    }

    /// Whether it is absent for longer than its own rate explains.
    pub fn has_stalled(&self, rules: &Rules, now: Nanos) -> bool {
        let period = self.rhythm.period(Axis::Arrival).max(self.rhythm.last_interval().filter(|_| self.was_absent));
        let next_due = self.rhythm.last().map(|last| last.arrived + period.unwrap_or(0) + rules.timeout / 2);
        self.is_absent(rules, now) && next_due.is_none_or(|due| now > due)
    }
}
