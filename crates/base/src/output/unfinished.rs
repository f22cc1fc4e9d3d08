//! The hidden files and folders that are being written, so that a signal handler can remove them.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A process's id and its paths. A forked child takes the next free slot, since its parent's may have been
/// locked by a thread that the child does not have.
type Slot = (AtomicU32, Mutex<Vec<PathBuf>>);
const GENERATIONS: usize = 32;
static SLOTS: [Slot; GENERATIONS] = [const { (AtomicU32::new(0), Mutex::new(Vec::new())) }; GENERATIONS];

/// While this is held, a signal waits. A step that must not be cut in two holds it.
pub(super) fn hold_signals() -> MutexGuard<'static, Vec<PathBuf>> {
    let id = std::process::id();
    let is_ours = |(owner, _): &&Slot| {
        owner.compare_exchange(0, id, SeqCst, SeqCst).map_or_else(|taken| taken == id, |_| true)
    };
    let (_, paths) = SLOTS.iter().find(is_ours).unwrap_or(&SLOTS[GENERATIONS - 1]);
    paths.lock().unwrap_or_else(PoisonError::into_inner)
}

fn remove(path: &Path) {
    // It is gone already if it was renamed into place.
    let _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
}

/// Removes all that is unfinished, and calls `exit` before anything new can be started.
pub fn remove_unfinished_then(exit: impl FnOnce()) {
    let paths = hold_signals();
    for path in paths.iter() {
        remove(path);
    }
    exit();
}

/// A file or folder that is removed when this is dropped.
pub(super) struct Unfinished(PathBuf);

impl Unfinished {
    /// Tracks what `create` makes. No signal can fall between the two.
    pub fn new<T>(create: impl FnOnce() -> io::Result<(T, PathBuf)>) -> io::Result<(T, Self)> {
        let mut paths = hold_signals();
        let (created, path) = create()?;
        paths.push(path.clone());
        Ok((created, Self(path)))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        let mut paths = hold_signals();
        remove(&self.0);
        paths.retain(|path| *path != self.0);
    }
}
