//! Reading the files that kintok and its peers save. Writing them is [`crate::output`]'s job.

use std::fs;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use walkdir::{DirEntry, WalkDir};

use crate::error::{Error, Result};

/// Reads a whole file as UTF-8, or in the encoding that its byte-order mark gives.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = fs::read(path).map_err(Error::io(path))?;
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        return Err(damaged(path, format!("it is not {}", encoding.name())));
    }
    Ok(text.into_owned())
}

/// A whole JSON file.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_str(&read_text(path)?).map_err(|error| damaged(path, error))
}

/// Reads one of kintok's own formats, of which this build knows the versions up to `known`.
pub fn read_versioned<T: DeserializeOwned>(path: &Path, known: u32) -> Result<T> {
    let json = read_text(path)?;
    check_version_of(&json, known).map_err(|cause| Error::in_file(path, cause))?;
    serde_json::from_str(&json).map_err(|error| damaged(path, error))
}

/// Parses only the format version and checks it, because a later format may have any shape.
pub fn check_version_of(json: &str, known: u32) -> Result<(), String> {
    #[derive(Deserialize)]
    struct Versioned {
        format_version: u32,
    }
    match serde_json::from_str(json) {
        Ok(Versioned { format_version }) => check_version(format_version, known),
        Err(_) => Ok(()),
    }
}

/// Refuses a `version` that is later than the `known` one.
pub fn check_version(version: u32, known: u32) -> Result<(), String> {
    if version > known {
        return Err(format!("it has format version {version} and needs a newer kintok; upgrade kintok"));
    }
    Ok(())
}

/// The error for a saved file that cannot be parsed or is inconsistent.
pub fn damaged(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::in_file(path, format!("cannot be loaded ({cause}); restore the file or make it again"))
}

/// Serialises `value` as compact JSON.
pub fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("kintok's types have string keys")
}

/// XXH3-128, in hexadecimal.
pub fn hash(bytes: impl AsRef<[u8]>) -> String {
    format!("{:032x}", xxhash_rust::xxh3::xxh3_128(bytes.as_ref()))
}

/// A fingerprint of a file's metadata, which changes when the file does.
pub fn stamp(path: &Path) -> String {
    let metadata = fs::metadata(path).ok().map(|metadata| (metadata.len(), metadata.modified().ok()));
    format!("{:?} {metadata:?}", fs::canonicalize(path).ok())
}

/// The files at any depth under `folder`, relative to it and in order of name. Hidden ones are left out.
pub fn under(folder: &Path) -> Vec<String> {
    let is_shown = |entry: &DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
    let entries = WalkDir::new(folder).min_depth(1).follow_links(true).into_iter().filter_entry(is_shown);
    let mut names = Vec::new();
    for entry in entries.flatten().filter(|entry| entry.file_type().is_file()) {
        let parts = entry.path().strip_prefix(folder).into_iter().flatten();
        names.push(Vec::from_iter(parts.map(|part| part.to_string_lossy())).join("/"));
    }
    names.sort();
    names
}
