//! The counts so far, saved so that a stopped run can go on.
//!
//! The vocabulary and the statistical model are not saved: both are deterministic and take a bounded
//! time, and the fingerprint proves that the resumed run learned the same.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::grouping::LinkCounts;
use crate::{Progress, files, output};

/// Saving takes at most one part in this many of the time.
const COST_RATIO: u32 = 20;

pub struct Checkpoint {
    path: PathBuf,
    every: Duration,
    fingerprint: String,
    /// `None` once saving has failed.
    due: Option<Instant>,
}

impl Checkpoint {
    pub fn new(path: &Path, every: Duration, fingerprint: String) -> Self {
        Self { path: path.to_owned(), every, fingerprint, due: Instant::now().checked_add(every) }
    }

    /// How many chunks were done, and their counts.
    pub fn load(&self, chunks: usize, progress: &Progress) -> Option<(usize, LinkCounts)> {
        let text = self.path.exists().then(|| files::read_text(&self.path).unwrap_or_default())?;
        let parse = || {
            let (done, counts) = text.strip_prefix(&self.fingerprint)?.split_once('\n')?;
            Some((
                done.trim().parse().ok().filter(|&done| done <= chunks)?,
                LinkCounts::from_json(counts).ok()?,
            ))
        };
        let (resumed, path) = (parse(), self.path.display());
        match &resumed {
            Some((done, _)) => {
                progress.note(format!("resuming from {path}: {done} of {chunks} chunks are done"))
            }
            None => progress.warn(format!("{path} is damaged or from another run; starting afresh")),
        }
        resumed
    }

    pub fn is_due(&self) -> bool {
        self.due.is_some_and(|due| Instant::now() >= due)
    }

    /// A checkpoint that cannot be written is no reason to lose the run.
    pub fn save(&mut self, done: usize, counts: &LinkCounts, progress: &Progress) {
        let started = Instant::now();
        let saved = output::write(&self.path, format!("{} {done}\n{}", self.fingerprint, counts.to_json()));
        let saved =
            saved.inspect_err(|error| progress.warn(format!("going on without checkpoints: {error}")));
        self.due = saved
            .ok()
            .and_then(|()| Instant::now().checked_add(self.every.max(started.elapsed() * COST_RATIO)));
    }

    pub fn remove(self) {
        let _ = std::fs::remove_file(self.path);
    }
}
