//! Working on a stream with all cores while its order is kept.

use std::sync::{Condvar, Mutex, PoisonError};

/// Maps `work` over `blocks` and hands the results to `sink` in order. Each thread holds one block at a
/// time, which bounds memory. The first error in the stream's order is the one returned.
pub(crate) fn ordered_map<Block, Done, E: Send>(
    blocks: impl Iterator<Item = Result<Block, E>> + Send,
    work: impl Fn(Block) -> Result<Done, E> + Sync,
    sink: impl FnMut(Done) -> Result<(), E> + Send,
) -> Result<(), E> {
    let blocks = Mutex::new(blocks.fuse().enumerate());
    let output = Mutex::new((0, sink, Ok(())));
    let turn_changed = Condvar::new();
    let worker = || {
        loop {
            let Some((index, block)) = blocks.lock().expect("reading panicked").next() else { return };
            // A panic must still pass the turn on, or the other threads would wait for ever.
            let done = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| block.and_then(&work)));
            let waiting = output.lock().unwrap_or_else(PoisonError::into_inner);
            let mut guard = turn_changed
                .wait_while(waiting, |(turn, _, outcome)| *turn != index && outcome.is_ok())
                .unwrap_or_else(PoisonError::into_inner);
            let (turn, sink, outcome) = &mut *guard;
            *turn += 1;
            turn_changed.notify_all();
            let done = done.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            if outcome.is_ok() {
                *outcome = done.and_then(sink);
            }
            if outcome.is_err() {
                return;
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..rayon::current_num_threads() {
            scope.spawn(worker);
        }
        worker();
    });
    output.into_inner().unwrap_or_else(PoisonError::into_inner).2
}
