//! Reach: the share of a language's running text that the groups connect to its translation. It needs no
//! dictionary.
//!
//! A token is "confirmed" if another member of its group occurs in the translation.
//!
//! ```text
//! reach = share of letters in confirmed tokens − the same share against an unrelated sentence
//! ```
//!
//! The subtraction means that wrong groups, huge groups and shorter tokens do not raise it.

use indexmap::IndexMap;
use kintok_base::error::{Result, fail};
use kintok_base::text::{CharClass, kind};
use kintok_corpus::Corpus;
use serde::Serialize;

use super::{one_decimal, percent};
use crate::grouping::Grouping;
use crate::tokenizer::GroupedTokenizer;
use crate::traits::{Token, Tokenize};

/// The reach of one language against another, in percent.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Reach {
    /// The language whose letters are counted.
    pub language: String,
    /// The language of its translations.
    pub against: String,
    /// `confirmed` minus `by_chance`.
    pub reach: f64,
    /// The share of letters in tokens whose group has another member in the translation.
    pub confirmed: f64,
    /// The same share, measured against an unrelated sentence.
    pub by_chance: f64,
    /// The pairs that it was measured on.
    pub pairs: usize,
}

/// A sentence's tokens, each with its number of letters.
type Lettered = Vec<(u32, usize)>;

/// The pairs to measure on, by their two languages.
#[derive(Default)]
pub(crate) struct ReachSample(IndexMap<[String; 2], Vec<[Lettered; 2]>>);

/// Counts each token's letters. A letter that is split across byte tokens counts for the first.
fn lettered(text: &str, tokens: &[Token]) -> Lettered {
    let (mut counted, mut start) = (Vec::new(), 0);
    for Token { id, span } in tokens {
        let end = text.ceil_char_boundary(span.end).max(start);
        let covered = &text[start.max(text.floor_char_boundary(span.start)).min(end)..end];
        counted
            .push((*id, covered.chars().filter(|&character| kind(character) == CharClass::Letter).count()));
        start = end;
    }
    counted
}

fn confirmed_letters(target: &Lettered, source: &Lettered, grouping: &Grouping) -> usize {
    let mut present: Vec<u32> = source.iter().map(|&(id, _)| id).collect();
    present.sort_unstable();
    let confirmed = target.iter().filter(|&&(id, _)| {
        let members = grouping.pair(id).and_then(|(group, _)| grouping.members(group)).unwrap_or_default();
        members.iter().any(|&member| member != id && present.binary_search(&member).is_ok())
    });
    confirmed.map(|&(_, letters)| letters).sum()
}

impl ReachSample {
    pub fn add(&mut self, languages: [&str; 2], sides: [(&str, &[Token]); 2]) {
        self.0
            .entry(languages.map(String::from))
            .or_default()
            .push(sides.map(|(text, tokens)| lettered(text, tokens)));
    }

    /// For each language pair, the reach of the second language and then that of the first.
    pub fn measure(&self, grouping: &Grouping) -> Vec<Reach> {
        let mut found = Vec::new();
        for (languages, pairs) in &self.0 {
            for side in [1, 0] {
                let letters = pairs.iter().flat_map(|pair| &pair[side]).map(|&(_, letters)| letters).sum();
                let [confirmed, by_chance] = [0, pairs.len() / 2].map(|shift| {
                    let sources = pairs.iter().cycle().skip(shift);
                    percent(
                        pairs
                            .iter()
                            .zip(sources)
                            .map(|(pair, other)| confirmed_letters(&pair[side], &other[1 - side], grouping))
                            .sum(),
                        letters,
                    )
                });
                found.push(Reach {
                    language: languages[side].clone(),
                    against: languages[1 - side].clone(),
                    reach: one_decimal(confirmed - by_chance),
                    confirmed: one_decimal(confirmed),
                    by_chance: one_decimal(by_chance),
                    pairs: pairs.len(),
                });
            }
        }
        found
    }
}

/// The reach of each language of `corpus` against each that it is paired with. The tokenizer should not have
/// seen these pairs.
pub fn reach(tokenizer: &GroupedTokenizer, corpus: &Corpus) -> Result<Vec<Reach>> {
    if corpus.rows() < 2 {
        fail!(Invalid, "reach needs at least two pairs, to tell translations from chance");
    }
    let mut sample = ReachSample::default();
    for index in corpus.pair_chunks() {
        let chunk = corpus.chunk(index)?;
        let part = &corpus.parts[chunk.part as usize];
        let names = Vec::from_iter(
            (1..)
                .zip(&part.languages)
                .map(|(column, name)| name.clone().unwrap_or_else(|| format!("column {column}"))),
        );
        for row in chunk.texts.chunks(names.len()) {
            let tokens: Vec<Vec<Token>> =
                row.iter().map(|text| tokenizer.units(text)).collect::<Result<_>>()?;
            for columns in
                part.pairs.iter().filter(|columns| columns.iter().all(|&column| !tokens[column].is_empty()))
            {
                sample.add(
                    columns.map(|column| names[column].as_str()),
                    columns.map(|column| (row[column].as_str(), tokens[column].as_slice())),
                );
            }
        }
    }
    Ok(sample.measure(tokenizer.grouping()))
}
