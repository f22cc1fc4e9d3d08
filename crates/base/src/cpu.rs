//! Run-time CPU feature detection, so that a portable binary uses the widest SIMD instructions available.

/// Runs `work` compiled for the widest SIMD instructions of this CPU. `work` must be `#[inline(always)]`, and so
/// must everything that it calls.
///
/// It is wrapped because pulp calls a closure that could run twice through a shim, which would not get those
/// instructions.
#[inline(always)]
pub fn widest<T>(work: impl FnOnce() -> T) -> T {
    pulp::Arch::new().dispatch(work)
}
