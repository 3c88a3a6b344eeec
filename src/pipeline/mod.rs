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
mod work;

use std::time::Duration;

pub(crate) use backlog::{Backlog, Room};
pub(crate) use batcher::{Arrived, Batcher};
pub(crate) use calibrations::{Calibrations, Demand};
pub(crate) use gaps::Gaps;
pub(crate) use inbox::{BURST_FRAMES, Inbox};
pub(crate) use matcher::Trouble;
pub(crate) use regions::Miss;
pub(crate) use statistics::{CameraReport, Fate, Statistics, Totals};
pub(crate) use work::{Calibrated, Work};

/// A stamp, a time on a steady clock, or the difference between two of either, in nanoseconds.
pub(crate) type Nanos = i64;

const SECOND: Nanos = 1_000_000_000;

/// What a message is known by.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Label {
    pub stamp: Nanos,
    pub frame_id: String,
}

/// A message's two times.
#[derive(Clone, Copy, Debug)]
struct Timing {
    stamp: Nanos,
    arrived: Nanos,
}

impl Timing {
    /// How much later this came than `other`, allowing for their stamps. A clock that is behind looks the same.
    fn lateness_to(self, other: Self) -> Nanos {
        (self.arrived - other.arrived) - (self.stamp - other.stamp)
    }
}

/// The longest setting is far below the overflow of any sum of times.
fn nanos(seconds: f64) -> Nanos {
    ((seconds * SECOND as f64).round() as Nanos).min(Nanos::MAX / 2)
}

fn duration(nanos: Nanos) -> Duration {
    Duration::from_nanos(nanos.unsigned_abs())
}
