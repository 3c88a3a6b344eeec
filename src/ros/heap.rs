//! The heap of the node's executable. The middleware allocates each message anew, even if it is given an old one to fill.

use std::sync::Once;

use crate::base::heap::{self, Setting, USUAL_BLOCK};

/// A thread's heap is made of parts of this size, so no larger block can be kept.
const LARGEST_BLOCK: usize = 64 << 20;

pub(super) fn keep_freed_frames() {
    keep_blocks_up_to(USUAL_BLOCK);
}

/// Larger blocks are kept only for a camera that needs them, so that the memory of a large tensor comes back.
pub(super) fn note_frame(bytes: usize) {
    static ONCE: Once = Once::new();
    if bytes >= USUAL_BLOCK {
        ONCE.call_once(|| keep_blocks_up_to(LARGEST_BLOCK));
    }
}

fn keep_blocks_up_to(bytes: usize) {
    // The padding also keeps an empty part of a thread's heap, which would be unmapped whatever the thresholds are.
    heap::tune([
        (Setting::MmapThreshold, bytes),
        (Setting::TrimThreshold, LARGEST_BLOCK),
        (Setting::TopPad, USUAL_BLOCK),
    ]);
}
