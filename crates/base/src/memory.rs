//! Huge pages and prefetching, which hide memory latency. Pages of 2 MiB avoid most page faults and TLB misses.
//! Both need `unsafe`, and neither changes a program's results.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

const PAGE: usize = 2 << 20;

/// Asks for huge pages within these bytes of an allocation, if the system has them.
fn advise(start: *const u8, bytes: usize) {
    #[cfg(target_os = "linux")]
    {
        let skipped = start.align_offset(PAGE);
        let length = bytes.saturating_sub(skipped) / PAGE * PAGE;
        if length > 0 {
            // SAFETY: the range lies in the allocation, and this advice changes no content. If it is refused, the
            // pages stay small.
            unsafe { libc::madvise(start.add(skipped).cast_mut().cast(), length, libc::MADV_HUGEPAGE) };
        }
    }
    let _ = (start, bytes);
}

/// An empty vector with room for `capacity` items, most of them in huge pages if it is large.
pub fn in_huge_pages<T>(capacity: usize) -> Vec<T> {
    let vector = Vec::<T>::with_capacity(capacity);
    advise(vector.as_ptr().cast(), capacity * size_of::<T>());
    vector
}

/// A fixed-size array for random access. A large one is aligned to huge pages, which a `Vec` cannot request.
pub struct HugeArray<T: Copy> {
    items: NonNull<[T]>,
    layout: Layout,
}

// SAFETY: it owns its items, as a box does.
unsafe impl<T: Copy + Send> Send for HugeArray<T> {}
// SAFETY: as above.
unsafe impl<T: Copy + Sync> Sync for HugeArray<T> {}

impl<T: Copy> HugeArray<T> {
    /// An array of `count` copies of `value`.
    pub fn filled(value: T, count: usize) -> Self {
        let exact = Layout::array::<T>(count).expect("the table fits in memory");
        let (size, align) =
            if exact.size() < PAGE / 2 { (exact.size().max(1), exact.align()) } else { (exact.size(), PAGE) };
        let layout = Layout::from_size_align(size, align).expect("the table fits in memory").pad_to_align();
        // SAFETY: the layout's size is not zero.
        let start = NonNull::new(unsafe { alloc::alloc(layout) })
            .unwrap_or_else(|| alloc::handle_alloc_error(layout));
        advise(start.as_ptr(), layout.size());
        for index in 0..count {
            // SAFETY: the allocation has room for `count` items, and is aligned for them.
            unsafe { start.cast::<T>().add(index).write(value) };
        }
        Self { items: NonNull::slice_from_raw_parts(start.cast(), count), layout }
    }
}

impl<T: Copy> Deref for HugeArray<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the items were all written, and live as long as the table.
        unsafe { self.items.as_ref() }
    }
}

impl<T: Copy> DerefMut for HugeArray<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as above, and nothing else points to them.
        unsafe { self.items.as_mut() }
    }
}

impl<T: Copy> Drop for HugeArray<T> {
    fn drop(&mut self) {
        // SAFETY: it was allocated with this layout, and items that are `Copy` need no dropping.
        unsafe { alloc::dealloc(self.items.as_ptr().cast(), self.layout) };
    }
}

/// Prefetches the first cache lines of `bytes`. The hardware prefetcher takes over once they are read in order.
#[inline(always)]
pub fn prefetch_start(bytes: &[u8]) {
    const CACHE_LINE: usize = 64;
    for line in 0..8 {
        // Prefetching the last byte repeatedly is cheaper than a branch on the length.
        if let Some(byte) = bytes.get((line * CACHE_LINE).min(bytes.len().saturating_sub(1))) {
            prefetch(byte);
        }
    }
}

/// Starts to fetch `item` into the processor's cache.
#[inline(always)]
pub fn prefetch<T>(item: &T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch reads and writes nothing.
    unsafe {
        std::arch::x86_64::_mm_prefetch(std::ptr::from_ref(item).cast(), std::arch::x86_64::_MM_HINT_T0);
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: every 64-bit Arm processor has this hint, which writes nothing and cannot fault.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) item, options(readonly, nostack, preserves_flags));
    }
    let _ = item;
}
