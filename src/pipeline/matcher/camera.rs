//! One camera's waiting frames, and the rules by which it counts as absent.

use super::cadence::{Cadence, TimeBase};
use crate::pipeline::{Backlog, Nanos, Timing, nanos};
use crate::settings::{CameraOptions, MatchBy, OnMissing};

pub(super) struct MatchRules {
    pub tolerance: Nanos,
    pub timeout: Nanos,
    pub pads: bool,
    pub by_arrival: bool,
}

impl From<&CameraOptions> for MatchRules {
    fn from(options: &CameraOptions) -> Self {
        Self {
            tolerance: nanos(options.sync_tolerance),
            timeout: nanos(options.camera_timeout),
            pads: options.on_missing == OnMissing::Pad,
            by_arrival: options.match_by == MatchBy::Arrival,
        }
    }
}

pub(super) struct CameraQueue<T> {
    pub waiting: Backlog<(Timing, T)>,
    pub cadence: Cadence,
    /// Since when another camera's frame has waited for this one.
    pub awaited_since: Option<Nanos>,
    /// Whether it was absent until its latest frame, as a slow camera always is.
    pub was_absent: bool,
    /// How much later than the earliest camera's its frames come.
    pub lateness: Nanos,
}

impl<T> CameraQueue<T> {
    pub fn new() -> Self {
        Self {
            waiting: Backlog::default(),
            cadence: Cadence::default(),
            awaited_since: None,
            was_absent: false,
            lateness: 0,
        }
    }

    pub fn timings(&self) -> impl Iterator<Item = Timing> {
        self.waiting.iter().map(|(timing, _)| *timing)
    }

    /// When the others will have waited long enough for it.
    pub fn absent_from(&self, rules: &MatchRules) -> Option<Nanos> {
        let period = self.cadence.period(TimeBase::Arrival).unwrap_or(rules.timeout);
        Some(self.awaited_since? + rules.timeout.min(period + rules.timeout / 2))
    }

    pub fn is_absent(&self, rules: &MatchRules, now: Nanos) -> bool {
        self.absent_from(rules).is_some_and(|time| now >= time)
    }

    /// Whether batches go on without it.
    pub fn is_optional(&self, rules: &MatchRules, now: Nanos) -> bool {
        rules.pads && (self.was_absent || self.is_absent(rules, now))
    }

    /// Whether it is absent for longer than its own rate explains.
    pub fn has_stalled(&self, rules: &MatchRules, now: Nanos) -> bool {
        let usual = self.cadence.period(TimeBase::Arrival);
        let period = if self.was_absent { usual.max(self.cadence.last_interval()) } else { usual };
        let next_due = self.cadence.last().map(|last| last.arrived + period.unwrap_or(0) + rules.timeout / 2);
        self.is_absent(rules, now) && next_due.is_none_or(|due| now > due)
    }
}
