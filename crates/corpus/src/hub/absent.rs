//! Stands in for the client when the feature `hub` is off. The cache still works.

use std::path::PathBuf;

use kintok_base::error::{Error, Result};
use kintok_base::progress::Progress;

use super::Repo;

pub fn download(repo: &Repo, _file: &str, _progress: &Progress) -> Result<Option<PathBuf>> {
    Err(Error::needs_feature(format!("downloading {}", repo.name), "hub"))
}

pub fn list(repo: &Repo) -> Result<Vec<String>> {
    Err(Error::needs_feature(format!("listing {}", repo.name), "hub"))
}
