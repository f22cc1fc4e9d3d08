//! [`RegexTokenizer`], which can be built, trained and saved without a corpus or a configuration.

use std::collections::BTreeMap;
use std::path::Path;

use indexmap::IndexSet;
use kintok_base::error::{Result, fail};
use kintok_base::{files, output};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::chunker::Chunker;
use crate::file::{self, AddedToken, Pipeline};
use crate::tokenizer::Tokenizer;

pub const PATTERN_FILE: &str = "regex_pattern.txt";
const VOCAB_FILE: &str = "vocab.txt";
const SPECIAL_FILE: &str = "special_tokens_map.json";

/// The reserved tokens of a [`RegexTokenizer`]. They get the first ids, in this order.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct SpecialTokens {
    /// The padding token.
    #[serde(rename = "pad_token", skip_serializing_if = "Option::is_none")]
    pub pad: Option<String>,
    /// The token that starts a sequence.
    #[serde(rename = "bos_token", skip_serializing_if = "Option::is_none")]
    pub bos: Option<String>,
    /// The token that ends a sequence.
    #[serde(rename = "eos_token", skip_serializing_if = "Option::is_none")]
    pub eos: Option<String>,
    /// The token for an unknown chunk. Without it, such chunks are dropped.
    #[serde(rename = "unk_token", skip_serializing_if = "Option::is_none")]
    pub unk: Option<String>,
    /// Any other reserved tokens.
    #[serde(rename = "additional_special_tokens", skip_serializing_if = "Vec::is_empty")]
    pub additional: Vec<String>,
}

impl SpecialTokens {
    fn all(&self) -> impl Iterator<Item = &String> {
        [&self.pad, &self.bos, &self.eos, &self.unk].into_iter().flatten().chain(&self.additional)
    }
}

/// Numbers the matches of a pattern in the order first seen. Text between matches is dropped.
///
/// ```
/// let mut tokenizer = kintok_vocab::RegexTokenizer::new(r"\w+")?;
/// tokenizer.train(["hello world"], 100)?;
/// assert_eq!(tokenizer.encode("world, hello!")?, [1, 0]);
/// # Ok::<(), kintok_base::error::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct RegexTokenizer {
    chunker: Chunker,
    vocab: IndexSet<String>,
    special: SpecialTokens,
}

impl RegexTokenizer {
    /// A tokenizer with an empty vocabulary. The pattern may use lookaround.
    pub fn new(pattern: &str) -> Result<Self> {
        Ok(Self {
            chunker: Chunker::new(pattern)?,
            vocab: IndexSet::new(),
            special: SpecialTokens::default(),
        })
    }

    /// Takes `tokens` as the vocabulary, in the order of their ids.
    pub fn with_vocab(mut self, tokens: impl IntoIterator<Item = impl Into<String>>) -> Result<Self> {
        self.vocab.clear();
        for token in tokens {
            let (first, is_new) = self.vocab.insert_full(token.into());
            if !is_new {
                fail!(Invalid, "the token {:?} is in the vocabulary twice", self.vocab[first]);
            }
        }
        let special = std::mem::take(&mut self.special);
        Ok(self.with_special_tokens(special))
    }

    /// Reserves tokens. Those that the vocabulary lacks are added to it.
    pub fn with_special_tokens(mut self, special: SpecialTokens) -> Self {
        self.vocab.extend(special.all().cloned());
        Self { special, ..self }
    }

    pub(crate) fn from_parts(chunker: Chunker, tokenizer: &Tokenizer) -> Self {
        let unk = tokenizer.unk_id().and_then(|id| tokenizer.id_to_token(id)).map(String::from);
        let additional = tokenizer
            .0
            .added
            .iter()
            .map(|token| token.content.clone())
            .filter(|token| Some(token) != unk.as_ref())
            .collect();
        Self {
            chunker,
            vocab: tokenizer.0.tokens.iter().map(String::from).collect(),
            special: SpecialTokens { unk, additional, ..SpecialTokens::default() },
        }
    }

    /// Replaces the vocabulary with the reserved tokens and the first chunks of `corpus`.
    pub fn train(
        &mut self,
        corpus: impl IntoIterator<Item = impl AsRef<str>>,
        vocab_size: usize,
    ) -> Result<()> {
        let mut trained = Self { vocab: self.special.all().cloned().collect(), ..self.clone() };
        if vocab_size < trained.vocab.len().max(1) {
            fail!(Config, "the vocabulary size must be at least {}", trained.vocab.len().max(1));
        }
        for text in corpus {
            trained.learn(text.as_ref(), vocab_size)?;
        }
        *self = trained;
        Ok(())
    }

    pub(crate) fn learn(&mut self, text: &str, vocab_size: usize) -> Result<()> {
        for chunk in self.chunker.chunks(text) {
            if self.vocab.len() >= vocab_size {
                break;
            }
            self.vocab.insert(text[chunk?].to_owned());
        }
        Ok(())
    }

    /// The id of each chunk.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let unk = self.special.unk.as_ref().and_then(|token| self.token_to_id(token));
        let mut ids = Vec::new();
        for span in self.chunker.chunks(text) {
            ids.extend(self.token_to_id(&text[span?]).or(unk));
        }
        Ok(ids)
    }

    /// The tokens of `ids`, with spaces between.
    pub fn decode(&self, ids: &[u32]) -> Result<String> {
        let mut tokens = Vec::new();
        for (position, &id) in ids.iter().enumerate() {
            let Some(token) = self.id_to_token(id) else {
                fail!(
                    OutOfRange,
                    "position {position}: the id {id} is out of range; there are {} tokens",
                    self.vocab.len()
                )
            };
            tokens.push(token);
        }
        Ok(tokens.join(" "))
    }

    /// The pattern.
    pub fn pattern(&self) -> &str {
        self.chunker.pattern()
    }

    /// The reserved tokens.
    pub fn special_tokens(&self) -> &SpecialTokens {
        &self.special
    }

    /// Each token's id.
    pub fn get_vocab(&self) -> BTreeMap<String, u32> {
        self.vocab.iter().cloned().zip(0..).collect()
    }

    /// A token's id.
    pub fn token_to_id(&self, token: &str) -> Option<u32> {
        self.vocab.get_index_of(token).map(|id| id as u32)
    }

    /// An id's token.
    pub fn id_to_token(&self, id: u32) -> Option<&str> {
        self.vocab.get_index(id as usize).map(String::as_str)
    }

    /// The number of tokens.
    pub fn vocab_size(&self) -> usize {
        self.vocab.len()
    }

    pub(crate) fn to_json(&self) -> String {
        let tokens: Vec<String> = self.vocab.iter().cloned().collect();
        let mut added = Vec::new();
        for (id, token) in
            (0..).zip(&tokens).filter(|(_, token)| self.special.all().any(|special| special == *token))
        {
            let is_special =
                !self.special.additional.contains(token) && self.special.unk.as_ref() != Some(token);
            added.push(AddedToken::new(id, token, is_special));
        }
        let pre_tokenizer = self.chunker.to_json();
        let model = json!({"type": "WordLevel", "vocab": file::vocab_json(&tokens), "unk_token": self.special.unk.as_deref().unwrap_or("")});
        Pipeline { pre_tokenizer, ..Pipeline::default() }.to_json(&added, &model)
    }

    pub(crate) fn text_files(&self) -> Vec<(String, Vec<u8>)> {
        let mut files = vec![
            (PATTERN_FILE.to_owned(), format!("{}\n", self.pattern()).into()),
            (VOCAB_FILE.to_owned(), self.vocab.iter().map(|token| to_line(token)).collect::<String>().into()),
        ];
        if self.special != SpecialTokens::default() {
            files.push((SPECIAL_FILE.to_owned(), files::to_json(&self.special).into()));
        }
        files
    }

    /// Writes `regex_pattern.txt`, `vocab.txt`, `tokenizer.json` and any special tokens into `folder`.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<()> {
        let mut saved = self.text_files();
        saved.push(("tokenizer.json".into(), self.to_json().into()));
        if self.special == SpecialTokens::default() && folder.as_ref().join(SPECIAL_FILE).exists() {
            saved.push((SPECIAL_FILE.to_owned(), b"{}".into()));
        }
        output::save_together(folder.as_ref(), &saved, &[])
    }

    /// Loads a folder that has `regex_pattern.txt`, given as itself or as any file in it.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let folder = if path.is_file() { path.with_file_name("") } else { path.to_owned() };
        let [pattern_path, vocab_path, special_path] =
            [PATTERN_FILE, VOCAB_FILE, SPECIAL_FILE].map(|name| output::saved_file(&folder, name));
        let text = files::read_text(&pattern_path)?;
        let pattern = text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(&text);
        let mut tokenizer = Self::new(pattern).map_err(|cause| files::damaged(&pattern_path, cause))?;
        if vocab_path.exists() {
            tokenizer = tokenizer
                .with_vocab(files::read_text(&vocab_path)?.lines().map(from_line))
                .map_err(|cause| files::damaged(&vocab_path, cause))?;
        }
        Ok(if special_path.exists() {
            tokenizer.with_special_tokens(files::read_json(&special_path)?)
        } else {
            tokenizer
        })
    }
}

fn to_line(token: &str) -> String {
    (if needs_quotes(token) { files::to_json(&token) } else { token.to_owned() }) + "\n"
}

fn from_line(line: &str) -> String {
    serde_json::from_str(line)
        .ok()
        .filter(|token: &String| needs_quotes(token))
        .unwrap_or_else(|| line.to_owned())
}

/// A token that a line cannot hold is written as a JSON string, and so is one that looks like such a line.
fn needs_quotes(token: &str) -> bool {
    token.contains(['\n', '\r', '\u{feff}'])
        || serde_json::from_str::<String>(token).is_ok_and(|inner| needs_quotes(&inner))
}
