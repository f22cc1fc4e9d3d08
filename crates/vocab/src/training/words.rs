//! Counting the words that a vocabulary is learned from.

use std::cmp::Reverse;
use std::ops::Range;

use kintok_base::progress::Progress;
use kintok_base::texts::Part;
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64;

use crate::word_table::{Lookup, WordTable};

/// Past this many bytes of distinct words, the rarest are dropped.
const MAX_BYTES: usize = 32 << 20;
/// The memory that an entry is charged besides its text.
const ENTRY_BYTES: usize = 4;
/// The fixed-point weight of one occurrence in the largest language.
const BALANCED_UNIT: u64 = 16;

/// Distinct words with their counts, in the order first seen.
pub type CountedWords = Vec<(Box<str>, u64)>;

/// Words are looked up in batches of this size.
const RUN: usize = 256;

#[derive(Clone, Copy, Default)]
struct Tally {
    count: u64,
    /// The word's rank by first occurrence, from 1. It is 0 until the word has been counted.
    order: u64,
}

#[derive(Default)]
pub struct WordCounts {
    table: WordTable<Tally>,
    /// The words that wait to be counted, and the weight of each.
    run: Vec<Lookup>,
    weights: Vec<u64>,
    last_order: u64,
    bytes: usize,
    was_pruned: bool,
}

/// Words concatenated into one buffer, with each one's end offset and count.
#[derive(Default)]
pub struct WordList {
    text: Vec<u8>,
    words: Vec<(usize, u64)>,
    was_pruned: bool,
}

impl WordList {
    fn iter(&self) -> impl Iterator<Item = (Range<usize>, u64)> {
        self.words.iter().scan(0, |start, &(end, count)| Some((std::mem::replace(start, end)..end, count)))
    }
}

impl WordCounts {
    pub fn add(&mut self, word: &str, weight: u64) {
        self.add_at(word.as_bytes(), 0..word.len(), weight);
    }

    /// Like [`add`](Self::add), but faster if `word` is a slice of `text`.
    #[inline(always)]
    pub fn add_from(&mut self, text: &str, word: &str, weight: u64) {
        let start = word.as_ptr().addr().wrapping_sub(text.as_ptr().addr());
        if start < text.len() && word.len() <= text.len() - start {
            self.add_at(text.as_bytes(), start..start + word.len(), weight);
        } else {
            self.add(word, weight);
        }
    }

    pub fn add_list(&mut self, list: &WordList) {
        self.was_pruned |= list.was_pruned;
        list.iter().for_each(|(span, count)| self.add_at(&list.text, span, count));
    }

    #[inline(always)]
    fn add_at(&mut self, text: &[u8], span: Range<usize>, weight: u64) {
        if span.is_empty() {
            return;
        }
        if self.run.is_empty() {
            self.table.make_room(RUN);
        }
        self.run.push(self.table.start(text, span));
        self.weights.push(weight);
        if self.run.len() == RUN {
            self.count_run();
        }
    }

    #[inline(never)]
    fn count_run(&mut self) {
        self.table.finish(&mut self.run);
        self.table.new.clear();
        for (Lookup { slot, .. }, weight) in self.run.drain(..).zip(self.weights.drain(..)) {
            let tally = self.table.value_mut(slot);
            tally.count += weight;
            if tally.order == 0 {
                self.last_order += 1;
                tally.order = self.last_order;
                self.bytes += self.table.word(slot).len() + ENTRY_BYTES;
            }
        }
        if self.bytes > MAX_BYTES {
            self.prune();
        }
    }

    /// Keeps the most frequent half. Ties are broken by a hash, so that the words which stay are an unbiased
    /// sample.
    fn prune(&mut self) {
        let all = self.take_list();
        let rank = |span: Range<usize>, count: u64| Reverse((count, xxh3_64(&all.text[span])));
        let mut ranks =
            Vec::from_iter(all.iter().map(|(span, count)| (rank(span.clone(), count), span.len())));
        ranks.sort_unstable();
        let mut bytes = 0;
        let kept = ranks.into_iter().take_while(|&(_, length)| {
            let before = bytes;
            bytes += length + ENTRY_BYTES;
            before <= MAX_BYTES / 2
        });
        let last = kept.last().map(|(rank, _)| rank);
        for (span, count) in all.iter().filter(|(span, count)| Some(rank(span.clone(), *count)) <= last) {
            self.add_at(&all.text, span, count);
        }
        self.was_pruned = true;
    }

    /// The words so far, in the order first seen. Counting then starts afresh.
    pub fn take_list(&mut self) -> WordList {
        // Pruning queues the surviving words again, so repeat until nothing is pending.
        while !self.run.is_empty() {
            self.count_run();
        }
        // The ranks have no gaps, so each word's offset is the sum of the lengths before it.
        let mut list = WordList {
            text: Vec::new(),
            words: vec![(0, 0); self.last_order as usize],
            was_pruned: self.was_pruned,
        };
        for (word, tally) in self.table.iter() {
            list.words[tally.order as usize - 1] = (word.len(), tally.count);
        }
        let mut end = 0;
        for (length, _) in &mut list.words {
            end += *length;
            *length = end;
        }
        list.text = vec![0; end];
        for (word, tally) in self.table.iter() {
            let (end, _) = list.words[tally.order as usize - 1];
            list.text[end - word.len()..end].copy_from_slice(word);
        }
        self.table.clear();
        (self.last_order, self.bytes) = (0, 0);
        list
    }

    pub fn finish(mut self, progress: &Progress) -> CountedWords {
        let list = self.take_list();
        if self.was_pruned {
            let limit = MAX_BYTES >> 20;
            progress.note(format!("the text has over {limit} MiB of distinct words or lines; the rarest were sampled for the vocabulary"));
        }
        drop(self);
        list.iter().map(|(span, count)| (String::from_utf8_lossy(&list.text[span]).into(), count)).collect()
    }
}

/// A column's language index, and the weight of one occurrence in it.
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
    /// Weights each language so that its share is proportional to its size raised to `power`.
    pub fn new(parts: &[Part], power: f64) -> Self {
        let mut named = FxHashMap::default();
        let mut sizes = Vec::new();
        let mut columns = Vec::new();
        for part in parts {
            let mut weights = Vec::new();
            for (name, bytes) in part.languages.iter().zip(&part.bytes) {
                // A column whose language has no name counts as a language of its own.
                let language =
                    name.as_ref().map_or(sizes.len(), |name| *named.entry(name).or_insert(sizes.len()));
                sizes.resize(sizes.len().max(language + 1), 0);
                sizes[language] += bytes;
                weights.push(Weight { language, weight: 1 });
            }
            columns.push(weights);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn past_the_limit_the_common_words_stay_in_their_order() {
        let mut counts = WordCounts::default();
        for number in 0..40_000 {
            counts.add(["the", "a longer word than fifteen bytes"][number % 2], 1);
            counts.add(&format!("{number:1000}"), 1);
        }
        let words = counts.finish(&Progress::default());
        assert!(words.iter().map(|(word, _)| word.len()).sum::<usize>() < MAX_BYTES);
        let common = Vec::from_iter(
            words.iter().filter(|(_, count)| *count > 1).map(|(word, count)| (word.len(), *count)),
        );
        assert_eq!(common, [(3, 20_000), (32, 20_000)]);
    }
}
