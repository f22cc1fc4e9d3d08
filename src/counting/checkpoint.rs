//! Checkpoints of the link counts, from which an interrupted run resumes.
//!
//! The vocabulary and the statistical aligner are not saved. Both are deterministic and take bounded time, so the
//! resumed run learns them again, and a fingerprint proves that it learned the same.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use clap::Args;
use kintok_base::error::{Error, Result};
use kintok_base::progress::Progress;
use kintok_base::{files, output};

use crate::grouping::LinkCounts;

/// The time between checkpoints is at least this many times the time that saving one takes.
const COST_RATIO: u32 = 20;
const EVERY: Duration = Duration::from_secs(5);

/// Where a job that counts saves its result.
#[derive(Debug, Clone, Args)]
pub struct Destination {
    /// Where to save the result
    #[arg(long, value_name = "PATH")]
    pub out: PathBuf,
    /// Save a checkpoint this often, beside the output; the same command resumes from it [default: 5]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub checkpoint_every: Option<Duration>,
}

fn seconds(text: &str) -> anyhow::Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

/// The checkpoint file of one job, which removes it once the result is saved. If the job fails after linking,
/// dropping this value saves the finished counts, so that the next run need not link again.
#[derive(Default)]
pub(crate) struct Checkpoint {
    /// `None` for a job that saves nothing, and once saving has failed.
    path: Option<PathBuf>,
    every: Duration,
    fingerprint: String,
    due: Option<Instant>,
    /// Once linking has finished: the number of chunks and their summed counts.
    finished: Option<(usize, Arc<LinkCounts>)>,
    progress: Progress,
}

impl Checkpoint {
    pub fn beside(destination: Option<&Destination>, progress: &Progress) -> Result<Self> {
        let mut checkpoint = Self::default();
        checkpoint.progress = progress.clone();
        if let Some(Destination { out, checkpoint_every }) = destination {
            // Without its last slash, so that the file goes beside a folder and not into it.
            let out: PathBuf = std::path::absolute(out).map_err(Error::io(out))?.components().collect();
            checkpoint.path = Some(out.with_added_extension("checkpoint"));
            checkpoint.every = checkpoint_every.unwrap_or(EVERY);
        }
        Ok(checkpoint)
    }

    /// The number of chunks that an earlier run with this `fingerprint` finished, and their counts.
    pub(super) fn resume(&mut self, fingerprint: String, chunks: usize) -> Option<(usize, LinkCounts)> {
        self.fingerprint = fingerprint;
        self.due = Instant::now().checked_add(self.every);
        let path = self.path.as_deref().filter(|path| path.exists())?;
        let resumed = self.read(path).filter(|(done, _)| *done <= chunks);
        match &resumed {
            Some((done, _)) => self
                .progress
                .note(format!("resuming from {}: {done} of {chunks} chunks are done", path.display())),
            None => self
                .progress
                .warn(format!("{} is damaged or from another run; starting afresh", path.display())),
        }
        resumed
    }

    fn read(&self, path: &Path) -> Option<(usize, LinkCounts)> {
        let text = files::read_text(path).ok()?;
        let (done, counts) = text.strip_prefix(&self.fingerprint)?.split_once('\n')?;
        Some((done.trim().parse().ok()?, LinkCounts::from_json(counts).ok()?))
    }

    pub(super) fn is_due(&self) -> bool {
        self.due.is_some_and(|due| Instant::now() >= due)
    }

    pub(super) fn save(&mut self, done: usize, counts: &LinkCounts) {
        let Some(path) = &self.path else { return };
        let started = Instant::now();
        // A checkpoint that cannot be written is no reason to lose the run.
        if let Err(error) = output::write(path, format!("{} {done}\n{}", self.fingerprint, counts.to_json()))
        {
            self.progress.warn(format!("going on without checkpoints: {error}"));
            self.path = None;
        }
        self.due = Instant::now().checked_add(self.every.max(started.elapsed() * COST_RATIO));
    }

    pub(super) fn hold(&mut self, chunks: usize, counts: Arc<LinkCounts>) {
        self.finished = Some((chunks, counts));
    }

    pub fn remove(mut self) {
        if let Some(path) = self.path.take() {
            // The file may not exist, since a short run never writes one.
            let _ = fs::remove_file(path);
        }
    }
}

impl Drop for Checkpoint {
    fn drop(&mut self) {
        if let Some((chunks, counts)) = self.finished.take() {
            self.save(chunks, &counts);
        }
    }
}
