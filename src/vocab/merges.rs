//! Replaying BPE's merges.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::file::ID_BITS;

/// Up to this many symbols, scanning for the best pair beats keeping a heap.
pub const SHORT: usize = 48;

/// A merge's rank and its result in one number, so that the smallest is the one to apply.
pub type Rule = u64;
pub const NO_RULE: Rule = Rule::MAX;

pub(super) struct Merges {
    rules: FxHashMap<u64, Rule>,
}

fn key(left: u32, right: u32) -> u64 {
    (u64::from(left) << 32) | u64::from(right)
}

impl Merges {
    /// From `[left, right, result]`, in the order learned.
    pub fn new(merges: &[[u32; 3]]) -> Self {
        Self {
            rules: (0..)
                .zip(merges)
                .map(|(rank, &[left, right, result])| (key(left, right), key(rank, result)))
                .collect(),
        }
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
        // With its place between a rule's rank and its result, the least number says all.
        let placed = |rule: Rule, at: usize| rule | ((at as u64) << ID_BITS);
        let rules = &mut rules[..symbols.len()];
        rules.iter_mut().enumerate().for_each(|(at, rule)| *rule = placed(*rule, at));
        // Merged symbols stay in place, and a bit for each says whether it still counts.
        let mut alive = (1u64 << symbols.len()) - 1;
        while let Some(best) = rules.iter().copied().min().filter(|&best| best != NO_RULE) {
            let (at, result) = ((best as u32 >> ID_BITS) as usize, best as u32 & ((1 << ID_BITS) - 1));
            let after = |alive: u64| at + 1 + (alive >> (at + 1)).trailing_zeros() as usize;
            let gone = after(alive);
            alive &= !(1 << gone);
            (symbols[at], rules[gone]) = (result, NO_RULE);
            rules[at] =
                symbols.get(after(alive)).map_or(NO_RULE, |&next| placed(self.rule(result, next), at));
            if let Some(before) = (alive & ((1 << at) - 1)).checked_ilog2().map(|before| before as usize) {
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
        let rule_at = |symbols: &[u32], next: &[u32], at: u32| match next.get(at as usize) {
            Some(&right) if right < count => self.rule(symbols[at as usize], symbols[right as usize]),
            _ => NO_RULE,
        };
        let entry = |rule: Rule, at: u32| (rule != NO_RULE).then(|| Reverse(key((rule >> 32) as u32, at)));
        let mut heap: BinaryHeap<_> =
            (0..count).filter_map(|at| entry(rule_at(symbols, &next, at), at)).collect();
        while let Some(Reverse(top)) = heap.pop() {
            let (rank, at) = ((top >> 32) as u32, top as u32);
            let rule = rule_at(symbols, &next, at);
            if (rule >> 32) as u32 != rank || !allow(rank) {
                continue;
            }
            let gone = next[at as usize] as usize;
            (symbols[at as usize], symbols[gone]) = (rule as u32, GONE);
            next[at as usize] = next[gone];
            if let Some(before) = previous.get_mut(next[gone] as usize) {
                *before = at;
            }
            heap.extend(
                [previous[at as usize], at]
                    .into_iter()
                    .filter_map(|at| entry(rule_at(symbols, &next, at), at)),
            );
        }
        symbols.retain(|&symbol| symbol != GONE);
    }
}
