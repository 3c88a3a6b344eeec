//! Decides which frames, calibrations and boxes go together, and counts what becomes of each frame. It knows nothing
//! of ROS, and all but the inbox take the time as an argument, so that a bag is batched by the same code as a robot.
//!
//! ```text
//! Inbox::feed              inbox.rs        on the thread that receives
//!   Batcher::push          batcher.rs
//!     Calibrations         calibrations/   gives the frame a ticket, which is filled in with its camera_info
//!     Matcher              matcher/        finds the other cameras' frames of the same moment, or else
//!     RegionMatcher        regions.rs      finds the frame of each list of boxes, or else
//!     AnnouncedBatch       announced.rs    collects the frames that a replay has announced
//!   Batcher::next          batcher.rs      releases a batch, as a `FrameSet`, once all its tickets are filled in
//!   the inbox's queue      inbox.rs        applies `max_rate`, `queue_size` and `queue_memory`
//! Inbox::pop               inbox.rs        on the thread that converts
//! ```

mod announced;
mod backlog;
mod batcher;
mod calibrations;
mod frame_set;
mod gaps;
mod inbox;
mod matcher;
mod regions;
mod statistics;
pub(crate) mod topics;

use std::collections::VecDeque;
use std::time::Duration;

pub(crate) use backlog::{Backlog, Room};
pub(crate) use batcher::{Batcher, IncomingFrame};
pub(crate) use calibrations::{Calibrations, Demand};
pub(crate) use frame_set::{Calibrated, FrameSet};
pub(crate) use gaps::Gaps;
pub(crate) use inbox::{BURST_FRAMES, Inbox};
pub(crate) use matcher::Trouble;
pub(crate) use statistics::{FrameOutcome, Report, Statistics};

/// A stamp, a time on a steady clock, or the difference between two of either, in nanoseconds.
pub(crate) type Nanos = i64;

const SECOND: Nanos = 1_000_000_000;

/// A message's header.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Label {
    pub stamp: Nanos,
    pub frame_id: String,
}

/// A message's stamp, and the time of its arrival on a steady clock.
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

/// Appends an item to the latest `most`, which are kept oldest first. Returns the one that has made room, if any.
fn push_bounded<T>(latest: &mut VecDeque<T>, item: T, most: usize) -> Option<T> {
    let oldest = if latest.len() == most { latest.pop_front() } else { None };
    latest.push_back(item);
    oldest
}

fn duration(nanos: Nanos) -> Duration {
    Duration::from_nanos(nanos.unsigned_abs())
}
