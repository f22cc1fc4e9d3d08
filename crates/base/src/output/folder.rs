//! Replaces several files of a folder atomically.
//!
//! They are written to a hidden folder, and one rename commits them. If the process dies while they are being
//! moved into place, [`saved_file`] still finds the whole new set, and the next save completes the move.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::unfinished::{Unfinished, hold_signals};
use super::{HIDDEN, Turn, sync_folder};
use crate::error::{Error, Result};

/// Holds a finished save until its files have been moved into place.
const COMMITTED: &str = ".kintok-committed";

/// Saves `files` in `folder`, removes the `stale` ones, and leaves all others alone.
///
/// A symbolic link is replaced and not written through, since in a Hub cache it points to a shared blob.
pub fn save_together(folder: &Path, files: &[(String, Vec<u8>)], stale: &[&str]) -> Result<()> {
    fs::create_dir_all(folder).map_err(Error::io(folder))?;
    let _turn = Turn::wait(folder);
    move_committed(folder)?;

    let create_stage = || Ok(((), tempfile::Builder::new().prefix(HIDDEN).tempdir_in(folder)?.keep()));
    let ((), stage) = Unfinished::new(create_stage).map_err(Error::io(folder))?;
    for (name, bytes) in files {
        let target = folder.join(name);
        if target.is_dir() {
            return Err(Error::in_file(target, "is a folder; move it away or save elsewhere"));
        }
        write_to_disk(&stage.path().join(name), bytes).map_err(Error::io(target))?;
    }
    sync_folder(stage.path());

    let _signals = hold_signals();
    fs::rename(stage.path(), folder.join(COMMITTED)).map_err(Error::io(folder))?;
    sync_folder(folder);
    move_committed(folder)?;
    for name in stale {
        // The user may have removed it already.
        let _ = fs::remove_file(folder.join(name));
    }
    sync_folder(folder);
    Ok(())
}

fn write_to_disk(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = File::create(path)?;
    file.write_all(bytes)?;
    file.sync_all()
}

fn move_committed(folder: &Path) -> Result<()> {
    let committed = folder.join(COMMITTED);
    let Ok(entries) = fs::read_dir(&committed) else { return Ok(()) };
    for entry in entries {
        let entry = entry.map_err(Error::io(&committed))?;
        let target = folder.join(entry.file_name());
        fs::rename(entry.path(), &target).map_err(Error::io(&target))?;
    }
    fs::remove_dir(&committed).map_err(Error::io(&committed))
}

/// Where the latest complete save keeps the file `name`.
pub fn saved_file(folder: &Path, name: &str) -> PathBuf {
    let committed = folder.join(COMMITTED).join(name);
    if committed.exists() { committed } else { folder.join(name) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_save_that_died_while_moving_is_read_whole_and_completed_later() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        fs::create_dir(folder.join(COMMITTED)).unwrap();
        for (name, text) in [("a", "new"), ("b", "old"), (".kintok-committed/b", "new")] {
            fs::write(folder.join(name), text).unwrap();
        }
        for name in ["a", "b"] {
            assert_eq!(fs::read_to_string(saved_file(folder, name)).unwrap(), "new");
        }
        save_together(folder, &[("c".into(), vec![])], &[]).unwrap();
        assert_eq!(fs::read_to_string(folder.join("b")).unwrap(), "new");
        assert_eq!(fs::read_dir(folder).unwrap().count(), 3);
    }

    #[test]
    fn saves_at_once_take_turns() {
        let folder = tempfile::tempdir().unwrap();
        std::thread::scope(|scope| {
            for writer in 0..8 {
                let (folder, files) =
                    (folder.path(), ["a", "b", "c"].map(|name| (name.into(), vec![writer])));
                scope.spawn(move || (0..10).for_each(|_| save_together(folder, &files, &[]).unwrap()));
            }
        });
        let [a, b, c] = ["a", "b", "c"].map(|name| fs::read(folder.path().join(name)).unwrap());
        assert!(a == b && b == c);
    }
}
