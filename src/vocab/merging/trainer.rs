//! Learning merges. `plain.rs` does the same by counting everything again after each one.
//!
//! Here all words lie in one linked list, and each pair knows its places, so a merge costs only as much
//! as it changes, however long the words are.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::Merge;
use crate::{Progress, Result};

/// No neighbour, or as an id, a symbol that was merged away.
const NONE: u32 = u32::MAX;
const MERGES_A_REPORT: usize = 64;

pub type Pair = [u32; 2];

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

/// What an algorithm decides about merging.
pub struct Policy<'a> {
    pub priority: Priority,
    pub min_count: u64,
    /// The token that two others form, or `None` if they must stay apart.
    pub join: &'a dyn Fn(&str, &str) -> Option<String>,
}

/// One token at one place in a word.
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

/// The greatest is merged next. Fields compare in their order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    score: u64,
    first_place: Reverse<u32>,
    pair: Reverse<Pair>,
}

/// A pair that could be merged now.
pub struct Contender {
    pub pair: Pair,
    pub count: u64,
    pub score: f64,
}

pub struct MergeTrainer<'a> {
    pub tokens: Vec<String>,
    /// In the order learned.
    pub merges: Vec<Merge>,
    pub policy: Policy<'a>,
    ids: FxHashMap<String, u32>,
    symbols: Vec<Symbol>,
    word_counts: Vec<u64>,
    token_counts: Vec<u64>,
    pairs: FxHashMap<Pair, Occurrences>,
    /// For `Likelihood`, the pairs that each token is in: their scores rise when it gets rarer.
    pairs_of_token: Vec<Vec<Pair>>,
    /// Holds every pair at its rank or above. Stale entries are corrected when they come up.
    queue: BinaryHeap<Rank>,
}

impl<'a> MergeTrainer<'a> {
    /// `words` gives each word's first ids and its count.
    pub fn new(
        tokens: Vec<String>,
        words: impl Iterator<Item = (Vec<u32>, u64)>,
        policy: Policy<'a>,
    ) -> Self {
        let mut trainer = Self {
            ids: tokens.iter().cloned().zip(0..).collect(),
            token_counts: vec![0; tokens.len()],
            pairs_of_token: vec![Vec::new(); tokens.len()],
            merges: Vec::new(),
            symbols: Vec::new(),
            word_counts: Vec::new(),
            pairs: FxHashMap::default(),
            queue: BinaryHeap::new(),
            tokens,
            policy,
        };
        for (ids, count) in words {
            trainer.add_word(&ids, count);
        }
        trainer.rebuild_queue();
        trainer
    }

    fn add_word(&mut self, ids: &[u32], count: u64) {
        let word = self.word_counts.len() as u32;
        self.word_counts.push(count);
        for (index, &id) in ids.iter().enumerate() {
            let at = self.symbols.len() as u32;
            let previous = if index > 0 { at - 1 } else { NONE };
            let next = if index + 1 < ids.len() { at + 1 } else { NONE };
            self.symbols.push(Symbol { id, previous, next, word });
            self.token_counts[id as usize] += count;
            if next != NONE {
                self.add_occurrence([id, ids[index + 1]], at, count);
            }
        }
    }

    /// Merges until there are `size` tokens or no pair is left.
    pub fn run(&mut self, size: usize, progress: &Progress) -> Result<()> {
        let step = progress.step("learning the vocabulary", "tokens", Some(size as u64));
        step.advance(self.tokens.len() as u64)?;
        while self.tokens.len() < size && self.merge_next().is_some() {
            if self.merges.len().is_multiple_of(MERGES_A_REPORT) {
                step.advance(MERGES_A_REPORT as u64)?;
            }
        }
        Ok(())
    }

    pub fn merge_next(&mut self) -> Option<Merge> {
        loop {
            let listed = self.queue.pop()?;
            let Reverse(pair) = listed.pair;
            let Some(rank) = self.rank(pair) else { continue };
            if rank != listed {
                // The pair has fallen since it was listed, so it waits for its true turn.
                self.queue.push(rank);
            } else if let Some(token) = self.joined(pair) {
                return Some(self.merge(pair, token));
            }
        }
    }

    fn joined(&self, [left, right]: Pair) -> Option<String> {
        (self.policy.join)(&self.tokens[left as usize], &self.tokens[right as usize])
    }

    fn is_at(&self, [left, right]: Pair, at: u32) -> bool {
        let symbol = self.symbols[at as usize];
        symbol.id == left && symbol.next != NONE && self.symbols[symbol.next as usize].id == right
    }

    fn likelihood(&self, [left, right]: Pair, count: u64) -> f64 {
        count as f64 / (self.token_counts[left as usize] as f64 * self.token_counts[right as usize] as f64)
    }

    /// `None` if the pair is too rare to be merged.
    fn rank(&self, pair: Pair) -> Option<Rank> {
        let found = self.pairs.get(&pair).filter(|found| found.count >= self.policy.min_count)?;
        let score = match self.policy.priority {
            Priority::Frequency | Priority::FirstSeen => found.count,
            // Positive floats order as their bits do.
            Priority::Likelihood => self.likelihood(pair, found.count).to_bits(),
        };
        let first_place = match self.policy.priority {
            Priority::FirstSeen => found.places.iter().copied().filter(|&at| self.is_at(pair, at)).min()?,
            Priority::Frequency | Priority::Likelihood => 0,
        };
        Some(Rank { score, first_place: Reverse(first_place), pair: Reverse(pair) })
    }

    fn rebuild_queue(&mut self) {
        self.queue = self.pairs.keys().filter_map(|&pair| self.rank(pair)).collect();
    }

    /// Returns whether the pair is new.
    fn add_occurrence(&mut self, pair: Pair, at: u32, count: u64) -> bool {
        let found = self.pairs.entry(pair).or_default();
        found.count += count;
        found.places.push(at);
        let is_new = found.places.len() == 1;
        if is_new && self.policy.priority == Priority::Likelihood {
            for id in pair {
                self.pairs_of_token[id as usize].push(pair);
            }
        }
        is_new
    }

    fn remove_occurrence(&mut self, pair: Pair, count: u64) {
        if let Entry::Occupied(mut found) = self.pairs.entry(pair) {
            found.get_mut().count -= count;
            if found.get().count == 0 {
                found.remove();
            }
        }
    }

    fn merge(&mut self, pair: Pair, token: String) -> Merge {
        // Two different pairs can spell the same token, which then keeps its first id.
        let known = self.ids.get(&token).copied();
        let merge =
            Merge { left: pair[0], right: pair[1], result: known.unwrap_or_else(|| self.add_token(token)) };

        let mut places = self.pairs.remove(&pair).unwrap_or_default().places;
        // From left to right, so that `aaa` becomes `aa a`.
        places.sort_unstable();
        let mut risen = Vec::new();
        for at in places {
            if self.is_at(pair, at) {
                self.merge_at(merge, at, known.is_some(), &mut risen);
            }
        }
        for id in pair {
            let is_frequent =
                |pair: &Pair| self.pairs.get(pair).is_some_and(|found| found.count >= self.policy.min_count);
            self.pairs_of_token[id as usize].retain(is_frequent);
            risen.extend(&self.pairs_of_token[id as usize]);
        }
        self.enqueue(risen);
        self.merges.push(merge);
        merge
    }

    fn add_token(&mut self, token: String) -> u32 {
        let id = self.tokens.len() as u32;
        self.ids.insert(token.clone(), id);
        self.tokens.push(token);
        self.token_counts.push(0);
        self.pairs_of_token.push(Vec::new());
        id
    }

    /// Merges the symbol at `at` with the next, and notes the pairs whose rank may have `risen`.
    fn merge_at(
        &mut self,
        Merge { left, right, result }: Merge,
        at: u32,
        is_known: bool,
        risen: &mut Vec<Pair>,
    ) {
        let Symbol { previous, next: gone, word, .. } = self.symbols[at as usize];
        let next = self.symbols[gone as usize].next;
        let count = self.word_counts[word as usize];
        self.symbols[gone as usize].id = NONE;
        self.symbols[at as usize] = Symbol { id: result, previous, next, word };
        self.token_counts[left as usize] -= count;
        self.token_counts[right as usize] -= count;
        self.token_counts[result as usize] += count;

        // The pairs of a new token are all new, so noting each once is enough. A known token's may be old.
        if previous != NONE {
            let before = self.symbols[previous as usize].id;
            self.remove_occurrence([before, left], count);
            if self.add_occurrence([before, result], previous, count) || is_known {
                risen.push([before, result]);
            }
        }
        if next != NONE {
            self.symbols[next as usize].previous = at;
            let after = self.symbols[next as usize].id;
            self.remove_occurrence([right, after], count);
            if self.add_occurrence([result, after], at, count) || is_known {
                risen.push([result, after]);
            }
        }
    }

    fn enqueue(&mut self, mut pairs: Vec<Pair>) {
        pairs.sort_unstable();
        pairs.dedup();
        let ranks: Vec<Rank> = pairs.into_iter().filter_map(|pair| self.rank(pair)).collect();
        self.queue.extend(ranks);
        // Stale entries would otherwise pile up without bound.
        if self.queue.len() > 4 * self.pairs.len() + 1024 {
            self.rebuild_queue();
        }
    }

    /// The pairs that could be merged now, the next first.
    pub fn contenders(&self) -> Vec<Contender> {
        let allowed = self.pairs.keys().filter(|&&pair| self.joined(pair).is_some());
        let mut ranks: Vec<Rank> = allowed.filter_map(|&pair| self.rank(pair)).collect();
        ranks.sort_unstable_by_key(|&rank| Reverse(rank));

        let total = self.token_counts.iter().sum::<u64>() as f64;
        let mut contenders = Vec::new();
        for Rank { pair: Reverse(pair), .. } in ranks {
            let count = self.pairs[&pair].count;
            let score = match self.policy.priority {
                // Times the total, this is a ratio of probabilities, as textbooks give it.
                Priority::Likelihood => self.likelihood(pair, count) * total,
                Priority::Frequency | Priority::FirstSeen => count as f64,
            };
            contenders.push(Contender { pair, count, score });
        }
        contenders
    }

    /// Each word as it is cut now.
    pub fn words(&self) -> Vec<Vec<String>> {
        let mut words = vec![Vec::new(); self.word_counts.len()];
        for symbol in self.symbols.iter().filter(|symbol| symbol.id != NONE) {
            words[symbol.word as usize].push(self.tokens[symbol.id as usize].clone());
        }
        words
    }
}
