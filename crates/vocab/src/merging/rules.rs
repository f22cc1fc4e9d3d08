//! Applies BPE's merges to a word.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use kintok_base::cpu::widest;

use super::Merge;
use super::short::{SHORT, ShortWord};
use super::table::{NO_RULE, Rule, RuleTable, join, rank_of};

/// A symbol that was merged away.
const GONE: u32 = u32::MAX;
/// Up to this many symbols, a linear scan for the best pair is faster than a heap. The position then needs 8
/// bits, which leaves 24 for the rank.
const SCANNED: usize = 256;

#[inline(always)]
fn set_bits(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        lowest
    })
}

pub struct Merges {
    table: RuleTable,
    /// The most symbols that are scanned, which is fewer if the ranks need more bits.
    most_scanned: usize,
}

impl Merges {
    /// How many words [`apply_together`](Self::apply_together) takes.
    pub const TOGETHER: usize = 32;

    /// From the merges in the order learned.
    pub(crate) fn new(merges: &[Merge]) -> Self {
        let has_few = merges.len() < GONE as usize / SCANNED;
        Self { table: RuleTable::new(merges), most_scanned: if has_few { SCANNED } else { SHORT } }
    }

    #[inline(always)]
    pub fn rule(&self, left: u32, right: u32) -> Rule {
        self.table.get(left, right)
    }

    /// Prefetches the rules for the adjacent pairs of `symbols`.
    #[inline(always)]
    pub fn prefetch(&self, symbols: &[u32]) {
        for &[left, right] in symbols.array_windows() {
            self.table.prefetch(left, right);
        }
    }

    pub fn apply(&self, symbols: &mut Vec<u32>) {
        if symbols.len() > self.most_scanned {
            return self.apply_while(symbols, |_| true);
        }
        if symbols.len() > SHORT {
            return widest(
                #[inline(always)]
                || self.apply_by_scanning(symbols),
            );
        }
        let mut word = ShortWord::default();
        word.reset(symbols.iter().copied(), |at| self.rule(symbols[at], symbols[at + 1]));
        self.apply_together(std::slice::from_mut(&mut word));
        symbols.clear();
        symbols.extend(word.symbols());
    }

    /// Merges several words in lockstep, so that one word's prefetch completes while the others are processed.
    #[inline(always)]
    pub fn apply_together(&self, words: &mut [ShortWord]) {
        // A bit for each word that may have merges left.
        let mut busy = (1u64 << words.len()) - 1;
        while busy != 0 {
            for index in set_bits(busy) {
                busy ^= u64::from(!words[index].find_best()) << index;
            }
            for index in set_bits(busy) {
                words[index].merge_best(&self.table);
            }
            for index in set_bits(busy) {
                words[index].read_rules(&self.table);
            }
        }
    }

    /// Looks through all pairs for each merge. Merged symbols stay in place until the end.
    #[inline(always)]
    fn apply_by_scanning(&self, symbols: &mut Vec<u32>) {
        let turn =
            |rule: Rule, at: usize| (rank_of(rule).min(GONE / SCANNED as u32) * SCANNED as u32) | at as u32;
        self.prefetch(symbols);
        let (mut turns, mut results) =
            (vec![GONE; symbols.len().next_multiple_of(32)], vec![GONE; symbols.len()]);
        for (at, &[left, right]) in symbols.array_windows().enumerate() {
            let rule = self.rule(left, right);
            (turns[at], results[at]) = (turn(rule, at), rule as u32);
        }
        while let best = turns.iter().copied().fold(GONE, u32::min)
            && best < turn(NO_RULE, 0)
        {
            let at = best as usize % SCANNED;
            let next = |symbols: &[u32]| (at + 1..symbols.len()).find(|&other| symbols[other] != GONE);
            let gone = next(symbols).expect("a rule is for two symbols");
            (symbols[at], symbols[gone], turns[at], turns[gone]) = (results[at], GONE, GONE, GONE);
            let previous = (0..at).rfind(|&other| symbols[other] != GONE);
            for (left, right) in [previous.zip(Some(at)), Some(at).zip(next(symbols))].into_iter().flatten() {
                let rule = self.rule(symbols[left], symbols[right]);
                (turns[left], results[left]) = (turn(rule, left), rule as u32);
            }
        }
        symbols.retain(|&symbol| symbol != GONE);
    }

    /// Applies the merges with a heap, in O(n log n). `allow` is asked once for each candidate merge, which is
    /// how BPE-dropout skips some.
    pub fn apply_while(&self, symbols: &mut Vec<u32>, mut allow: impl FnMut(u32) -> bool) {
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
        (rule != NO_RULE).then(|| Reverse(join(rank_of(rule), at)))
    }
}
