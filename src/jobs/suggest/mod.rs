//! Says what to translate next, so that an adapted model serves a given text.
//!
//! A word w of the text has c(w) alignment links in the model's data. The value of the data for the text is
//!
//! ```text
//! V = Σ_w weight(w) · c(w) / (c(w) + 2)        weight(w) = (the lines of the text that have w)^0.75
//! ```
//!
//! Each further link of a word adds less, so V is submodular, and `greedy` finds sentences that nearly maximise it.
//! The suggested words are those that lack the most of their weight.

mod greedy;
mod vocabulary;

use std::path::Path;

use clap::{ArgGroup, Args};
use kintok_base::error::{Error, Result, fail};
use kintok_base::progress::Progress;
use kintok_corpus::{LabelledTexts, ReadOptions, Source};
use serde::Serialize;

use super::adapt::evaluate::percent;
use super::gloss::Glosser;
use vocabulary::{TextWord, Vocabulary};

/// A word with this many links has half of its weight in V, and counts as covered.
const HALF_LINKS: f32 = 2.0;
const WEIGHT_EXPONENT: f32 = 0.75;

/// What to suggest, and for which text.
#[derive(Debug, Clone, Default, Args)]
#[command(group = ArgGroup::new("what").required(true))]
#[non_exhaustive]
pub struct SuggestOptions {
    /// The text that the model must serve, in the source or the target language: one sentence or query a line
    #[arg(long, value_name = "FILE", num_args = 1.., required = true)]
    pub text: Vec<Source>,
    /// Write a CSV sheet of N words for a translator; `adapt --glossary` reads it back
    #[arg(long, value_name = "N", group = "what")]
    pub words: Option<usize>,
    /// Print the N most useful sentences to translate, one a line
    #[arg(long, value_name = "N", group = "what")]
    pub sentences: Option<usize>,
    /// Take the sentences from these files, in the text's language [default: from the text]
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with = "words")]
    pub from: Vec<Source>,
    /// For a model with several target languages, the one to suggest for [default: the first]
    #[arg(long, value_name = "LANGUAGE")]
    pub language: Option<String>,
}

/// A word for a translator.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct SuggestedWord {
    /// The word, in the text's language.
    pub word: String,
    /// The model's present translation, which may be empty.
    pub guess: String,
    /// The number of the text's lines that have it.
    pub count: u32,
    /// One of those lines.
    pub example: String,
}

/// The result of [`run`].
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Suggestions {
    /// The source and the target language.
    pub languages: [String; 2],
    /// Whether the text is in the source language.
    pub is_source_text: bool,
    /// The words, the most useful first.
    pub words: Vec<SuggestedWord>,
    /// The sentences, the most useful first.
    pub sentences: Vec<String>,
    /// The percentage of the text's words that have at least two links in the model's data.
    pub covered: f64,
    /// The same once the suggestions are translated and added.
    pub covered_after: f64,
}

/// The share of its weight that a word with so many `links` has in V.
fn saturation(links: f32) -> f32 {
    links / (links + HALF_LINKS)
}

fn weight(word: &TextWord) -> f32 {
    (word.count as f32).powf(WEIGHT_EXPONENT)
}

fn coverage(words: &[TextWord]) -> f64 {
    let count = |word: &TextWord| word.count as usize;
    percent(
        words.iter().filter(|word| word.links >= HALF_LINKS).map(count).sum(),
        words.iter().map(count).sum(),
    )
}

/// The lines of `sources`, each with single spaces.
fn read_lines(sources: &[Source], options: &ReadOptions, progress: &Progress) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for source in sources {
        let rows = LabelledTexts::read_unlabelled(source, options, progress)?.rows;
        lines.extend(rows.iter().map(|row| Vec::from_iter(row.text.split_whitespace()).join(" ")));
    }
    Ok(lines)
}

/// Makes suggestions for the adapted model `name`.
pub fn run(
    name: &Path,
    options: &SuggestOptions,
    read: &ReadOptions,
    progress: &Progress,
) -> Result<Suggestions> {
    let glosser = Glosser::open(name, progress)?;
    let languages = &glosser.state.languages;
    if languages.len() < 2 {
        return Err(Error::in_file(
            name,
            "has no record of the words that it was taught; run `kintok adapt` on the base model first",
        ));
    }
    let named = options.language.as_deref().map(kintok_corpus::language::normalized);
    let Some(target) =
        (1..languages.len()).find(|&index| named.as_ref().is_none_or(|named| *named == languages[index]))
    else {
        fail!(
            Config,
            "the model's target languages are {}; set `language` to one of them",
            languages[1..].join(", ")
        );
    };

    let lines = read_lines(&options.text, read, progress)?;
    let mut vocabulary = Vocabulary::new(&glosser, target, &lines)?;
    if vocabulary.words.is_empty() {
        return Err(Error::in_file(
            &options.text[0].path,
            "has no words; give text that the model must serve",
        ));
    }
    let covered = coverage(&vocabulary.words);

    let missing = |word: &TextWord| weight(word) * (1.0 - saturation(word.links)).powi(2);
    let mut ranked =
        Vec::from_iter((0..vocabulary.words.len()).filter(|&index| vocabulary.words[index].can_be_listed));
    ranked.sort_by(|&a, &b| missing(&vocabulary.words[b]).total_cmp(&missing(&vocabulary.words[a])));
    let mut words = Vec::new();
    for index in ranked.into_iter().take(options.words.unwrap_or(0)) {
        let guess = vocabulary.guess(index, &lines)?;
        let word = &mut vocabulary.words[index];
        word.links += HALF_LINKS;
        words.push(SuggestedWord {
            word: word.text.clone(),
            guess,
            count: word.count,
            example: lines[word.example].clone(),
        });
    }

    let mut sentences = Vec::new();
    if let Some(count) = options.sentences {
        let mut pool = if options.from.is_empty() {
            lines
        } else {
            read_lines(&options.from, &ReadOptions::default(), progress)?
        };
        if vocabulary.is_source_language(&pool)? != vocabulary.is_source {
            return Err(Error::in_file(
                &options.from[0].path,
                "is not in the language of `text`; give both in one language",
            ));
        }
        pool.retain(|line| !glosser.state.has_learned_from(line));
        let contents = vocabulary.words_of(&pool);
        sentences = greedy::choose(&mut vocabulary.words, &pool, &contents, count);
    }
    let (languages, covered_after) =
        ([0, target].map(|index| languages[index].clone()), coverage(&vocabulary.words));
    Ok(Suggestions {
        languages,
        is_source_text: vocabulary.is_source,
        words,
        sentences,
        covered,
        covered_after,
    })
}
