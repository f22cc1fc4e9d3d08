//! Handing the steps that run the model to a [`Refiner`](crate::context::Refiner): fitting a head, and training.

use std::path::Path;

use kintok_base::error::{Error, Result, fail};
use kintok_base::files;
use kintok_base::text::trimmed;
use kintok_vocab::{NewToken, Token};
use serde::{Deserialize, Serialize};

use super::AdaptOptions;
use super::folder::Draft;
use super::links::{Cut, LinkedLessons, LinkedPair};
use super::model::{Kind, Model};
use super::recipe::Recipes;
use super::report::{Adapted, Change};
use super::texts::{Texts, sample};
use super::weights::Table;
use crate::context::Context;
use crate::traits::Device;

/// The model reads a sample of a larger text. The vocabulary is learned from all of it.
const SAMPLE_BYTES: u64 = 32 << 20;
const FIT_TOKENS: usize = 16_384;
/// Of an old token's row, at most this share is left if the row is trained.
const MOST_KEPT: f32 = 0.15;

pub fn is_needed(kind: Kind, options: &AdaptOptions) -> bool {
    kind.predicts_tokens() || options.steps > 0
}

pub fn check(kind: Kind, options: &AdaptOptions, context: &Context) -> Result<()> {
    if options.fit_tokens.is_some() && !kind.predicts_tokens() {
        fail!(Config, "`fit_tokens` has no effect on a model that predicts no tokens; remove it");
    }
    if is_needed(kind, options) && !context.refiner.as_ref().is_some_and(|refiner| refiner.is_available()) {
        let what = if kind.predicts_tokens() {
            "this model predicts tokens, and fitting its head"
        } else {
            "`steps`"
        };
        let advice = "install kintok's wheel or folder with its extra, as in `pip install '.[torch]'`, and then run `python -m kintok adapt` with the same flags";
        fail!(Unavailable, "{what} needs PyTorch; {advice}");
    }
    Ok(())
}

/// A pair in tokens. Each link is a place on the old side, one on the new, and its confidence.
#[derive(Serialize)]
struct Example {
    old: Vec<u32>,
    new: Vec<u32>,
    links: Vec<(usize, usize, f32)>,
    /// For each token of each side, the place of its word's first token, which is where a tagger answers.
    heads: [Vec<usize>; 2],
}

fn heads(text: &str, tokens: &[Token]) -> Vec<usize> {
    let mut heads: Vec<usize> = Vec::new();
    for (place, token) in tokens.iter().enumerate() {
        let start = trimmed(text, &token.span).start;
        let goes_on = text[..start].ends_with(char::is_alphanumeric)
            && text[start..].starts_with(char::is_alphanumeric);
        heads.push(heads.last().copied().filter(|_| goes_on).unwrap_or(place));
    }
    heads
}

impl Example {
    fn of(pair: &LinkedPair<'_>) -> Self {
        let Cut { tokens, links } = pair.fine();
        Self {
            old: pair.old.iter().map(|token| token.id).collect(),
            new: tokens.iter().map(|token| token.id).collect(),
            links: links.iter().map(|link| (link.first, link.second, link.confidence)).collect(),
            heads: [heads(pair.old_text, &pair.old), heads(pair.text, tokens)],
        }
    }
}

/// All that the refiner is told. It writes the rows that it changes into the draft's tables.
#[derive(Serialize)]
pub struct Task<'a> {
    original: &'a Path,
    draft: &'a Path,
    tables: &'a [Table],
    kind: Kind,
    steps: u32,
    device: Option<Device>,
    added: &'a [NewToken],
    /// The ids whose rows may change.
    trained: Vec<u32>,
    /// For a model that only reads.
    examples: Vec<Example>,
    held_back: Vec<Example>,
    /// For one that predicts tokens.
    fit_tokens: usize,
    new_text: Vec<String>,
    old_text: (&'static str, Vec<String>),
}

#[derive(Deserialize)]
struct Outcome {
    #[serde(default)]
    changes: Vec<Change>,
    found: Option<[f64; 2]>,
}

impl<'a> Task<'a> {
    pub fn new(
        model: &'a Model,
        draft: &'a Draft,
        added: &'a [NewToken],
        recipes: &Recipes,
        linked: &LinkedLessons<'_>,
        texts: &Texts<'_>,
        options: &AdaptOptions,
    ) -> Result<Self> {
        let mut task = Self {
            original: &model.path,
            draft: draft.path(),
            tables: &draft.tables,
            kind: model.kind,
            steps: options.steps,
            device: options.aligner.device.filter(|&device| device != Device::Auto),
            added,
            trained: recipes
                .iter()
                .filter(|(_, recipe)| recipe.kept <= MOST_KEPT)
                .map(|(&id, _)| id)
                .collect(),
            examples: Vec::new(),
            held_back: Vec::new(),
            fit_tokens: options.fit_tokens.map_or(FIT_TOKENS, usize::from),
            new_text: Vec::new(),
            old_text: Default::default(),
        };
        if model.kind.predicts_tokens() {
            task.new_text = sample(&texts.new, SAMPLE_BYTES)?;
            task.old_text = texts.old_sample(SAMPLE_BYTES)?;
        } else {
            task.examples = linked.learned().map(Example::of).collect();
            task.held_back = linked.held_back().map(Example::of).collect();
        }
        Ok(task)
    }

    pub fn run(self, adapted: &mut Adapted, context: &Context) -> Result<()> {
        let refiner = context.refiner.as_ref().expect("`check` found a refiner");
        let outcome = refiner
            .refine(files::to_json(&self))
            .and_then(|json| Ok(serde_json::from_str::<Outcome>(&json)?));
        let outcome = outcome.map_err(Error::Lent)?;
        adapted.changes = outcome.changes;
        if let Some(held_back) = &mut adapted.held_back {
            held_back.found_by_model = outcome.found;
        }
        Ok(())
    }
}
