//! Using the instructions that this processor has, in a program that was built for any.

/// Runs `work` compiled for the widest vectors that this processor has. It must be `#[inline(always)]`, and so must
/// what it calls.
///
/// Handed to pulp directly, a closure that could run twice is called through a shim, which gets no such instructions.
#[inline(always)]
pub fn widest<T>(work: impl FnOnce() -> T) -> T {
    pulp::Arch::new().dispatch(work)
}
