//! The settings that say how links are found, and what they mean for a backend and for a linker.

use std::fmt;
use std::path::{Path, PathBuf};

use clap::Args;
use kintok_base::error::{Error, Result, fail};
use kintok_base::{files, settings};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{BackendOptions, DEFAULT_MODEL, Device, MockAligner, plugin};

const BUILT_IN: [&str; 5] = ["auto", "statistical", "candle", "onnx", "libtorch"];
const CLASSIC_LAYER: usize = 8;
const SOFTMAX_THRESHOLD: f32 = 1e-3;
/// Below this, being each other's best match is chance.
const COSINE_THRESHOLD: f32 = 0.15;

/// How two sentences' vectors become links.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum LinkRule {
    /// The softmax of the dot products passes the threshold in both directions.
    Softmax,
    /// Each is the other's closest by cosine, once its sentence's mean is taken off.
    Cosine,
    /// The cosines are the statistical aligner's prior, which adds the corpus's own words and word order.
    Joint,
}

/// How the statistical aligner's two directions become links, under the names that other aligners use.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Symmetrize {
    /// The words that chose each other.
    Intersect,
    /// Those, their neighbours that one side chose, and choices between two words without a link.
    GrowDiagFinalAnd,
    /// Every choice of either side.
    Union,
    /// Each word of the second sentence chooses at most one of the first.
    Forward,
    /// Each word of the first sentence chooses at most one of the second.
    Reverse,
}

/// The numbers that a model computes with.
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
    /// statistical, mock, or a neural model: a Hub name, a folder, an .onnx or a TorchScript .pt file; A,B joins two [default: statistical]
    #[arg(long = "aligner", value_name = "NAME")]
    pub model: Option<String>,
    /// What runs the model; `kintok backends` lists them [default: auto]
    #[arg(long)]
    pub backend: Option<String>,
    /// Load a plugin, by path or by name from KINTOK_PLUGIN_PATH
    #[arg(long, value_name = "PATH")]
    pub plugin: Option<String>,
    /// The layer whose vectors are compared [default: the model's best known one]
    #[arg(long)]
    pub layer: Option<usize>,
    /// How vectors become links [default: joint; a plugin that links stands alone]
    #[arg(long)]
    pub link_rule: Option<LinkRule>,
    /// How the two directions become links [default: where both are sure enough]
    #[arg(long, value_name = "METHOD")]
    pub symmetrize: Option<Symmetrize>,
    /// What a link's softmax or cosine must pass, under the rule of that name
    #[arg(long)]
    pub threshold: Option<f32>,
    /// The word pieces of one window; a longer sentence takes several [default: 512]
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
    /// The numbers that the model computes with [default: f32 on the CPU, f16 on a GPU]
    #[arg(long)]
    pub precision: Option<Precision>,
    /// `false` keeps `f32` on a GPU. It is grouptok's name for that.
    #[arg(skip)]
    pub fp16: Option<bool>,
    /// The ONNX Runtime library to load
    #[arg(long, value_name = "PATH")]
    pub onnx_runtime: Option<PathBuf>,
    /// Follows grouptok: its model, layer 8, and unknown pieces counted as real ones.
    #[arg(skip)]
    pub classic: bool,
    /// Any other keys, which are for a plugin or another crate's backend. In JSON they belong in an object
    /// called `options`, where they may have any name.
    #[command(flatten)]
    #[serde(flatten)]
    pub options: BackendOptions,
}

/// Which linker a configuration means.
pub(crate) enum Method {
    Statistical,
    /// One aligner's vectors alone.
    Vectors(Box<AlignerConfig>),
    /// The statistical aligner, with these models' vectors as its prior.
    Joint(Vec<AlignerConfig>),
}

/// What a built-in neural backend is told.
#[cfg_attr(not(feature = "neural"), expect(dead_code))]
pub(crate) struct ModelSettings {
    pub name: String,
    pub layer: Option<usize>,
    pub max_length: Option<usize>,
    pub device: Device,
    pub precision: Option<Precision>,
    pub default_precision: Precision,
    /// Whether unknown pieces, lone space marks and special tokens in the text count as real pieces.
    pub keeps_blank_pieces: bool,
}

/// What the linker over an aligner's vectors is told.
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

    /// Settles which linker is meant, and refuses the settings that it cannot honour.
    pub(crate) fn method(&self) -> Result<Method> {
        let is_named = [&self.model, &self.backend].iter().any(|name| name.as_deref() == Some("statistical"));
        if is_named || !(self.classic || self.names_one()) {
            self.refuse_for_statistical(&["layer", "threshold", "link_rule", "precision", "plugin"])?;
            if self.backend.as_deref().is_some_and(|name| !matches!(name, "auto" | "statistical")) {
                self.refuse_for_statistical(&["backend"])?;
            }
            self.refuse_options()?;
            return Ok(Method::Statistical);
        }

        let models = self.each_model();

        let is_mock = self.model.as_deref() == Some(MockAligner::NAME)
            || self.backend.as_deref() == Some(MockAligner::NAME);
        // A threshold is for the cosine rule, which is also what makes the mock's links foreseeable.
        let wants_cosine = is_mock || (self.has_own_options() && self.threshold.is_some());
        if self.is_joint(!wants_cosine || models.len() > 1)? {
            return Ok(Method::Joint(models));
        }
        if models.len() > 1 {
            fail!(
                Config,
                "several models are joined only by `link_rule` joint; name one, or remove `classic` and `link_rule`"
            );
        }
        Ok(Method::Vectors(Box::new(self.clone())))
    }

    /// Refuses any of these `settings` that is set, since only a model has a use for it.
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

    /// A configuration for each of the models that commas part.
    fn each_model(&self) -> Vec<Self> {
        match self.model.as_deref() {
            Some(names) if !Path::new(names).exists() => names
                .split(',')
                .map(|name| Self { model: Some(name.trim().to_owned()), ..self.clone() })
                .collect(),
            _ => vec![self.clone()],
        }
    }

    /// Whether vectors serve as the statistical aligner's prior, which they do `by_default` if nothing says.
    pub(crate) fn is_joint(&self, by_default: bool) -> Result<bool> {
        let is_joint = match self.link_rule {
            Some(rule) => rule == LinkRule::Joint,
            None => !self.classic && (by_default || self.symmetrize.is_some()),
        };
        if self.symmetrize.is_some() && !is_joint {
            fail!(
                Config,
                "`symmetrize` needs the statistical aligner or `link_rule` joint; remove `classic` and `link_rule`"
            );
        }
        if self.threshold.is_some() && is_joint {
            fail!(
                Config,
                "`threshold` does not apply to the joint rule; remove it, or set `link_rule` to softmax or cosine"
            );
        }
        Ok(is_joint)
    }

    /// Whether a plugin or another crate's backend runs the model.
    fn has_own_options(&self) -> bool {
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

    /// What reports call the model or plugin.
    pub(crate) fn name(&self) -> String {
        let plugin = self.plugin.as_deref().map(plugin::short_name);
        let backend = self.backend.clone().filter(|name| !BUILT_IN.contains(&name.as_str()));
        let name = plugin.or(self.model.clone()).or(backend).unwrap_or_else(|| DEFAULT_MODEL.into());
        self.layer.map_or(name.clone(), |layer| format!("{name} at layer {layer}"))
    }

    /// The settings that decide the links, without those that differ from one machine to the next.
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

    /// For backends that take no further keys, where one must be a typing mistake.
    fn refuse_options(&self) -> Result<()> {
        match self.options.flat().keys().next() {
            Some(key) => fail!(Config, "the aligner has no setting {key:?}; correct or remove it"),
            None => Ok(()),
        }
    }

    /// The one object that a backend is given: the keys that are set, and then its own options.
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

    /// The settings of a source that has `overrides`.
    pub(crate) fn with_overrides(&self, overrides: Option<&Map<String, Value>>) -> Result<Self> {
        let Some(overrides) = overrides else { return Ok(self.clone()) };
        // A model's settings would only be refused by the statistical aligner.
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
