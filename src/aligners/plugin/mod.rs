//! Aligners in dynamic libraries, behind a C interface.

pub mod abi;
#[cfg(feature = "plugins")]
mod encoding;
#[cfg(feature = "plugins")]
mod host;
#[cfg(feature = "plugins")]
mod linking;

use std::path::{Path, PathBuf};

use kintok_base::error::{Error, Result};

use super::AlignerConfig;
use crate::traits::PairLinker;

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
pub fn gives_links(config: &AlignerConfig) -> bool {
    cfg_select! {
        feature = "plugins" => config.plugin.as_deref().is_some_and(host::gives_links),
        _ => { _ = config; false }
    }
}

/// Starts such a plugin.
pub fn linker(config: &AlignerConfig) -> Result<Box<dyn PairLinker>> {
    cfg_select! {
        feature = "plugins" => {{
            let mut options = config.backend_keys();
            options.retain(|key, _| key != "plugin" && key != "backend");
            let plugin = host::Plugin::start(config.plugin.as_deref(), &options);
            let plugin = plugin.map_err(|cause| Error::Aligner { name: config.name(), cause })?;
            if plugin.grown.link.is_none() {
                return Err(Error::Config(format!("the {} gives vectors and no links", plugin.name())));
            }
            Ok(Box::new(linking::LinkingPlugin(plugin)))
        }}
        _ => Err(Error::needs_feature(config.name(), "plugins")),
    }
}
