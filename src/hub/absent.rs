//! Stands in for the client when the feature `hub` is off. The cache still works.

use super::{Answer, Repo};
use crate::{Error, Progress, Result};

pub fn download(repo: &Repo, _file: &str, _progress: &Progress) -> Result<Answer> {
    Ok(Answer::Unreachable(Error::needs_feature(format!("downloading {}", repo.name), "hub")))
}

pub fn list(repo: &Repo) -> Result<Vec<String>> {
    Err(Error::needs_feature(format!("listing {}", repo.name), "hub"))
}
