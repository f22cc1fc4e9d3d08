//! The aligner's settings, and the subsets of them that a backend and a linker receive.

use std::fmt;
use std::path::{Path, PathBuf};

use clap::Args;
use kintok_base::error::{Error, Result, fail};
use kintok_base::{files, settings};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{BackendOptions, DEFAULT_MODEL, Device, plugin};

const BUILT_IN: [&str; 5] = ["auto", "statistical", "candle", "onnx", "libtorch"];
const CLASSIC_LAYER: usize = 8;
const SOFTMAX_THRESHOLD: f32 = 1e-3;
/// A mutual best match with a lower cosine than this is likely to be chance.
const COSINE_THRESHOLD: f32 = 0.15;

/// How two sentences' embeddings are turned into links.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum LinkRule {
    /// Link if the softmax over dot products exceeds the threshold in both directions.
    Softmax,
    /// Link mutual nearest neighbours by cosine, after subtracting each sentence's mean vector.
    Cosine,
    /// Use the cosines as a prior for the statistical aligner, which adds corpus statistics and word order.
    Joint,
}

/// The symmetrisation heuristic that combines the statistical aligner's two directions.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Symmetrize {
    /// The links that both directions have.
    Intersect,
    /// The intersection, plus neighbouring links of either direction and links between two unlinked words.
    GrowDiagFinalAnd,
    /// The links that either direction has.
    Union,
    /// Each word of the second sentence is linked to at most one of the first.
    Forward,
    /// Each word of the first sentence is linked to at most one of the second.
    Reverse,
}

/// The numeric precision that a model runs in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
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
///
/// ```
/// use kintok::{AlignerConfig, Progress, registry};
///
/// let aligner = registry::build(&AlignerConfig::new("mock"), &Progress::default())?;
/// assert_eq!(aligner.encode(&["the king"])?.pieces(0).len(), 2);
/// # kintok::anyhow::Ok(())
/// ```
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, Args)]
#[command(next_help_heading = "Aligner")]
#[serde(default)]
#[non_exhaustive]
pub struct AlignerConfig {
    /// statistical, mock, or a neural model: a Hub name, a folder, an .onnx or TorchScript .pt file; A,B combines
    /// two models [default: statistical]
    #[arg(long = "aligner", value_name = "NAME")]
    pub model: Option<String>,
    /// The runtime for the model; `kintok backends` lists them [default: auto]
    #[arg(long)]
    pub backend: Option<String>,
    /// Load a plugin, by path or by name from KINTOK_PLUGIN_PATH
    #[arg(long, value_name = "PATH")]
    pub plugin: Option<String>,
    /// The layer whose hidden states are compared [default: the best known layer for the model]
    #[arg(long)]
    pub layer: Option<usize>,
    /// How embeddings are turned into links [default: joint; a plugin's links are used as they are]
    #[arg(long)]
    pub link_rule: Option<LinkRule>,
    /// How the two alignment directions are combined [default: link where both are confident]
    #[arg(long, value_name = "METHOD")]
    pub symmetrize: Option<Symmetrize>,
    /// The lowest softmax probability or cosine of a link, for those two link rules
    #[arg(long)]
    pub threshold: Option<f32>,
    /// The model's window in tokens; a longer sentence is encoded in overlapping windows [default: 512]
    #[arg(long, value_name = "N")]
    pub max_length: Option<usize>,
    /// The most sentences in one batch
    #[arg(long, value_name = "N")]
    pub batch_size: Option<usize>,
    /// The most tokens in one batch
    #[arg(long, value_name = "N")]
    pub batch_tokens: Option<usize>,
    /// auto, cpu, cuda, cuda:N or metal [default: auto]
    #[arg(long)]
    pub device: Option<Device>,
    /// The numeric precision of the model [default: f32 on the CPU, f16 on a GPU]
    #[arg(long)]
    pub precision: Option<Precision>,
    /// `false` means `precision` f32 on a GPU. grouptok has a setting of this name.
    #[arg(skip)]
    pub fp16: Option<bool>,
    /// The ONNX Runtime library to load
    #[arg(long, value_name = "PATH")]
    pub onnx_runtime: Option<PathBuf>,
    /// Reproduces grouptok: its model, layer 8, and vectors for unknown pieces too.
    #[arg(skip)]
    pub classic: bool,
    /// Any other keys, which are for a plugin or another crate's backend. In JSON they belong in an object
    /// called `options`, where they may have any name.
    #[command(flatten)]
    #[serde(flatten)]
    pub options: BackendOptions,
}

/// The settings that a built-in neural backend receives.
#[cfg_attr(not(feature = "neural"), expect(dead_code))]
pub(crate) struct ModelSettings {
    pub name: String,
    pub layer: Option<usize>,
    pub max_length: Option<usize>,
    pub device: Device,
    pub precision: Option<Precision>,
    pub default_precision: Precision,
    /// Whether `[UNK]`, a lone `▁` and special tokens in the text get vectors like any other piece.
    pub keeps_blank_pieces: bool,
}

/// The settings that an [`EmbeddingLinker`](crate::linking::EmbeddingLinker) receives.
#[derive(Debug, Clone, Copy)]
pub(crate) struct VectorSettings {
    pub rule: LinkRule,
    pub threshold: f32,
    /// Whether a token's leading space counts as a part of it.
    pub keeps_spaces: bool,
    pub batch_size: Option<usize>,
    pub batch_tokens: Option<usize>,
}

impl AlignerConfig {
    /// The defaults for `model`.
    pub fn new(model: impl Into<String>) -> Self {
        Self { model: Some(model.into()), ..Self::default() }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        if self.threshold.is_some_and(|threshold| !(0.0..1.0).contains(&threshold)) {
            fail!(Config, "`threshold` must be at least 0 and below 1");
        }
        if self.batch_size == Some(0) || self.batch_tokens == Some(0) {
            fail!(Config, "`batch_size` and `batch_tokens` must be at least 1");
        }
        if self.max_length.is_some_and(|length| length < 4) {
            fail!(Config, "`max_length` must be at least 4");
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

    /// Fails if any of `settings` is set, since they apply only to a neural model.
    pub(crate) fn refuse_for_statistical(&self, settings: &[&str]) -> Result<()> {
        let set = self.to_json();
        if let Some(name) = settings.iter().find(|name| set.contains_key(**name)) {
            fail!(
                Config,
                "`{name}` does not apply to the statistical aligner; name a neural model with `aligner`, or remove it"
            );
        }
        Ok(())
    }

    /// One configuration for each of the comma-separated models.
    pub(crate) fn each_model(&self) -> Vec<Self> {
        match self.model.as_deref() {
            Some(names) if !Path::new(names).exists() => names
                .split(',')
                .map(|name| Self { model: Some(name.trim().to_owned()), ..self.clone() })
                .collect(),
            _ => vec![self.clone()],
        }
    }

    /// Whether a plugin or another crate's backend runs the model.
    pub(crate) fn is_external_backend(&self) -> bool {
        self.plugin.is_some() || self.backend.as_deref().is_some_and(|name| !BUILT_IN.contains(&name))
    }

    #[cfg_attr(not(feature = "neural"), expect(dead_code))]
    pub(crate) fn model_settings(&self) -> Result<ModelSettings> {
        self.refuse_options()?;
        let device = self.device.unwrap_or(Device::Cpu);
        let is_half = device != Device::Cpu && self.fp16 != Some(false);
        Ok(ModelSettings {
            name: self.model.clone().unwrap_or_else(|| DEFAULT_MODEL.into()),
            layer: self.layer.or(self.classic.then_some(CLASSIC_LAYER)),
            max_length: self.max_length,
            device,
            precision: self.precision,
            default_precision: if is_half { Precision::F16 } else { Precision::F32 },
            keeps_blank_pieces: self.classic,
        })
    }

    pub(crate) fn vector_settings(&self) -> VectorSettings {
        let rule = self.link_rule.unwrap_or(if self.classic { LinkRule::Softmax } else { LinkRule::Cosine });
        let default_threshold = if rule == LinkRule::Softmax { SOFTMAX_THRESHOLD } else { COSINE_THRESHOLD };
        VectorSettings {
            rule,
            threshold: self.threshold.unwrap_or(default_threshold),
            keeps_spaces: self.classic,
            batch_size: self.batch_size,
            batch_tokens: self.batch_tokens,
        }
    }

    /// The name of the model or plugin in reports and in saved aligners.
    pub(crate) fn name(&self) -> String {
        let plugin = self.plugin.as_deref().map(plugin::short_name);
        let backend = self.backend.clone().filter(|name| !BUILT_IN.contains(&name.as_str()));
        let name = plugin.or(self.model.clone()).or(backend).unwrap_or_else(|| DEFAULT_MODEL.into());
        self.layer.map_or(name.clone(), |layer| format!("{name} at layer {layer}"))
    }

    /// The settings that decide the links, leaving out paths and devices, which differ between machines.
    pub(crate) fn identity(&self) -> String {
        let [model, plugin] = [&self.model, &self.plugin]
            .map(|path| path.as_deref()?.rsplit(std::path::is_separator).find(|part| !part.is_empty()));
        let backend = self.backend.as_deref().filter(|name| !BUILT_IN.contains(name));
        let VectorSettings { rule, threshold, keeps_spaces, .. } = self.vector_settings();
        files::to_json(&(
            model,
            plugin,
            backend,
            self.layer,
            self.link_rule,
            self.symmetrize,
            rule,
            threshold,
            keeps_spaces,
        ))
    }

    /// Fails if there are extra options. The built-in backends take none, so any is a typing mistake.
    pub(crate) fn refuse_options(&self) -> Result<()> {
        match self.options.flat().keys().next() {
            Some(key) => fail!(Config, "the aligner has no setting {key:?}; correct or remove it"),
            None => Ok(()),
        }
    }

    /// The JSON object that a backend is configured from: the settings that are set, and then the extra options.
    pub(crate) fn backend_keys(&self) -> Map<String, Value> {
        let mut keys = Self { options: BackendOptions::default(), ..self.clone() }.to_json();
        keys.extend(self.options.flat());
        keys
    }

    /// The keys that are set.
    pub fn to_json(&self) -> Map<String, Value> {
        let mut fields = settings::fields(self);
        fields.retain(|key, value| !value.is_null() && (key != "classic" || self.classic));
        fields
    }

    /// These settings with one source's `overrides` applied.
    pub(crate) fn with_overrides(&self, overrides: Option<&Map<String, Value>>) -> Result<Self> {
        let Some(overrides) = overrides else { return Ok(self.clone()) };
        // The statistical aligner would refuse the run's model settings, so it does not inherit them.
        let is_statistical = overrides.get("model").is_some_and(|model| model == "statistical");
        let mut fields = if is_statistical { Map::new() } else { self.to_json() };
        fields.extend(overrides.clone());
        let config = settings::from_json::<Self>(fields.into());
        let mut config = config.map_err(|error| Error::Config(format!("a source's aligner: {error}")))?;
        config.classic |= self.classic;
        config.validate()?;
        Ok(config)
    }
}
