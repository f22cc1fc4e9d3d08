//! Reading and writing saved files so that a failure never leaves half of one.

use std::fs;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

use crate::{Error, Result};

/// Holds a finished save until its files have been moved into place.
const COMMITTED: &str = ".kintok-committed";

pub(crate) fn read_text(path: &Path) -> Result<String> {
    let bytes = fs::read(path).map_err(Error::io(path))?;
    let mut text = String::from_utf8(bytes).map_err(|_| damaged(path, "it is not UTF-8"))?;
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    Ok(text)
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_str(&read_text(path)?).map_err(|error| damaged(path, error))
}

pub(crate) fn damaged(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::in_file(path, format!("cannot be loaded ({cause}); restore the file or make it again"))
}

/// Refuses a file that a later kintok wrote.
pub(crate) fn check_version(version: u32, known: u32) -> Result<(), String> {
    if version > known {
        return Err(format!("it has format version {version} and this kintok reads {known}: upgrade kintok"));
    }
    Ok(())
}

pub(crate) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("kintok's types have string keys")
}

pub(crate) fn hash(bytes: impl AsRef<[u8]>) -> String {
    format!("{:032x}", xxhash_rust::xxh3::xxh3_128(bytes.as_ref()))
}

/// Changes when the file does, without reading it.
#[cfg(any(feature = "neural", feature = "plugins"))]
pub(crate) fn stamp(path: &Path) -> String {
    let metadata = fs::metadata(path).ok().map(|metadata| (metadata.len(), metadata.modified().ok()));
    format!("{:?} {metadata:?}", fs::canonicalize(path).ok())
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A file that takes its name only once it is complete.
pub(crate) struct AtomicFile {
    pub writer: BufWriter<NamedTempFile>,
    path: PathBuf,
}

impl AtomicFile {
    pub fn create(path: &Path) -> Result<Self> {
        if path.is_dir() {
            return Err(Error::in_file(path, "is a folder; name a file to write"));
        }
        fs::create_dir_all(parent(path)).map_err(Error::io(path))?;
        // Made like any other file, so that the user's umask decides who can read it.
        let open = |path: &Path| fs::File::create_new(path);
        let file = tempfile::Builder::new().prefix(".kintok-").make_in(parent(path), open);
        Ok(Self { writer: BufWriter::new(file.map_err(Error::io(path))?), path: path.to_owned() })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.writer.write_all(bytes).map_err(Error::io(&self.path))
    }

    pub fn commit(self) -> Result<()> {
        let file = self.writer.into_inner().map_err(|error| Error::io(&self.path)(error.into_error()))?;
        file.persist(&self.path).map(drop).map_err(|error| Error::io(&self.path)(error.error))
    }
}

pub(crate) fn write_atomic(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut file = AtomicFile::create(path)?;
    file.write(bytes.as_ref())?;
    file.commit()
}

/// Checks that files can be saved in `folder`, and leaves nothing behind.
pub(crate) fn check_writable(folder: &Path) -> Result<()> {
    let existing = folder.ancestors().find(|path| path.exists()).unwrap_or(Path::new("."));
    let probe = tempfile::Builder::new().prefix(".kintok-").tempdir_in(existing).map(drop);
    probe.map_err(|error| {
        Error::in_file(folder, format!("cannot be written ({}); choose another folder", error.kind()))
    })
}

/// Replaces several files of a folder as one step, and touches no other.
///
/// They are written to a hidden folder, and one rename commits them. If the process dies while they are
/// moved into place, [`saved_file`] still finds the whole new set and the next save completes the move.
pub(crate) fn save_together(folder: &Path, files: &[(String, Vec<u8>)]) -> Result<()> {
    fs::create_dir_all(folder).map_err(Error::io(folder))?;
    move_committed(folder)?;
    let stage = tempfile::Builder::new().prefix(".kintok-").tempdir_in(folder).map_err(Error::io(folder))?;
    for (name, bytes) in files {
        let target = folder.join(name);
        if target.is_dir() {
            return Err(Error::in_file(target, "is a folder; move it away or save elsewhere"));
        }
        let write = |mut file: fs::File| file.write_all(bytes).and_then(|()| file.sync_all());
        fs::File::create(stage.path().join(name)).and_then(write).map_err(Error::io(target))?;
    }
    fs::rename(stage.path(), folder.join(COMMITTED)).map_err(Error::io(folder))?;
    move_committed(folder)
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
pub(crate) fn saved_file(folder: &Path, name: &str) -> PathBuf {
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
        assert_eq!(["a", "b"].map(|name| read_text(&saved_file(folder, name)).unwrap()), ["new", "new"]);
        save_together(folder, &[("c".into(), vec![])]).unwrap();
        assert_eq!(read_text(&folder.join("b")).unwrap(), "new");
        assert_eq!(fs::read_dir(folder).unwrap().count(), 3);
    }
}
