//! Waiting less for memory. Both hints need `unsafe`, and neither changes anything that a program can see.
#![allow(unsafe_code)]

/// An empty vector with room for `capacity` items, in huge pages if it is large and the system has them. Pages of
/// 2 MiB spare most page faults and misses in the address cache.
pub fn in_huge_pages<T>(capacity: usize) -> Vec<T> {
    let vector = Vec::<T>::with_capacity(capacity);
    #[cfg(target_os = "linux")]
    {
        const PAGE: usize = 2 << 20;
        let start = vector.as_ptr().cast::<u8>();
        let skipped = start.align_offset(PAGE);
        let length = (capacity * size_of::<T>()).saturating_sub(skipped) / PAGE * PAGE;
        if length > 0 {
            // SAFETY: the range lies in the vector's allocation, and this advice changes no content. If it is
            // refused, the pages stay small.
            unsafe { libc::madvise(start.add(skipped).cast_mut().cast(), length, libc::MADV_HUGEPAGE) };
        }
    }
    vector
}

/// Starts to fetch `item` into the processor's cache.
#[inline(always)]
pub fn prefetch<T>(item: &T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch reads and writes nothing.
    unsafe {
        std::arch::x86_64::_mm_prefetch(std::ptr::from_ref(item).cast(), std::arch::x86_64::_MM_HINT_T0);
    }
    let _ = item;
}
