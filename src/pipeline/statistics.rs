//! What became of every frame, and how long it took.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Mutex;
use std::time::Duration;

use super::{Miss, Work};
use crate::base::sync::lock;

/// The percentiles are over this many tensors.
const WINDOW: usize = 300;

/// Each frame that arrives meets one of these.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fate {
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
}

/// In the order of [`Fate`].
const FATE_NAMES: [&str; 10] = [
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
];

#[derive(Clone, Copy, Default)]
pub(crate) struct Totals {
    pub received: u64,
    fates: [u64; FATE_NAMES.len()],
    /// Frames that were published but never arrived, if that is known.
    pub lost: Option<u64>,
    pub tensors: u64,
    /// Messages that an output had no time or no memory for.
    pub unsent: u64,
    /// Shared tensors that their reader came too late for, or passed over.
    pub missed: u64,
    /// The lists of boxes that have come, those that found no frame, and those that were dropped with their frame.
    regions: u64,
    pub regions_without_frame: u64,
    pub regions_dropped: u64,
    /// Boxes that were inside out or not numbers.
    pub boxes_invalid: u64,
}

impl Totals {
    pub fn of(&self, fate: Fate) -> u64 {
        self.fates[fate as usize]
    }

    /// The frames that have met their fate.
    pub fn settled(&self) -> u64 {
        self.fates.iter().sum()
    }

    pub fn named(&self) -> impl Iterator<Item = (&'static str, String)> {
        let fates = FATE_NAMES.into_iter().zip(self.fates);
        let known = [("received", self.received)].into_iter().chain(fates);
        let known =
            known.chain([("tensors", self.tensors), ("tensors_missed", self.missed), ("messages_unsent", self.unsent)]);
        let regions = [
            ("regions_received", self.regions),
            ("regions_without_frame", self.regions_without_frame),
            ("regions_dropped", self.regions_dropped),
            ("boxes_invalid", self.boxes_invalid),
        ];
        let known = known.chain(regions);
        known.map(|(name, count)| (name, count.to_string())).chain([("lost_in_transport", count_or_unknown(self.lost))])
    }
}

fn count_or_unknown(count: Option<u64>) -> String {
    count.map_or("unknown".into(), |count| count.to_string())
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.named().map(|(name, count)| format!("{name}={count}")).collect::<Vec<_>>().join(" "))
    }
}

/// The latest durations, in seconds.
#[derive(Default)]
struct Window(VecDeque<f64>);

impl Window {
    /// An unknown one empties the window, since those before it no longer describe the stream.
    fn push(&mut self, seconds: Option<f64>) {
        let Some(seconds) = seconds else { return self.0.clear() };
        if self.0.len() == WINDOW {
            self.0.pop_front();
        }
        self.0.push_back(seconds);
    }

    fn median_and_p99(&self) -> [f64; 2] {
        let mut sorted = Vec::from(self.0.clone());
        sorted.sort_by(f64::total_cmp);
        [50, 99].map(|percent| sorted.get(sorted.len() * percent / 100).copied().unwrap_or(f64::NAN))
    }
}

/// One camera, since the last report.
pub(crate) struct CameraReport {
    pub frames: u64,
    /// The median seconds from a frame's stamp to its arrival, or NaN without a clock or a stamp.
    pub age: f64,
    /// Since the start.
    lost: Option<u64>,
}

impl CameraReport {
    pub fn lost(&self) -> String {
        count_or_unknown(self.lost)
    }
}

#[derive(Default)]
struct CameraCounts {
    frames: u64,
    ages: Window,
    lost: Option<u64>,
}

#[derive(Default)]
struct State {
    totals: Totals,
    cameras: Vec<CameraCounts>,
    processing: Window,
    ages: Window,
    last_miss: Option<Miss>,
}

pub(crate) struct Statistics(Mutex<State>);

impl Statistics {
    pub fn new(cameras: usize) -> Self {
        let cameras = (0..cameras).map(|_| CameraCounts::default()).collect();
        Self(Mutex::new(State { cameras, ..Default::default() }))
    }

    /// `age` is in seconds, and unknown without a clock or a stamp. `lost_before` is unknown where nothing shows it.
    pub fn note_arrival(&self, camera: usize, age: Option<f64>, lost_before: Option<u64>) {
        let state = &mut *lock(&self.0);
        let counts = &mut state.cameras[camera];
        state.totals.received += 1;
        counts.frames += 1;
        counts.ages.push(age);
        if let Some(lost) = lost_before {
            *counts.lost.get_or_insert(0) += lost;
            *state.totals.lost.get_or_insert(0) += lost;
        }
    }

    pub fn count(&self, fate: Fate, frames: usize) {
        lock(&self.0).totals.fates[fate as usize] += frames as u64;
    }

    /// Counts so many of this work's frames, unless an earlier batch has done that, and its boxes.
    pub fn settle<T>(&self, fate: Fate, frames: usize, work: &Work<T>) {
        let totals = &mut lock(&self.0).totals;
        totals.fates[fate as usize] += frames.min(work.new_frames()) as u64;
        totals.regions_dropped += u64::from(work.boxes.is_some() && fate != Fate::Converted);
    }

    pub fn count_dropped<T>(&self, fate: Fate, work: &Work<T>) {
        self.settle(fate, work.new_frames(), work);
    }

    pub fn note_regions(&self) {
        lock(&self.0).totals.regions += 1;
    }

    pub fn note_miss(&self, miss: Miss) {
        let mut state = lock(&self.0);
        state.totals.regions_without_frame += 1;
        state.last_miss = Some(miss);
    }

    pub fn take_last_miss(&self) -> Option<Miss> {
        lock(&self.0).last_miss.take()
    }

    pub fn count_unsent(&self, messages: usize) {
        lock(&self.0).totals.unsent += messages as u64;
    }

    pub fn count_missed(&self, tensors: u64) {
        lock(&self.0).totals.missed += tensors;
    }

    pub fn count_invalid_boxes(&self, boxes: usize) {
        lock(&self.0).totals.boxes_invalid += boxes as u64;
    }

    pub fn note_tensor(&self, processing: Duration, age: Option<f64>) {
        let mut state = lock(&self.0);
        state.totals.tensors += 1;
        state.processing.push(Some(processing.as_secs_f64()));
        state.ages.push(age);
    }

    /// For when no tensors are being made, so that their last age does not pass for the present one.
    pub fn forget_ages(&self) {
        lock(&self.0).ages.push(None);
    }

    pub fn totals(&self) -> Totals {
        lock(&self.0).totals
    }

    /// Percentiles in milliseconds, by name.
    pub fn timings(&self) -> [(&'static str, f64); 4] {
        let state = lock(&self.0);
        let [[a, b], [c, d]] =
            [&state.processing, &state.ages].map(|window| window.median_and_p99().map(|it| it * 1e3));
        [("processing_median_ms", a), ("processing_p99_ms", b), ("frame_age_median_ms", c), ("frame_age_p99_ms", d)]
    }

    pub fn take_camera_reports(&self) -> Vec<CameraReport> {
        let report = |counts: &mut CameraCounts| {
            let CameraCounts { frames, ages, lost } = std::mem::take(counts);
            counts.lost = lost;
            CameraReport { frames, age: ages.median_and_p99()[0], lost }
        };
        lock(&self.0).cameras.iter_mut().map(report).collect()
    }
}
