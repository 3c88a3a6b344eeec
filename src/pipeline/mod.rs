//! Cameras in, batches out: matching, queues and counts. It knows nothing of ROS.

mod backlog;
mod batcher;
mod calibrations;
mod dictation;
mod gaps;
pub(crate) mod groups;
mod inbox;
mod matcher;
mod regions;
pub mod settings;
mod statistics;
pub(crate) mod topics;

use std::time::Duration;

pub(crate) use backlog::{Backlog, Room};
pub(crate) use batcher::{Batcher, Work};
pub(crate) use calibrations::{Calibrations, Known, LiveCalibrations};
pub(crate) use gaps::Gaps;
pub(crate) use inbox::{BURST_FRAMES, Inbox};
pub(crate) use matcher::Trouble;
pub(crate) use regions::{Label, Miss};
pub(crate) use statistics::{CameraReport, Fate, Statistics, Totals};

/// A stamp, a time on a steady clock, or the difference between two of either, in nanoseconds.
pub(crate) type Nanos = i64;

const SECOND: Nanos = 1_000_000_000;

/// The longest setting is far below the overflow of any sum of times.
fn nanos(seconds: f64) -> Nanos {
    ((seconds * SECOND as f64).round() as Nanos).min(Nanos::MAX / 2)
}

fn duration(nanos: Nanos) -> Duration {
    Duration::from_nanos(nanos.unsigned_abs())
}
