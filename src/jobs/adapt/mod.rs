//! Adapts a pretrained model to a new language, the target, from pairs with a language that it knows, the source.
//!
//! ```text
//! ParallelData -> extend_vocabulary -> align -> init_embeddings -> [ Distill | FitHead ] -> evaluate -> write_checkpoint
//! ```
//!
//! Each stage is a module, and [`run`] calls them in that order. The model's other weights never change.

mod align;
mod counts;
mod data;
mod embeddings;
mod evaluate;
mod init;
mod model;
mod ngrams;
mod report;
mod staged;
mod train;
mod vocabulary;

use std::mem::take;
use std::num::NonZeroUsize;
use std::path::Path;

use clap::Args;
use kintok_base::error::{Result, fail};
use kintok_corpus::{Corpus, Source};
use kintok_vocab::ExtendOptions;
use serde::{Deserialize, Serialize};

use crate::aligners::AlignerConfig;
use crate::context::Context;
use align::AlignedData;
use counts::AlignmentCounts;
use data::ParallelData;
use init::EmbeddingInitializer;
use model::Pretrained;
use staged::StagedCheckpoint;
use train::Training;
use vocabulary::VocabularyCorpus;

pub use crate::traits::runtime::{Change, ModelKind};
pub use report::{Adapted, HeldOut};

/// How to adapt a model.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, Args)]
#[serde(default)]
#[non_exhaustive]
pub struct AdaptOptions {
    /// How tokens are added. Unless `add` is set, their number follows from the text.
    #[command(flatten)]
    #[serde(flatten)]
    pub tokens: ExtendOptions,
    /// Word lists to learn from too; FILE:en,zu names the languages
    #[arg(long, value_name = "FILE", num_args = 1..)]
    pub dictionary: Vec<Source>,
    /// Then train the new embeddings for N steps of 1,024 tokens, with the rest of the model frozen; needs
    /// PyTorch
    #[arg(long, value_name = "N", default_value_t)]
    pub steps: u32,
    /// For a language model: the number of target tokens that its head is fitted on [default: 16384]
    #[arg(long, value_name = "N")]
    pub fit_tokens: Option<NonZeroUsize>,
    /// How links are found. Its `device` is also where PyTorch runs.
    #[command(flatten)]
    pub aligner: AlignerConfig,
}

/// What a model is adapted on.
#[derive(Clone, Copy)]
pub struct AdaptTexts<'a> {
    /// Pairs of the source language and target languages, in either order, and any monolingual target text.
    pub new: &'a Corpus,
    /// More source text whose token ids must not change.
    pub keep: Option<&'a Corpus>,
    /// Source text, for fitting a language model's head.
    pub old: Option<&'a Corpus>,
}

/// Makes the checks that need no text, so that a model which cannot be adapted is refused at once.
pub fn check(model: &Path, out: &Path, options: &AdaptOptions, context: &Context) -> Result<()> {
    open(model, out, options, context).map(drop)
}

fn open(name: &Path, out: &Path, options: &AdaptOptions, context: &Context) -> Result<Pretrained> {
    staged::check_out(out, name)?;
    Pretrained::open(name, &context.progress, |kind| train::check(kind, options, context))
}

/// Saves in `out` a copy of `model`, a folder or a Hub name, with tokens and embeddings for the target languages.
pub fn run(
    model: &Path,
    given: AdaptTexts<'_>,
    out: &Path,
    options: &AdaptOptions,
    context: &Context,
) -> Result<Adapted> {
    let progress = &context.progress;
    let name = model;
    let model = open(name, out, options, context)?;
    let original = model.tokenizer.tokenizer();

    let mut data = ParallelData::read(given.new, &options.dictionary, original, progress)?;
    // A language model should learn to write each word in one normal form only.
    if !model.kind.is_language_model() {
        data.add_retyped(original)?;
    }
    if data.is_empty() && options.steps > 0 && !model.kind.is_language_model() {
        fail!(Config, "`steps` trains this model on translations; give `pairs`");
    }
    let corpus = VocabularyCorpus::gather(given, &data, &model, options)?;
    let linkers = align::linkers(given.new, &data, options, model.kind, context)?;

    // Extending the vocabulary keeps one core busy, so the alignment that does not need it runs meanwhile.
    let ((vocabulary, mut added), mut aligned) = progress.side_by_side(
        |progress| corpus.extend_vocabulary(&model, &options.tokens, progress),
        |progress| {
            AlignedData::align_subwords(&data, given.new.parts.len(), &corpus.target, original, progress)
        },
    )?;
    aligned.align_target_tokens(&vocabulary, &linkers, progress)?;

    // The embeddings are initialised twice: without the held-out pairs, to be evaluated on them, and then from all.
    let source_ids = aligned.source_ids().chain(added.iter().flat_map(|token| token.pieces.clone()));
    let source_embeddings = model.weights.input_matrix().read(source_ids)?;
    let initializer = EmbeddingInitializer::new(&model, &vocabulary, &added, &source_embeddings);
    let mut counts = AlignmentCounts::new(&vocabulary, original.vocab_size());
    counts.add(aligned.training());
    let held_out = HeldOut::measure(&aligned, &initializer, &counts, &model)?;
    counts.add(aligned.held_out());
    let inits = initializer.initialise(&counts, |_| true);
    report::warn_of_few_pairs(&data, progress);

    for token in &mut added {
        token.taught = inits[&token.id].strongest();
    }
    let mut tokenizer = model.tokenizer.extended(vocabulary, &added)?;
    aligned.add_counts(given.new, &mut tokenizer)?;
    let mut staged = StagedCheckpoint::write(&model, &tokenizer, &inits, &source_embeddings, out, progress)?;
    let mut adapted =
        Adapted::new(model.kind, &tokenizer, &inits, held_out, options.steps, take(&mut staged.left_out));

    if train::is_needed(model.kind, options) {
        let runtime = context.runtime.as_deref().expect("`train::check` found a runtime");
        let training = Training { runtime, model: &model, staged: &staged, options };
        if model.kind.is_language_model() {
            adapted.changes = training.fit_head(&added, &corpus)?;
        } else {
            let retrieval = || evaluate::retrieval_by_model(&training, &aligned);
            let before = adapted.held_out.is_some().then(retrieval).transpose()?;
            training.distill(tokenizer.tokenizer(), &inits, &aligned)?;
            if let Some((held_out, before)) = adapted.held_out.as_mut().zip(before) {
                held_out.found_by_model = Some([before, retrieval()?]);
            }
        }
    }
    staged.commit(&adapted, name)?;
    Ok(adapted)
}
