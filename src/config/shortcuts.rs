//! The stages' public methods that take flat settings. They are here so that no stage has to know those.

use std::sync::Arc;

use super::TokenizerConfig;
use super::resolve::rule;
use crate::corpus::Corpus;
use crate::grouping::{Grouping, GroupingConfig, LinkCounts, Rule};
use crate::tokenizer::GroupedTokenizer;
use crate::train::Trainer;
use crate::traits::Aligner;
use crate::vocab::Tokenizer;
use crate::{Progress, Result};

impl Trainer {
    /// Checks `config`.
    pub fn new(config: TokenizerConfig) -> Result<Self> {
        config.resolve().map(Self::of)
    }
}

impl Tokenizer {
    /// Learns a vocabulary from all of `corpus`, or loads the one that `config` names.
    pub fn train(corpus: &Corpus, config: &TokenizerConfig, progress: &Progress) -> Result<Self> {
        config.resolve()?.vocabulary.obtain(corpus, progress)
    }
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
        let mut grouped = Self::ungrouped(tokenizer, &config.folder(), &Progress::default())?;
        grouped.set_grouping(grouping)?;
        Ok(grouped)
    }

    /// Makes the groups anew from `counts`, which are then saved with the tokenizer.
    pub fn regroup(&mut self, counts: LinkCounts, config: &GroupingConfig, classic: bool) -> Result<()> {
        self.group_by(Arc::new(counts), config, rule(classic))
    }

    /// The settings that the groups were made with, and whether that was by the classic rule.
    pub fn grouping_config(&self) -> (GroupingConfig, bool) {
        let (config, rule) = self.grouped_with();
        (config, rule == Rule::Classic)
    }
}
