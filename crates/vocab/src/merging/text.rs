//! The words of a training text, and the counts of their adjacent pairs.
//!
//! All words are stored in one array and each pair lists its positions, so a merge costs time in proportion to
//! its occurrences, however long the words are.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Merge;
use super::symbols::Symbols;

/// The prefetch distance, in occurrences.
const AHEAD: usize = 8;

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
    /// The highest gain in log-likelihood, `count(ab) log(P(ab) / (P(a) P(b)))`; of equals, the one with the
    /// lowest ids.
    Gain,
}

/// The gain in log-likelihood, clamped at 0. It therefore never rises when the pair's count or the text's
/// `length` falls, which the lazy priority queue relies on.
pub fn gain(count: u64, ratio: f64, length: u64) -> f64 {
    count as f64 * (ratio * length as f64).max(1.0).ln()
}

#[derive(Default)]
struct Occurrences {
    count: u64,
    /// The positions of the pair's left symbol, some of them stale. Most pairs are rare enough to be stored
    /// inline.
    places: SmallVec<[u32; 4]>,
}

/// A pair's priority. The greatest is merged next, and fields are compared in order.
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

/// The token statistics that only `Likelihood` and `Gain` need.
#[derive(Clone, Default)]
struct TokenFacts {
    count: u64,
    /// The pairs that contain the token. Their scores rise when it gets rarer.
    pairs: Vec<Pair>,
}

pub struct Text {
    /// The current length of the text in tokens, with each word weighted by its count.
    pub length: u64,
    priority: Priority,
    min_count: u64,
    symbols: Symbols,
    /// Indexed by token id. It is empty unless the priority needs it.
    tokens: Vec<TokenFacts>,
    pairs: FxHashMap<Pair, Occurrences>,
    /// A lazy priority queue: each pair's entry is an upper bound, which is corrected when it reaches the top.
    queue: BinaryHeap<Rank>,
}

impl Text {
    /// `words` gives each word's first ids and its count.
    pub fn new(words: impl Iterator<Item = (Vec<u32>, u64)>, priority: Priority, min_count: u64) -> Self {
        let mut text = Self {
            length: 0,
            priority,
            min_count,
            symbols: Symbols::new(words),
            tokens: Vec::new(),
            pairs: FxHashMap::default(),
            queue: BinaryHeap::new(),
        };
        for at in 0..text.symbols.len() {
            let Some(id) = text.symbols.id(at) else { continue };
            let count = text.symbols.count(at);
            text.count_token(id, count as i64);
            if let Some(next) = text.symbols.id(at + 1) {
                text.add_occurrence([id, next], at, count);
            }
        }
        text.rebuild_queue();
        text
    }

    fn facts(&mut self, id: u32) -> Option<&mut TokenFacts> {
        if !matches!(self.priority, Priority::Likelihood | Priority::Gain) {
            return None;
        }
        self.tokens.resize(self.tokens.len().max(id as usize + 1), TokenFacts::default());
        Some(&mut self.tokens[id as usize])
    }

    fn count_token(&mut self, id: u32, change: i64) {
        self.length = self.length.wrapping_add_signed(change);
        if let Some(facts) = self.facts(id) {
            facts.count = facts.count.wrapping_add_signed(change);
        }
    }

    /// Pops the best pair that `join` accepts, and returns it with its token. The caller must merge it next.
    pub fn take_best(&mut self, join: impl Fn(Pair) -> Option<String>) -> Option<(Pair, String)> {
        loop {
            let listed = self.queue.pop()?;
            let Reverse(pair) = listed.pair;
            let Some(rank) = self.rank(pair) else { continue };
            if rank != listed {
                // The entry was stale, so queue the pair again with its current priority.
                self.queue.push(rank);
            } else if let Some(token) = join(pair) {
                return Some((pair, token));
            }
        }
    }

    fn is_at(&self, [left, right]: Pair, at: u32) -> bool {
        self.symbols.id(at) == Some(left) && self.symbols.id(self.symbols.next(at)) == Some(right)
    }

    fn likelihood(&self, [left, right]: Pair, count: u64) -> f64 {
        count as f64 / (self.tokens[left as usize].count as f64 * self.tokens[right as usize].count as f64)
    }

    /// `None` if the pair is too rare to be merged.
    fn rank(&self, pair: Pair) -> Option<Rank> {
        let found = self.pairs.get(&pair).filter(|found| found.count >= self.min_count)?;
        let score = match self.priority {
            Priority::Frequency | Priority::FirstSeen => found.count,
            // Positive floats sort in the same order as their bit patterns.
            Priority::Likelihood => self.likelihood(pair, found.count).to_bits(),
            Priority::Gain => gain(found.count, self.likelihood(pair, found.count), self.length).to_bits(),
        };
        let first_place = match self.priority {
            Priority::FirstSeen => found.places.iter().copied().filter(|&at| self.is_at(pair, at)).min()?,
            _ => 0,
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
        for id in pair {
            if is_new && let Some(facts) = self.facts(id) {
                facts.pairs.push(pair);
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

    /// Applies `merge` everywhere. Its result `is_known` if an earlier merge spelled the same token.
    pub fn merge(&mut self, merge: Merge, is_known: bool) {
        let pair = [merge.left, merge.right];
        let mut places = self.pairs.remove(&pair).unwrap_or_default().places;
        // From left to right, so that `aaa` becomes `aa a`.
        places.sort_unstable();
        let mut risen = Vec::new();
        for (index, &at) in places.iter().enumerate() {
            let [near, far] = [AHEAD, 2 * AHEAD].map(|ahead| places[(index + ahead).min(places.len() - 1)]);
            self.symbols.prefetch(near, far);
            if self.is_at(pair, at) {
                self.merge_at(merge, at, is_known, &mut risen);
            }
        }
        for id in pair {
            let Some(facts) = self.tokens.get_mut(id as usize) else { continue };
            facts
                .pairs
                .retain(|pair| self.pairs.get(pair).is_some_and(|found| found.count >= self.min_count));
            risen.extend(&facts.pairs);
        }
        self.enqueue(risen);
    }

    /// Merges the symbol at `at` with the next, and notes the pairs whose rank may have `risen`.
    fn merge_at(
        &mut self,
        Merge { left, right, result }: Merge,
        at: u32,
        is_known: bool,
        risen: &mut Vec<Pair>,
    ) {
        let (previous, count) = (self.symbols.previous(at), self.symbols.count(at));
        let next = self.symbols.join(at, result);
        self.count_token(left, -(count as i64));
        self.count_token(right, -(count as i64));
        self.count_token(result, count as i64);

        // Every pair with a new token is new, so it is recorded once. A pair with a known token may exist
        // already.
        if let Some(before) = self.symbols.id(previous) {
            self.remove_occurrence([before, left], count);
            if self.add_occurrence([before, result], previous, count) || is_known {
                risen.push([before, result]);
            }
        }
        if let Some(after) = self.symbols.id(next) {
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
    pub fn contenders(&self, is_allowed: impl Fn(Pair) -> bool) -> Vec<Contender> {
        let allowed = self.pairs.keys().filter(|&&pair| is_allowed(pair));
        let mut ranks: Vec<Rank> = allowed.filter_map(|&pair| self.rank(pair)).collect();
        ranks.sort_unstable_by_key(|&rank| Reverse(rank));

        let mut contenders = Vec::new();
        for Rank { pair: Reverse(pair), .. } in ranks {
            let count = self.pairs[&pair].count;
            let score = match self.priority {
                // Times the total, this is a ratio of probabilities, as textbooks give it.
                Priority::Likelihood => self.likelihood(pair, count) * self.length as f64,
                Priority::Gain => gain(count, self.likelihood(pair, count), self.length),
                Priority::Frequency | Priority::FirstSeen => count as f64,
            };
            contenders.push(Contender { pair, count, score });
        }
        contenders
    }

    /// The current segmentation of each word.
    pub fn words(&self) -> Vec<Vec<u32>> {
        self.symbols.words()
    }
}
