//! What differs between BPE, Unigram and WordPiece when a vocabulary is extended.

use kintok_base::error::{Error, Result, fail};
use serde_json::{Value, json};
use tokenizers::Model as _;

use crate::algorithms::classic_bpe::forges_end;
use crate::file;
use crate::merging::{Merge, Merges};
use crate::notation::{CONTINUES, NEVER, SPACE_MARK};
use crate::tokenizer::{Tokenizer, Word, parse_with_crate};

#[derive(Clone, Copy, PartialEq)]
pub enum ModelType {
    Bpe,
    Unigram,
    WordPiece,
}

/// A whole vocabulary, to be written into a tokenizer's file.
pub struct Vocabulary {
    /// An id that the file leaves out has an empty token.
    pub tokens: Vec<String>,
    /// BPE: the merges, in order.
    pub merges: Vec<Merge>,
    /// Unigram: each token's log-probability.
    pub scores: Vec<f64>,
}

impl ModelType {
    pub fn of(tokenizer: &Tokenizer) -> Result<Self> {
        let model = tokenizer.file().model;
        match model.kind() {
            _ if tokenizer.merges().is_some() => Ok(Self::Bpe),
            "Unigram" => Ok(Self::Unigram),
            "WordPiece" if model.continuing_subword_prefix.as_deref() == Some(CONTINUES) => {
                Ok(Self::WordPiece)
            }
            _ => fail!(
                Config,
                "tokens can be added only to BPE, Unigram and WordPiece tokenizers, not to this kind"
            ),
        }
    }

    /// The token of one character, which WordPiece writes differently inside a word.
    pub fn character(self, character: char, starts_word: bool) -> String {
        let prefix = if self == Self::WordPiece && !starts_word { CONTINUES } else { "" };
        format!("{prefix}{character}")
    }

    /// The token that two adjacent tokens would form, or `None` if it is not allowed.
    pub fn join(self, left: &str, right: &str, end_of_word: Option<&str>) -> Option<String> {
        let right = if self == Self::WordPiece { right.strip_prefix(CONTINUES)? } else { right };
        let joined = [left, right].concat();
        let crosses_words = joined.trim_start_matches(SPACE_MARK).contains(SPACE_MARK);
        (!crosses_words && !end_of_word.is_some_and(|end| forges_end(left, right, end))).then_some(joined)
    }
}

impl Vocabulary {
    pub fn of(tokenizer: &Tokenizer) -> Self {
        let tokens: Vec<String> = tokenizer.0.tokens.iter().map(String::from).collect();
        let mut scores = tokenizer.scores().unwrap_or_default().to_vec();
        // Added tokens may have ids beyond the model's vocabulary. They are moved into it, so that new tokens can
        // follow them.
        scores.resize(tokens.len(), NEVER);
        Self {
            merges: tokenizer.file().model.merges(&tokenizer.0.tokens).unwrap_or_default(),
            tokens,
            scores,
        }
    }

    /// A copy of the tokenizer `like` with this vocabulary.
    pub fn write(&self, like: &Tokenizer, kind: ModelType) -> Result<Tokenizer> {
        Tokenizer::from_json(format!("{:#}", self.file_like(like, kind)))
    }

    /// The content of the `tokenizer.json` of `like`, with this vocabulary.
    pub fn file_like(&self, like: &Tokenizer, kind: ModelType) -> Value {
        let mut json: Value = serde_json::from_str(like.to_json()).expect("it was parsed when it was loaded");
        json["model"]["vocab"] = match kind {
            ModelType::Unigram => self.tokens.iter().zip(&self.scores).map(|piece| json!(piece)).collect(),
            ModelType::Bpe | ModelType::WordPiece => file::vocab_json(&self.tokens),
        };
        if let Some(merges) = json["model"]["merges"].as_array_mut() {
            let sides = self
                .merges
                .iter()
                .map(|merge| [merge.left, merge.right].map(|id| &*self.tokens[id as usize]));
            let in_pairs = merges.first().is_some_and(Value::is_array);
            *merges =
                sides.map(|sides| if in_pairs { json!(sides) } else { sides.join(" ").into() }).collect();
        }
        json
    }
}

/// Encodes single pre-tokens, without normalising or splitting them.
pub enum WordModel<'a> {
    Bpe { tokenizer: &'a Tokenizer, merges: &'a Merges, keeps_whole: bool },
    Other(Box<tokenizers::Tokenizer>),
}

impl<'a> WordModel<'a> {
    pub fn new(tokenizer: &'a Tokenizer, kind: ModelType) -> Result<Self> {
        if kind == ModelType::Bpe {
            let keeps_whole = tokenizer.file().model.ignore_merges;
            return Ok(Self::Bpe { tokenizer, merges: tokenizer.require_merges()?, keeps_whole });
        }
        let parsed =
            parse_with_crate(tokenizer.to_json()).map_err(|error| Error::Invalid(error.to_string()))?;
        Ok(Self::Other(Box::new(parsed)))
    }

    pub fn encode(&self, word: &str) -> Vec<u32> {
        match self {
            Self::Bpe { tokenizer, merges, keeps_whole } => {
                if *keeps_whole && let Some(id) = tokenizer.token_to_id(word) {
                    return vec![id];
                }
                let mut symbols = tokenizer.symbols(Word::Spelled(word));
                merges.apply(&mut symbols);
                symbols
            }
            // Encoding fails only on an unknown character when there is no unknown token. Such a word is ignored.
            Self::Other(parsed) => {
                parsed.get_model().tokenize(word).unwrap_or_default().iter().map(|token| token.id).collect()
            }
        }
    }
}
