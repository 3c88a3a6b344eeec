//! The sizes of the node's queues, which all follow from `queue_size` and `queue_memory`.

use crate::base::limits;
use crate::pipeline::settings::Settings;
use crate::pipeline::{BURST_FRAMES, Room};
use crate::share::FEWEST_SLOTS;

/// Each shared tensor holds a file descriptor, and a process has only so many.
const MOST_SLOTS: usize = 64;

pub(super) struct Queues {
    /// The messages that the middleware keeps for each input. They are moved on at once, so this is for bursts.
    pub subscription_depth: u32,
    /// The messages that each output keeps for subscribers that are behind.
    pub output: Room,
    /// The shared tensors that can still be borrowed.
    pub ring: Room,
}

impl Queues {
    /// Lists of regions are small, and a rig's detector sends many at once.
    pub const REGIONS_DEPTH: u32 = 256;

    pub fn new(settings: &Settings) -> Self {
        let inbox = settings.input.room();
        // A frame that `batch_size` splits gives many tensors at once, and none of them should displace another.
        let tensors = if settings.recipe.batch_size > 0 { inbox.items.max(limits::BATCH) } else { inbox.items };
        let at_once = settings.cameras.batches_at_once(settings.camera_count());
        Self {
            subscription_depth: inbox.items.max(BURST_FRAMES) as u32,
            output: Room { items: tensors.max(BURST_FRAMES * at_once), ..inbox },
            ring: Room { items: tensors.max(FEWEST_SLOTS * at_once).min(MOST_SLOTS), ..inbox },
        }
    }
}
