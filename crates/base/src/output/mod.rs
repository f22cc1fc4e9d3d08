//! Atomic output, which every job uses. A failure, a signal or a power cut leaves the old file or the new one,
//! never a partial file.

mod file;
mod folder;
mod staged;
mod unfinished;

use std::fs;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

pub use file::{OutputFile, write};
pub use folder::{save_together, saved_file};
pub use staged::StagedFolder;
pub use unfinished::remove_unfinished_then;

/// The name prefix of temporary files.
const HIDDEN: &str = ".kintok-";

/// Refuses an output that is one of the `inputs`, by whatever path or link.
pub fn refuse_input(output: &Path, inputs: &[PathBuf]) -> Result<()> {
    // A terminal or a pipe may be both input and output, since it holds no data that could be lost.
    let Some(output_file) = fs::canonicalize(output).ok().filter(|path| path.is_file()) else {
        return Ok(());
    };
    for input in inputs {
        let input = if input.as_os_str() == "-" { Path::new("/dev/stdin") } else { input };
        if fs::canonicalize(input).is_ok_and(|input_file| input_file == output_file) {
            return Err(Error::in_file(
                output,
                "is an input and would be overwritten; write to another path",
            ));
        }
    }
    Ok(())
}

/// Checks, before the work starts, that the file can be written and is not one of the `inputs`.
pub fn check_file(path: &Path, inputs: &[PathBuf]) -> Result<()> {
    refuse_input(path, inputs)?;
    OutputFile::create(path).map(drop)
}

/// Checks that files can be saved in `folder`, and leaves nothing behind.
pub fn check_folder(folder: &Path) -> Result<()> {
    let existing = folder.ancestors().find(|path| path.exists()).unwrap_or(Path::new("."));
    match tempfile::tempfile_in(existing) {
        Ok(_) => Ok(()),
        Err(error) => Err(Error::in_file(
            folder,
            format!("cannot be written ({}); choose another folder", error.kind()),
        )),
    }
}

/// Makes the renames in `folder` durable. Errors are ignored, since some file systems do not support this.
fn sync_folder(folder: &Path) {
    let _ = fs::File::open(folder).and_then(|folder| folder.sync_all());
}

/// A folder's lock, which is held until this is dropped.
struct Turn(fs::File);

impl Turn {
    /// The file to lock. Windows cannot lock a folder, so there it is a temporary file named after the folder.
    fn handle(folder: &Path) -> std::io::Result<fs::File> {
        if !cfg!(windows) {
            return fs::File::open(folder);
        }
        let name = crate::files::hash(fs::canonicalize(folder)?.as_os_str().as_encoded_bytes());
        let path = std::env::temp_dir().join(format!("kintok-{name}.lock"));
        fs::File::options().write(true).create(true).truncate(false).open(path)
    }

    /// Waits for the lock. If the file system has no locks, it returns `None` and the save goes ahead.
    fn wait(folder: &Path) -> Option<Self> {
        Self::handle(folder).ok().filter(|handle| handle.lock().is_ok()).map(Self)
    }

    /// `None` if another process holds it, or if folders cannot be locked here.
    fn if_free(folder: &Path) -> Option<Self> {
        Self::handle(folder).ok().filter(|handle| handle.try_lock().is_ok()).map(Self)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        // Unlock explicitly, since a process that was forked meanwhile shares the handle and would keep the lock.
        let _ = self.0.unlock();
    }
}
