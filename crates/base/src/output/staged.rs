//! Writes a whole folder, and then swaps it atomically with the one that it replaces.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::unfinished::{Unfinished, hold_signals};
use super::{HIDDEN, Turn, sync_folder};
use crate::error::{Error, Result};
use crate::files;

/// A hidden folder beside its target. Unless it is committed, it is removed.
pub struct StagedFolder {
    hidden: Unfinished,
    target: PathBuf,
    /// While this lock is held, other runs do not clean the folder up as abandoned.
    _lock: Option<Turn>,
}

impl StagedFolder {
    /// Starts the folder that will be called `target`, and removes what a killed run to that target left.
    pub fn create(target: &Path) -> Result<Self> {
        // If the target is a symbolic link, the folder that it points to is replaced.
        let target =
            fs::canonicalize(target).or_else(|_| std::path::absolute(target)).map_err(Error::io(target))?;
        let parent = target.parent().unwrap_or(&target);
        fs::create_dir_all(parent).map_err(Error::io(parent))?;

        let prefix = format!("{HIDDEN}{}-", &files::hash(target.as_os_str().as_encoded_bytes())[..12]);
        for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
            if entry.file_name().to_string_lossy().starts_with(&prefix)
                && Turn::if_free(&entry.path()).is_some()
            {
                let _ = fs::remove_dir_all(entry.path());
            }
        }

        // Create it with default permissions, so that the user's umask applies.
        let create = || {
            Ok((
                (),
                tempfile::Builder::new()
                    .prefix(&prefix)
                    .make_in(parent, |path| fs::create_dir(path))?
                    .keep()?
                    .1,
            ))
        };
        let ((), hidden) = Unfinished::new(create).map_err(Error::io(&target))?;
        Ok(Self { _lock: Turn::if_free(hidden.path()), hidden, target })
    }

    /// The hidden folder's path, in which to write the files.
    pub fn path(&self) -> &Path {
        self.hidden.path()
    }

    /// Renames the folder to its target, and removes any folder that was there.
    pub fn commit(self) -> Result<()> {
        for name in files::under(self.path()) {
            let file = File::options().write(true).open(self.path().join(&name));
            file.and_then(|file| file.sync_all()).map_err(Error::io(self.target.join(name)))?;
        }
        sync_folder(self.path());

        let _signals = hold_signals();
        let renamed = if self.target.exists() {
            exchange(self.path(), &self.target)
        } else {
            fs::rename(self.path(), &self.target)
        };
        renamed.map_err(Error::io(&self.target))?;
        sync_folder(&self.target.with_file_name(""));
        Ok(())
    }
}

/// Swaps the names of two folders.
fn exchange(new: &Path, old: &Path) -> io::Result<()> {
    #[cfg(any(target_os = "linux", target_os = "macos"))]
    {
        use rustix::fs::{CWD, RenameFlags, renameat_with};
        if renameat_with(CWD, new, CWD, old, RenameFlags::EXCHANGE).is_ok() {
            return Ok(());
        }
    }
    // Without an atomic swap, the old folder is moved to a visible name first, so that a crash cannot lose it.
    let aside = old.with_added_extension("replaced");
    fs::rename(old, &aside)?;
    fs::rename(new, old).inspect_err(|_| _ = fs::rename(&aside, old))?;
    fs::rename(aside, new)
}
