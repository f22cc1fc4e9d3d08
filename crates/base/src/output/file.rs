//! Writing one file.

use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};

use super::unfinished::{Unfinished, hold_signals};
use super::{HIDDEN, Turn, sync_folder};
use crate::error::{Error, Result};

/// The limit on symbolic links in a row, as in Linux.
const MAX_LINKS: usize = 40;

/// A file that appears under its name only once it is complete.
pub struct OutputFile {
    writer: BufWriter<File>,
    path: PathBuf,
    delivery: Delivery,
}

enum Delivery {
    /// A hidden temporary file is renamed to the target, which is the path with its symbolic links resolved.
    Rename { hidden: Unfinished, target: PathBuf },
    /// A pipe or a device cannot be replaced by a rename, so the content is copied to it.
    Copy,
}

/// Resolves the symbolic links of `path`, even if the target does not exist yet. `None` for a pipe or a device.
fn regular_target(path: &Path) -> io::Result<Option<PathBuf>> {
    let mut target = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        // Such a path refers to a stream that is already open, whatever file is behind it.
        if target.starts_with("/dev/fd") || target.starts_with("/proc") {
            return Ok(None);
        }
        match fs::read_link(&target) {
            Ok(next) => target = target.with_file_name("").join(next),
            Err(_) if target.exists() && !target.is_file() => return Ok(None),
            Err(_) => return Ok(Some(target)),
        }
    }
    Err(io::Error::other("its links form a loop; name another file"))
}

fn hidden_beside(target: &Path) -> io::Result<(File, Unfinished)> {
    let folder = target.with_file_name("");
    fs::create_dir_all(&folder)?;
    let (file, hidden) = Unfinished::new(|| {
        // Create it with default permissions, so that the user's umask applies.
        let made = tempfile::Builder::new().prefix(HIDDEN).make_in(&folder, |path| File::create_new(path))?;
        Ok(made.keep()?)
    })?;
    if let Ok(replaced) = fs::metadata(target) {
        // Some file systems have no permissions to keep.
        let _ = file.set_permissions(replaced.permissions());
    }
    Ok((file, hidden))
}

impl OutputFile {
    /// Starts the file that will be called `path`.
    pub fn create(path: &Path) -> Result<Self> {
        if path.is_dir() {
            return Err(Error::in_file(path, "is a folder; name a file to write"));
        }
        let (file, delivery) = match regular_target(path).map_err(Error::io(path))? {
            Some(target) => {
                let (file, hidden) = hidden_beside(&target).map_err(Error::io(path))?;
                (file, Delivery::Rename { hidden, target })
            }
            None => (tempfile::tempfile().map_err(Error::io(path))?, Delivery::Copy),
        };
        Ok(Self { writer: BufWriter::new(file), path: path.to_owned(), delivery })
    }

    /// Appends `bytes`.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.writer.write_all(bytes).map_err(Error::io(&self.path))
    }

    /// Goes back to the start, for a header that is known only at the end.
    pub fn rewind(&mut self) -> Result<()> {
        self.writer.rewind().map_err(Error::io(&self.path))
    }

    /// Syncs the file and renames it to its final name.
    pub fn commit(self) -> Result<()> {
        Self::commit_all(vec![self], &[])
    }

    /// Renames `files` into place once all are on disk, and removes the `stale` files of an earlier set.
    ///
    /// Concurrent runs are serialised by a lock. The earlier set is removed first, so a killed run leaves an
    /// incomplete set, which readers refuse, and never a mix of two sets.
    pub fn commit_all(mut files: Vec<Self>, stale: &[PathBuf]) -> Result<()> {
        for file in &mut files {
            file.flush().map_err(Error::io(&file.path))?;
        }
        let targets = Vec::from_iter(files.iter().filter_map(|file| match &file.delivery {
            Delivery::Rename { target, .. } => Some(target),
            Delivery::Copy => None,
        }));
        let _turn = targets.get(1).and_then(|target| Turn::wait(&target.with_file_name("")));
        let _signals = hold_signals();
        for path in targets.into_iter().skip(1).rev().chain(stale) {
            // The file may not exist.
            let _ = fs::remove_file(path);
        }
        for file in &files {
            if let Delivery::Rename { hidden, target } = &file.delivery {
                fs::rename(hidden.path(), target).map_err(Error::io(&file.path))?;
                sync_folder(&target.with_file_name(""));
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()?;
        let file = self.writer.get_mut();
        match self.delivery {
            Delivery::Rename { .. } => file.sync_all(),
            Delivery::Copy => {
                file.rewind()?;
                io::copy(file, &mut File::options().append(true).open(&self.path)?).map(drop)
            }
        }
    }
}

/// Writes a whole file.
pub fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut file = OutputFile::create(path)?;
    file.write(bytes.as_ref())?;
    file.commit()
}
