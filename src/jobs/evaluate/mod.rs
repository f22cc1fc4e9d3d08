//! Runs a model on the user's test data, and scores each language beside the unadapted model and the source language.
//!
//! Every test is a choice among candidates, scored by top-1 accuracy. `test_sets` builds those from the files, and
//! `scorer` runs a model on them.

mod scorer;
mod test_sets;

use std::path::{Path, PathBuf};

use clap::Args;
use kintok_base::error::Result;
use kintok_corpus::{ReadOptions, Source};
use serde::Serialize;

use super::adapt::evaluate::percent;
use super::adapt::model::Pretrained;
use crate::context::Context;
use crate::traits::Device;
use scorer::{Choice, Scorer};
use test_sets::Test;

/// What a model is evaluated on.
#[derive(Debug, Clone, Args)]
#[non_exhaustive]
pub struct EvaluateOptions {
    /// Translation pairs: an embedder must find each sentence's translation, and a classifier give both one label
    #[arg(long, value_name = "SOURCE", num_args = 1.., required_unless_present = "queries", conflicts_with = "queries")]
    pub pairs: Vec<Source>,
    /// Tables of queries with their answers or labels; a language column, or a name such as test.zu.csv, gives the language
    #[arg(long, value_name = "FILE", num_args = 1..)]
    pub queries: Vec<Source>,
    /// What an embedder chooses from: one answer a line, or a table of source-language texts with their labels
    /// [default: the queries' answers]
    #[arg(long, value_name = "FILE", requires = "queries")]
    pub answers: Option<Source>,
    /// The model to compare with [default: the one that was adapted]
    #[arg(long, value_name = "MODEL")]
    pub base: Option<PathBuf>,
    /// How many of the worst cases to list for each language
    #[arg(long, value_name = "N", default_value_t = 5)]
    pub worst: usize,
    /// Where PyTorch runs a model that needs it
    #[arg(long)]
    pub device: Option<Device>,
}

impl Default for EvaluateOptions {
    fn default() -> Self {
        Self { pairs: Vec::new(), queries: Vec::new(), answers: None, base: None, worst: 5, device: None }
    }
}

/// A query for which the model chose wrongly.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Miss {
    /// The query.
    pub query: String,
    /// The right answer.
    pub expected: String,
    /// The model's choice.
    pub found: String,
    /// The right answer's place in the model's ranking, from 1.
    pub rank: usize,
}

/// One language's top-1 accuracies, in percent.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct LanguageScore {
    /// The language's code, or the file's name if nothing gives one.
    pub language: String,
    /// The number of queries.
    pub queries: usize,
    /// The number of candidates for each query.
    pub candidates: usize,
    /// The number of test rows that were left out because the model was adapted on them.
    pub left_out: usize,
    /// With the model before it was adapted, if that is known.
    pub unadapted: Option<f64>,
    /// With the model.
    pub accuracy: f64,
    /// The ceiling: with the model, on the same test in the source language.
    pub source_accuracy: Option<f64>,
    /// The queries whose right answer ranks lowest.
    pub worst: Vec<Miss>,
}

/// The result of [`run`].
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ModelScores {
    /// The source language.
    pub source: String,
    /// Each language of the test data.
    pub languages: Vec<LanguageScore>,
}

fn accuracy(choices: &[Choice]) -> f64 {
    percent(choices.iter().filter(|choice| choice.rank == 1).count(), choices.len())
}

fn worst_cases(test: &Test, choices: &[Choice], count: usize) -> Vec<Miss> {
    let mut misses = Vec::from_iter(test.queries.iter().zip(choices).filter(|(_, choice)| choice.rank > 1));
    misses.sort_by_key(|(_, choice)| std::cmp::Reverse(choice.rank));
    let name = |label: usize| test.candidates.labels[label].clone();
    let misses = misses.into_iter().take(count).map(|(query, choice)| Miss {
        query: query.text.clone(),
        expected: name(choice.expected),
        found: name(choice.found),
        rank: choice.rank,
    });
    misses.collect()
}

/// Evaluates `name`, a folder or a Hub model, which need not be an adapted one.
pub fn run(
    name: &Path,
    options: &EvaluateOptions,
    read: &ReadOptions,
    context: &Context,
) -> Result<ModelScores> {
    let progress = &context.progress;
    let model = Pretrained::open(name, progress)?;
    let (tokenizer, record) = (model.tokenizer.tokenizer(), model.record()?);
    let (source, tests) = test_sets::read(name, &model, options, read, progress)?;

    // Behind a gate no original weight has changed, so the original tokenizer alone gives the original model.
    let recorded = record.filter(|record| !record.is_gated && record.base.revision.is_some());
    let base_name = options.base.clone().or(recorded.map(|record| record.base.name.into()));
    let base = base_name.map(|name| Pretrained::open(&name, progress)).transpose()?;
    let ungated = (tokenizer.has_gate() && base.is_none()).then(|| tokenizer.without_gate()).transpose()?;
    let mut scorer = Scorer::new(&model, options.device, context)?;
    let mut base_scorer = base.as_ref().map(|base| Scorer::new(base, options.device, context)).transpose()?;

    let mut languages = Vec::new();
    for test in &tests {
        let choices = scorer.choose(tokenizer, test, false)?;
        let unadapted = match (base.as_ref().zip(base_scorer.as_mut()), &ungated) {
            (Some((base, scorer)), _) => Some(scorer.choose(base.tokenizer.tokenizer(), test, false)?),
            (None, Some(ungated)) => Some(scorer.choose(ungated, test, false)?),
            (None, None) => None,
        };
        let in_source = test.has_translations().then(|| scorer.choose(tokenizer, test, true)).transpose()?;
        languages.push(LanguageScore {
            language: test.language.clone(),
            queries: test.queries.len(),
            candidates: test.candidates.labels.len(),
            left_out: test.left_out,
            unadapted: unadapted.as_deref().map(accuracy),
            accuracy: accuracy(&choices),
            source_accuracy: in_source.as_deref().map(accuracy),
            worst: worst_cases(test, &choices, options.worst),
        });
    }
    let ceiling = languages.iter().find(|score| score.language == source).map(|score| score.accuracy);
    languages.iter_mut().for_each(|score| score.source_accuracy = score.source_accuracy.or(ceiling));
    Ok(ModelScores { source, languages })
}
