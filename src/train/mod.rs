//! The pipeline: corpus, vocabulary, links, groups.

mod checkpoint;
mod counter;
mod knowledge;
mod plan;
mod words;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use counter::Counter;
pub(crate) use knowledge::{Lists, PairList};
pub use plan::Plan;
pub use words::{AlignedPair, WordAligner};

use crate::corpus::Part;
use crate::linking::{EmbeddingLinker, ImportedLinker};
use crate::traits::{Aligner, Linker};
use crate::{
    AlignerConfig, Corpus, GroupedTokenizer, LinkCounts, Progress, Result, Shard, Tokenizer, TokenizerConfig,
    registry,
};
use checkpoint::Checkpoint;

/// Trains a [`GroupedTokenizer`], whole or one stage at a time.
pub struct Trainer {
    config: TokenizerConfig,
    aligner: Option<Arc<dyn Aligner>>,
    linker: Option<Arc<dyn Linker>>,
    progress: Progress,
    checkpoint: Option<(PathBuf, Duration)>,
    /// Each aligner is loaded once, however many sources use it.
    loaded: Mutex<HashMap<String, Arc<dyn Aligner>>>,
}

impl Trainer {
    /// Checks `config`.
    pub fn new(config: TokenizerConfig) -> Result<Self> {
        config.validate()?;
        Ok(Self {
            config,
            aligner: None,
            linker: None,
            progress: Progress::default(),
            checkpoint: None,
            loaded: Mutex::default(),
        })
    }

    /// Uses the caller's aligner for every source that names none of its own.
    pub fn with_aligner(self, aligner: impl Aligner + 'static) -> Self {
        Self { aligner: Some(Arc::new(aligner)), ..self }
    }

    /// Uses the caller's linker in place of any aligner.
    pub fn with_linker(self, linker: impl Linker + 'static) -> Self {
        Self { linker: Some(Arc::new(linker)), ..self }
    }

    /// Reports to `progress`.
    pub fn with_progress(self, progress: Progress) -> Self {
        Self { progress, ..self }
    }

    /// Saves the counts to `path` every so often. The same run resumes from there, and removes it when done.
    pub fn with_checkpoint(self, path: impl Into<PathBuf>, every: Duration) -> Self {
        Self { checkpoint: Some((path.into(), every)), ..self }
    }

    /// Runs every stage.
    pub fn train(&self, corpus: &Corpus) -> Result<GroupedTokenizer> {
        for part in corpus.parts.iter().filter(|part| !part.pairs.is_empty()) {
            self.aligner_for(part.aligner.as_ref())?;
        }
        let lists = Lists::read(&self.config)?;
        let mut grouped = self.vocabulary(corpus)?;
        if corpus.has_pair_sources() || !lists.is_empty() {
            let counts = self.count_with(corpus, grouped.tokenizer(), Shard::ALL, &lists)?;
            grouped.regroup(counts, &self.config.grouping, self.config.classic)?;
        }
        Ok(grouped)
    }

    /// The first stage alone: a tokenizer in which each token is a group of its own.
    pub fn vocabulary(&self, corpus: &Corpus) -> Result<GroupedTokenizer> {
        GroupedTokenizer::ungrouped(
            Tokenizer::train(corpus, &self.config, &self.progress)?,
            &self.config,
            &self.progress,
        )
    }

    /// Links and counts one shard of `corpus`. The counts of all shards add up to those of one run.
    pub fn count(&self, corpus: &Corpus, tokenizer: &Tokenizer, shard: Shard) -> Result<LinkCounts> {
        self.count_with(corpus, tokenizer, shard, &Lists::read(&self.config)?)
    }

    fn count_with(
        &self,
        corpus: &Corpus,
        tokenizer: &Tokenizer,
        shard: Shard,
        lists: &Lists,
    ) -> Result<LinkCounts> {
        let counter = self.counter_for(Plan::fit(self, corpus, tokenizer, lists)?, Some(corpus))?;
        let checkpoint = self
            .checkpoint
            .as_ref()
            .map(|(path, every)| Checkpoint::new(path, *every, counter.fingerprint(shard)));
        counter.count_shard(corpus, shard, checkpoint, &self.progress)
    }

    /// Learns all that workers must share in order to link alike: the languages and any statistical model.
    pub fn plan(&self, corpus: &Corpus, tokenizer: &Tokenizer) -> Result<Plan> {
        Plan::fit(self, corpus, tokenizer, &Lists::read(&self.config)?)
    }

    /// Loads the aligners that `plan` needs, to count chunks of its corpus anywhere.
    pub fn counter(&self, plan: Plan) -> Result<Counter> {
        self.counter_for(plan, None)
    }

    fn counter_for(&self, plan: Plan, corpus: Option<&Corpus>) -> Result<Counter> {
        let given: Option<Arc<dyn Linker>> = match (&self.config.links, corpus) {
            (Some(path), Some(corpus)) => Some(Arc::new(ImportedLinker::read(path, corpus)?)),
            (Some(_), None) => crate::error::fail!(
                Config,
                "imported links cannot be counted on a cluster; count them in one process"
            ),
            (None, _) => self.linker.clone(),
        };
        let linker = |part: &Part| -> Result<Option<Arc<dyn Linker>>> {
            if part.pairs.is_empty() || given.is_some() {
                return Ok(given.clone());
            }
            Ok(match self.aligner_for(part.aligner.as_ref())? {
                Some((aligner, config)) => Some(Arc::new(EmbeddingLinker::new(aligner, &config))),
                None => plan.statistical.clone().map(|linker| linker as _),
            })
        };
        let linkers = plan.shared.parts.iter().map(linker).collect::<Result<_>>()?;
        Ok(Counter::new(plan, linkers))
    }

    /// Loads the aligner now, so that a wrong model, layer or device is found before a corpus is read.
    pub fn load_aligner(&self) -> Result<()> {
        self.aligner_for(None).map(drop)
    }

    /// The settings of a source that has `overrides`, or `None` if its links come without vectors.
    fn aligner_config(
        &self,
        overrides: Option<&serde_json::Map<String, serde_json::Value>>,
    ) -> Result<Option<AlignerConfig>> {
        let mut config = self.config.aligner.with_overrides(overrides)?;
        config.classic |= self.config.classic;
        let is_custom = self.aligner.is_some() && overrides.is_none();
        Ok((!self.has_links() && (is_custom || !config.is_statistical()?)).then_some(config))
    }

    fn has_links(&self) -> bool {
        self.config.links.is_some() || self.linker.is_some()
    }

    fn aligner_for(
        &self,
        overrides: Option<&serde_json::Map<String, serde_json::Value>>,
    ) -> Result<Option<(Arc<dyn Aligner>, AlignerConfig)>> {
        let Some(config) = self.aligner_config(overrides)? else { return Ok(None) };
        if let (Some(custom), None) = (&self.aligner, overrides) {
            return Ok(Some((custom.clone(), config)));
        }
        let mut loaded = self.loaded.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        let key = crate::files::to_json(&config);
        if !loaded.contains_key(&key) {
            loaded.insert(key.clone(), registry::build(&config, &self.progress)?.into());
        }
        Ok(Some((loaded[&key].clone(), config)))
    }
}
