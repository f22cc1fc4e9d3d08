//! Which side of the data is in the source language: for a whole file, and for single pairs that are the wrong way
//! round.

use std::ops::Range;

use kintok_base::error::{Error, Result};
use kintok_base::text::{is_unspaced, trimmed};
use kintok_corpus::PairList;
use kintok_vocab::Tokenizer;
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::lexicon::ENGLISH;
use crate::segmenter::alphabetic_words;

/// The model is taken to know a language if this share of its long words' letters is in single-token words.
const LEAST_FAMILIARITY: f64 = 0.25;
/// Shorter words are not counted, since a vocabulary has nearly every short string of its own script.
const LONG_WORD: usize = 4;
const TEXTS_CHECKED: usize = 300;
const FEW_TEXTS: usize = 60;
/// A text is English if the built-in English has this share of its words.
const ENGLISH_SHARE: f64 = 0.4;

/// A pair is turned if the log-odds, in nats, that each side is in the other's language are at least this.
const SWAPPED_LOG_ODDS: f32 = 5.0;
const TRIGRAM_BUCKETS: usize = 1 << 16;
const BYTES_JUDGED: usize = 160;

/// How well `tokenizer` knows the language of `texts`, from 0 to 1.
pub fn familiarity(tokenizer: &Tokenizer, texts: &[&str]) -> Result<f64> {
    let (mut known, mut all) = (0.0, 0.0);
    for text in texts.iter().step_by(texts.len().div_ceil(TEXTS_CHECKED).max(1)) {
        let tokens =
            tokenizer.units(text)?.into_iter().filter(|token| tokenizer.unit_text(token.id).is_some());
        let whole: FxHashSet<Range<usize>> = tokens.map(|token| trimmed(text, &token.span)).collect();
        for word in alphabetic_words(text) {
            let letters = text[word.clone()].chars().count() as f64;
            if text[word.clone()].contains(is_unspaced) {
                // In a script without spaces, only the presence of tokens in that script can be measured.
                let inside = whole.iter().filter(|span| word.contains(&span.start));
                known += 0.5 * inside.map(|span| text[span.clone()].chars().count()).sum::<usize>() as f64;
                all += letters;
            } else if letters >= LONG_WORD as f64 {
                known += if whole.contains(&word) { letters } else { 0.0 };
                all += letters;
            }
        }
    }
    Ok(known / f64::max(all, 1.0))
}

fn is_english(texts: &[&str]) -> bool {
    let words =
        |text: &str| Vec::from_iter(alphabetic_words(text).into_iter().map(|word| text[word].to_lowercase()));
    let english = FxHashSet::from_iter(words(ENGLISH));
    let words = Vec::from_iter(texts.iter().take(TEXTS_CHECKED).flat_map(|text| words(text)));
    words.iter().filter(|word| english.contains(*word)).count() as f64 > ENGLISH_SHARE * words.len() as f64
}

/// The column of `texts` that is in the source language, and how well the model knows it. A multilingual model knows
/// several columns, and then English is taken, in which such a model has had the most training.
fn best_column(tokenizer: &Tokenizer, texts: &[&str], languages: &[Option<String>]) -> Result<(usize, f64)> {
    let mut best = (0, (false, -1.0));
    for (column, language) in languages.iter().enumerate() {
        let texts = Vec::from_iter(texts.iter().copied().skip(column).step_by(languages.len()));
        let score = familiarity(tokenizer, &texts)?;
        let is_english = language.as_ref().map_or_else(|| is_english(&texts), |language| language == "en");
        let rank = (is_english && score >= LEAST_FAMILIARITY, score);
        if rank > best.1 {
            best = (column, rank);
        }
    }
    Ok((best.0, best.1.1))
}

/// The source's column in the file `name`, whose rows are `texts`. `named` is the source language, if the user gave it.
pub fn source_column(
    name: &str,
    texts: &[String],
    languages: &[Option<String>],
    named: Option<&str>,
    tokenizer: &Tokenizer,
) -> Result<usize> {
    if let Some(named) = named.map(kintok_corpus::language::normalized) {
        let column = languages.iter().position(|language| language.as_ref() == Some(&named));
        let message = format!(
            "has no column in the source language {named}; name its languages, as in FILE:{named},zu"
        );
        return column.ok_or_else(|| Error::in_file(name, message));
    }
    let (column, familiarity) =
        best_column(tokenizer, &Vec::from_iter(texts.iter().map(String::as_str)), languages)?;
    if familiarity < LEAST_FAMILIARITY {
        // A few sentences say little, above all those that were chosen for their rare words. So their names decide.
        let english = languages.iter().position(|language| language.as_deref() == Some("en"));
        if let Some(column) = english.filter(|_| texts.len() <= FEW_TEXTS) {
            return Ok(column);
        }
        let sign = format!("at most {:.0}% of a side's long words are tokens of it", 100.0 * familiarity);
        let advice = "give pairs with its own language, or name that with `source_language`";
        return Err(Error::in_file(name, format!("no side is in a language of the model: {sign}; {advice}")));
    }
    Ok(column)
}

/// The source's column in a word list.
pub fn source_column_of_list(list: &PairList, tokenizer: &Tokenizer) -> Result<usize> {
    // The leading space makes each word tokenize as it would inside a sentence.
    let words = Vec::from_iter(
        list.entries.iter().flat_map(|entry| &entry.words).map(|word| format!(" {}", word.trim())),
    );
    let languages = list.languages.clone().map_or([None, None], |names| names.map(Some));
    let (column, familiarity) =
        best_column(tokenizer, &Vec::from_iter(words.iter().map(String::as_str)), &languages)?;
    // The threshold is lower here, since a word list has many more rare words than running text.
    if familiarity < LEAST_FAMILIARITY / 4.0 && words.len() > TEXTS_CHECKED {
        return Err(Error::in_file(
            &list.name,
            "no side is in a language of the model; give a list with its own language",
        ));
    }
    // A short list says little, so its header decides if that names English.
    let english = languages.iter().position(|language| language.as_deref() == Some("en"));
    Ok(english.filter(|_| words.len() <= TEXTS_CHECKED).unwrap_or(column))
}

fn trigrams(text: &str) -> impl Iterator<Item = usize> {
    let hash =
        |&[a, b, c]: &[u8; 3]| u32::from_le_bytes([a, b, c, 0]).wrapping_mul(0x9E37_79B1) as usize >> 16;
    text.as_bytes()[..text.len().min(BYTES_JUDGED)].array_windows().map(hash)
}

/// Turns the pairs whose sides are swapped, and returns their number. Each side is judged by naive Bayes over byte
/// trigrams, which is fitted on the columns as they are.
pub fn turn_swapped(pairs: &mut [[String; 2]]) -> usize {
    let mut counts = vec![[0.5_f32; 2]; TRIGRAM_BUCKETS];
    let mut totals = [1.0_f32; 2];
    for (side, text) in
        pairs.iter().step_by(pairs.len().div_ceil(20_000).max(1)).flat_map(|pair| pair.iter().enumerate())
    {
        for bucket in trigrams(text) {
            counts[bucket][side] += 1.0;
            totals[side] += 1.0;
        }
    }
    // A text's own trigrams are subtracted from its column's counts, or rare words would vouch for their column.
    let log_odds = [[1.0, 0.0], [0.0, 1.0]].map(|own| {
        let share = |counts: &[f32; 2], side: usize| (counts[side] - own[side]).max(0.5) / totals[side];
        Vec::from_iter(counts.iter().map(|counts| (share(counts, 0) / share(counts, 1)).ln()))
    });
    let for_source =
        |text: &str, side: usize| trigrams(text).map(|bucket| log_odds[side][bucket]).sum::<f32>();
    let swapped = pairs.par_iter_mut().filter(|[source, target]| {
        for_source(source, 0) < -SWAPPED_LOG_ODDS && for_source(target, 1) > SWAPPED_LOG_ODDS
    });
    swapped.map(|pair| pair.swap(0, 1)).count()
}
