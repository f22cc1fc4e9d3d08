//! Prepares a word aligner, by fitting one on a corpus or by loading a saved one.

use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;
use kintok_base::error::{Result, fail};
use kintok_corpus::{Corpus, Source};
use serde::{Deserialize, Serialize};

use crate::aligners::AlignerConfig;
use crate::context::Context;
use crate::counting::ListOptions;
use crate::sentences::mended;
use crate::words::{ScoreOptions, WordAligner};

/// How words are linked.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, Args)]
#[serde(default)]
#[non_exhaustive]
pub struct AlignOptions {
    /// Save the fitted statistical aligner to FILE
    #[arg(long, value_name = "FILE")]
    pub save_aligner: Option<PathBuf>,
    /// Use a saved aligner instead of fitting one
    #[arg(long, value_name = "FILE", conflicts_with = "save_aligner")]
    pub load_aligner: Option<PathBuf>,
    /// Word lists for the aligner to learn from; FILE:en,fr names the languages
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with = "load_aligner")]
    pub dictionary: Vec<Source>,
    /// Reproduce grouptok: its default model, layer and link rule
    #[arg(long)]
    pub classic: bool,
    /// How sentences are split into words, and which pairs are dropped.
    #[command(flatten)]
    #[serde(flatten)]
    pub scoring: ScoreOptions,
    /// How links are found.
    #[command(flatten)]
    pub aligner: AlignerConfig,
}

impl AlignOptions {
    /// The aligner's settings, with the preset applied.
    pub(crate) fn aligner(&self) -> AlignerConfig {
        AlignerConfig { classic: self.classic || self.aligner.classic, ..self.aligner.clone() }
    }
}

/// Returns an aligner for the words of `corpus`, and of any other pairs in the same languages.
///
/// ```
/// use kintok::jobs::align::{self, AlignOptions};
/// use kintok::{Context, Corpus};
///
/// let corpus = Corpus::from_pairs([("the king", "le roi"), ("the dog", "le chien")].repeat(5))?;
/// align::run(&corpus, &AlignOptions::default(), &Context::default())?.for_each(&corpus, |pair| {
///     assert_eq!(Vec::from_iter(pair.links.iter().map(|link| (link.first, link.second))), [(0, 0), (1, 1)]);
///     kintok::Result::<()>::Ok(())
/// })?;
/// # Ok::<(), kintok::Error>(())
/// ```
pub fn run(corpus: &Corpus, options: &AlignOptions, context: &Context) -> Result<WordAligner> {
    let mut aligner = WordAligner::new(options.aligner(), options.scoring.clone(), context)?;
    let lists = ListOptions { dictionary: options.dictionary.clone(), ..ListOptions::default() };
    match &options.load_aligner {
        Some(_) if !options.dictionary.is_empty() => {
            fail!(Config, "a saved aligner learns nothing more from a `dictionary`")
        }
        Some(path) => aligner.load(path, corpus)?,
        None => {
            let mended = if options.aligner().classic { None } else { mended(corpus, &context.progress)? };
            aligner.fit(mended.as_ref().unwrap_or(corpus), &lists.read(&context.progress)?.dictionaries())?;
            aligner.mended = mended.map(|mended| (corpus.fingerprint(), Arc::new(mended)));
        }
    }
    if let Some(path) = &options.save_aligner {
        aligner.save(path)?;
    }
    Ok(aligner)
}
