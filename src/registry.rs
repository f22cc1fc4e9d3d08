//! Builds the aligner that a configuration describes, choosing its backend and device.
//!
//! Another crate adds a backend by implementing [`Backend`] under `#[typetag::serde(name = "...")]`.

use kintok_base::error::{Error, Result, fail};
use kintok_base::progress::Progress;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::aligners::{AlignerConfig, Device, Precision};
use crate::traits::Aligner;

pub use crate::traits::Backend;

/// A backend that comes with kintok.
struct BuiltIn {
    name: &'static str,
    /// The cargo feature that adds it.
    feature: &'static str,
    is_compiled_in: bool,
}

const BUILT_IN: [BuiltIn; 5] = [
    BuiltIn { name: "candle", feature: "candle", is_compiled_in: cfg!(feature = "candle") },
    BuiltIn { name: "libtorch", feature: "libtorch", is_compiled_in: cfg!(feature = "libtorch") },
    BuiltIn { name: "mock", feature: "train", is_compiled_in: true },
    BuiltIn { name: "onnx", feature: "onnx", is_compiled_in: cfg!(feature = "onnx") },
    BuiltIn { name: "plugin", feature: "plugins", is_compiled_in: cfg!(feature = "plugins") },
];

/// What is known of one backend on this machine.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct BackendInfo {
    /// What `--backend` takes.
    pub name: &'static str,
    /// Its devices, the best first.
    pub devices: Vec<Device>,
    /// Why it cannot be used, and the fix.
    pub unavailable: Option<String>,
}

fn configure(name: &str, config: &AlignerConfig) -> Result<Box<dyn Backend>> {
    let mut fields = Map::from_iter([("backend".to_owned(), Value::from(name))]);
    fields.extend(config.backend_keys().into_iter().filter(|(key, _)| key != "backend"));
    serde_json::from_value(fields.into()).map_err(|error| why_not_configured(name, &error))
}

fn why_not_configured(name: &str, error: &serde_json::Error) -> Error {
    match BUILT_IN.iter().find(|backend| backend.name == name) {
        Some(backend) if backend.is_compiled_in => {
            Error::Config(format!("the settings of the backend {name}: {error}"))
        }
        Some(backend) => Error::needs_feature(format!("the backend {name}"), backend.feature),
        // This is another crate's backend or a typing mistake. For the latter, serde's error lists all that exist.
        None => Error::Config(format!(
            "the backend {name}: {error}; add a backend with `plugin`, or by implementing kintok::registry::Backend"
        )),
    }
}

/// Every built-in backend. Those that are not compiled in come last.
pub fn backends(config: &AlignerConfig) -> Vec<BackendInfo> {
    let mut built_in = BUILT_IN;
    built_in.sort_by_key(|backend| !backend.is_compiled_in);
    let mut backends = Vec::new();
    for BuiltIn { name, .. } in built_in {
        let devices = match configure(name, config) {
            // The backend is present, and only lacks a required setting.
            Err(Error::Config(_)) => Ok(Vec::new()),
            configured => configured.map_err(anyhow::Error::from).and_then(|backend| backend.devices()),
        };
        let unavailable = devices.as_ref().err().map(|error| format!("{error:#}"));
        backends.push(BackendInfo { name, devices: devices.unwrap_or_default(), unavailable });
    }
    backends
}

/// The backend that `config` names or implies, if it does.
pub(crate) fn implied_backend(config: &AlignerConfig) -> Option<&str> {
    let model = config.model.as_deref().unwrap_or("");
    match config.backend.as_deref() {
        Some(name) if name != "auto" => Some(name),
        _ if config.plugin.is_some() => Some("plugin"),
        _ if ["mock", "statistical"].contains(&model) => Some(model),
        _ if model.ends_with(".onnx") || config.needs_onnx() => Some("onnx"),
        _ if model.ends_with(".pt") => Some("libtorch"),
        _ => None,
    }
}

/// The backend that `config` implies, or else the fastest one that has the device.
fn choose(config: &AlignerConfig) -> &str {
    if let Some(name) = implied_backend(config) {
        return name;
    }
    let mut first_present = None;
    for name in ["onnx", "candle", "libtorch"] {
        let Some(devices) = configure(name, config).ok().and_then(|backend| backend.devices().ok()) else {
            continue;
        };
        let has_wanted = match config.device.unwrap_or_default() {
            Device::Auto => devices.iter().any(|&device| device != Device::Cpu),
            asked => devices.contains(&asked),
        };
        if has_wanted {
            return name;
        }
        first_present.get_or_insert(name);
    }
    first_present.unwrap_or("candle")
}

/// The device to run on, of the `devices` that the backend `name` has.
fn choose_device(config: &AlignerConfig, name: &str, devices: &[Device]) -> Result<Option<Device>> {
    match config.device.unwrap_or_default() {
        _ if devices.is_empty() => Ok(config.device),
        Device::Auto if config.precision == Some(Precision::Int8) => Ok(Some(Device::Cpu)),
        Device::Auto => Ok(Some(devices[0])),
        asked if devices.contains(&asked) => Ok(Some(asked)),
        asked => {
            let present = Vec::from_iter(devices.iter().map(Device::to_string)).join(", ");
            fail!(
                Unavailable,
                "the device {asked} is not present: the backend {name} has {present}. Set `device` to cpu, or give it a GPU: \
                 `--features cuda` or `metal` for candle, the onnxruntime-gpu wheel for onnx"
            );
        }
    }
}

/// Passes kintok's own errors through, and wraps any other with the aligner's name.
fn named_error(cause: anyhow::Error, config: &AlignerConfig, backend: &str) -> Error {
    let name = if backend == "plugin" { backend } else { config.model.as_deref().unwrap_or(backend) };
    cause.downcast().unwrap_or_else(|cause| Error::Aligner { name: name.to_owned(), cause })
}

/// Loads the aligner that `config` describes.
pub fn build(config: &AlignerConfig, progress: &Progress) -> Result<Box<dyn Aligner>> {
    config.validate()?;
    let name = choose(config);
    let devices = configure(name, config)?.devices().map_err(|cause| named_error(cause, config, name))?;
    let placed = AlignerConfig { device: choose_device(config, name, &devices)?, ..config.clone() };
    let aligner =
        configure(name, &placed)?.build(progress).map_err(|cause| named_error(cause, config, name))?;
    progress.note(format!("aligner: {}", aligner.name()));
    Ok(aligner)
}
