//! Making a pretrained model work in a new language: tokens for it, and for each a row that means what its
//! translations' rows mean. [`run`] has the steps in order.

mod evidence;
mod folder;
mod lessons;
mod letters;
mod links;
mod model;
mod recipe;
mod refine;
mod report;
mod texts;
mod weights;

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
use evidence::Evidence;
use lessons::Lessons;
use links::LinkedLessons;
use model::Model;
use texts::Texts;

pub use model::Kind;
pub use report::{Adapted, Change, HeldBack};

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
    /// Then train the new rows through the frozen model, on 1,024 tokens a step; this needs PyTorch
    #[arg(long, value_name = "N", default_value_t)]
    pub steps: u32,
    /// For a model that predicts tokens: how much new text it reads to fit its head [default: 16384]
    #[arg(long, value_name = "N")]
    pub fit_tokens: Option<NonZeroUsize>,
    /// How links are found. Its `device` is also where PyTorch runs.
    #[command(flatten)]
    pub aligner: AlignerConfig,
}

/// What a model is adapted on.
#[derive(Clone, Copy)]
pub struct AdaptTexts<'a> {
    /// Pairs of the model's language and new ones, in either order, and any monolingual text in the new ones.
    pub new: &'a Corpus,
    /// More old text that must be encoded as before.
    pub keep: Option<&'a Corpus>,
    /// Text in the language that the model knows, for fitting a head.
    pub old: Option<&'a Corpus>,
}

/// Makes the checks that need no text, so that a model which cannot be adapted is refused at once.
pub fn check(model: &Path, out: &Path, options: &AdaptOptions, context: &Context) -> Result<()> {
    open(model, out, options, context).map(drop)
}

fn open(name: &Path, out: &Path, options: &AdaptOptions, context: &Context) -> Result<Model> {
    folder::check_out(out, name)?;
    Model::open(name, &context.progress, |kind| refine::check(kind, options, context))
}

/// Saves in `out` a copy of `model`, a folder or a Hub name, that has tokens and rows for the new languages.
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
    let old = model.tokenizer.tokenizer();
    let mut lessons = Lessons::read(given.new, &options.dictionary, old, progress)?;
    // A model that predicts tokens should write a word one way only.
    if !model.kind.predicts_tokens() {
        lessons.add_retyped(old)?;
    }
    if lessons.is_empty() && options.steps > 0 && !model.kind.predicts_tokens() {
        fail!(Config, "`steps` trains this model on translations; give `pairs`");
    }
    let texts = Texts::gather(given, &lessons, &model, options)?;
    let linkers = links::linkers(given.new, &lessons, options, model.kind, context)?;

    // Learning the new tokens keeps one core busy, and the links that do not need them are found meanwhile.
    let ((vocabulary, mut added), mut linked) = progress.side_by_side(
        |progress| texts.extend(&model, &options.tokens, progress),
        |progress| LinkedLessons::by_small_pieces(&lessons, given.new.parts.len(), &texts.new, old, progress),
    )?;
    linked.link_new_tokens(&vocabulary, &linkers, progress)?;

    // The rows are first made without the pairs that are held back, which then show how well they work.
    let meanings = model
        .weights
        .input_table()
        .read(linked.old_ids().chain(added.iter().flat_map(|token| token.pieces.clone())))?;
    let teacher = recipe::Teacher::new(&model, &vocabulary, &added, &meanings);
    let mut evidence = Evidence::new(&vocabulary, old.vocab_size());
    evidence.add(linked.learned());
    let held_back = HeldBack::measure(&linked, &teacher, &evidence, &model)?;
    evidence.add(linked.held_back());
    let recipes = teacher.recipes(&evidence, |_| true);
    report::warn_of_few_pairs(&lessons, progress);

    for token in &mut added {
        token.taught = recipes[&token.id].strongest();
    }
    let mut tokenizer = model.tokenizer.extended(vocabulary, &added)?;
    linked.add_counts(given.new, &mut tokenizer)?;

    let mut draft = folder::Draft::write(&model, &tokenizer, &recipes, &meanings, out, progress)?;
    let mut adapted =
        Adapted::new(model.kind, &tokenizer, &recipes, held_back, options.steps, take(&mut draft.left_out));
    if refine::is_needed(model.kind, options) {
        let task = refine::Task::new(&model, &draft, &added, &recipes, &linked, &texts, options)?;
        task.run(&mut adapted, context)?;
    }
    draft.commit(&adapted, name)?;
    Ok(adapted)
}
