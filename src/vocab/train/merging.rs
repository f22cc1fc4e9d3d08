//! Learning merges, for every kind of BPE and for WordPiece.
//!
//! All words lie in one linked list, and each pair knows its places, so a merge costs only as much as
//! it changes, however long the words are.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use crate::{Progress, Result};

const NONE: u32 = u32::MAX;

pub type Pair = [u32; 2];
/// The token that two others form, or `None` if they must stay apart.
pub type Join<'a> = Box<dyn Fn(&str, &str) -> Option<String> + 'a>;

/// Which pair is merged next.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Priority {
    /// The most frequent; of equals, the one with the lowest ids.
    Frequency,
    /// The most frequent; of equals, the one met first in the text.
    FirstSeen,
    /// The highest `count(ab) / (count(a) count(b))`; of equals, the one with the lowest ids.
    Likelihood,
}

#[derive(Clone, Copy)]
struct Symbol {
    id: u32,
    previous: u32,
    next: u32,
    word: u32,
}

#[derive(Default)]
struct Occurrences {
    count: u64,
    /// Where the pair's left symbol is, or once was.
    places: Vec<u32>,
}

/// The score, the tie-break and the pair: the greatest is merged next.
type Rank = (u64, Reverse<u32>, Reverse<Pair>);

pub struct MergeTrainer<'a> {
    pub tokens: Vec<String>,
    /// `[left, right, result]`, in the order learned.
    pub merges: Vec<[u32; 3]>,
    pub priority: Priority,
    ids: FxHashMap<String, u32>,
    symbols: Vec<Symbol>,
    word_counts: Vec<u64>,
    token_counts: Vec<u64>,
    pairs: FxHashMap<Pair, Occurrences>,
    /// For `Likelihood`, the pairs that each token is in: their scores rise when it gets rarer.
    neighbours: Vec<Vec<Pair>>,
    /// Holds every pair at its rank or above. Stale entries are corrected when they come up.
    heap: BinaryHeap<Rank>,
    min_count: u64,
    join: Join<'a>,
}

impl<'a> MergeTrainer<'a> {
    pub fn new(
        tokens: Vec<String>,
        words: impl Iterator<Item = (Vec<u32>, u64)>,
        priority: Priority,
        min_count: u64,
        join: Join<'a>,
    ) -> Self {
        let mut trainer = Self {
            ids: tokens.iter().cloned().zip(0..).collect(),
            token_counts: vec![0; tokens.len()],
            neighbours: vec![Vec::new(); tokens.len()],
            merges: Vec::new(),
            symbols: Vec::new(),
            word_counts: Vec::new(),
            pairs: FxHashMap::default(),
            heap: BinaryHeap::new(),
            tokens,
            priority,
            min_count,
            join,
        };
        for (word, (ids, count)) in (0..).zip(words) {
            trainer.word_counts.push(count);
            for (index, &id) in ids.iter().enumerate() {
                let at = trainer.symbols.len() as u32;
                let (previous, next) = (
                    if index > 0 { at - 1 } else { NONE },
                    if index + 1 < ids.len() { at + 1 } else { NONE },
                );
                trainer.symbols.push(Symbol { id, previous, next, word });
                trainer.token_counts[id as usize] += count;
                if next != NONE {
                    trainer.add([id, ids[index + 1]], at, count);
                }
            }
        }
        trainer.rebuild_heap();
        trainer
    }

    /// Merges until there are `size` tokens or no pair is left.
    pub fn run(&mut self, size: usize, progress: &Progress) -> Result<()> {
        let step = progress.step("learning the vocabulary", "tokens", Some(size as u64));
        step.advance(self.tokens.len() as u64)?;
        while self.tokens.len() < size && self.merge_next().is_some() {
            if self.merges.len().is_multiple_of(64) {
                step.advance(64)?;
            }
        }
        Ok(())
    }

    pub fn merge_next(&mut self) -> Option<[u32; 3]> {
        loop {
            let listed @ (.., Reverse(pair)) = self.heap.pop()?;
            match self.rank(pair) {
                Some(rank) if rank != listed => self.heap.push(rank),
                Some(_) => {
                    if let Some(token) = self.joined(pair) {
                        return Some(self.merge(pair, token));
                    }
                }
                None => {}
            }
        }
    }

    fn joined(&self, [left, right]: Pair) -> Option<String> {
        (self.join)(&self.tokens[left as usize], &self.tokens[right as usize])
    }

    fn is_at(&self, [left, right]: Pair, at: u32) -> bool {
        let symbol = self.symbols[at as usize];
        symbol.id == left && symbol.next != NONE && self.symbols[symbol.next as usize].id == right
    }

    fn likelihood(&self, [left, right]: Pair, count: u64) -> f64 {
        count as f64 / (self.token_counts[left as usize] as f64 * self.token_counts[right as usize] as f64)
    }

    fn rank(&self, pair: Pair) -> Option<Rank> {
        let Occurrences { count, places } =
            self.pairs.get(&pair).filter(|found| found.count >= self.min_count)?;
        let (score, place) = match self.priority {
            Priority::Frequency => (*count, 0),
            Priority::FirstSeen => (*count, places.iter().copied().filter(|&at| self.is_at(pair, at)).min()?),
            // Positive floats order as their bits do.
            Priority::Likelihood => (self.likelihood(pair, *count).to_bits(), 0),
        };
        Some((score, Reverse(place), Reverse(pair)))
    }

    fn rebuild_heap(&mut self) {
        self.heap = self.pairs.keys().filter_map(|&pair| self.rank(pair)).collect();
    }

    /// Returns whether the pair is new.
    fn add(&mut self, pair: Pair, at: u32, count: u64) -> bool {
        let found = self.pairs.entry(pair).or_default();
        found.count += count;
        found.places.push(at);
        let is_new = found.places.len() == 1;
        if is_new && self.priority == Priority::Likelihood {
            pair.into_iter().for_each(|id| self.neighbours[id as usize].push(pair));
        }
        is_new
    }

    fn remove(&mut self, pair: Pair, count: u64) {
        if let std::collections::hash_map::Entry::Occupied(mut found) = self.pairs.entry(pair) {
            found.get_mut().count -= count;
            if found.get().count == 0 {
                found.remove();
            }
        }
    }

    fn merge(&mut self, pair @ [left, right]: Pair, token: String) -> [u32; 3] {
        let result = *self.ids.entry(token.clone()).or_insert(self.tokens.len() as u32);
        let is_new_token = result as usize == self.tokens.len();
        if is_new_token {
            self.tokens.push(token);
            self.token_counts.push(0);
            self.neighbours.push(Vec::new());
        }
        let mut places = self.pairs.remove(&pair).unwrap_or_default().places;
        places.sort_unstable();
        let mut risen = Vec::new();
        for at in places {
            if !self.is_at(pair, at) {
                continue;
            }
            let Symbol { previous, next: gone, word, .. } = self.symbols[at as usize];
            let (next, count) = (self.symbols[gone as usize].next, self.word_counts[word as usize]);
            self.symbols[gone as usize].id = NONE;
            self.symbols[at as usize] = Symbol { id: result, previous, next, word };
            self.token_counts[left as usize] -= count;
            self.token_counts[right as usize] -= count;
            self.token_counts[result as usize] += count;
            let mut replace = |trainer: &mut Self, old, new, at| {
                trainer.remove(old, count);
                if trainer.add(new, at, count) || !is_new_token {
                    risen.push(new);
                }
            };
            if let Some(&Symbol { id, .. }) = self.symbols.get(previous as usize) {
                replace(self, [id, left], [id, result], previous);
            }
            if let Some(after) = self.symbols.get_mut(next as usize) {
                after.previous = at;
                let id = after.id;
                replace(self, [right, id], [result, id], at);
            }
        }
        for id in pair {
            self.neighbours[id as usize]
                .retain(|pair| self.pairs.get(pair).is_some_and(|found| found.count >= self.min_count));
            risen.extend(&self.neighbours[id as usize]);
        }
        risen.sort_unstable();
        risen.dedup();
        let ranks: Vec<Rank> = risen.into_iter().filter_map(|pair| self.rank(pair)).collect();
        self.heap.extend(ranks);
        if self.heap.len() > 4 * self.pairs.len() + 1024 {
            self.rebuild_heap();
        }
        self.merges.push([left, right, result]);
        [left, right, result]
    }

    /// The pairs that could be merged now, the next first, with their counts and scores.
    pub fn candidates(&self) -> Vec<(Pair, u64, f64)> {
        let mut ranks: Vec<Rank> = self
            .pairs
            .keys()
            .filter(|&&pair| self.joined(pair).is_some())
            .filter_map(|&pair| self.rank(pair))
            .collect();
        ranks.sort_unstable_by(|a, b| b.cmp(a));
        let total = self.token_counts.iter().sum::<u64>() as f64;
        let describe = |(.., Reverse(pair)): Rank| {
            let count = self.pairs[&pair].count;
            (
                pair,
                count,
                if self.priority == Priority::Likelihood {
                    self.likelihood(pair, count) * total
                } else {
                    count as f64
                },
            )
        };
        ranks.into_iter().map(describe).collect()
    }

    /// Each word as it is cut now, with its count.
    pub fn words(&self) -> Vec<(Vec<u32>, u64)> {
        let ids = |word: &[Symbol]| word.iter().map(|symbol| symbol.id).filter(|&id| id != NONE).collect();
        self.symbols
            .chunk_by(|a, b| a.word == b.word)
            .map(|word| (ids(word), self.word_counts[word[0].word as usize]))
            .collect()
    }
}
