//! Merging short words a step at a time. Each step waits for memory, so several words take theirs in turn.

use super::table::{Rule, RuleTable, rank_of};

/// The most symbols of such a word.
pub const SHORT: usize = PLACES - 2;
/// Stands before and after a word and merges with nothing, so that every symbol has two neighbours.
const EDGE: u32 = u32::MAX;
/// One for each bit of [`ShortWord::alive`].
const PLACES: usize = 64;
/// Turns are compared this many at a time, which is all of them in most words.
const BLOCK: usize = 16;

/// A merge's rank and then its place, so that the least is the next to apply. That leaves 26 bits for the rank,
/// which is four merges for each token of the largest vocabulary.
type Turn = i32;
/// The turn of two symbols without a rule is this or above.
const NEVER: Turn = Turn::MAX - (PLACES as Turn - 1);

#[derive(Clone)]
pub struct ShortWord {
    symbols: [u32; PLACES],
    /// When each symbol merges with the next, and into what.
    turns: [Turn; PLACES],
    results: [u32; PLACES],
    length: usize,
    best: Turn,
    /// Merged symbols stay in place, and a bit for each says whether it still counts.
    alive: u64,
    /// The places of the latest merge's result and of its neighbours, whose rules are still to be read.
    latest: [usize; 3],
}

impl Default for ShortWord {
    fn default() -> Self {
        Self {
            symbols: [EDGE; PLACES],
            turns: [NEVER; PLACES],
            results: [0; PLACES],
            length: 0,
            best: NEVER,
            alive: 0,
            latest: [0; 3],
        }
    }
}

impl ShortWord {
    /// Starts anew with at most [`SHORT`] symbols. `rule` gives that of the symbol at an index with the next.
    #[inline(always)]
    pub fn reset(&mut self, symbols: impl ExactSizeIterator<Item = u32>, rule: impl Fn(usize) -> Rule) {
        self.length = symbols.len();
        self.turns = [NEVER; PLACES];
        for (at, symbol) in (1..).zip(symbols) {
            self.symbols[at] = symbol;
            if at < self.length {
                self.set_rule(at, rule(at - 1));
            }
        }
        self.symbols[self.length + 1] = EDGE;
        self.alive = u64::MAX >> (SHORT - self.length);
    }

    #[inline(always)]
    fn set_rule(&mut self, at: usize, rule: Rule) {
        // Signed numbers compare faster, and flipping the top bit keeps the order.
        self.turns[at] = (rank_of(rule) << PLACES.ilog2() | at as u32).cast_signed() ^ Turn::MIN;
        self.results[at] = rule as u32;
    }

    /// Finds the merge that comes next. False if none is left.
    #[inline(always)]
    pub(crate) fn find_best(&mut self) -> bool {
        // The blocks are first folded into one, place by place, which compiles to vector instructions.
        let blocks = self.turns.as_chunks::<BLOCK>().0;
        let mut least = blocks[0];
        if self.length >= BLOCK {
            for block in &blocks[1..] {
                least = std::array::from_fn(|at| least[at].min(block[at]));
            }
        }
        self.best = least.into_iter().fold(Turn::MAX, Turn::min);
        self.best < NEVER
    }

    #[inline(always)]
    fn after(&self, at: usize) -> usize {
        (self.alive & (!1 << at)).trailing_zeros() as usize % PLACES
    }

    #[inline(always)]
    fn before(&self, at: usize) -> usize {
        (self.alive & ((1 << at) - 1) | 1).ilog2() as usize
    }

    /// Applies that merge, and asks for the rules that it needs next.
    #[inline(always)]
    pub(crate) fn merge_best(&mut self, table: &RuleTable) {
        let at = self.best.cast_unsigned() as usize % PLACES;
        let result = self.results[at];
        let gone = self.after(at);
        self.alive &= !(1 << gone);
        self.turns[gone] = NEVER;
        self.symbols[at] = result;
        let (before, after) = (self.before(at), self.after(at));
        table.prefetch(self.symbols[before], result);
        table.prefetch(result, self.symbols[after]);
        self.latest = [before, at, after];
    }

    #[inline(always)]
    pub(crate) fn read_rules(&mut self, table: &RuleTable) {
        let [before, at, after] = self.latest.map(|place| place % PLACES);
        self.set_rule(before, table.get(self.symbols[before], self.symbols[at]));
        self.set_rule(at, table.get(self.symbols[at], self.symbols[after]));
    }

    /// The symbols that are left.
    #[inline(always)]
    pub fn symbols(&self) -> impl Iterator<Item = u32> {
        let mut alive = self.alive;
        (2..alive.count_ones()).map(move |_| {
            alive &= alive - 1;
            self.symbols[alive.trailing_zeros() as usize % PLACES]
        })
    }
}
