//! The options of training. Each part is declared beside the code that follows it, and joined here.

use std::path::PathBuf;

use clap::Args;
use kintok_base::error::Result;
use kintok_base::settings;
use kintok_vocab::{Algorithm, Learner, Reserved, VocabOptions};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::aligners::{AlignerConfig, BackendOptions};
use crate::counting::{CountOptions, ListOptions};
use crate::grouping::GroupingConfig;
use crate::tokenizer::FolderOptions;

/// What to train. Start from [`Default`] and set the fields that differ.
///
/// ```
/// use kintok::{Algorithm, TokenizerConfig};
///
/// let mut config = TokenizerConfig::new(Algorithm::Unigram);
/// config.vocab_size = 16_000;
/// config.validate()?;
///
/// config.vocabulary.common.min_pair_count = Some(2);
/// assert!(config.validate().unwrap_err().to_string().contains("does not apply to the algorithm unigram"));
/// # Ok::<(), kintok::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Args)]
#[serde(default)]
#[non_exhaustive]
pub struct TokenizerConfig {
    /// The number of tokens, reserved ones included; a regex tokenizer's default is 30000
    #[arg(long, value_name = "N", default_value_t = Algorithm::default().default_size())]
    pub vocab_size: usize,
    /// Group this existing tokenizer instead of training one; its ids stay, and any link counts that it has are
    /// added to
    #[arg(long, value_name = "NAME_OR_FOLDER", conflicts_with = "vocab_size")]
    pub tokenizer: Option<PathBuf>,
    /// The reserved tokens, and the settings that are saved for transformers.
    #[command(flatten)]
    #[serde(flatten)]
    pub folder: FolderOptions,
    /// The algorithm and its settings.
    #[command(flatten)]
    #[serde(flatten)]
    pub vocabulary: VocabOptions,
    /// How links become groups.
    #[command(flatten)]
    pub grouping: GroupingConfig,
    /// How links are found and counted.
    #[command(flatten)]
    #[serde(flatten)]
    pub linking: CountOptions,
}

impl Default for TokenizerConfig {
    fn default() -> Self {
        Self::new(Algorithm::default())
    }
}

impl TokenizerConfig {
    /// The defaults for `algorithm`.
    pub fn new(algorithm: Algorithm) -> Self {
        let mut vocabulary = VocabOptions::default();
        vocabulary.algorithm = algorithm;
        Self {
            vocab_size: algorithm.default_size(),
            tokenizer: None,
            folder: FolderOptions::default(),
            vocabulary,
            grouping: GroupingConfig::default(),
            linking: CountOptions::default(),
        }
    }

    /// Reads a JSON object, whose keys are the flags of `kintok train`. It gets the defaults of its algorithm.
    pub fn from_json(json: Value) -> Result<Self> {
        let fields: Map<String, Value> = settings::from_json(json)?;
        let has_size = fields.contains_key("vocab_size");
        let mut config: Self = settings::from_fields(fields)?;
        if !has_size {
            config.vocab_size = config.vocabulary.algorithm.default_size();
        }
        Ok(config)
    }

    /// Checks all that can be checked without the corpus.
    pub fn validate(&self) -> Result<()> {
        self.grouping.validate()?;
        self.linking.validate()?;
        if self.tokenizer.is_some() {
            return settings::refuse_changed(
                &self.vocabulary,
                "with `tokenizer`, which keeps its vocabulary",
            );
        }
        self.learner().map(drop)
    }

    /// Refuses the linking settings, which have no effect in a run without pairs.
    pub(super) fn refuse_linking(&self) -> Result<()> {
        // These two are allowed: `classic` also chooses the pre-tokenizer, and word lists can form groups.
        let linking = CountOptions { classic: false, lists: ListOptions::default(), ..self.linking.clone() };
        let when = "without `pairs`, since nothing is linked";
        settings::refuse_changed(&AlignerConfig { model: None, ..linking.aligner.clone() }, when)?;
        settings::refuse_changed(&linking, when)
    }

    pub(super) fn reserved(&self) -> Result<Reserved> {
        Reserved::new(
            self.vocabulary.algorithm,
            self.folder.special_tokens.as_deref(),
            &self.folder.additional_tokens,
        )
    }

    pub(super) fn learner(&self) -> Result<Learner> {
        let mut options = self.vocabulary.clone();
        if self.linking.classic {
            options = options.classic();
        }
        Learner::new(&options, self.vocab_size, self.reserved()?)
    }

    /// The settings that are set, as they are saved with the tokenizer.
    pub(super) fn record(&self) -> Value {
        // A plugin's options may hold secrets.
        let aligner = AlignerConfig { options: BackendOptions::default(), ..self.linking.aligner.clone() };
        let mut record = settings::fields(self);
        record.insert("aligner".into(), aligner.to_json().into());
        record.retain(|_, value| !value.is_null());
        record.into()
    }
}
