//! Writing a whole folder that takes another's place in one step.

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
    /// Tells a later run that this one is alive.
    _lock: Option<Turn>,
}

impl StagedFolder {
    /// Starts the folder that will be called `target`, and removes what a killed run to that target left.
    pub fn create(target: &Path) -> Result<Self> {
        // A link to a folder is written through.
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

        // Made like any other folder, so that the user's umask decides who can read it.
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

    /// Where its files are written meanwhile.
    pub fn path(&self) -> &Path {
        self.hidden.path()
    }

    /// Gives it its name. A folder that had the name is removed.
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

/// Gives each of two folders the other's name.
fn exchange(new: &Path, old: &Path) -> io::Result<()> {
    #[cfg(any(target_os = "linux", target_os = "macos"))]
    {
        use rustix::fs::{CWD, RenameFlags, renameat_with};
        if renameat_with(CWD, new, CWD, old, RenameFlags::EXCHANGE).is_ok() {
            return Ok(());
        }
    }
    // Where that cannot be one step, the old folder waits under a name that shows and that no run removes.
    let aside = old.with_added_extension("replaced");
    fs::rename(old, &aside)?;
    fs::rename(new, old).inspect_err(|_| _ = fs::rename(&aside, old))?;
    fs::rename(aside, new)
}
