//! The door. Flags, `--config` files and Python's arguments all become a flat [`TokenizerConfig`], which is
//! resolved here, once, into a typed value for each stage. No stage sees it.

mod job;
mod resolve;
mod shortcuts;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use job::Job;

use crate::align::Words;
use crate::aligners::AlignerConfig;
use crate::grouping::GroupingConfig;
use crate::tokenizer::DEFAULT_MAX_LENGTH;
use crate::vocab::{Algorithm, NormalForm, Score};
use crate::{Result, files};

/// What to train. Start from [`Default`] and set the fields that differ.
///
/// ```
/// use kintok::{Algorithm, TokenizerConfig};
///
/// let mut config = TokenizerConfig::new(Algorithm::Unigram);
/// config.vocab_size = 16_000;
/// config.validate()?;
///
/// config.min_pair_count = Some(2);
/// assert!(config.validate().unwrap_err().to_string().contains("does not apply to the algorithm unigram"));
/// # Ok::<(), kintok::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TokenizerConfig {
    /// The kind of tokenizer.
    pub algorithm: Algorithm,
    /// Uses grouptok's split, aligner, scores and rule.
    pub classic: bool,
    /// The number of tokens, reserved ones included.
    pub vocab_size: usize,
    /// The pad, bos and eos tokens, or an empty list for none. If unset: `<|endoftext|>`, `<|im_start|>` and
    /// `<|im_end|>`; none for a regex tokenizer; and its own for an existing one.
    pub special_tokens: Option<Vec<String>>,
    /// More reserved tokens, which decoding keeps.
    pub additional_tokens: Vec<String>,
    /// A Jinja chat template for transformers.
    pub chat_template: Option<String>,
    /// The longest sequence, as told to transformers.
    pub model_max_length: u64,
    /// An existing tokenizer to group, as a folder or a Hub name. No vocabulary is then trained.
    pub tokenizer: Option<PathBuf>,
    /// Byte-level BPE: how text is split into words. `gpt2`, `cl100k`, `o200k`, `qwen`, `multilingual`, or a
    /// regular expression.
    pub pretokenizer: Option<String>,
    /// The form of Unicode that all text is brought into first.
    pub normalize: Option<NormalForm>,
    /// Byte-level BPE: gives each merge to the language that costs most.
    pub fair: bool,
    /// With `fair`: how much more than the cheapest a language may cost before it is served. 0 if unset.
    pub fair_slack: Option<f64>,
    /// Splits numbers into single digits (1), or into threes from the right (3).
    pub split_digits: Option<u8>,
    /// Weighs each language by its share of the text to this power, from 0 (all alike) to 1 (as they are).
    pub balance: Option<f64>,
    /// WordPiece: how pairs are ranked.
    pub score: Option<Score>,
    /// BPE and WordPiece: how often a pair must occur to be merged.
    pub min_pair_count: Option<u64>,
    /// Unigram and SentencePiece style: the characters of the longest piece; 16 if unset.
    pub max_piece_length: Option<usize>,
    /// Regex: what a token is.
    pub pattern: Option<String>,
    /// Regex: the token that stands for unknown chunks.
    pub unk_token: Option<String>,
    /// CoBPE: `auto`, presets such as `en,fr`, or a file; `en` if unset.
    pub modifiers: Option<String>,
    /// CoBPE with `auto`: the number of slots; 12 if unset.
    pub max_slots: Option<usize>,
    /// CoBPE with `auto`: the values for each language; 128 if unset.
    pub max_values: Option<usize>,
    /// How links become groups.
    pub grouping: GroupingConfig,
    /// How links are found.
    pub aligner: AlignerConfig,
    /// A file of Pharaoh word links to use in place of an aligner.
    pub links: Option<PathBuf>,
    /// Word lists that add evidence, each as `FILE` or `FILE:en,fr`.
    pub dictionary: Vec<String>,
    /// A list of token pairs that must share a group.
    pub always: Option<PathBuf>,
    /// A list of token pairs that must not.
    pub never: Option<PathBuf>,
    /// Links only this many rows, drawn at random. The vocabulary still sees all.
    pub sample: Option<u64>,
    /// The seed of that draw.
    pub seed: u64,
    /// How `align`, `lexicon` and `min_score` cut sentences into words; at white space if unset.
    pub words: Option<Words>,
    /// Drops the pairs that score less, from 0 to 1, before anything is learned from them.
    pub min_score: Option<f32>,
}

impl Default for TokenizerConfig {
    fn default() -> Self {
        Self::new(Algorithm::default())
    }
}

impl TokenizerConfig {
    /// The defaults for `algorithm`.
    pub fn new(algorithm: Algorithm) -> Self {
        Self {
            algorithm,
            classic: false,
            vocab_size: if algorithm == Algorithm::Regex { 30_000 } else { 8192 },
            special_tokens: None,
            additional_tokens: Vec::new(),
            chat_template: None,
            model_max_length: DEFAULT_MAX_LENGTH,
            tokenizer: None,
            pretokenizer: None,
            normalize: None,
            fair: false,
            fair_slack: None,
            split_digits: None,
            balance: None,
            score: None,
            min_pair_count: None,
            max_piece_length: None,
            pattern: None,
            unk_token: None,
            modifiers: None,
            max_slots: None,
            max_values: None,
            grouping: GroupingConfig::default(),
            aligner: AlignerConfig::default(),
            links: None,
            dictionary: Vec::new(),
            always: None,
            never: None,
            sample: None,
            seed: 0,
            words: None,
            min_score: None,
        }
    }

    /// Reads a JSON object. Fields that it lacks get the defaults of its algorithm.
    pub fn from_json(json: serde_json::Value) -> Result<Self> {
        let has_size = json.get("vocab_size").is_some();
        let mut config: Self = files::from_settings(json)?;
        if !has_size {
            config.vocab_size = Self::new(config.algorithm).vocab_size;
        }
        Ok(config)
    }

    /// Checks all that can be checked without the corpus.
    pub fn validate(&self) -> Result<()> {
        self.resolve().map(drop)
    }
}
