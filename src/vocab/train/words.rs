//! Counting the words that a vocabulary is learned from.

use std::cmp::Reverse;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::{Corpus, Progress, Result};

/// Past this many bytes of distinct words, the rarest are dropped.
const MAX_BYTES: usize = 32 << 20;
/// What an entry costs beside its text.
const ENTRY_BYTES: usize = 4;
/// What one occurrence in the largest language counts as when languages are weighed.
const BALANCED_UNIT: u64 = 16;

/// Distinct words with their counts, in the order first seen.
pub type Words = Vec<(Box<str>, u64)>;

#[derive(Default)]
pub struct WordCounts {
    counts: IndexMap<Box<str>, u64, FxBuildHasher>,
    bytes: usize,
    was_pruned: bool,
}

impl WordCounts {
    pub fn add(&mut self, word: &str, weight: u64) {
        if let Some(count) = self.counts.get_mut(word) {
            *count += weight;
        } else if !word.is_empty() {
            self.counts.insert(word.into(), weight);
            self.bytes += word.len() + ENTRY_BYTES;
            if self.bytes > MAX_BYTES {
                self.prune();
            }
        }
    }

    /// Keeps the most frequent half. A hash settles ties, so what stays is a fair sample of the corpus.
    fn prune(&mut self) {
        let rank = |word: &str, count: u64| Reverse((count, xxhash_rust::xxh3::xxh3_64(word.as_bytes())));
        let mut ranks: Vec<_> =
            self.counts.iter().map(|(word, &count)| (rank(word, count), word.len() + ENTRY_BYTES)).collect();
        ranks.sort_unstable();
        let mut last = ranks[0].0;
        self.bytes = 0;
        for (rank, bytes) in ranks {
            if self.bytes > MAX_BYTES / 2 {
                break;
            }
            (last, self.bytes) = (rank, self.bytes + bytes);
        }
        self.counts.retain(|word, count| rank(word, *count) <= last);
        self.was_pruned = true;
    }

    pub fn finish(self, progress: &Progress) -> Words {
        if self.was_pruned {
            let limit = MAX_BYTES >> 20;
            progress.note(format!("the text has over {limit} MiB of distinct words or lines; the rarest were sampled for the vocabulary"));
        }
        self.counts.into_iter().collect()
    }
}

/// What an occurrence counts as in each column of each part.
pub struct Weights {
    /// The weight in the largest language.
    pub unit: u64,
    /// The index of each column's language, and its weight.
    pub columns: Vec<Vec<(usize, u64)>>,
}

impl Weights {
    /// A column whose language has no name counts as a language of its own.
    pub fn new(corpus: &Corpus, balance: Option<f64>) -> Self {
        let (mut named, mut sizes) = (FxHashMap::default(), Vec::new());
        let mut language = |(name, bytes): (&Option<String>, &u64)| {
            let index = name.clone().map_or(sizes.len(), |name| *named.entry(name).or_insert(sizes.len()));
            sizes.resize(sizes.len().max(index + 1), 0);
            sizes[index] += bytes;
            index
        };
        let languages: Vec<Vec<usize>> = corpus
            .parts
            .iter()
            .map(|part| part.languages.iter().zip(&part.bytes).map(&mut language).collect())
            .collect();
        let largest = sizes.iter().copied().max().unwrap_or(0) as f64;
        let unit = if balance.is_some() { BALANCED_UNIT } else { 1 };
        let weight = |index: usize| {
            ((largest / sizes[index].max(1) as f64).powf(1.0 - balance.unwrap_or(1.0)) * unit as f64).round()
                as u64
        };
        Self {
            unit,
            columns: languages
                .into_iter()
                .map(|part| part.into_iter().map(|index| (index, weight(index))).collect())
                .collect(),
        }
    }

    /// Counts the words that `split` finds in each text.
    pub fn count(
        &self,
        corpus: &Corpus,
        progress: &Progress,
        split: impl Fn(&str, &mut dyn FnMut(&str)) -> Result<()>,
    ) -> Result<Words> {
        let mut counts = WordCounts::default();
        corpus.for_each_text(progress, |part, column, text| {
            split(text, &mut |word| counts.add(word, self.columns[part][column].1))
        })?;
        Ok(counts.finish(progress))
    }
}
