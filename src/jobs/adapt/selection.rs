//! Chooses the tokens behind the gate: whole words, informative pieces, and what is needed to spell the rest.
//!
//! WordPiece takes the longest token at each position, so an unseen word is cut well only if no meaningless token
//! swallows the start of its stem. The vocabulary therefore has almost no such tokens. Where no informative piece
//! starts, the tokenizer takes a common affix or a single letter, whose embedding is neutral, and tries again.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use kintok_base::text::is_unspaced;
use kintok_vocab::TargetPiece;
use kintok_vocab::gate::{Gate, WORD_END, WORD_START};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::counts::{AlignmentCounts, Map};
use super::init::ngram_weight;
use super::ngrams::{NgramTable, for_each_ngram, length};
use super::words::{Folding, bounded, lower_case, unbounded};

/// The most whole-word tokens for each language.
const MOST_WORDS: usize = 40_000;
/// A language may have one piece for every two of its distinct words, within these bounds.
const PIECES_ALLOWED: [usize; 2] = [12_000, 26_000];
const MOST_AFFIXES: usize = 600;
/// A piece must have this length, and source tokens with this agreement.
const SHORTEST_PIECE: f32 = 4.0;
const LEAST_AGREEMENT: f32 = 0.35;
/// The weight a(g) from which a piece has the highest quality.
const BEST_WEIGHT: f32 = 2.0;
/// The most accented forms that get tokens of their own. Each is listed in a regex.
const MOST_ACCENTED: usize = 8000;

/// The choices of tokenization that held-out pairs decide between.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Recipe {
    /// Under a tokenizer that strips accents, whether the accented forms of a word get tokens of their own. The
    /// forms that were not seen, and text without accents, use the word's unaccented token either way.
    pub keeps_accents: bool,
}

pub struct Selection {
    /// The tokens, the most needed first.
    pub pieces: Vec<TargetPiece>,
    /// The number of tokens at the start of `pieces` without which some word could not be spelled.
    pub letters: usize,
    /// The spelling and count of every word, with the listed ones first.
    pub words: Vec<(String, u32)>,
    pub listed_words: usize,
    /// The forms that keep their accents, in lower case.
    pub accented: BTreeSet<String>,
}

struct Candidate<'a> {
    count: u32,
    is_listed: bool,
    language: usize,
    /// Its forms, which differ in their accents.
    forms: Vec<(&'a str, u32)>,
}

/// The spellings that a word needs. Without spaces, it may start a pre-token or continue one.
fn spellings(word: &str) -> impl Iterator<Item = String> {
    [bounded(word)].into_iter().chain(word.starts_with(is_unspaced).then(|| format!("{WORD_START}{word}")))
}

fn letter_spellings(gate: &Gate, folding: Folding) -> Vec<String> {
    let letters = gate.alphabet.iter().filter(|letter| !(folding.lowercases && letter.is_uppercase()));
    let bounds = |letter: &char| {
        let ends = [format!("{WORD_START}{letter}{WORD_END}"), format!("{letter}{WORD_END}")];
        ends.into_iter()
            .take(if is_unspaced(*letter) { 0 } else { 2 })
            .chain([format!("{WORD_START}{letter}"), letter.to_string()])
    };
    letters.flat_map(bounds).collect()
}

/// The maximal repeats with a clear meaning, for each language, with the most useful first.
fn informative_pieces<'a>(
    ngrams: &NgramTable<'a>,
    word_languages: &[usize],
    word_counts: &[usize],
) -> Vec<Vec<(&'a str, f32)>> {
    let mut candidates = Vec::from_iter(ngrams.ngrams.iter().filter(|(ngram, alignment)| {
        let is_long = length(unbounded(ngram)) >= SHORTEST_PIECE;
        alignment.is_maximal
            && alignment.agreement >= LEAST_AGREEMENT
            && is_long
            && !ngram.contains(is_unspaced)
    }));
    candidates.sort_by_cached_key(|(_, alignment)| {
        Reverse((alignment.words as f32 * alignment.agreement.powi(4)).to_bits())
    });
    let mut pieces = vec![Vec::new(); word_counts.len()];
    for (ngram, alignment) in candidates {
        let language = word_languages[alignment.example as usize];
        let chosen = &mut pieces[language];
        if chosen.len() < (word_counts[language] / 2).clamp(PIECES_ALLOWED[0], PIECES_ALLOWED[1]) {
            chosen.push((*ngram, ngram_weight(ngram, alignment)));
        }
    }
    pieces
}

/// The commonest beginnings and endings that are left when each word's best piece is taken out of it.
fn affixes<'a>(keys: &[&'a String], pieces: &[(&str, f32)]) -> Vec<&'a str> {
    let weights: FxHashMap<&str, f32> = pieces.iter().copied().collect();
    let rests: Vec<[&str; 2]> = (keys.par_iter())
        .map(|key| {
            let mut best = (0.0, 0..key.len());
            for_each_ngram(key, |span| {
                if let Some(&weight) = weights.get(&key[span.clone()]).filter(|&&weight| weight > best.0) {
                    best = (weight, span);
                }
            });
            [&key[..best.1.start], &key[best.1.end..]]
        })
        .collect();
    let mut counts: FxHashMap<&str, u32> = FxHashMap::default();
    for rest in rests.into_iter().flatten().filter(|rest| !unbounded(rest).is_empty()) {
        *counts.entry(rest).or_default() += 1;
    }
    let mut affixes = Vec::from_iter(counts.into_iter().filter(|&(_, count)| count > 1));
    affixes.sort_by_key(|&(affix, count)| (Reverse(count), affix));
    affixes.into_iter().take(MOST_AFFIXES).map(|(affix, _)| affix).collect()
}

impl Selection {
    pub fn new(
        counts: &AlignmentCounts,
        ngrams: &NgramTable<'_>,
        gate: &Gate,
        folding: Folding,
        recipe: Recipe,
    ) -> Self {
        let is_spelled = |text: &str| unbounded(text).chars().all(|letter| gate.alphabet.contains(&letter));
        let (mut candidates, mut word_languages) =
            (Map::<Candidate<'_>>::default(), vec![0; counts.words.len()]);
        for (text, form) in &counts.forms {
            word_languages[form.word] = form.language;
            if form.is_copied() || !is_spelled(text) {
                continue;
            }
            let new = Candidate { count: 0, is_listed: false, language: form.language, forms: Vec::new() };
            let candidate = candidates.entry(folding.unaccented(text).into_owned()).or_insert(new);
            candidate.count += form.count;
            candidate.is_listed |= form.listed > 0;
            candidate.forms.push((text, form.count));
        }
        candidates.shift_remove("");
        candidates
            .sort_by_cached_key(|_, candidate| (Reverse(candidate.is_listed), Reverse(candidate.count)));

        let languages = counts.totals.len();
        let (mut words, mut by_language, mut accented) =
            (Vec::new(), vec![Vec::new(); languages], BTreeSet::new());
        let mut listed_words = 0;
        for (text, Candidate { count, is_listed, language, forms }) in &candidates {
            let has_variants = recipe.keeps_accents && forms.len() > 1 && accented.len() < MOST_ACCENTED;
            let variants = forms.iter().copied().filter(|(form, _)| has_variants && form != text);
            accented.extend(variants.clone().map(|(form, _)| lower_case(form).into_owned()));
            for (form, count) in [(text.as_str(), *count)].into_iter().chain(variants) {
                words.push((bounded(form), count));
                // A listed word always gets its token, and so does each form that the gate leaves accented.
                if *is_listed || form != text || by_language[*language].len() < MOST_WORDS {
                    by_language[*language].extend(spellings(form).map(|spelling| (spelling, BEST_WEIGHT)));
                }
            }
            listed_words = if *is_listed { words.len() } else { listed_words };
        }

        // Each list gets the same share of any prefix of the result, so that `add` can cut it anywhere.
        let mut word_counts = vec![0; languages];
        candidates.values().for_each(|candidate| word_counts[candidate.language] += 1);
        let mut lists = by_language;
        for (language, pieces) in
            informative_pieces(ngrams, &word_languages, &word_counts).into_iter().enumerate()
        {
            let keys = counts.words.keys().zip(&word_languages).filter(|(_, other)| **other == language);
            let affixes = affixes(&Vec::from_iter(keys.map(|(key, _)| key)), &pieces);
            lists.push(affixes.into_iter().map(|affix| (affix.to_owned(), 0.0)).collect());
            lists.push(pieces.into_iter().map(|(piece, weight)| (piece.to_owned(), weight)).collect());
        }
        let mut ranked = Vec::from_iter(lists.into_iter().flat_map(|list| {
            let size = list.len() as f32;
            list.into_iter().enumerate().map(move |(rank, piece)| (rank as f32 / size, piece))
        }));
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));

        let letters = letter_spellings(gate, folding);
        let all = letters
            .iter()
            .cloned()
            .map(|letter| (letter, 0.0))
            .chain(ranked.into_iter().map(|(_, piece)| piece));
        let pieces = all.filter(|(spelling, _)| is_spelled(spelling));
        let pieces = pieces
            .map(|(spelling, weight)| TargetPiece { spelling, quality: (weight / BEST_WEIGHT).min(1.0) });
        Self { pieces: pieces.collect(), letters: letters.len(), words, listed_words, accented }
    }
}
