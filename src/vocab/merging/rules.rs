//! Replaying BPE's merges.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::Merge;
use crate::vocab::file::ID_BITS;

/// Up to this many symbols, scanning for the best pair beats keeping a heap.
pub const SHORT: usize = 48;

/// A merge's rank and its result in one number, so that the smallest is the one to apply.
pub type Rule = u64;
pub const NO_RULE: Rule = Rule::MAX;

pub struct Merges {
    rules: FxHashMap<u64, Rule>,
}

fn key(left: u32, right: u32) -> u64 {
    (u64::from(left) << 32) | u64::from(right)
}

/// With its place between a rule's rank and its result, the least number says all.
fn placed(rule: Rule, at: usize) -> u64 {
    rule | ((at as u64) << ID_BITS)
}

/// Past the end if there is none.
fn next_alive(alive: u64, at: usize) -> usize {
    at + 1 + (alive >> (at + 1)).trailing_zeros() as usize
}

fn previous_alive(alive: u64, at: usize) -> Option<usize> {
    (alive & ((1 << at) - 1)).checked_ilog2().map(|before| before as usize)
}

fn rank_of(rule: Rule) -> u32 {
    (rule >> 32) as u32
}

impl Merges {
    /// From the merges in the order learned.
    pub(in crate::vocab) fn new(merges: &[Merge]) -> Self {
        let rules =
            (0..).zip(merges).map(|(rank, merge)| (key(merge.left, merge.right), key(rank, merge.result)));
        Self { rules: rules.collect() }
    }

    #[inline]
    pub fn rule(&self, left: u32, right: u32) -> Rule {
        self.rules.get(&key(left, right)).copied().unwrap_or(NO_RULE)
    }

    pub fn apply(&self, symbols: &mut Vec<u32>) {
        if symbols.len() > SHORT {
            return self.apply_while(symbols, |_| true);
        }
        let mut rules = [NO_RULE; SHORT];
        for (rule, pair) in rules.iter_mut().zip(symbols.windows(2)) {
            *rule = self.rule(pair[0], pair[1]);
        }
        self.apply_short(symbols, &mut rules);
    }

    /// Merges at most [`SHORT`] symbols, given the rule for each with the next.
    #[inline]
    pub fn apply_short(&self, symbols: &mut Vec<u32>, rules: &mut [Rule; SHORT]) {
        let rules = &mut rules[..symbols.len()];
        for (at, rule) in rules.iter_mut().enumerate() {
            *rule = placed(*rule, at);
        }
        // Merged symbols stay in place, and a bit for each says whether it still counts.
        let mut alive = (1u64 << symbols.len()) - 1;
        while let Some(best) = rules.iter().copied().min().filter(|&best| best != NO_RULE) {
            let at = (best as u32 >> ID_BITS) as usize;
            let result = best as u32 & ((1 << ID_BITS) - 1);
            let gone = next_alive(alive, at);
            alive &= !(1 << gone);
            symbols[at] = result;
            rules[gone] = NO_RULE;
            rules[at] = match symbols.get(next_alive(alive, at)) {
                Some(&next) => placed(self.rule(result, next), at),
                None => NO_RULE,
            };
            if let Some(before) = previous_alive(alive, at) {
                rules[before] = placed(self.rule(symbols[before], result), before);
            }
        }
        let count = alive.count_ones() as usize;
        for index in 0..count {
            symbols[index] = symbols[alive.trailing_zeros() as usize];
            alive &= alive - 1;
        }
        symbols.truncate(count);
    }

    /// Applies, in `n log n`, the merges whose rank `allow` accepts. It is asked once for each place.
    pub fn apply_while(&self, symbols: &mut Vec<u32>, mut allow: impl FnMut(u32) -> bool) {
        const GONE: u32 = u32::MAX;
        let count = symbols.len() as u32;
        let mut next: Vec<u32> = (1..=count).collect();
        let mut previous: Vec<u32> = (0..count).map(|at| at.wrapping_sub(1)).collect();
        // The lowest rank comes first, and of equals the leftmost place.
        let mut queue: BinaryHeap<_> =
            (0..count).filter_map(|at| self.entry_at(symbols, &next, at)).collect();
        while let Some(Reverse(entry)) = queue.pop() {
            let (rank, at) = (rank_of(entry), entry as u32);
            let rule = self.rule_at(symbols, &next, at);
            // An entry is stale if one of its symbols has been merged since.
            if rank_of(rule) != rank || !allow(rank) {
                continue;
            }
            let gone = next[at as usize] as usize;
            symbols[at as usize] = rule as u32;
            symbols[gone] = GONE;
            next[at as usize] = next[gone];
            if let Some(before) = previous.get_mut(next[gone] as usize) {
                *before = at;
            }
            queue.extend(self.entry_at(symbols, &next, previous[at as usize]));
            queue.extend(self.entry_at(symbols, &next, at));
        }
        symbols.retain(|&symbol| symbol != GONE);
    }

    /// The rule for the symbol at `at` and its `next`, either of which may lie outside the word.
    fn rule_at(&self, symbols: &[u32], next: &[u32], at: u32) -> Rule {
        match next.get(at as usize).and_then(|&right| symbols.get(right as usize)) {
            Some(&right) => self.rule(symbols[at as usize], right),
            None => NO_RULE,
        }
    }

    fn entry_at(&self, symbols: &[u32], next: &[u32], at: u32) -> Option<Reverse<u64>> {
        let rule = self.rule_at(symbols, next, at);
        (rule != NO_RULE).then(|| Reverse(key(rank_of(rule), at)))
    }
}
