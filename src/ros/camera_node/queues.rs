//! The sizes of the node's queues, which all follow from `queue_size` and `queue_memory`.

use crate::pipeline::settings::Settings;
use crate::pipeline::{BURST_FRAMES, Room};
use crate::share::FEWEST_SLOTS;

/// Each shared tensor holds a file descriptor, and a process has only so many.
const MOST_SHARED_FRAMES: usize = 64;

pub(super) struct Queues {
    /// The messages that the middleware keeps for each input. They are moved on at once, so this is for bursts.
    pub subscription_depth: u32,
    /// The frames whose messages each output keeps for subscribers that are behind.
    pub output: Room,
    /// The frames whose shared tensors can still be borrowed.
    pub ring: Room,
}

impl Queues {
    /// The depth for calibrations and lists of regions. They are small, and a rig sends many at once.
    pub const SMALL_MESSAGES: u32 = 1024;

    pub fn new(settings: &Settings) -> Self {
        let inbox = settings.input.room();
        let at_once = settings.cameras.batches_at_once(settings.camera_count());
        Self {
            subscription_depth: inbox.items.max(BURST_FRAMES) as u32,
            output: Room { items: inbox.items.max(BURST_FRAMES * at_once), ..inbox },
            ring: Room { items: inbox.items.max(FEWEST_SLOTS * at_once).min(MOST_SHARED_FRAMES), ..inbox },
        }
    }
}
