//! A tokenizer together with its groups.

mod encode;
mod saved;

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Map, Value, json};

pub use encode::EncodeOptions;
pub use saved::Snapshot;

use crate::error::fail;
use crate::grouping::{Assessment, Rule};
use crate::traits::Tokenize;
use crate::vocab::NewToken;
use crate::{
    Aligner, Corpus, Error, Grouping, GroupingConfig, LinkCounts, Progress, Result, Tokenizer,
    TokenizerConfig, Trainer,
};

#[derive(Debug, Clone)]
enum Counts {
    None,
    Held(Arc<LinkCounts>),
    /// Read only when wanted, since encoding does not need them.
    Saved(PathBuf),
}

/// An ordinary tokenizer, and a one-to-one map between its ids and (group, member) pairs.
#[derive(Debug, Clone)]
pub struct GroupedTokenizer {
    tokenizer: Tokenizer,
    grouping: Grouping,
    /// The pad, bos and eos tokens, or none.
    special_tokens: Vec<String>,
    additional_tokens: Vec<String>,
    /// `tokenizer_config.json`.
    hf_config: Map<String, Value>,
    /// Other files that came with an existing tokenizer.
    carried: Vec<(String, String)>,
    token_language: Vec<Option<String>>,
    modifier_translations: Vec<[String; 2]>,
    settings: Value,
    counts: Counts,
}

impl GroupedTokenizer {
    /// Trains on `pairs` with the aligner that `config` names. [`Trainer`] and [`Corpus`] offer more.
    pub fn train(
        pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
        config: &TokenizerConfig,
    ) -> Result<Self> {
        Trainer::new(config.clone())?.train(&Corpus::from_pairs(pairs)?)
    }

    /// Trains on `pairs` with the caller's own aligner.
    pub fn train_with_aligner(
        pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
        config: &TokenizerConfig,
        aligner: impl Aligner + 'static,
    ) -> Result<Self> {
        Trainer::new(config.clone())?.with_aligner(aligner).train(&Corpus::from_pairs(pairs)?)
    }

    /// Joins a tokenizer and a grouping of the same size. `config` gives the reserved tokens, which the
    /// tokenizer must have, and what transformers is told.
    pub fn new(tokenizer: Tokenizer, grouping: Grouping, config: &TokenizerConfig) -> Result<Self> {
        let mut grouped = Self::ungrouped(tokenizer, config, &Progress::default())?;
        grouped.set_grouping(grouping).map(|()| grouped)
    }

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
        if template != self.chat_template() {
            self.carried.retain(|(name, _)| name != "chat_template.jinja");
            self.hf_config.insert("chat_template".into(), json!(template));
        }
    }

    /// Replaces the longest sequence that transformers is told of.
    pub fn set_model_max_length(&mut self, length: u64) {
        if length != self.model_max_length() {
            self.hf_config.insert("model_max_length".into(), length.into());
        }
    }

    fn bare(tokenizer: Tokenizer) -> Self {
        Self {
            grouping: Grouping::flat(tokenizer.vocab_size()),
            tokenizer,
            special_tokens: Vec::new(),
            additional_tokens: Vec::new(),
            hf_config: Map::new(),
            carried: Vec::new(),
            token_language: Vec::new(),
            modifier_translations: Vec::new(),
            settings: Value::Null,
            counts: Counts::None,
        }
    }

    pub(crate) fn ungrouped(
        tokenizer: Tokenizer,
        config: &TokenizerConfig,
        progress: &Progress,
    ) -> Result<Self> {
        let mut grouped = Self::bare(tokenizer);
        match &config.tokenizer {
            Some(existing) => grouped.adopt_files(&saved::location(existing)?, true, progress)?,
            None => _ = grouped.hf_config.insert("model_max_length".into(), config.model_max_length.into()),
        }
        if config.tokenizer.is_none() || config.special_tokens.is_some() {
            grouped.special_tokens = config.new_special_tokens();
            grouped.name_roles();
        }
        grouped.additional_tokens.clone_from(&config.additional_tokens);
        if let Some(missing) = grouped
            .special_tokens
            .iter()
            .chain(&grouped.additional_tokens)
            .find(|token| grouped.token_to_id(token).is_none())
        {
            fail!(Config, "the tokenizer has no token {missing:?}; reserve only tokens that it has");
        }
        config.chat_template.iter().for_each(|template| grouped.set_chat_template(Some(template)));
        // A plugin's options may hold secrets, so they are not saved.
        let mut settings = config.clone();
        settings.aligner.options.clear();
        grouped.settings = json!(settings);
        grouped.settings["aligner"] = settings.aligner.to_json().into();
        grouped
            .settings
            .as_object_mut()
            .into_iter()
            .for_each(|settings| settings.retain(|_, value| !value.is_null()));
        Ok(grouped)
    }

    /// Makes the groups anew from `counts`, which are then saved with the tokenizer.
    pub fn regroup(&mut self, counts: LinkCounts, config: &GroupingConfig, classic: bool) -> Result<()> {
        let assessment = self.assess_counts(&counts, config, classic)?;
        let text = |id: u32| self.unit_text(id).unwrap_or_default().to_owned();
        self.modifier_translations =
            assessment.modifier_pairs().into_iter().map(|(pair, _)| pair.map(text)).collect();
        self.grouping = assessment.grouping().clone();
        self.token_language = assessment.token_language().to_vec();
        (self.settings["grouping"], self.settings["classic"]) = (json!(config), classic.into());
        self.counts = Counts::Held(Arc::new(counts));
        Ok(())
    }

    fn assess_counts(
        &self,
        counts: &LinkCounts,
        config: &GroupingConfig,
        classic: bool,
    ) -> Result<Assessment> {
        self.check_counts(counts)?;
        Assessment::new(counts, self, config, Rule::new(classic))
    }

    pub(crate) fn check_counts(&self, counts: &LinkCounts) -> Result<()> {
        if counts.vocab_hash.as_ref().is_some_and(|hash| *hash != self.tokenizer.vocab_hash()) {
            fail!(Invalid, "these counts belong to another vocabulary; count again with this tokenizer");
        }
        Ok(())
    }

    /// The link counts that the groups were made from, if they were kept.
    pub fn counts(&self) -> Result<Option<Cow<'_, LinkCounts>>> {
        Ok(match &self.counts {
            Counts::None => None,
            Counts::Held(counts) => Some(Cow::Borrowed(counts)),
            Counts::Saved(path) => {
                let counts = LinkCounts::load(path)?;
                self.check_counts(&counts).map_err(|cause| Error::in_file(path, cause))?;
                Some(Cow::Owned(counts))
            }
        })
    }

    /// The settings that the groups were made with, and whether that was by the classic rule.
    pub fn grouping_config(&self) -> (GroupingConfig, bool) {
        (
            serde_json::from_value(self.settings["grouping"].clone()).unwrap_or_default(),
            self.settings["classic"] == true,
        )
    }

    /// The evidence for the groups, if the link counts were kept and still give these groups.
    pub fn assess(&self) -> Result<Option<Assessment>> {
        let (config, classic) = self.grouping_config();
        let assessment =
            self.counts()?.map(|counts| self.assess_counts(&counts, &config, classic)).transpose()?;
        Ok(assessment.filter(|assessment| *assessment.grouping() == self.grouping))
    }

    /// Adds up to `count` tokens learned from `corpus`. Old ids and (group, member) pairs stay.
    pub fn extend(
        &self,
        corpus: &Corpus,
        count: usize,
        progress: &Progress,
    ) -> Result<(Self, Vec<NewToken>)> {
        let (tokenizer, added) = self.tokenizer.extend(corpus, count, progress)?;
        let mut extended = Self {
            grouping: self.grouping.clone().extended(tokenizer.vocab_size()),
            tokenizer,
            counts: Counts::None,
            ..self.clone()
        };
        // These would still describe the old vocabulary.
        extended.carried.retain(|(name, _)| !saved::VOCABULARY_FILES.contains(&name.as_str()));
        Ok((extended, added))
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
        let separate = || {
            self.carried.iter().find(|(name, _)| name == "chat_template.jinja").map(|(_, text)| text.as_str())
        };
        self.hf_config.get("chat_template").and_then(Value::as_str).or_else(separate)
    }

    /// The longest sequence, as told to transformers.
    pub fn model_max_length(&self) -> u64 {
        self.hf_config
            .get("model_max_length")
            .and_then(Value::as_u64)
            .unwrap_or(TokenizerConfig::default().model_max_length)
    }

    fn role_id(&self, role: usize) -> Option<u32> {
        self.token_to_id(self.special_tokens.get(role)?)
    }

    /// The id of the padding token.
    pub fn pad_id(&self) -> Option<u32> {
        self.role_id(0)
    }

    /// The id of the token that starts a sequence.
    pub fn bos_id(&self) -> Option<u32> {
        self.role_id(1)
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

    /// CoBPE: the modifier values that translate each other, the surest first.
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

impl Tokenize for GroupedTokenizer {
    fn units(&self, text: &str) -> Result<Vec<crate::Token>> {
        self.tokenizer.units(text)
    }

    fn vocab_size(&self) -> usize {
        self.tokenizer.vocab_size()
    }

    fn unit_count(&self) -> usize {
        self.tokenizer.unit_count()
    }

    /// An existing tokenizer's plain tokens may have been reserved here.
    fn unit_text(&self, id: u32) -> Option<&str> {
        let is_reserved = self
            .special_tokens
            .iter()
            .chain(&self.additional_tokens)
            .any(|token| Some(token.as_str()) == self.id_to_token(id));
        self.tokenizer.unit_text(id).filter(|_| !is_reserved)
    }
}
