//! A registry of unfinished temporary files and folders, so that a signal handler can remove them.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A process id and that process's unfinished paths. A forked child takes a new slot, since its parent's may have
/// been locked by a thread that does not exist in the child.
type Slot = (AtomicU32, Mutex<Vec<PathBuf>>);
const GENERATIONS: usize = 32;
static SLOTS: [Slot; GENERATIONS] = [const { (AtomicU32::new(0), Mutex::new(Vec::new())) }; GENERATIONS];

/// Delays the signal handler's clean-up while the guard is held, for steps that must not be interrupted.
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

/// Removes every unfinished path, and calls `exit` before a new one can be created.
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
    /// Creates a path with `create` and registers it, with no window for a signal in between.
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
