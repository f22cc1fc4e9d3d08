//! Where the files of a tokenizer or a model come from.

use std::fmt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::error::{Error, Result};
use crate::{files, output};

/// A folder on this machine, or one that fetches its files when they are asked for.
pub trait Folder: fmt::Display + Send + Sync {
    /// The path of a file, if it is available without a download.
    fn local(&self, name: &str) -> Option<PathBuf>;

    /// The path of a file, downloaded if need be, or `None` if the folder certainly has no such file.
    fn optional(&self, name: &str) -> Result<Option<PathBuf>>;

    /// The paths of all its files, at any depth and in order. Hidden ones are left out.
    fn list(&self) -> Result<Vec<String>>;

    /// Whether asking for a file may download it.
    fn is_remote(&self) -> bool;

    /// The first of `names` that exists. Those on this machine go first, so a cached model needs no network.
    fn require(&self, names: &[&str]) -> Result<PathBuf> {
        if let Some(path) = names.iter().find_map(|name| self.local(name)) {
            return Ok(path);
        }
        for name in names {
            if let Some(path) = self.optional(name)? {
                return Ok(path);
            }
        }
        Err(Error::missing(self.to_string(), format!("has no {}; check the name", names.join(" or "))))
    }

    /// The content of an [`optional`](Self::optional) JSON file, or null.
    fn json(&self, name: &str) -> Result<Value> {
        self.optional(name)?.map_or(Ok(Value::Null), |path| files::read_json(&path))
    }
}

/// A folder on this machine.
pub struct LocalFolder(pub PathBuf);

impl LocalFolder {
    /// The folder `path`, or the one that holds the file `path`.
    pub fn at(path: &Path) -> Result<Self> {
        if !path.exists() {
            return Err(Error::missing(path, "no such folder; give a folder, or a Hub name as OWNER/NAME"));
        }
        Ok(Self(if path.is_dir() { path.to_owned() } else { path.with_file_name("") }))
    }
}

impl Folder for LocalFolder {
    fn local(&self, name: &str) -> Option<PathBuf> {
        Some(output::saved_file(&self.0, name)).filter(|path| path.is_file())
    }

    fn optional(&self, name: &str) -> Result<Option<PathBuf>> {
        Ok(self.local(name))
    }

    fn list(&self) -> Result<Vec<String>> {
        Ok(files::under(&self.0))
    }

    fn is_remote(&self) -> bool {
        false
    }
}

impl fmt::Display for LocalFolder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.display().fmt(formatter)
    }
}
