//! Counting the words that a vocabulary is learned from.

use std::cmp::Reverse;

use indexmap::IndexMap;
use kintok_base::progress::Progress;
use kintok_base::texts::Part;
use rustc_hash::{FxBuildHasher, FxHashMap};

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

/// A column's language, as a number, and what an occurrence in it counts as.
#[derive(Clone, Copy)]
pub struct Weight {
    pub language: usize,
    pub weight: u64,
}

/// The weight of each column of each part.
pub struct Weights {
    /// The weight in the largest language.
    pub unit: u64,
    columns: Vec<Vec<Weight>>,
}

impl Weights {
    /// Gives each language its share of the text to this `power`.
    pub fn new(parts: &[Part], power: f64) -> Self {
        let mut named = FxHashMap::default();
        let mut sizes = Vec::new();
        let mut columns = Vec::new();
        for part in parts {
            let mut own = Vec::new();
            for (name, bytes) in part.languages.iter().zip(&part.bytes) {
                // A column whose language has no name counts as a language of its own.
                let language =
                    name.as_ref().map_or(sizes.len(), |name| *named.entry(name).or_insert(sizes.len()));
                sizes.resize(sizes.len().max(language + 1), 0);
                sizes[language] += bytes;
                own.push(Weight { language, weight: 1 });
            }
            columns.push(own);
        }
        if power == 1.0 || sizes.len() == 1 {
            return Self { unit: 1, columns };
        }
        let largest = sizes.iter().copied().max().unwrap_or(0) as f64;
        for column in columns.iter_mut().flatten() {
            let boost = (largest / sizes[column.language].max(1) as f64).powf(1.0 - power);
            column.weight = (boost * BALANCED_UNIT as f64).round() as u64;
        }
        Self { unit: BALANCED_UNIT, columns }
    }

    pub fn of(&self, part: usize, column: usize) -> Weight {
        self.columns[part][column]
    }
}
