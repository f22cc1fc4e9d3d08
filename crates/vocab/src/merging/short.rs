//! BPE for short words, one merge at a time. Each merge waits for memory, so the caller interleaves several
//! words.

use super::table::{Rule, RuleTable, rank_of};

/// The most symbols in a short word.
pub const SHORT: usize = PLACES - 2;
/// A sentinel before and after the word, which merges with nothing. It gives every symbol two neighbours.
const EDGE: u32 = u32::MAX;
/// One for each bit of [`ShortWord::alive`].
const PLACES: usize = 64;
/// Priorities are compared in SIMD blocks of this size, which covers most words.
const BLOCK: usize = 16;

/// A merge's priority: its rank followed by its position, so that the smallest is applied next. The rank has 26
/// bits, which is four merges for each token of the largest vocabulary.
type Priority = i32;
/// The priority of two symbols that have no merge is at least this.
const NEVER: Priority = Priority::MAX - (PLACES as Priority - 1);

#[derive(Clone)]
pub struct ShortWord {
    symbols: [u32; PLACES],
    /// The priority of merging each symbol with the next. `results` has the resulting token.
    priorities: [Priority; PLACES],
    results: [u32; PLACES],
    length: usize,
    best: Priority,
    /// A bit mask of the live symbols. Symbols that were merged away stay in the array.
    alive: u64,
    /// The positions of the latest merge's result and of its neighbours, whose rules must be looked up again.
    latest: [usize; 3],
}

impl Default for ShortWord {
    fn default() -> Self {
        Self {
            symbols: [EDGE; PLACES],
            priorities: [NEVER; PLACES],
            results: [0; PLACES],
            length: 0,
            best: NEVER,
            alive: 0,
            latest: [0; 3],
        }
    }
}

impl ShortWord {
    /// Starts a word of at most [`SHORT`] symbols. `rule` gives the rule for the symbol at an index and the next
    /// one.
    #[inline(always)]
    pub fn reset(&mut self, symbols: impl ExactSizeIterator<Item = u32>, rule: impl Fn(usize) -> Rule) {
        self.length = symbols.len();
        self.priorities = [NEVER; PLACES];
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
        self.priorities[at] = (rank_of(rule) << PLACES.ilog2() | at as u32).cast_signed() ^ Priority::MIN;
        self.results[at] = rule as u32;
    }

    /// Finds the merge that comes next. False if none is left.
    #[inline(always)]
    pub(crate) fn find_best(&mut self) -> bool {
        // The blocks are first folded into one, place by place, which compiles to vector instructions.
        let blocks = self.priorities.as_chunks::<BLOCK>().0;
        let mut least = blocks[0];
        if self.length >= BLOCK {
            for block in &blocks[1..] {
                least = std::array::from_fn(|at| least[at].min(block[at]));
            }
        }
        self.best = least.into_iter().fold(Priority::MAX, Priority::min);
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

    /// Applies the best merge, and prefetches the rules for the new adjacent pairs.
    #[inline(always)]
    pub(crate) fn merge_best(&mut self, table: &RuleTable) {
        let at = self.best.cast_unsigned() as usize % PLACES;
        let result = self.results[at];
        let gone = self.after(at);
        self.alive &= !(1 << gone);
        self.priorities[gone] = NEVER;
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
