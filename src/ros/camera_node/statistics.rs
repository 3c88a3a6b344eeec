//! What became of every frame, and how long it took.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Mutex;
use std::time::Duration;

use crate::sync::lock;

/// The percentiles are over this many tensors.
const WINDOW: usize = 300;

/// Each frame that arrives meets one of these.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fate {
    Converted,
    Malformed,
    QueueFull,
    Unmatched,
    RateLimit,
    NoSubscriber,
    Shutdown,
}

/// In the order of [`Fate`].
const FATE_NAMES: [&str; 7] = [
    "converted",
    "dropped_malformed",
    "dropped_queue_full",
    "dropped_unmatched",
    "dropped_rate_limit",
    "dropped_no_subscriber",
    "dropped_at_shutdown",
];

#[derive(Clone, Copy, Default)]
pub(super) struct Totals {
    pub received: u64,
    fates: [u64; FATE_NAMES.len()],
    /// Frames that were published but never arrived.
    pub lost: u64,
    pub tensors: u64,
}

impl Totals {
    pub fn of(&self, fate: Fate) -> u64 {
        self.fates[fate as usize]
    }

    pub fn named(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let fates = FATE_NAMES.into_iter().zip(self.fates);
        [("received", self.received)]
            .into_iter()
            .chain(fates)
            .chain([("lost_in_transport", self.lost), ("tensors", self.tensors)])
    }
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
    fn push(&mut self, seconds: f64) {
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

#[derive(Default)]
pub(super) struct Statistics {
    totals: Mutex<Totals>,
    processing: Mutex<Window>,
    ages: Mutex<Window>,
}

impl Statistics {
    pub fn note_arrival(&self) {
        lock(&self.totals).received += 1;
    }

    pub fn note_lost(&self, frames: u64) {
        lock(&self.totals).lost += frames;
    }

    pub fn count(&self, fate: Fate, frames: usize) {
        lock(&self.totals).fates[fate as usize] += frames as u64;
    }

    /// `age` is in seconds, and unknown without a clock or a stamp.
    pub fn note_tensor(&self, processing: Duration, age: Option<f64>) {
        lock(&self.totals).tensors += 1;
        lock(&self.processing).push(processing.as_secs_f64());
        age.into_iter().for_each(|age| lock(&self.ages).push(age));
    }

    pub fn totals(&self) -> Totals {
        *lock(&self.totals)
    }

    /// Percentiles in milliseconds, by name.
    pub fn timings(&self) -> [(&'static str, f64); 4] {
        let [[a, b], [c, d]] =
            [&self.processing, &self.ages].map(|window| lock(window).median_and_p99().map(|it| it * 1e3));
        [("processing_median_ms", a), ("processing_p99_ms", b), ("frame_age_median_ms", c), ("frame_age_p99_ms", d)]
    }
}
