//! Aligners in dynamic libraries, behind a C interface.

pub mod abi;
#[cfg(feature = "plugins")]
mod host;

use std::path::PathBuf;

const PATH_VARIABLE: &str = "KINTOK_PLUGIN_PATH";

/// The libraries in the folders of `KINTOK_PLUGIN_PATH`, each with the name that `--plugin` takes.
pub fn installed() -> Vec<(String, PathBuf)> {
    let folders = std::env::var_os(PATH_VARIABLE).unwrap_or_default();
    let mut found = Vec::new();
    for folder in std::env::split_paths(&folders) {
        let mut paths: Vec<PathBuf> =
            folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
        paths.sort();
        found.extend(paths.into_iter().filter_map(|path| {
            let name = path.file_name()?.to_str()?.strip_suffix(std::env::consts::DLL_SUFFIX)?;
            Some((name.strip_prefix("lib").unwrap_or(name).to_owned(), path))
        }));
    }
    found
}
