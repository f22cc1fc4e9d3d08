//! Files from the Hugging Face Hub, kept in the cache that Python's `huggingface_hub` uses.
//!
//! One small client serves models and datasets, because both need what `hf-hub` leaves out: offline
//! mode, the system's certificates without OpenSSL, paging and a check for cut downloads.

#[cfg(feature = "hub")]
mod client;
#[cfg(not(feature = "hub"))]
#[path = "absent.rs"]
mod client;
#[cfg(feature = "hub")]
mod http;

use std::env;
use std::path::{Path, PathBuf};

use crate::error::fail;
use crate::{Error, Progress, Result, files, output};

/// Where a dataset's cache keeps its list of files, for use offline.
const LISTING_FILE: &str = "kintok-files.json";

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// A path from the environment. A leading `~` is the user's home, as in `huggingface_hub`.
fn path_variable(name: &str) -> Option<PathBuf> {
    let path = PathBuf::from(variable(name)?);
    Some(path.strip_prefix("~").map_or(path.clone(), |rest| user_home().join(rest)))
}

fn user_home() -> PathBuf {
    env::home_dir().unwrap_or_else(env::temp_dir)
}

/// The user's folder for caches.
pub(crate) fn user_cache() -> PathBuf {
    path_variable("XDG_CACHE_HOME").unwrap_or_else(|| user_home().join(".cache"))
}

fn home() -> PathBuf {
    path_variable("HF_HOME").unwrap_or_else(|| user_cache().join("huggingface"))
}

fn is_offline() -> bool {
    variable("HF_HUB_OFFLINE")
        .is_some_and(|value| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase()))
}

fn is_plain_name(part: &str) -> bool {
    !part.is_empty()
        && !part.starts_with('.')
        && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// What came of asking for a file. A server that fails is an error, and none of these.
enum Answer {
    File(PathBuf),
    Absent,
    Unreachable(Error),
}

/// A model or dataset on the Hub.
#[derive(Clone)]
pub(crate) struct Repo {
    name: String,
    is_dataset: bool,
}

impl Repo {
    fn new(name: &str, is_dataset: bool) -> Option<Self> {
        let is_valid = name.split('/').count() <= 2 && name.split('/').all(is_plain_name);
        is_valid.then(|| Self { name: name.to_owned(), is_dataset })
    }

    pub fn dataset(name: &str) -> Option<Self> {
        Self::new(name, true)
    }

    /// Datasets are read from the branch on which the Hub converts them to Parquet.
    fn revision(&self) -> &'static str {
        if self.is_dataset { "refs/convert/parquet" } else { "main" }
    }

    fn folder(&self) -> PathBuf {
        let cache = path_variable("HF_HUB_CACHE").unwrap_or_else(|| home().join("hub"));
        let kind = if self.is_dataset { "datasets" } else { "models" };
        cache.join(format!("{kind}--{}", self.name.replace('/', "--")))
    }

    fn reference(&self) -> PathBuf {
        self.folder().join("refs").join(self.revision())
    }

    /// The commit that the cache holds. Further files come from it too, so that they belong together.
    fn commit(&self) -> Option<String> {
        let commit = files::read_text(&self.reference()).ok()?.trim().to_owned();
        is_plain_name(&commit).then_some(commit)
    }

    fn cached(&self, part: &str, file: &str) -> Option<PathBuf> {
        Some(self.folder().join(part).join(self.commit()?).join(file)).filter(|path| path.is_file())
    }

    fn ask(&self, file: &str, progress: &Progress) -> Result<Answer> {
        if let Some(path) = self.cached("snapshots", file) {
            return Ok(Answer::File(path));
        }
        if self.cached(".no_exist", file).is_some() || (is_offline() && self.commit().is_some()) {
            return Ok(Answer::Absent);
        }
        self.require_network()?;
        client::download(self, file, progress)
    }

    /// The file's path in the cache, downloaded if need be, or `None` if the repository lacks it.
    pub fn file(&self, file: &str, progress: &Progress) -> Result<Option<PathBuf>> {
        match self.ask(file, progress)? {
            Answer::File(path) => Ok(Some(path)),
            Answer::Absent => Ok(None),
            Answer::Unreachable(error) => Err(error),
        }
    }

    /// The paths of all files, at the commit that they are read from.
    pub fn list(&self, progress: &Progress) -> Result<Vec<String>> {
        let listing = self.folder().join(LISTING_FILE);
        if let Some(commit) = self.commit().filter(|_| is_offline()) {
            return files::read_json(&listing).or_else(|_| {
                progress.warn(format!(
                    "{}: only the files in the cache are read, which may not be all",
                    self.name
                ));
                Ok(files::under(&self.folder().join("snapshots").join(commit)))
            });
        }
        self.require_network()?;
        let paths = client::list(self)?;
        // Only offline runs need it, so a read-only cache is no fault.
        let _ = output::write(&listing, files::to_json(&paths));
        Ok(paths)
    }

    fn require_network(&self) -> Result<()> {
        if is_offline() {
            fail!(
                Hub,
                "{} is not in the cache and HF_HUB_OFFLINE is set; unset it, or name a local path",
                self.name
            );
        }
        Ok(())
    }
}

/// A folder, or a model on the Hub.
#[derive(Clone)]
pub(crate) enum Location {
    Folder(PathBuf),
    Hub(Repo),
}

impl Location {
    pub fn find(name: &Path) -> Result<Self> {
        if name.is_dir() {
            return Ok(Self::Folder(name.to_owned()));
        }
        // A missing folder inside one that exists is a typing mistake, not a Hub name.
        let looks_local = name.exists() || name.parent().is_some_and(Path::is_dir);
        let repo = name.to_str().filter(|_| !looks_local).and_then(|name| Repo::new(name, false));
        repo.map(Self::Hub)
            .ok_or_else(|| Error::missing(name, "no such folder; give a folder, or a Hub name as OWNER/NAME"))
    }

    /// A file that is on this machine already.
    pub fn local(&self, file: &str) -> Option<PathBuf> {
        match self {
            Self::Folder(folder) => Some(output::saved_file(folder, file)).filter(|path| path.is_file()),
            Self::Hub(repo) => repo.cached("snapshots", file),
        }
    }

    /// The first of `names` that exists. Those on this machine go first, so a cached model needs no network.
    pub fn first_of(&self, names: &[&str], progress: &Progress) -> Result<Option<PathBuf>> {
        let local = names.iter().find_map(|name| self.local(name));
        match self {
            Self::Hub(repo) if local.is_none() => {
                names.iter().find_map(|name| repo.file(name, progress).transpose()).transpose()
            }
            _ => Ok(local),
        }
    }

    pub fn require(&self, names: &[&str], progress: &Progress) -> Result<PathBuf> {
        let missing =
            || Error::missing(self.to_string(), format!("has no {}; check the name", names.join(" or ")));
        self.first_of(names, progress)?.ok_or_else(missing)
    }

    /// A file that need not exist. Without a network, a model in the cache is taken as it is there.
    pub fn optional(&self, name: &str, progress: &Progress) -> Result<Option<PathBuf>> {
        let Self::Hub(repo) = self else { return Ok(self.local(name)) };
        match repo.ask(name, progress)? {
            Answer::File(path) => Ok(Some(path)),
            Answer::Absent => Ok(None),
            Answer::Unreachable(error) if repo.commit().is_none() => Err(error),
            Answer::Unreachable(_) => {
                progress.warn(format!(
                    "the Hub is out of reach, so {self} is loaded without {name}, which is not in the cache"
                ));
                Ok(None)
            }
        }
    }

    /// The content of an [`optional`](Self::optional) JSON file, or null.
    pub fn json(&self, name: &str, progress: &Progress) -> Result<serde_json::Value> {
        self.optional(name, progress)?.map_or(Ok(serde_json::Value::Null), |path| files::read_json(&path))
    }
}

impl std::fmt::Display for Location {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Folder(folder) => folder.display().fmt(formatter),
            Self::Hub(repo) => repo.name.fmt(formatter),
        }
    }
}
