//! Large buffers in pages of 2 MiB, which spare most page faults and misses in the address cache.
//!
//! Asking the system for them needs `unsafe`.
#![allow(unsafe_code)]

/// An empty vector with room for `capacity` items, in huge pages if it is large and the system has them.
pub fn with_capacity<T>(capacity: usize) -> Vec<T> {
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
