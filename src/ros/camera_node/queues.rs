//! The sizes of the node's queues, which all follow from `queue_size` and `queue_memory`.

use crate::pipeline::settings::InputOptions;
use crate::pipeline::{BURST_FRAMES, Room};

pub(super) struct Queues {
    /// The batches that wait to be converted.
    pub inbox: Room,
    /// The frames that the middleware keeps for each camera. They are moved on at once, so this is for bursts.
    pub subscription_depth: u32,
    /// The messages that each output keeps for subscribers that are behind.
    pub output: Room,
    /// The shared tensors that can still be borrowed.
    pub ring: Room,
}

impl Queues {
    pub fn new(options: &InputOptions) -> Self {
        let inbox = Room { items: options.queue_size as usize, bytes: (options.queue_memory as usize) << 20 };
        let with_bursts = inbox.items.max(BURST_FRAMES);
        Self {
            inbox,
            subscription_depth: with_bursts as u32,
            output: Room { items: with_bursts, ..inbox },
            ring: Room { items: inbox.items.clamp(4, 64), ..inbox },
        }
    }
}
