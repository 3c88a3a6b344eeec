//! What became of every frame, and how long it took.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::Duration;

use super::regions::Miss;
use super::{FrameSet, push_bounded};
use crate::base::sync::lock;

/// The percentiles are over this many tensors.
const WINDOW: usize = 300;
/// After so many reports without a tensor, the last one's age is no longer shown.
const QUIET_REPORTS: u32 = 3;

/// Each frame that arrives is counted under exactly one of these.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum FrameOutcome {
    Converted,
    Malformed,
    QueueFull,
    Unmatched,
    RateLimit,
    NoSubscriber,
    Shutdown,
    NoOutput,
    NoCalibration,
    Ambiguous,
    NoKeyFrame,
}

/// In the order of [`FrameOutcome`].
const OUTCOME_NAMES: [&str; 11] = [
    "converted",
    "dropped_malformed",
    "dropped_queue_full",
    "dropped_unmatched",
    "dropped_rate_limit",
    "dropped_no_subscriber",
    "dropped_at_shutdown",
    "dropped_output_failed",
    "dropped_no_calibration",
    "dropped_ambiguous",
    "dropped_no_key_frame",
];

#[derive(Clone, Copy, Default)]
pub(crate) struct Totals {
    pub received: u64,
    outcomes: [u64; OUTCOME_NAMES.len()],
    /// Frames that were published but never arrived, if that is known.
    pub lost: Option<u64>,
    pub tensors: u64,
    /// Messages that an output had no time or no memory for.
    pub unsent: u64,
    /// Shared tensors that their reader came too late for, or passed over.
    pub missed: u64,
    /// The lists of boxes that have come, those that found no frame, and those that were dropped with their frame.
    pub regions: u64,
    pub regions_without_frame: u64,
    pub regions_dropped: u64,
    /// Boxes that were inside out or not numbers.
    pub boxes_invalid: u64,
}

impl Totals {
    pub fn of(&self, outcome: FrameOutcome) -> u64 {
        self.outcomes[outcome as usize]
    }

    /// The frames that have been converted or dropped.
    pub fn settled(&self) -> u64 {
        self.outcomes.iter().sum()
    }

    /// The counts as the diagnostics and the log show them.
    pub fn named(&self) -> Vec<(&'static str, String)> {
        let mut counts = vec![("received", self.received)];
        counts.extend(OUTCOME_NAMES.into_iter().zip(self.outcomes));
        counts.extend([
            ("tensors", self.tensors),
            ("tensors_missed", self.missed),
            ("messages_unsent", self.unsent),
            ("regions_received", self.regions),
            ("regions_without_frame", self.regions_without_frame),
            ("regions_dropped", self.regions_dropped),
            ("boxes_invalid", self.boxes_invalid),
        ]);
        let counts = counts.into_iter().map(|(name, count)| (name, count.to_string()));
        counts.chain([("lost_in_transport", count_or_unknown(self.lost))]).collect()
    }
}

fn count_or_unknown(count: Option<u64>) -> String {
    count.map_or("unknown".into(), |count| count.to_string())
}

/// The latest durations, in seconds.
#[derive(Clone, Default)]
pub(crate) struct Durations(VecDeque<f64>);

impl Durations {
    /// An unknown one clears those before it, since they no longer describe the stream.
    fn push(&mut self, seconds: Option<f64>) {
        match seconds {
            Some(seconds) => _ = push_bounded(&mut self.0, seconds, WINDOW),
            None => self.0.clear(),
        }
    }

    /// NaN if there are none.
    pub fn percentile(&self, percent: usize) -> f64 {
        let mut sorted = Vec::from(self.0.clone());
        sorted.sort_by(f64::total_cmp);
        sorted.get(sorted.len() * percent / 100).copied().unwrap_or(f64::NAN)
    }
}

#[derive(Clone, Default)]
pub(crate) struct CameraCounts {
    /// Since the last report.
    pub frames: u64,
    /// From each of those frames' stamps to its arrival.
    pub ages: Durations,
    /// Since the start.
    lost: Option<u64>,
}

impl CameraCounts {
    pub fn lost(&self) -> String {
        count_or_unknown(self.lost)
    }
}

/// The counts, and what has happened since the last report.
#[derive(Clone, Default)]
pub(crate) struct Report {
    pub totals: Totals,
    /// The totals of the last report.
    before: Totals,
    pub cameras: Vec<CameraCounts>,
    pub last_miss: Option<Miss>,
    /// For the latest tensors: the work on each, and the time from its frame's stamp to its publication.
    pub processing: Durations,
    pub ages: Durations,
    reports_without_tensor: u32,
}

impl Report {
    /// By how much a count has grown since the last report.
    pub fn increase(&self, count: impl Fn(&Totals) -> u64) -> u64 {
        count(&self.totals) - count(&self.before)
    }
}

/// The report that is being collected. Any thread may add to it.
pub(crate) struct Statistics(Mutex<Report>);

impl Statistics {
    pub fn new(cameras: usize) -> Self {
        Self(Mutex::new(Report { cameras: vec![CameraCounts::default(); cameras], ..Default::default() }))
    }

    /// `age` is in seconds, and unknown without a clock or a stamp.
    pub fn note_arrival(&self, camera: usize, age: Option<f64>) {
        let report = &mut *lock(&self.0);
        report.totals.received += 1;
        report.cameras[camera].frames += 1;
        report.cameras[camera].ages.push(age);
    }

    /// Even none is worth noting, since the count is unknown until then.
    pub fn note_lost(&self, camera: usize, frames: u64) {
        let report = &mut *lock(&self.0);
        *report.cameras[camera].lost.get_or_insert(0) += frames;
        *report.totals.lost.get_or_insert(0) += frames;
    }

    pub fn update(&self, change: impl FnOnce(&mut Totals)) {
        change(&mut lock(&self.0).totals);
    }

    pub fn count(&self, outcome: FrameOutcome, frames: usize) {
        self.update(|totals| totals.outcomes[outcome as usize] += frames as u64);
    }

    /// Counts so many of this set's frames, unless an earlier batch has done that, and its list of boxes.
    pub fn settle<T>(&self, outcome: FrameOutcome, frames: usize, set: &FrameSet<T>) {
        self.update(|totals| {
            totals.outcomes[outcome as usize] += frames.min(set.new_frames()) as u64;
            totals.regions_dropped += u64::from(set.boxes.is_some() && outcome != FrameOutcome::Converted);
        });
    }

    pub fn count_dropped<T>(&self, outcome: FrameOutcome, set: &FrameSet<T>) {
        self.settle(outcome, set.new_frames(), set);
    }

    pub fn note_miss(&self, miss: Miss) {
        let mut report = lock(&self.0);
        report.totals.regions_without_frame += 1;
        report.last_miss = Some(miss);
    }

    pub fn note_tensor(&self, processing: Duration, age: Option<f64>) {
        let mut report = lock(&self.0);
        report.totals.tensors += 1;
        report.processing.push(Some(processing.as_secs_f64()));
        report.ages.push(age);
        report.reports_without_tensor = 0;
    }

    pub fn totals(&self) -> Totals {
        lock(&self.0).totals
    }

    /// Ends this report, and begins the next.
    pub fn take_report(&self) -> Report {
        let next = &mut *lock(&self.0);
        if next.reports_without_tensor == QUIET_REPORTS {
            next.ages.push(None);
        }
        let report = next.clone();
        next.before = report.totals;
        next.last_miss = None;
        next.reports_without_tensor += 1;
        for camera in &mut next.cameras {
            *camera = CameraCounts { lost: camera.lost, ..Default::default() };
        }
        report
    }
}
