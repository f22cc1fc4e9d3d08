//! Shorter ways to call [`run`](super::run).

use std::sync::Arc;

use kintok_base::error::Result;
use kintok_base::progress::Progress;
use kintok_corpus::Corpus;

use super::TokenizerConfig;
use crate::context::Context;
use crate::tokenizer::GroupedTokenizer;
use crate::traits::{Aligner, Linker};

/// A validated [`TokenizerConfig`], with the caller's aligner and progress callback.
///
/// ```
/// use kintok::{Corpus, Progress, ReadOptions, Source, TokenizerConfig, Trainer};
///
/// let sources = [Source::new("tests/data/sample.tsv:en,fr")];
/// let corpus = Corpus::read(&sources, &ReadOptions::default(), &Progress::default())?;
/// let tokenizer = Trainer::new(TokenizerConfig::default())?.train(&corpus)?;
/// assert!(tokenizer.group_of(" king")?.contains(&" roi".to_owned()));
/// # Ok::<(), kintok::Error>(())
/// ```
pub struct Trainer {
    config: TokenizerConfig,
    pub(super) context: Context,
}

impl Trainer {
    /// Checks `config`.
    pub fn new(config: TokenizerConfig) -> Result<Self> {
        config.validate()?;
        Ok(Self { config, context: Context::default() })
    }

    /// Uses the caller's aligner for every source that names none of its own.
    pub fn with_aligner(mut self, aligner: impl Aligner + 'static) -> Self {
        self.context.aligner = Some(Arc::new(aligner));
        self
    }

    /// Uses the caller's linker in place of any aligner.
    pub fn with_linker(mut self, linker: impl Linker + 'static) -> Self {
        self.context.linker = Some(Arc::new(linker));
        self
    }

    /// Reports to `progress`.
    pub fn with_progress(mut self, progress: Progress) -> Self {
        self.context.progress = progress;
        self
    }

    /// Trains on `corpus`.
    pub fn train(&self, corpus: &Corpus) -> Result<GroupedTokenizer> {
        Ok(super::run(corpus, &self.config, None, &self.context)?.tokenizer)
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
}
