use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::error::fail;
use crate::linking::LinkRule;
use crate::{Error, Result};

/// Where a model runs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
#[non_exhaustive]
pub enum Device {
    /// The best one present.
    #[default]
    Auto,
    /// The processor.
    Cpu,
    /// An NVIDIA GPU, by its number.
    Cuda(usize),
    /// An Apple GPU.
    Metal,
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match (text, text.strip_prefix("cuda:").map(str::parse)) {
            ("auto", _) => Self::Auto,
            ("cpu", _) => Self::Cpu,
            ("cuda", _) => Self::Cuda(0),
            ("metal" | "mps", _) => Self::Metal,
            (_, Some(Ok(number))) => Self::Cuda(number),
            _ => fail!(Config, "unknown device {text:?}; use auto, cpu, cuda, cuda:N or metal"),
        })
    }
}

impl fmt::Display for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cuda(number) => write!(formatter, "cuda:{number}"),
            other => formatter.write_str(&format!("{other:?}").to_lowercase()),
        }
    }
}

impl TryFrom<String> for Device {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Device> for String {
    fn from(device: Device) -> Self {
        device.to_string()
    }
}

/// The numbers that a model computes with.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Precision {
    /// 32-bit floats.
    F32,
    /// 16-bit floats, meant for GPUs.
    F16,
    /// 8-bit integers, on the CPU with the ONNX backend.
    Int8,
}

impl fmt::Display for Precision {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// How links are found. With nothing set, that is the statistical aligner.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct AlignerConfig {
    /// `statistical`, `mock`, or a model: a Hub name, a folder, an `.onnx` file or a TorchScript `.pt` file.
    pub model: Option<String>,
    /// What runs the model. `auto`, the default, takes the fastest one present.
    pub backend: Option<String>,
    /// A plugin to load, by path or by name from `KINTOK_PLUGIN_PATH`.
    pub plugin: Option<String>,
    /// The layer whose vectors are compared. If unset, the model's best known one, else two thirds of its depth.
    pub layer: Option<usize>,
    /// How vectors become links. If unset, softmax where `classic` or `threshold` is set, else cosine.
    pub link_rule: Option<LinkRule>,
    /// What a link's softmax or cosine must pass.
    pub threshold: Option<f32>,
    /// The word pieces of one window; 512 if unset. Longer sentences take several.
    pub max_length: Option<usize>,
    /// The most sentences in one batch.
    pub batch_size: Option<usize>,
    /// The most tokens in one batch.
    pub batch_tokens: Option<usize>,
    /// Where the model runs.
    pub device: Option<Device>,
    /// If unset, `f32` on the CPU and `f16` on a GPU.
    pub precision: Option<Precision>,
    /// `false` keeps `f32` on a GPU.
    pub fp16: Option<bool>,
    /// The ONNX Runtime library to load.
    pub onnx_runtime: Option<PathBuf>,
    /// Follows grouptok: its model, layer 8, and unknown pieces counted as real ones.
    pub classic: bool,
    /// Any other keys, which are for a plugin or another crate's backend.
    #[serde(flatten)]
    pub options: Map<String, Value>,
}

impl AlignerConfig {
    /// The defaults for `model`.
    pub fn new(model: impl Into<String>) -> Self {
        Self { model: Some(model.into()), ..Self::default() }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        if self.threshold.is_some_and(|threshold| !(0.0..1.0).contains(&threshold)) {
            fail!(Config, "--threshold must be at least 0 and below 1");
        }
        if self.batch_size == Some(0) || self.batch_tokens == Some(0) {
            fail!(Config, "--batch-size and --batch-tokens must be at least 1");
        }
        if self.max_length.is_some_and(|length| length < 4) {
            fail!(Config, "--max-length must be at least 4");
        }
        Ok(())
    }

    pub(crate) fn names_one(&self) -> bool {
        self.model.is_some() || self.backend.is_some() || self.plugin.is_some()
    }

    /// Whether a setting is given that only the ONNX backend has.
    pub(crate) fn needs_onnx(&self) -> bool {
        self.precision == Some(Precision::Int8) || self.onnx_runtime.is_some()
    }

    /// Whether the statistical aligner is meant. Settings that it cannot honour are an error.
    pub(crate) fn is_statistical(&self) -> Result<bool> {
        let is_named = [&self.model, &self.backend].iter().any(|name| name.as_deref() == Some("statistical"));
        if !is_named && (self.classic || self.names_one()) {
            return Ok(false);
        }
        let neural = [
            ("--layer", self.layer.is_some()),
            ("--threshold", self.threshold.is_some()),
            ("--link-rule", self.link_rule.is_some()),
            ("--precision", self.precision.is_some()),
            ("--plugin", self.plugin.is_some()),
            (
                "--backend",
                self.backend.as_deref().is_some_and(|name| !matches!(name, "auto" | "statistical")),
            ),
            ("this --device", !matches!(self.device, None | Some(Device::Auto | Device::Cpu))),
        ];
        if let Some((flag, _)) = neural.iter().find(|(_, is_set)| *is_set) {
            fail!(
                Config,
                "{flag} does not apply to the statistical aligner; name a neural model with --aligner, or remove it"
            );
        }
        self.refuse_options().map(|()| true)
    }

    /// For backends that take no further keys, where one must be a typing mistake.
    pub(crate) fn refuse_options(&self) -> Result<()> {
        match self.options.keys().next() {
            Some(key) => fail!(Config, "the aligner has no setting {key:?}; correct or remove it"),
            None => Ok(()),
        }
    }

    /// The keys that are set.
    pub fn to_json(&self) -> Map<String, Value> {
        let Value::Object(mut fields) = serde_json::json!(self) else {
            unreachable!("a struct is an object")
        };
        fields.retain(|key, value| !value.is_null() && (key != "classic" || self.classic));
        fields
    }

    pub(crate) fn with_overrides(&self, overrides: Option<&Map<String, Value>>) -> Result<Self> {
        let Some(overrides) = overrides else { return Ok(self.clone()) };
        let is_statistical = overrides.get("model").is_some_and(|model| model == "statistical");
        let mut fields = if is_statistical { Map::new() } else { self.to_json() };
        fields.extend(overrides.clone());
        let config: Self = serde_json::from_value(fields.into())
            .map_err(|error| Error::Config(format!("a source's aligner: {error}")))?;
        config.validate().map(|()| config)
    }
}
