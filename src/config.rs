//! The settings of a training run.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::error::fail;
use crate::vocab::{Algorithm, Score};
use crate::{AlignerConfig, Error, GroupingConfig, Result};

const DEFAULT_SPECIAL_TOKENS: [&str; 3] = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"];

/// What to train. Start from [`Default`] and set the fields that differ.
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
            model_max_length: 131_072,
            tokenizer: None,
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
        }
    }

    /// Reads a JSON object. Fields that it lacks get the defaults of its algorithm.
    pub fn from_json(json: serde_json::Value) -> Result<Self> {
        let has_size = json.get("vocab_size").is_some();
        let mut config: Self =
            serde_json::from_value(json).map_err(|error| Error::Config(error.to_string()))?;
        if !has_size {
            config.vocab_size = Self::new(config.algorithm).vocab_size;
        }
        Ok(config)
    }

    /// The pad, bos and eos tokens of a new vocabulary.
    pub(crate) fn new_special_tokens(&self) -> Vec<String> {
        let defaults = if self.algorithm == Algorithm::Regex { &[][..] } else { &DEFAULT_SPECIAL_TOKENS };
        self.special_tokens
            .clone()
            .unwrap_or_else(|| defaults.iter().map(|&token| token.to_owned()).collect())
    }

    /// Checks all that can be checked without the corpus.
    pub fn validate(&self) -> Result<()> {
        self.check_reserved()?;
        self.check_options_apply()?;
        self.grouping.validate()?;
        self.aligner.validate()?;
        if self.split_digits.is_some_and(|digits| digits != 1 && digits != 3) {
            fail!(Config, "--split-digits must be 1 or 3");
        }
        if self.balance.is_some_and(|power| !(0.0..=1.0).contains(&power)) {
            fail!(Config, "--balance must be from 0 to 1; 0.3 is a common choice");
        }
        if self.max_piece_length.is_some_and(|length| !(1..=48).contains(&length)) {
            fail!(Config, "--max-piece-length must be from 1 to 48");
        }
        if self.sample == Some(0) || self.min_pair_count == Some(0) {
            fail!(Config, "--sample and --min-pair-count must be at least 1");
        }
        if self.links.is_some() && self.aligner.names_one() {
            fail!(Config, "--links takes the aligner's place; give only one of them");
        }
        if self.tokenizer.is_none() {
            crate::vocab::check_trainable(self)?;
        }
        Ok(())
    }

    fn check_reserved(&self) -> Result<()> {
        let special = self.new_special_tokens();
        if !matches!(special.len(), 0 | 3) {
            fail!(Config, "the special tokens must be three (pad, bos, eos) or none, not {}", special.len());
        }
        if special.iter().chain(&self.additional_tokens).chain(&self.unk_token).any(String::is_empty) {
            fail!(Config, "a reserved token is empty; remove it");
        }
        for (index, token) in self.additional_tokens.iter().enumerate() {
            if self.additional_tokens[..index].contains(token)
                || (special.contains(token) && self.tokenizer.is_none())
            {
                fail!(Config, "the token {token:?} is reserved twice; remove one");
            }
        }
        Ok(())
    }

    fn check_options_apply(&self) -> Result<()> {
        use Algorithm::*;
        let algorithm = self.algorithm;
        let is_auto = self.modifiers.as_deref() == Some("auto");
        let options = [
            ("--algorithm", algorithm != ByteBpe, true),
            (
                "--split-digits",
                self.split_digits.is_some(),
                matches!(algorithm, ByteBpe | Wordpiece | Unigram | SpBpe | SpUnigram),
            ),
            ("--balance", self.balance.is_some(), algorithm != Regex),
            ("--score", self.score.is_some(), algorithm == Wordpiece),
            (
                "--min-pair-count",
                self.min_pair_count.is_some(),
                !matches!(algorithm, Regex | Unigram | SpUnigram),
            ),
            (
                "--max-piece-length",
                self.max_piece_length.is_some(),
                matches!(algorithm, Unigram | SpBpe | SpUnigram),
            ),
            ("--pattern", self.pattern.is_some(), algorithm == Regex),
            ("--unk-token", self.unk_token.is_some(), algorithm == Regex),
            ("--modifiers", self.modifiers.is_some(), algorithm == Cobpe),
            ("--max-slots", self.max_slots.is_some(), algorithm == Cobpe),
            ("--max-values", self.max_values.is_some(), algorithm == Cobpe),
        ];
        for (option, _, applies) in options.into_iter().filter(|&(_, is_set, _)| is_set) {
            if self.tokenizer.is_some() {
                fail!(
                    Config,
                    "{option} does not apply with --tokenizer, which keeps its vocabulary; remove one"
                );
            }
            if !applies {
                fail!(Config, "{option} does not apply to the algorithm {algorithm}; remove it");
            }
        }
        if !is_auto && (self.max_slots.is_some() || self.max_values.is_some()) {
            fail!(Config, "--max-slots and --max-values apply only with --modifiers auto");
        }
        Ok(())
    }
}
