//! From a corpus to its link counts: a [`Plan`] that is learned from a sample, and a [`Counter`] that applies it
//! to each chunk. The jobs `train` and `count` both go through here.

mod checkpoint;
mod counter;
mod deduplicate;
mod held_out;
mod lists;
mod plan;

use std::path::PathBuf;
use std::sync::Arc;

use crate::sentences::{Resources, mended};
use clap::Args;
use kintok_base::error::{Result, fail};
use kintok_base::progress::Progress;
use kintok_corpus::Corpus;
use serde::{Deserialize, Serialize};

use crate::aligners::AlignerConfig;
use crate::context::{Context, Linkers, Units};
use crate::linking::ImportedLinker;
use crate::words::ScoreOptions;

pub(crate) use checkpoint::Checkpoint;
pub use checkpoint::Destination;
pub use counter::Counter;
pub(crate) use deduplicate::AlreadyCounted;
pub use lists::ListOptions;

pub(crate) use plan::Plan;

/// How the tokens of a corpus are linked and counted.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, Args)]
#[command(next_help_heading = "Linking")]
#[serde(default)]
#[non_exhaustive]
pub struct CountOptions {
    /// Reproduce grouptok: its pre-tokenizer, default model, scores and grouping rule
    #[arg(long)]
    pub classic: bool,
    /// Read word links in Pharaoh format from FILE instead of running an aligner
    #[arg(long, value_name = "FILE")]
    pub links: Option<PathBuf>,
    /// Link only N rows, drawn at random; the vocabulary still sees all
    #[arg(long, value_name = "N")]
    pub sample: Option<u64>,
    /// The seed for --sample
    #[arg(long, default_value_t)]
    pub seed: u64,
    /// How links are found.
    #[command(flatten)]
    pub aligner: AlignerConfig,
    /// The filter that drops low-scoring pairs before counting.
    #[command(flatten)]
    #[serde(flatten)]
    pub scoring: ScoreOptions,
    /// The user's own word lists.
    #[command(flatten)]
    #[serde(flatten)]
    pub lists: ListOptions,
}

impl CountOptions {
    /// Checks all that can be checked without the corpus.
    pub fn validate(&self) -> Result<()> {
        self.aligner.validate()?;
        self.scoring.validate_for_filtering()?;
        if self.sample == Some(0) {
            fail!(Config, "`sample` must be at least 1");
        }
        if self.seed != 0 && self.sample.is_none() {
            fail!(Config, "`seed` has no effect without `sample`; remove it");
        }
        if self.links.is_some() && self.aligner != AlignerConfig::default() {
            fail!(Config, "`links` takes the aligner's place; give only one of them");
        }
        Ok(())
    }

    /// The aligner's settings, with the `classic` preset applied.
    pub(crate) fn aligner(&self) -> AlignerConfig {
        AlignerConfig { classic: self.classic || self.aligner.classic, ..self.aligner.clone() }
    }

    /// What helps to align documents for this run.
    pub fn resources(&self) -> Resources {
        Resources { dictionary: self.lists.dictionary.clone(), load_aligner: None, aligner: self.aligner() }
    }

    /// A repaired copy of `corpus`, if it needs one. Imported links go by row, and grouptok repairs nothing.
    pub(crate) fn mended(&self, corpus: &Corpus, progress: &Progress) -> Result<Option<Corpus>> {
        if self.classic || self.links.is_some() { Ok(None) } else { mended(corpus, progress) }
    }

    /// Resolves each source's linker, and loads the models that this process will run.
    pub(crate) fn linkers(&self, corpus: &Corpus, context: &Context) -> Result<Linkers> {
        let mut context = context.clone();
        if let Some(path) = &self.links {
            if context.cluster.is_some() {
                fail!(Config, "imported links need no cluster; count them in one process");
            }
            context.linker = Some(Arc::new(ImportedLinker::read(path, corpus)?));
        }
        let linkers = Linkers::choose(self.aligner(), &corpus.parts, Units::Tokens, &context)?;
        // A cluster's driver may lack the workers' GPU, so only the workers load models.
        if context.cluster.is_none() {
            linkers.load()?;
        }
        Ok(linkers)
    }
}
