//! Configuration in, aligner on a device out.
//!
//! Another crate adds a backend by implementing [`Backend`] under `#[typetag::serde(name = "...")]`.

use serde::de::value::MapDeserializer;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::aligners::{Device, Precision};
use crate::error::fail;
use crate::{Aligner, AlignerConfig, Error, Progress, Result};

/// The backends behind cargo features: the name, and the feature that adds it.
const OPTIONAL: [(&str, &str); 4] =
    [("candle", "candle"), ("onnx", "onnx"), ("libtorch", "libtorch"), ("plugin", "plugins")];

/// A backend's configuration. It is deserialised from the keys of an [`AlignerConfig`] that are set.
#[typetag::serde(tag = "backend")]
pub trait Backend: Send + Sync {
    /// Loads the aligner.
    fn build(&self, progress: &Progress) -> anyhow::Result<Box<dyn Aligner>>;

    /// The devices present, the best first, or why the backend cannot run here and the fix. An empty list
    /// leaves the choice of device to [`build`](Self::build).
    fn devices(&self) -> anyhow::Result<Vec<Device>> {
        Ok(Vec::new())
    }
}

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

/// The names of the backends in this program. typetag gives them only when it rejects another.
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
    if !registered().contains(&name) {
        let present = format!("the backends present are {}", registered().join(", "));
        match OPTIONAL.iter().find(|(own, _)| *own == name) {
            Some((_, feature)) => fail!(
                Unavailable,
                "{}; {present}",
                Error::needs_feature(format!("the backend {name}"), feature)
            ),
            None => fail!(
                Config,
                "unknown backend {name:?}; {present}; add another with --plugin, or by implementing kintok::registry::Backend"
            ),
        }
    }
    let mut fields = Map::from_iter([("backend".to_owned(), Value::from(name))]);
    fields.extend(config.to_json().into_iter().filter(|(key, _)| key != "backend"));
    serde_json::from_value(fields.into())
        .map_err(|error| Error::Config(format!("the settings of the backend {name}: {error}")))
}

/// Every backend, those that are not compiled in too.
pub fn backends(config: &AlignerConfig) -> Vec<BackendInfo> {
    let absent = OPTIONAL.iter().map(|(name, _)| name).filter(|name| !registered().contains(name));
    let describe = |&name: &&'static str| {
        let devices = match configure(name, config) {
            // It is there, and only wants settings.
            Err(Error::Config(_)) => Ok(Vec::new()),
            configured => configured.map_err(anyhow::Error::from).and_then(|backend| backend.devices()),
        };
        BackendInfo {
            name,
            unavailable: devices.as_ref().err().map(|error| format!("{error:#}")),
            devices: devices.unwrap_or_default(),
        }
    };
    registered().iter().chain(absent).map(describe).collect()
}

/// The backend that the configuration implies, or else the fastest one that has the device.
fn choose(config: &AlignerConfig) -> Result<&str> {
    let model = config.model.as_deref().unwrap_or("");
    match config.backend.as_deref() {
        Some(name) if name != "auto" => return Ok(name),
        _ if config.plugin.is_some() => return Ok("plugin"),
        _ if model == "mock" => return Ok("mock"),
        _ if model.ends_with(".onnx") || config.needs_onnx() => return Ok("onnx"),
        _ if model.ends_with(".pt") => return Ok("libtorch"),
        _ => {}
    }
    let with_devices = |name: &'static str| Some((name, configure(name, config).ok()?.devices().ok()?));
    let present: Vec<_> = ["onnx", "candle", "libtorch"].into_iter().filter_map(with_devices).collect();
    let is_wanted = |&device: &Device| {
        config
            .device
            .filter(|&asked| asked != Device::Auto)
            .map_or(device != Device::Cpu, |asked| asked == device)
    };
    let best = present.iter().find(|(_, devices)| devices.iter().any(is_wanted)).or(present.first());
    Ok(best.map_or("candle", |(name, _)| name))
}

/// Loads the aligner that `config` describes.
pub fn build(config: &AlignerConfig, progress: &Progress) -> Result<Box<dyn Aligner>> {
    config.validate()?;
    let name = choose(config)?;
    let own_error = |cause: anyhow::Error| match cause.downcast() {
        Ok(error) => error,
        Err(cause) => Error::Aligner {
            name: config.model.clone().filter(|_| name != "plugin").unwrap_or_else(|| name.to_owned()),
            cause,
        },
    };
    let devices = configure(name, config)?.devices().map_err(own_error)?;
    let mut config = config.clone();
    match config.device.unwrap_or_default() {
        _ if devices.is_empty() => {}
        Device::Auto if config.precision == Some(Precision::Int8) => config.device = Some(Device::Cpu),
        Device::Auto => config.device = Some(devices[0]),
        asked if devices.contains(&asked) => {}
        asked => {
            let present = Vec::from_iter(devices.iter().map(Device::to_string)).join(", ");
            fail!(
                Unavailable,
                "the device {asked} is not present: the backend {name} has {present}. Use --device cpu, or give it a GPU: \
                 `--features cuda` or `metal` for candle, the onnxruntime-gpu wheel for onnx"
            );
        }
    }
    let aligner = configure(name, &config)?.build(progress).map_err(own_error)?;
    progress.note(format!("aligner: {}", aligner.name()));
    Ok(aligner)
}
