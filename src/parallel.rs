//! An order-preserving parallel map over a stream.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Condvar, Mutex};

/// The number of finished blocks per thread that may wait for a slower one. This bounds memory.
const BACKLOG: usize = 4;

struct Output<Done, Sink, E> {
    next: usize,
    waiting: BTreeMap<usize, Result<Done, E>>,
    sink: Sink,
    outcome: Result<(), E>,
}

/// Maps `work` over `blocks` and hands the results to `sink` in order. The first error in the stream's
/// order is the one returned.
pub(crate) fn ordered_map<Block, Done: Send, E: Send>(
    blocks: impl Iterator<Item = Result<Block, E>> + Send,
    work: impl Fn(Block) -> Result<Done, E> + Sync,
    sink: impl FnMut(Done) -> Result<(), E> + Send,
) -> Result<(), E> {
    let (blocks, threads) = (Mutex::new(blocks.fuse().enumerate()), rayon::current_num_threads());
    let output = Mutex::new(Output { next: 0, waiting: BTreeMap::new(), sink, outcome: Ok(()) });
    let moved_on = Condvar::new();
    let worker = || -> Option<()> {
        loop {
            let (index, block) = blocks.lock().ok()?.next()?;
            let done = catch_unwind(AssertUnwindSafe(|| block.and_then(&work)));
            let mut guard = output.lock().ok()?;
            moved_on.notify_all();
            // Resuming the panic while the lock is held poisons it, which stops the other threads.
            let done = done.unwrap_or_else(|panic| resume_unwind(panic));
            let Output { next, waiting, sink, outcome } = &mut *guard;
            waiting.insert(index, done);
            while outcome.is_ok()
                && let Some(done) = waiting.remove(next)
            {
                *outcome = done.and_then(&mut *sink);
                *next += 1;
            }
            let is_ahead = |output: &mut Output<_, _, _>| {
                output.outcome.is_ok() && index >= output.next + BACKLOG * threads
            };
            moved_on.wait_while(guard, is_ahead).ok()?.outcome.as_ref().ok()?;
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..threads {
            scope.spawn(worker);
        }
        worker();
    });
    output.into_inner().expect("a panic leaves the scope").outcome
}
