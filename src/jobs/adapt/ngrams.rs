//! The alignments of character n-grams, pooled over all target words that contain them.
//!
//! An n-gram g has a distribution p(s|g) over source tokens, and an agreement: how far the mean of those tokens'
//! embeddings is from the centre μ of all embeddings. A stem is linked to synonyms, and has a high agreement. An affix
//! is linked to anything, and has almost none.
//!
//! ```text
//! agreement(g) = |Σ_s p(s|g) (e(s) − μ)| / mean |e(s) − μ|
//! ```
//!
//! Only n-grams that occur twice are listed. They are found by sorting the words' suffixes, after which the
//! occurrences of each n-gram are adjacent.

use std::ops::Range;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::counts::AlignmentCounts;
use super::embeddings::Embeddings;
use super::weights::{Accumulator, SourceWeights, total};

/// The shortest n-gram, by [`length`], and the longest, in characters.
const SHORTEST_NGRAM: f32 = 3.0;
const LONGEST_NGRAM: usize = 12;
/// Added to the denominator of p(s|g), so that an n-gram with a single link is not trusted fully.
const SMOOTHING: f32 = 0.7;
/// A link is ignored if fewer than this share of a word's occurrences have it.
const LEAST_LINK_SHARE: f32 = 0.01;

fn character_length(character: char) -> f32 {
    match character {
        '\u{3400}'..='\u{9FFF}' | '\u{AC00}'..='\u{D7A3}' | '\u{20000}'.. => 3.0,
        '\u{800}'..'\u{1E00}' | '\u{3000}'.. => 1.5,
        _ => 1.0,
    }
}

/// A text's length in the letters of an alphabet. A character of a syllabary says more than a letter, and a Chinese
/// character still more.
pub fn length(text: &str) -> f32 {
    if text.is_ascii() { text.len() as f32 } else { text.chars().map(character_length).sum() }
}

/// Visits the byte range of each n-gram of `word`, the shorter first for each start.
pub fn for_each_ngram(word: &str, mut visit: impl FnMut(Range<usize>)) {
    for (start, _) in word.char_indices() {
        let mut length = 0.0;
        for (at, last) in word[start..].char_indices().take(LONGEST_NGRAM) {
            length += character_length(last);
            if length >= SHORTEST_NGRAM {
                visit(start..start + at + last.len_utf8());
            }
        }
    }
}

pub struct NgramAlignment {
    /// p(s|g), with the largest first.
    pub weights: SourceWeights,
    /// The sum of `weights`, which smoothing keeps below 1.
    pub mass: f32,
    /// The number of links, with each word counted once.
    pub links: f32,
    pub agreement: f32,
    /// The number of words that have it, and the index of one.
    pub words: u32,
    pub example: u32,
    /// Whether it is a maximal repeat: no longer n-gram occurs in all the same places.
    pub is_maximal: bool,
}

/// A place in a word.
#[derive(Clone, Copy)]
struct Suffix<'a> {
    text: &'a str,
    word: u32,
    start: u32,
}

pub struct NgramTable<'a> {
    counts: &'a AlignmentCounts,
    embeddings: &'a Embeddings,
    /// In alphabetical order.
    pub ngrams: Vec<(&'a str, NgramAlignment)>,
    indices: FxHashMap<&'a str, u32>,
}

impl<'a> NgramTable<'a> {
    pub fn new(counts: &'a AlignmentCounts, embeddings: &'a Embeddings) -> Self {
        let mut table = Self { counts, embeddings, ngrams: Vec::new(), indices: FxHashMap::default() };
        let mut suffixes = Vec::new();
        for (word, (text, _)) in (0..).zip(&counts.words).filter(|(_, (_, word))| word.count > 0) {
            suffixes.extend(text.char_indices().map(|(start, _)| Suffix {
                text: &text[start..],
                word,
                start: start as u32,
            }));
        }
        suffixes.par_sort_unstable_by_key(|suffix| (suffix.text, suffix.word));

        // No n-gram of fewer than two characters is listed, except in Chinese, so each first two are a job.
        let head = |suffix: &Suffix<'a>| {
            let is_long = suffix.text.starts_with(|first| character_length(first) >= SHORTEST_NGRAM);
            suffix
                .text
                .char_indices()
                .nth(if is_long { 1 } else { 2 })
                .map_or(suffix.text, |(at, _)| &suffix.text[..at])
        };
        let jobs = suffixes.par_chunk_by(|a, b| head(a) == head(b));
        let found = jobs.map_init(Accumulator::default, |sums, suffixes| {
            let mut found = Vec::new();
            table.collect(suffixes, head(&suffixes[0]).len(), sums, &mut found);
            found
        });
        table.ngrams = found.flatten_iter().collect();
        table.indices = table.ngrams.iter().map(|(ngram, _)| *ngram).zip(0..).collect();
        table
    }

    /// Lists the n-gram of `bytes` bytes that all `suffixes` start with, and the longer ones among them.
    fn collect(
        &self,
        suffixes: &[Suffix<'a>],
        bytes: usize,
        sums: &mut Accumulator,
        found: &mut Vec<(&'a str, NgramAlignment)>,
    ) {
        let [first, .., last] = suffixes else { return };
        let ngram = &first.text[..bytes];
        let next = |suffix: &Suffix<'_>| suffix.text[bytes..].chars().next();
        let is_longest = ngram.chars().count() == LONGEST_NGRAM;
        if length(ngram) >= SHORTEST_NGRAM {
            let previous =
                |suffix: &Suffix<'_>| self.word(suffix.word).0[..suffix.start as usize].chars().next_back();
            let extends_left = previous(first).is_some()
                && suffixes.iter().all(|suffix| previous(suffix) == previous(first));
            let extends_right = !is_longest && next(first).is_some() && next(first) == next(last);
            let is_maximal = !extends_left && !extends_right;
            found.push((ngram, NgramAlignment { is_maximal, ..self.align(suffixes, bytes, sums) }));
        }
        for longer in suffixes.chunk_by(|a, b| next(a) == next(b)) {
            if let (Some(letter), false) = (next(&longer[0]), is_longest) {
                self.collect(longer, bytes + letter.len_utf8(), sums, found);
            }
        }
    }

    fn word(&self, index: u32) -> (&'a String, &'a super::counts::Word) {
        self.counts.words.get_index(index as usize).expect("suffixes come from these words")
    }

    /// Pools the links that overlap the first `bytes` bytes of each of `suffixes`.
    fn align(&self, suffixes: &[Suffix<'_>], bytes: usize, sums: &mut Accumulator) -> NgramAlignment {
        let mut links = 0.0;
        for suffix in suffixes {
            let (word, start) = (self.word(suffix.word).1, suffix.start as usize);
            for &((from, to, source), weight) in &word.links.0 {
                // Word types are counted and not occurrences, since an unseen word resembles the rare words.
                let share = weight / word.count as f32;
                let overlap = (start + bytes).min(to.into()).saturating_sub(start.max(from.into()));
                if overlap > 0 && share > LEAST_LINK_SHARE {
                    let weight = share * overlap as f32 / bytes as f32;
                    sums.add(source, weight);
                    links += weight;
                }
            }
        }
        let mut weights = sums.take_largest();
        weights.iter_mut().for_each(|(_, weight)| *weight /= links + SMOOTHING);
        NgramAlignment {
            mass: total(&weights),
            agreement: self.embeddings.centred_length(&weights) / self.embeddings.mean_distance,
            weights,
            links,
            words: suffixes.len() as u32,
            example: suffixes[0].word,
            is_maximal: false,
        }
    }

    pub fn get(&self, ngram: &str) -> Option<&NgramAlignment> {
        self.indices.get(ngram).map(|&index| &self.ngrams[index as usize].1)
    }

    /// The alignment of the whole word with this index. It stands for each n-gram that only that word has.
    pub fn of_word(&self, index: usize, sums: &mut Accumulator) -> NgramAlignment {
        let text = self.word(index as u32).0;
        self.align(&[Suffix { text, word: index as u32, start: 0 }], text.len(), sums)
    }
}
