//! The door for aligners. The released, flat [`AlignerConfig`] comes in through several public functions and
//! through each source's overrides, and is resolved here into what a backend and a linker need.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{DEFAULT_MODEL, Device};
use crate::error::fail;
use crate::{Error, Result, files};

/// The key under which a plugin's options cannot be taken for kintok's own settings.
const OPTIONS_KEY: &str = "options";
const BUILT_IN: [&str; 5] = ["auto", "statistical", "candle", "onnx", "libtorch"];
const CLASSIC_LAYER: usize = 8;
const SOFTMAX_THRESHOLD: f32 = 1e-3;
/// Below this, being each other's best match is chance.
const COSINE_THRESHOLD: f32 = 0.15;

/// How two sentences' vectors become links.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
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
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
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
///
/// ```
/// use kintok::{AlignerConfig, Progress, registry};
///
/// let aligner = registry::build(&AlignerConfig::new("mock"), &Progress::default())?;
/// assert_eq!(aligner.encode(&["the king"])?.pieces(0).len(), 2);
/// # kintok::anyhow::Ok(())
/// ```
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct AlignerConfig {
    /// `statistical`, `mock`, or a model: a Hub name, a folder, an `.onnx` file or a TorchScript `.pt` file.
    /// Several models, with commas between, are joined.
    pub model: Option<String>,
    /// What runs the model. `auto`, the default, takes the fastest one present.
    pub backend: Option<String>,
    /// A plugin to load, by path or by name from `KINTOK_PLUGIN_PATH`.
    pub plugin: Option<String>,
    /// The layer whose vectors are compared. If unset, the model's best known one, else two thirds of its depth.
    pub layer: Option<usize>,
    /// How vectors become links. If unset: softmax where `classic` or `threshold` is set, else joint for a
    /// neural model, and cosine for the mock, a plugin or an aligner of your own.
    pub link_rule: Option<LinkRule>,
    /// If unset, two words are linked where both directions are sure enough.
    pub symmetrize: Option<Symmetrize>,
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
    /// Any other keys, which are for a plugin or another crate's backend. In JSON they belong in an object
    /// called `options`, where they may have any name.
    #[serde(flatten)]
    pub options: Map<String, Value>,
}

/// Where links come from.
pub(crate) enum Choice {
    Statistical,
    Vectors,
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

    /// Settings that the statistical aligner cannot honour are an error.
    pub(crate) fn choice(&self) -> Result<Choice> {
        let is_named = [&self.model, &self.backend].iter().any(|name| name.as_deref() == Some("statistical"));
        if !is_named && (self.classic || self.names_one()) {
            return self.choice_with_vectors();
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
        self.refuse_options()?;
        Ok(Choice::Statistical)
    }

    fn choice_with_vectors(&self) -> Result<Choice> {
        let model = self.model.as_deref().unwrap_or(DEFAULT_MODEL);
        let names =
            if Path::new(model).exists() { vec![model] } else { model.split(',').map(str::trim).collect() };
        let is_neural = model != "mock" && !self.has_own_options();
        if !self.is_joint(is_neural || names.len() > 1)? {
            if names.len() > 1 {
                fail!(
                    Config,
                    "several models are joined only by --link-rule joint; name one, or remove --classic, --threshold and --link-rule"
                );
            }
            return Ok(Choice::Vectors);
        }
        let models = names
            .into_iter()
            .map(|name| Self { model: self.model.as_ref().map(|_| name.to_owned()), ..self.clone() });
        Ok(Choice::Joint(models.collect()))
    }

    /// Whether vectors serve as the statistical aligner's prior, which they do `by_default` if nothing says.
    pub(crate) fn is_joint(&self, by_default: bool) -> Result<bool> {
        let is_softmax = self.classic || self.threshold.is_some();
        let is_joint = self
            .link_rule
            .map_or(!is_softmax && (by_default || self.symmetrize.is_some()), |rule| rule == LinkRule::Joint);
        if self.symmetrize.is_some() && !is_joint {
            fail!(
                Config,
                "--symmetrize needs the statistical aligner or --link-rule joint; remove --classic, --threshold and --link-rule"
            );
        }
        if self.threshold.is_some() && is_joint {
            fail!(Config, "--threshold does not apply to --link-rule joint; remove one");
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
        let is_softmax = self.classic || self.threshold.is_some();
        let rule = self.link_rule.unwrap_or(if is_softmax { LinkRule::Softmax } else { LinkRule::Cosine });
        let default_threshold = if rule == LinkRule::Softmax { SOFTMAX_THRESHOLD } else { COSINE_THRESHOLD };
        VectorSettings {
            rule,
            threshold: self.threshold.unwrap_or(default_threshold),
            keeps_spaces: self.classic,
            batch_size: self.batch_size,
            batch_tokens: self.batch_tokens,
        }
    }

    /// The settings that decide the links, without those that differ from one machine to the next.
    pub(crate) fn identity(&self) -> String {
        let [model, plugin] = [&self.model, &self.plugin]
            .map(|path| path.as_deref()?.rsplit('/').find(|part| !part.is_empty()));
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
        match self.flat_options().keys().next() {
            Some(key) => fail!(Config, "the aligner has no setting {key:?}; correct or remove it"),
            None => Ok(()),
        }
    }

    fn flat_options(&self) -> Map<String, Value> {
        let mut options = self.options.clone();
        if let Some(Value::Object(nested)) = self.options.get(OPTIONS_KEY) {
            options.shift_remove(OPTIONS_KEY);
            options.extend(nested.clone());
        }
        options
    }

    /// The one object that a backend is given: the keys that are set, and then its own options.
    pub(crate) fn backend_keys(&self) -> Map<String, Value> {
        let mut keys = Self { options: Map::new(), ..self.clone() }.to_json();
        keys.extend(self.flat_options());
        keys
    }

    /// Built-in backends have no options of their own, so there `--option` sets one of kintok's settings.
    pub(crate) fn with_options_applied(self) -> Result<Self> {
        if self.has_own_options() || !self.options.contains_key(OPTIONS_KEY) {
            Ok(self)
        } else {
            files::from_settings(self.backend_keys().into())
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

    /// The settings of a source that has `overrides`.
    pub(crate) fn with_overrides(&self, overrides: Option<&Map<String, Value>>) -> Result<Self> {
        let Some(overrides) = overrides else { return Ok(self.clone()) };
        // A model's settings would only be refused by the statistical aligner.
        let is_statistical = overrides.get("model").is_some_and(|model| model == "statistical");
        let mut fields = if is_statistical { Map::new() } else { self.to_json() };
        fields.extend(overrides.clone());
        let config = files::from_settings::<Self>(fields.into()).and_then(Self::with_options_applied);
        let mut config = config.map_err(|error| Error::Config(format!("a source's aligner: {error}")))?;
        config.classic |= self.classic;
        config.validate()?;
        Ok(config)
    }
}
