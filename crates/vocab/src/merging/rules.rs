//! Replaying BPE's merges.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::Merge;
use super::short::{SHORT, ShortWord};
use super::table::{NO_RULE, Rule, RuleTable, join, rank_of};

pub struct Merges {
    table: RuleTable,
}

impl Merges {
    /// How many words [`apply_together`](Self::apply_together) takes.
    pub const TOGETHER: usize = 16;

    /// From the merges in the order learned.
    pub(crate) fn new(merges: &[Merge]) -> Self {
        Self { table: RuleTable::new(merges) }
    }

    #[inline]
    pub fn rule(&self, left: u32, right: u32) -> Rule {
        self.table.get(left, right)
    }

    pub fn apply(&self, symbols: &mut Vec<u32>) {
        if symbols.len() > SHORT {
            return self.apply_while(symbols, |_| true);
        }
        let mut word = ShortWord::default();
        word.reset(symbols.iter().copied(), |at| self.rule(symbols[at], symbols[at + 1]));
        self.apply_together(std::slice::from_mut(&mut word));
        symbols.clear();
        symbols.extend(word.symbols());
    }

    /// Merges the words in turn, so that one's rules come from memory while the others work.
    pub fn apply_together(&self, words: &mut [ShortWord]) {
        // A bit for each word that may have merges left.
        let mut busy = 0u32;
        for (index, word) in words.iter_mut().enumerate() {
            busy |= u32::from(word.merge_best(&self.table)) << index;
        }
        while busy != 0 {
            let mut waiting = busy;
            while waiting != 0 {
                let index = waiting.trailing_zeros() as usize;
                waiting &= waiting - 1;
                words[index].read_rules(&self.table);
                busy ^= u32::from(!words[index].merge_best(&self.table)) << index;
            }
        }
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
        (rule != NO_RULE).then(|| Reverse(join(rank_of(rule), at)))
    }
}
