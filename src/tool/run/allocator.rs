//! glibc returns a freed frame's memory to the system at once, so the next frame would fault on each of its pages.

/// Keeps freed memory for the next frames, in one heap that all threads share.
pub(super) fn keep_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        /// The most that glibc would keep by itself. A larger block still has a mapping of its own.
        const LARGEST_HEAP_BLOCK: i32 = 32 << 20;
        let settings = [
            (libc::M_ARENA_MAX, 1),
            (libc::M_MMAP_THRESHOLD, LARGEST_HEAP_BLOCK),
            (libc::M_TRIM_THRESHOLD, super::STAGE_BYTES as i32),
        ];
        for (name, value) in settings {
            // SAFETY: it takes two numbers, and tunes the allocator under the allocator's own lock.
            unsafe { libc::mallopt(name, value) };
        }
    }
}
