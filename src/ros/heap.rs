//! Has the C heap keep the memory of one frame for the next. This acts on the whole process, so no component calls it.
//!
//! The middleware allocates each message anew, even if it is given an old one to fill. Left alone, glibc hands that
//! memory back to the kernel whenever a few frames are free at once, and the next ones are faulted in page by page.

use std::sync::{LazyLock, Once};

/// Blocks up to this size are kept. It is the most that glibc would keep by itself.
const USUAL_BLOCK: usize = 32 << 20;
/// A thread's heap is made of parts of this size, so no larger block can be kept.
const LARGEST_BLOCK: usize = 64 << 20;

/// The user's own settings come first.
static IS_SET_BY_USER: LazyLock<bool> = LazyLock::new(|| {
    let tunables = std::env::var("GLIBC_TUNABLES").unwrap_or_default();
    ["mmap_threshold", "trim_threshold", "top_pad"].into_iter().any(|name| {
        let variable = format!("MALLOC_{}_", name.to_uppercase());
        tunables.contains(name) || std::env::var_os(variable).is_some()
    })
});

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
    #[cfg(target_env = "gnu")]
    if !*IS_SET_BY_USER {
        // The padding also keeps an empty part of a thread's heap, which would be unmapped whatever the thresholds are.
        let settings =
            [(libc::M_MMAP_THRESHOLD, bytes), (libc::M_TRIM_THRESHOLD, LARGEST_BLOCK), (libc::M_TOP_PAD, USUAL_BLOCK)];
        for (setting, value) in settings {
            // SAFETY: it takes only numbers, and sets them under glibc's own lock. One that it refuses changes nothing.
            unsafe { libc::mallopt(setting, value as libc::c_int) };
        }
    }
}
