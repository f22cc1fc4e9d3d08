//! A tokenizer together with its groups.

mod encode;
#[cfg(feature = "train")]
mod evidence;
#[cfg(feature = "train")]
mod extended;
mod saved;
mod transformers;

use std::sync::Arc;

use kintok_base::error::{Result, fail};
use kintok_vocab::{Algorithm, Recognise, Reserved, Tokenizer};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::grouping::Grouping;
use transformers::TransformersFiles;

pub use encode::EncodeOptions;
pub use saved::Snapshot;

/// The settings in a tokenizer's folder other than the vocabulary and the groups. An unset field keeps its value.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "train", derive(clap::Args))]
#[serde(default)]
#[non_exhaustive]
pub struct FolderOptions {
    /// The pad, bos and eos tokens, or "" for none [default: <|endoftext|>,<|im_start|>,<|im_end|>]
    #[cfg_attr(feature = "train", arg(long, value_name = "TOKEN", num_args = 1..))]
    pub special_tokens: Option<Vec<String>>,
    /// More reserved tokens, which decoding keeps
    #[cfg_attr(feature = "train", arg(long, value_name = "TOKEN", num_args = 1..))]
    pub additional_tokens: Vec<String>,
    /// A Jinja chat template; the flag also takes a file that holds one
    #[cfg_attr(feature = "train", arg(long, value_name = "FILE"))]
    pub chat_template: Option<String>,
    /// The model_max_length that is saved for transformers [default: 131072]
    #[cfg_attr(feature = "train", arg(long, value_name = "N"))]
    pub model_max_length: Option<u64>,
}

/// An ordinary tokenizer, and a one-to-one map between its ids and (group, member) pairs.
///
/// ```
/// use kintok::{GroupedTokenizer, TokenizerConfig};
///
/// let pairs = [("the king sleeps", "le roi dort"), ("a king eats", "un roi mange")].repeat(10);
/// let folder = tempfile::tempdir()?;
/// GroupedTokenizer::train(pairs, &TokenizerConfig::default())?.save_pretrained(&folder)?;
///
/// let tokenizer = GroupedTokenizer::from_pretrained(&folder)?;
/// let pairs = tokenizer.pairs(&tokenizer.encode(" king roi")?)?;
/// let group = pairs[0].0;
/// assert_eq!(pairs, [(group, 0), (group, 1)]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone)]
pub struct GroupedTokenizer {
    tokenizer: Tokenizer,
    grouping: Grouping,
    /// The pad, bos and eos tokens, or none.
    special_tokens: Vec<String>,
    additional_tokens: Vec<String>,
    /// The added tokens that are recognised even in ordinary text.
    ordinary: Recognise,
    transformers: TransformersFiles,
    /// The text of `new-tokens.json`, if the vocabulary was extended.
    new_tokens: Option<Arc<String>>,
    token_language: Vec<Option<String>>,
    modifier_translations: Vec<[String; 2]>,
    /// The settings that it was trained with.
    settings: Value,
    /// The text of `link-counts.json`. Encoding does not need it, so it is parsed only when it is wanted.
    counts: Option<Arc<String>>,
}

impl GroupedTokenizer {
    /// Replaces the groups with others for the same number of tokens.
    pub fn set_grouping(&mut self, grouping: Grouping) -> Result<()> {
        if grouping.vocab_size() != self.vocab_size() {
            fail!(
                Invalid,
                "the grouping has {} tokens and the tokenizer has {}",
                grouping.vocab_size(),
                self.vocab_size()
            );
        }
        self.grouping = grouping;
        Ok(())
    }

    /// Replaces the Jinja chat template.
    pub fn set_chat_template(&mut self, template: Option<&str>) {
        self.transformers.set_chat_template(template);
    }

    /// Sets the `model_max_length` that is saved for transformers.
    pub fn set_model_max_length(&mut self, length: u64) {
        if length != self.model_max_length() {
            self.transformers.set_max_length(length);
        }
    }

    /// Wraps `tokenizer` with one group per token, and no pad, bos or eos token.
    pub fn new(tokenizer: Tokenizer) -> Self {
        Self {
            grouping: Grouping::flat(tokenizer.vocab_size()),
            tokenizer,
            special_tokens: Vec::new(),
            additional_tokens: Vec::new(),
            ordinary: Recognise::None,
            transformers: TransformersFiles::default(),
            new_tokens: None,
            token_language: Vec::new(),
            modifier_translations: Vec::new(),
            settings: Value::Null,
            counts: None,
        }
    }

    /// Applies the fields of `options` that are set. The tokenizer must already have the reserved tokens.
    pub fn configure(&mut self, options: &FolderOptions) -> Result<()> {
        let special = options.special_tokens.as_deref().unwrap_or_default();
        Reserved::new(Algorithm::default(), Some(special), &[])?;
        if let Some(missing) =
            special.iter().chain(&options.additional_tokens).find(|token| self.token_to_id(token).is_none())
        {
            fail!(Config, "the tokenizer has no token {missing:?}; reserve only tokens that it has");
        }

        if let Some(length) = options.model_max_length {
            self.transformers.set_max_length(length);
        }
        if let Some(special) = &options.special_tokens {
            self.special_tokens.clone_from(special);
            self.transformers.name_roles(special);
        }
        if !options.additional_tokens.is_empty() {
            self.additional_tokens.clone_from(&options.additional_tokens);
        }
        if let Some(template) = &options.chat_template {
            self.set_chat_template(Some(template));
        }
        self.ordinary = self.recognised_as_ordinary();
        Ok(())
    }

    /// The special and the additional tokens.
    fn reserved(&self) -> impl Iterator<Item = &String> {
        self.special_tokens.iter().chain(&self.additional_tokens)
    }

    /// The tokenizer without its groups.
    pub fn tokenizer(&self) -> &Tokenizer {
        &self.tokenizer
    }

    /// The map between ids and (group, member) pairs.
    pub fn grouping(&self) -> &Grouping {
        &self.grouping
    }

    /// The number of tokens.
    pub fn vocab_size(&self) -> usize {
        self.tokenizer.vocab_size()
    }

    /// The pad, bos and eos tokens, or none.
    pub fn special_tokens(&self) -> &[String] {
        &self.special_tokens
    }

    /// The other reserved tokens.
    pub fn additional_tokens(&self) -> &[String] {
        &self.additional_tokens
    }

    /// The Jinja chat template.
    pub fn chat_template(&self) -> Option<&str> {
        self.transformers.chat_template()
    }

    /// The `model_max_length` that is saved for transformers.
    pub fn model_max_length(&self) -> u64 {
        self.transformers.max_length()
    }

    fn role_id(&self, role: usize) -> Option<u32> {
        self.token_to_id(self.special_tokens.get(role)?)
    }

    /// The id of the padding token.
    pub fn pad_id(&self) -> Option<u32> {
        self.role_id(0)
    }

    /// The id of the token that starts a sequence. Some models have none.
    pub fn bos_id(&self) -> Option<u32> {
        if self.transformers.has_bos(&self.special_tokens) { self.role_id(1) } else { None }
    }

    /// The id of the token that ends a sequence.
    pub fn eos_id(&self) -> Option<u32> {
        self.role_id(2)
    }

    /// The id of a token as it is stored, such as `Ġking`.
    pub fn token_to_id(&self, token: &str) -> Option<u32> {
        self.tokenizer.token_to_id(token)
    }

    /// A token as it is stored.
    pub fn id_to_token(&self, id: u32) -> Option<&str> {
        self.tokenizer.id_to_token(id)
    }

    /// The language that a token mostly occurs in.
    pub fn token_language(&self, id: u32) -> Option<&str> {
        self.token_language.get(id as usize)?.as_deref()
    }

    /// CoBPE: the modifier values that translate each other, by descending score.
    pub fn modifier_translations(&self) -> &[[String; 2]] {
        &self.modifier_translations
    }

    /// The (group, member) pair of each id.
    pub fn pairs(&self, ids: &[u32]) -> Result<Vec<(u32, u32)>> {
        self.tokenizer.check_ids(ids.iter().copied())?;
        Ok(ids.iter().filter_map(|&id| self.grouping.pair(id)).collect())
    }

    /// The members of a token's group, as text. The token is a text (`" king"`) or as stored (`"Ġking"`).
    pub fn group_of(&self, token: &str) -> Result<Vec<String>> {
        self.group_of_id(self.tokenizer.find(token)?)
    }

    /// The members of an id's group, as text.
    pub fn group_of_id(&self, id: u32) -> Result<Vec<String>> {
        Ok(self.readable(&self.grouping.groups()[self.pairs(&[id])?[0].0 as usize]))
    }

    /// Every group of at least `min_size` members, as text.
    pub fn readable_groups(&self, min_size: usize) -> Vec<Vec<String>> {
        self.grouping
            .groups()
            .iter()
            .filter(|members| members.len() >= min_size)
            .map(|members| self.readable(members))
            .collect()
    }

    fn readable(&self, ids: &[u32]) -> Vec<String> {
        ids.iter().filter_map(|&id| self.tokenizer.token_text(id)).collect()
    }
}
