//! Prefetches, and the fence of streaming stores. They do something only on x86.

/// Asks for the cache line at `address`, which need not be valid.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    prefetch_bytes(address as usize, 1);
}

/// Asks for `bytes` from `start` on, which need not be valid.
#[inline(always)]
pub fn prefetch_bytes(start: usize, bytes: usize) {
    prefetch_lines::<{ hint::SOON }>(start, bytes);
}

/// As [`prefetch_bytes`], for bytes that are used soon and once, so the outer caches need no copy.
#[inline(always)]
pub fn prefetch_bytes_once(start: usize, bytes: usize) {
    prefetch_lines::<{ hint::ONCE }>(start, bytes);
}

/// As [`prefetch_bytes`], for bytes that would crowd the first-level cache until they are used.
#[inline(always)]
pub fn prefetch_bytes_for_later(start: usize, bytes: usize) {
    prefetch_lines::<{ hint::LATER }>(start, bytes);
}

/// x86's hints NTA, T1 and T0.
mod hint {
    pub const ONCE: i32 = 0;
    pub const LATER: i32 = 2;
    pub const SOON: i32 = 3;
}

#[inline(always)]
fn prefetch_lines<const HINT: i32>(start: usize, bytes: usize) {
    #[cfg(target_arch = "x86_64")]
    for line in 0..bytes.div_ceil(64) {
        // SAFETY: a prefetch never faults.
        unsafe { std::arch::x86_64::_mm_prefetch::<HINT>((start + 64 * line) as *const i8) };
    }
    let _ = (start, bytes);
}

/// Orders this thread's streaming stores before whatever it does next.
#[inline(always)]
pub fn store_fence() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE.
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
}
