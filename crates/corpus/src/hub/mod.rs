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

use kintok_base::error::{Error, Result};
use kintok_base::folder::{Folder, LocalFolder};
use kintok_base::progress::Progress;
use kintok_base::{files, output};

/// Where a repository's cache keeps its list of files, for use offline.
const LISTING_FILE: &str = "kintok-files.json";

/// A folder with an empty marker for each file that the server did not have when it was last asked.
const LACKED_FOLDER: &str = "kintok-lacked";

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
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
pub fn user_cache() -> PathBuf {
    path_variable("XDG_CACHE_HOME").unwrap_or_else(|| user_home().join(".cache"))
}

fn home() -> PathBuf {
    path_variable("HF_HOME").unwrap_or_else(|| user_cache().join("huggingface"))
}

fn is_set(name: &str) -> bool {
    variable(name).is_some_and(|value| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase()))
}

fn is_offline() -> bool {
    is_set("HF_HUB_OFFLINE") || is_set("TRANSFORMERS_OFFLINE")
}

fn is_plain_name(part: &str) -> bool {
    !part.is_empty()
        && !part.starts_with('.')
        && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// A model or dataset on the Hub.
#[derive(Clone)]
pub(crate) struct Repo {
    name: String,
    is_dataset: bool,
    /// A branch, a tag or a commit.
    revision: String,
}

impl Repo {
    /// A model may be named as `OWNER/NAME@REVISION`.
    fn new(name: &str, is_dataset: bool) -> Option<Self> {
        // Datasets are read from the branch on which the Hub converts them to Parquet.
        let (name, revision) = if is_dataset {
            (name, "refs/convert/parquet")
        } else {
            name.split_once('@').unwrap_or((name, "main"))
        };
        let is_valid =
            name.split('/').count() <= 2 && name.split('/').chain(revision.split('/')).all(is_plain_name);
        is_valid.then(|| Self { name: name.to_owned(), is_dataset, revision: revision.to_owned() })
    }

    pub fn dataset(name: &str) -> Option<Self> {
        Self::new(name, true)
    }

    fn folder(&self) -> PathBuf {
        let cache = path_variable("HF_HUB_CACHE").unwrap_or_else(|| home().join("hub"));
        let kind = if self.is_dataset { "datasets" } else { "models" };
        cache.join(format!("{kind}--{}", self.name.replace('/', "--")))
    }

    fn reference(&self) -> PathBuf {
        self.folder().join("refs").join(&self.revision)
    }

    /// The commit that the cache holds. Further files come from it too, so that they belong together.
    fn commit(&self) -> Option<String> {
        if self.revision.len() == 40 && self.revision.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            return Some(self.revision.clone());
        }
        let commit = files::read_text(&self.reference()).ok()?.trim().to_owned();
        is_plain_name(&commit).then_some(commit)
    }

    fn cached(&self, part: &str, file: &str) -> Option<PathBuf> {
        Some(self.folder().join(part).join(self.commit()?).join(file)).filter(|path| path.is_file())
    }

    /// The file's path in the cache, downloaded if need be, or `None` if the repository lacks it. An unreachable
    /// server is an error, since continuing without the file could lose a chat template or the groups.
    pub fn file(&self, file: &str, progress: &Progress) -> Result<Option<PathBuf>> {
        if let Some(path) = self.cached("snapshots", file) {
            return Ok(Some(path));
        }
        let is_unlisted =
            || self.listed_by_python().is_some_and(|paths| paths.iter().all(|path| path != file));
        if self.cached(".no_exist", file).is_some() || is_unlisted() {
            return Ok(None);
        }
        let answer =
            if is_offline() { Err(self.not_cached(file)) } else { client::download(self, file, progress) };
        // A mirror does not say at which commit a file is missing, so its earlier answer is used only when
        // offline.
        let mark = self.folder().join(LACKED_FOLDER).join(file);
        match answer {
            Ok(None) => _ = output::write(&mark, ""),
            Err(_) if mark.exists() => return Ok(None),
            _ => {}
        }
        answer
    }

    /// The paths of all files, as `huggingface_hub` records them when it downloads a snapshot.
    fn listed_by_python(&self) -> Option<Vec<String>> {
        let tree: serde_json::Value =
            files::read_json(&self.folder().join("trees").join(format!("{}.json", self.commit()?))).ok()?;
        let paths = tree["files"]
            .as_object()?
            .keys()
            .filter(|path| path.split(['/', '\\']).all(|part| !matches!(part, "" | "..")));
        Some(paths.cloned().collect())
    }

    /// The paths of all files, at the commit that they are read from.
    pub fn list(&self) -> Result<Vec<String>> {
        let commit = if self.is_dataset { None } else { self.commit() };
        let listing = self
            .folder()
            .join(commit.map_or(LISTING_FILE.into(), |commit| format!("{commit}.{LISTING_FILE}")));
        // A model stays at the commit that is cached, and so does its list.
        let is_settled = !self.is_dataset && self.commit().is_some() && listing.exists();
        if is_offline() || is_settled {
            return files::read_json(&listing)
                .ok()
                .or_else(|| self.listed_by_python())
                .ok_or_else(|| self.not_cached("the list of files"));
        }
        let paths = client::list(self)?;
        // Only offline runs need this list, so a read-only cache is not an error.
        let _ = output::write(&listing, files::to_json(&paths));
        Ok(paths)
    }

    fn not_cached(&self, what: &str) -> Error {
        let advice = "run once without it, or name a local path";
        Error::Hub(format!(
            "{}: {what} is not in the cache and HF_HUB_OFFLINE or TRANSFORMERS_OFFLINE is set; {advice}",
            self.name
        ))
    }
}

/// Resolves `name` to a folder: itself, the folder that contains that file, or the Hub model of that name.
pub fn find(name: &Path, progress: &Progress) -> Result<Box<dyn Folder>> {
    // A missing folder inside one that exists is a typing mistake, not a Hub name.
    let looks_local = name.exists() || name.parent().is_some_and(Path::is_dir);
    match name.to_str().and_then(|name| Repo::new(name, false)) {
        Some(repo) if !looks_local => Ok(Box::new(HubFolder { repo, progress: progress.clone() })),
        _ => Ok(Box::new(LocalFolder::at(name)?)),
    }
}

struct HubFolder {
    repo: Repo,
    progress: Progress,
}

impl Folder for HubFolder {
    fn local(&self, name: &str) -> Option<PathBuf> {
        self.repo.cached("snapshots", name)
    }

    fn optional(&self, name: &str) -> Result<Option<PathBuf>> {
        self.repo.file(name, &self.progress)
    }

    fn list(&self) -> Result<Vec<String>> {
        let mut paths = self.repo.list()?;
        paths.retain(|path| !path.split('/').any(|part| part.starts_with('.')));
        paths.sort();
        Ok(paths)
    }

    fn is_remote(&self) -> bool {
        true
    }
}

impl std::fmt::Display for HubFolder {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.repo.name.fmt(formatter)
    }
}
