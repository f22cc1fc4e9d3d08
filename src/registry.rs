//! Configuration in, aligner on a device out.
//!
//! Another crate adds a backend by implementing [`Backend`] under `#[typetag::serde(name = "...")]`.

use kintok_base::error::{Error, Result, fail};
use kintok_base::progress::Progress;
use serde::de::value::MapDeserializer;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::aligners::{AlignerConfig, Device, Precision};
use crate::traits::Aligner;

pub use crate::traits::Backend;

/// The backends behind cargo features: the name, and the feature that adds it.
const OPTIONAL: [(&str, &str); 4] =
    [("candle", "candle"), ("onnx", "onnx"), ("libtorch", "libtorch"), ("plugin", "plugins")];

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

/// The names of the backends in this program, for showing them. typetag gives them only when it rejects another.
fn registered() -> &'static [&'static str] {
    #[derive(Debug, thiserror::Error)]
    #[error("unknown backend")]
    struct Names(&'static [&'static str]);

    impl serde::de::Error for Names {
        fn custom<T>(_: T) -> Self {
            Self(&[])
        }

        fn unknown_variant(_: &str, expected: &'static [&'static str]) -> Self {
            Self(expected)
        }
    }
    <Box<dyn Backend>>::deserialize(MapDeserializer::<_, Names>::new([("backend", "")].into_iter()))
        .map_or_else(|names| names.0, |_| &[])
}

fn configure(name: &str, config: &AlignerConfig) -> Result<Box<dyn Backend>> {
    let mut fields = Map::from_iter([("backend".to_owned(), Value::from(name))]);
    fields.extend(config.backend_keys().into_iter().filter(|(key, _)| key != "backend"));
    serde_json::from_value(fields.into()).map_err(|error| why_not_configured(name, &error))
}

fn why_not_configured(name: &str, error: &serde_json::Error) -> Error {
    if registered().contains(&name) {
        return Error::Config(format!("the settings of the backend {name}: {error}"));
    }
    let present = format!("the backends present are {}", registered().join(", "));
    match OPTIONAL.iter().find(|(own, _)| *own == name) {
        Some((_, feature)) => {
            let missing = Error::needs_feature(format!("the backend {name}"), feature);
            Error::Unavailable(format!("{missing}; {present}"))
        }
        None => Error::Config(format!(
            "unknown backend {name:?}; {present}; add another with `plugin`, or by implementing kintok::registry::Backend"
        )),
    }
}

/// Every backend, those that are not compiled in too.
pub fn backends(config: &AlignerConfig) -> Vec<BackendInfo> {
    let absent = OPTIONAL.iter().map(|(name, _)| name).filter(|name| !registered().contains(name));
    let mut backends = Vec::new();
    for &name in registered().iter().chain(absent) {
        let devices = match configure(name, config) {
            // It is there, and only wants settings.
            Err(Error::Config(_)) => Ok(Vec::new()),
            configured => configured.map_err(anyhow::Error::from).and_then(|backend| backend.devices()),
        };
        let unavailable = devices.as_ref().err().map(|error| format!("{error:#}"));
        backends.push(BackendInfo { name, devices: devices.unwrap_or_default(), unavailable });
    }
    backends
}

/// The backend that the configuration implies, or else the fastest one that has the device.
fn choose(config: &AlignerConfig) -> &str {
    let model = config.model.as_deref().unwrap_or("");
    match config.backend.as_deref() {
        Some(name) if name != "auto" => return name,
        _ if config.plugin.is_some() => return "plugin",
        _ if model == "mock" => return "mock",
        _ if model.ends_with(".onnx") || config.needs_onnx() => return "onnx",
        _ if model.ends_with(".pt") => return "libtorch",
        _ => {}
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

/// kintok's own errors keep their kind. Any other gets the aligner's name.
fn named_error(cause: anyhow::Error, config: &AlignerConfig, backend: &str) -> Error {
    let name = config.model.as_deref().filter(|_| backend != "plugin").unwrap_or(backend);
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
