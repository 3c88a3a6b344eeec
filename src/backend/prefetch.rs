//! Asks for memory ahead of its use. A camera's frame is in no cache, and the hardware's own
//! prefetching starts afresh at every page, which is about every row.

pub(super) const CACHE_LINE: usize = 64;

/// Any offset is allowed: nothing is read.
#[inline(always)]
pub(super) fn prefetch(bytes: &[u8], offset: usize) {
    let address = bytes.as_ptr().wrapping_add(offset);
    // SAFETY: a prefetch is a hint that cannot fault, and every processor of these two kinds has it.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, preserves_flags, readonly));
    }
}
