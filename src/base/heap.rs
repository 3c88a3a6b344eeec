//! Has glibc keep freed memory for the next frames. Left alone, it hands that memory back to the kernel whenever a few
//! frames are free at once, and the next ones are faulted in page by page.
//!
//! This acts on the whole process, so only our own executables call it.

/// The largest block that glibc would keep by itself.
pub(crate) const USUAL_BLOCK: usize = 32 << 20;

/// Some of `mallopt`'s.
#[derive(Clone, Copy)]
#[cfg_attr(not(all(feature = "ros", feature = "tool")), expect(dead_code, reason = "each executable uses three"))]
pub(crate) enum Setting {
    TrimThreshold = -1,
    TopPad = -2,
    MmapThreshold = -3,
    ArenaMax = -8,
}

/// It changes nothing where the user has tuned the heap.
pub(crate) fn tune(settings: [(Setting, usize); 3]) {
    let tunables = std::env::var("GLIBC_TUNABLES").unwrap_or_default();
    let is_set =
        |name: &str| tunables.contains(name) || std::env::var_os(format!("MALLOC_{}_", name.to_uppercase())).is_some();
    if ["mmap_threshold", "trim_threshold", "top_pad"].into_iter().any(is_set) {
        return;
    }
    #[cfg(target_env = "gnu")]
    for (setting, value) in settings {
        // SAFETY: it takes only numbers, and sets them under glibc's own lock. One that it refuses changes nothing.
        unsafe { libc::mallopt(setting as libc::c_int, value as libc::c_int) };
    }
}
