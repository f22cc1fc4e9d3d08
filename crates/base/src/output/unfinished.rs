//! The hidden files and folders that are being written, so that a signal handler can remove them.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

static PATHS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// While this is held, a signal waits. A step that must not be cut in two holds it.
pub(super) fn hold_signals() -> MutexGuard<'static, Vec<PathBuf>> {
    PATHS.lock().unwrap_or_else(PoisonError::into_inner)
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
