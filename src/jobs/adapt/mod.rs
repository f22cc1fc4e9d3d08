//! Adapts a pretrained model to a new language, the target, from pairs with a language that it knows, the source.
//!
//! ```text
//! ParallelData -> align -> AlignmentCounts -> Extension -> evaluate -> write_checkpoint -> [ Distill | FitHead ]
//! ```
//!
//! [`run`] calls the stages in that order. An `Extension` is the new tokenizer with the embeddings of its target
//! tokens. By default those are behind a gate, which source text does not pass: `gating` learns the gate, `selection`
//! chooses the tokens, and `init` their embeddings. Without a gate, `vocabulary` learns the tokens before the
//! alignment. No weight that the model had ever changes.

mod align;
mod card;
pub(crate) mod counts;
mod data;
mod embeddings;
pub(crate) mod evaluate;
mod extension;
pub(crate) mod folder;
mod gating;
mod glossary;
mod init;
pub(crate) mod lexicon;
pub(crate) mod model;
mod ngrams;
mod report;
mod selection;
pub(crate) mod sides;
mod staged;
pub(crate) mod state;
mod train;
mod vocabulary;
mod weights;
pub(crate) mod words;

use std::num::NonZeroUsize;
use std::path::Path;

use clap::Args;
use kintok_base::error::{Result, fail};
use kintok_corpus::{Corpus, Source};
use kintok_vocab::{ExtendOptions, Tokenizer};
use serde::{Deserialize, Serialize};

use crate::aligners::AlignerConfig;
use crate::context::Context;
use crate::embedder::Embedder;
use crate::sentences::{Resources, mended};
use align::AlignedData;
use counts::{AlignmentCounts, WordReader};
use data::ParallelData;
use evaluate::{Evaluation, Evaluator};
use extension::Extender;
use glossary::Glossary;
use lexicon::SourceLexicon;
use model::Pretrained;
use selection::Recipe;
use staged::StagedCheckpoint;
use state::AdaptationState;
use train::Training;
use vocabulary::VocabularyCorpus;
use words::{Folding, WordSplitter};

pub use crate::traits::runtime::{Change, ModelKind};
pub use glossary::Unobeyed;
pub use report::{Adapted, BaseModel, ChangedText, HeldOut, SourceChange, Target, language_name};

/// The recipe that is used unless the held-out pairs prefer another by this gain in their mean cosine.
const FIRST_RECIPE: Recipe = Recipe { keeps_accents: true };
const CLEAR_GAIN: f32 = 0.003;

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
    /// Word lists that are obeyed: each target word or phrase gets a token with its translation's meaning
    #[arg(long, value_name = "FILE", num_args = 1..)]
    pub glossary: Vec<Source>,
    /// The language that the model knows [default: the one that its tokenizer fits, or English if several do]
    #[arg(long, value_name = "LANGUAGE")]
    pub source_language: Option<String>,
    /// Skip the evaluation on held-out pairs, and the choice of a tokenization by it
    #[arg(long)]
    pub no_eval: bool,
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

impl AdaptOptions {
    /// What helps to align documents for this run.
    pub fn resources(&self) -> Resources {
        let mut aligner = self.aligner.clone();
        // Without a neural aligner, the device is PyTorch's alone.
        aligner.device = aligner.device.filter(|_| self.aligner.names_one());
        Resources { dictionary: [&self.dictionary[..], &self.glossary].concat(), load_aligner: None, aligner }
    }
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
    folder::check_out(out, model)?;
    model::inspect(model, &context.progress).and_then(|(.., kind)| train::check(kind, options, context))
}

/// Whether the target tokens go behind a gate. A language model gets none, since it would have to write the markers,
/// and the runtimes that it is served by build their own tokenizers.
fn wants_gate(model: &Pretrained, options: &AdaptOptions, has_translations: bool) -> Result<bool> {
    let is_plain = options.tokens.keep_split || options.tokens.replace;
    if model.tokenizer.tokenizer().has_gate() {
        if is_plain {
            fail!(
                Config,
                "this model's target tokens are behind a gate; for `keep_split` or `replace`, start from its base model"
            );
        }
        return Ok(true);
    }
    let has_plain_tokens = model.files.iter().any(|file| file == state::STATE_FILE);
    Ok(has_translations
        && !is_plain
        && !has_plain_tokens
        && !model.kind.is_language_model()
        && !model.config.imposes_split())
}

/// The embedding that the model ignores. A hyphen's is nearly that already, and is where the fit starts.
fn neutral_embedding(
    model: &Pretrained,
    original: &Tokenizer,
    embedder: Option<&Embedder<'_>>,
) -> Result<Vec<f32>> {
    let hyphen = original.encode_ordinary(" -")?.pop().unwrap_or_default();
    let start = model.weights.input_matrix().read([hyphen].into_iter())?.get(hyphen).to_vec();
    let Some(embedder) = embedder else { return Ok(start) };
    let sentences =
        lexicon::ENGLISH.lines().map(|line| original.encode_ordinary(line)).collect::<Result<Vec<_>>>()?;
    embedder.neutral_embedding(start, &sentences)
}

/// Evaluates each recipe without the held-out pairs, and returns the best with its results.
fn choose_recipe(
    extender: &Extender<'_>,
    evaluator: &Evaluator<'_>,
    counts: &AlignmentCounts,
    source_side: &[&String],
) -> Result<(Recipe, Evaluation)> {
    let extension = extender.extend(counts, FIRST_RECIPE, source_side)?;
    let first = (FIRST_RECIPE, evaluator.evaluate(&extension)?);
    if !extension.has_accented_forms {
        return Ok(first);
    }
    drop(extension);
    let folded = Recipe { keeps_accents: false };
    let second = evaluator.evaluate(&extender.extend(counts, folded, source_side)?)?;
    Ok(if second.mean_cosine > first.1.mean_cosine + CLEAR_GAIN { (folded, second) } else { first })
}

/// Saves in `out` a copy of `model`, a folder or a Hub name, with tokens and embeddings for the target languages.
pub fn run(
    model: &Path,
    given: AdaptTexts<'_>,
    out: &Path,
    options: &AdaptOptions,
    context: &Context,
) -> Result<Adapted> {
    let (name, progress) = (model, &context.progress);
    check(name, out, options, context)?;
    let model = Pretrained::open(name, progress)?;
    model.tokenizer.check_extensible()?;
    let mended = mended(given.new, progress)?;
    let given = AdaptTexts { new: mended.as_ref().unwrap_or(given.new), ..given };
    let original = model.tokenizer.tokenizer().without_gate()?;
    let has_translations =
        given.new.rows() > 0 || !options.dictionary.is_empty() || !options.glossary.is_empty();
    let folding = Folding::of(&original, wants_gate(&model, options, has_translations)?);
    let earlier = AdaptationState::read(model.folder.as_ref(), folding)?;

    let mut data = ParallelData::read(given.new, options, &earlier, &original, progress)?;
    let glossary = Glossary::read(&options.glossary, &earlier.glossary, &original, progress)?;
    let default_target = data.default_languages()[1];
    // A language model should learn to write each word in one normal form only.
    if !model.kind.is_language_model() {
        data.add_retyped(&original)?;
    }
    if data.is_empty() && options.steps > 0 && !model.kind.is_language_model() {
        fail!(Config, "`steps` trains this model on translations; give `pairs`");
    }
    let splitter = WordSplitter::learn(data.side(1), earlier.counts.forms.keys());
    let reader = WordReader { splitter: &splitter, folding };
    data.remember(&earlier, reader, &original);
    let corpus = VocabularyCorpus::gather(given, &data, &glossary, &model)?;
    let linkers = align::linkers(given.new, &data, options, model.kind, context)?;
    let embedder =
        model.embedder(context, options.aligner.device).ok().filter(|_| !model.kind.is_language_model());

    // The first job keeps only one core busy, so the alignment that does not need its result runs meanwhile.
    let lexicon = SourceLexicon::of(model.tokenizer.tokenizer(), folding);
    let ((plain, neutral), mut aligned) = progress.side_by_side(
        |progress| match folding.is_gated {
            false => {
                Ok((Some(corpus.extend_vocabulary(&model, &lexicon, &options.tokens, progress)?), Vec::new()))
            }
            true if earlier.neutral.is_empty() => {
                Ok((None, neutral_embedding(&model, &original, embedder.as_ref())?))
            }
            true => Ok((None, earlier.neutral.clone())),
        },
        |progress| {
            AlignedData::align_subwords(&data, given.new.parts.len(), &corpus.target, &original, progress)
        },
    )?;
    match &plain {
        Some((vocabulary, _)) => aligned.align_fine(|text| vocabulary.units(text), &linkers, progress)?,
        None => aligned.align_fine(|text| Ok(splitter.tokens(text)), &linkers, progress)?,
    }
    drop(linkers);

    let mut counts = earlier.counts.clone();
    counts.add(aligned.training(), reader);
    evaluate::check_learned(&aligned, &counts, reader, &data.languages)?;
    corpus.add_to_counts(&mut counts, default_target, reader, &lexicon)?;
    glossary.add_to_counts(&mut counts, default_target, folding);

    // The embeddings are initialised twice: without the held-out pairs, to be evaluated on them, and then from all.
    let (embedder, add) = (embedder.as_ref(), options.tokens.add);
    let (original, lexicon, glossary, earlier) = (&original, &lexicon, &glossary, &earlier);
    let extender = Extender {
        model: &model,
        original,
        lexicon,
        reader,
        glossary,
        earlier,
        embedder,
        neutral,
        add,
        plain: plain.as_ref(),
    };
    let retriever = embedder.filter(|_| model.kind == ModelKind::Embedder);
    let evaluator =
        if options.no_eval { None } else { Evaluator::new(&model, original, retriever, &aligned, progress)? };
    let mut source_side = Vec::from_iter(data.side(0));
    let chosen = evaluator
        .as_ref()
        .map(|evaluator| choose_recipe(&extender, evaluator, &counts, &source_side))
        .transpose()?;
    let (recipe, evaluation) = chosen.unzip();
    // Distillation can be measured only on pairs that its starting point has not seen.
    let measures_training = options.steps > 0 && evaluator.is_some() && retriever.is_some();
    if !measures_training {
        counts.add(aligned.held_out(), reader);
        glossary.add_to_counts(&mut counts, default_target, folding);
    }
    source_side.extend(data.held_out.iter().flat_map(|block| &block.pairs).map(|[source, _]| source));
    let extension = extender.extend(&counts, recipe.unwrap_or(FIRST_RECIPE), &source_side)?;

    let added = extension.tokenizer.vocab_size() - model.tokenizer.vocab_size();
    if let Some(wanted) = add.filter(|&wanted| folding.is_gated && added < wanted) {
        fail!(
            Invalid,
            "the text gives only {added} new tokens of {wanted}; give more text, or leave out `add`"
        );
    }

    let state = earlier.updated(&data, counts, glossary, &extension, options.steps > 0);
    let mut adapted = Adapted::new(name, &model, given, options, &state, &extension, evaluation)?;
    (adapted.turned, adapted.ran_model) = (data.turned, retriever.is_some());
    report::warn_of_few_pairs(&adapted.targets, !glossary.entries.is_empty(), progress);

    let (staged, tokenizer) = progress.side_by_side(
        |progress| StagedCheckpoint::write(&model, &extension, out, progress),
        |_| {
            let added = extender.new_tokens(&extension)?;
            let mut tokenizer = model.tokenizer.extended(extension.tokenizer.clone(), &added)?;
            aligned.add_counts(given.new, &mut tokenizer, folding)?;
            let mut files = tokenizer.snapshot();
            files.push((state::STATE_FILE.into(), state.into_json().into()));
            Ok((files, added))
        },
    )?;
    let (files, added) = tokenizer;
    adapted.left_out = staged.complete(&model, files)?;

    if train::is_needed(model.kind, options) {
        let runtime = context.runtime.as_deref().expect("`train::check` found a runtime");
        let training = Training { runtime, model: &model, staged: &staged, options };
        if model.kind.is_language_model() {
            adapted.changes = training.fit_head(&added, &corpus)?;
        } else {
            let trained = training.distill(&extension, &aligned)?;
            if let Some(evaluator) = evaluator.filter(|_| measures_training) {
                adapted.add_training(&data.languages, evaluator.evaluate_trained(&extension, &trained)?);
            }
        }
    }
    staged.commit(&adapted, &model, name)?;
    Ok(adapted)
}
