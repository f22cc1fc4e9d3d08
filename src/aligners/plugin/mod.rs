//! Aligners in dynamic libraries, behind a C interface.

pub mod abi;
#[cfg(feature = "plugins")]
mod encoding;
#[cfg(feature = "plugins")]
mod host;
#[cfg(feature = "plugins")]
mod linking;

use std::path::{Path, PathBuf};

#[cfg(feature = "plugins")]
pub use linking::{gives_links, linker};

const PATH_VARIABLE: &str = "KINTOK_PLUGIN_PATH";
/// What a shared library's name ends with on Linux, macOS and Windows.
const SUFFIXES: [&str; 3] = [".so", ".dylib", ".dll"];

/// What a plugin is called on every system: `fast_align` for `libfast_align.so` and for `fast_align.dll`.
pub(super) fn short_name(path: &str) -> String {
    let name = Path::new(path).file_name().and_then(|name| name.to_str()).unwrap_or(path);
    let stem = SUFFIXES.iter().find_map(|suffix| name.strip_suffix(suffix));
    stem.map_or(name, |stem| stem.strip_prefix("lib").unwrap_or(stem)).replace('-', "_")
}

/// The libraries in the folders of `KINTOK_PLUGIN_PATH`, each with the name that `--plugin` takes.
pub fn installed() -> Vec<(String, PathBuf)> {
    let folders = std::env::var_os(PATH_VARIABLE).unwrap_or_default();
    let mut found = Vec::new();
    for folder in std::env::split_paths(&folders) {
        let mut paths: Vec<PathBuf> =
            folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
        paths.sort();
        found.extend(paths.into_iter().filter_map(|path| {
            let name = path.to_str().filter(|name| name.ends_with(std::env::consts::DLL_SUFFIX))?;
            Some((short_name(name), path))
        }));
    }
    found
}

/// Whether `config` names a plugin that gives links, and not vectors.
#[cfg(not(feature = "plugins"))]
pub fn gives_links(_config: &super::AlignerConfig) -> bool {
    false
}

/// Fails, since this build has no plugin support.
#[cfg(not(feature = "plugins"))]
pub fn linker(
    config: &super::AlignerConfig,
) -> kintok_base::error::Result<Box<dyn crate::traits::PairLinker>> {
    Err(kintok_base::error::Error::needs_feature(config.name(), "plugins"))
}
