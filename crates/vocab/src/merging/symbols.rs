//! The symbols of all words during merge training, at four bytes each.

use kintok_base::memory;

/// A cell with this bit holds no id. It is a boundary between words, or a symbol that was merged away. The cells
/// at both ends of a gap of merged symbols hold its length.
const NO_ID: u32 = 1 << 31;
const EDGE: u32 = u32::MAX;

/// A rank structure: the word boundaries among 32 cells, and the number of boundaries before them.
#[derive(Clone, Copy)]
struct Edges {
    bits: u32,
    before: u32,
}

pub struct Symbols {
    /// Each word has an edge before it and after it.
    cells: Vec<u32>,
    edges: Vec<Edges>,
    word_counts: Vec<u64>,
}

impl Symbols {
    pub fn new(words: impl Iterator<Item = (Vec<u32>, u64)>) -> Self {
        let (mut cells, mut word_counts) = (vec![EDGE], Vec::new());
        for (ids, count) in words {
            cells.extend(ids.into_iter().chain([EDGE]));
            word_counts.push(count);
        }
        let mut total = 0;
        let edges = cells.chunks(32).map(|block| {
            let bits = block.iter().rfold(0, |bits: u32, &cell| 2 * bits + u32::from(cell == EDGE));
            total += bits.count_ones();
            Edges { bits, before: total - bits.count_ones() }
        });
        Self { edges: edges.collect(), cells, word_counts }
    }

    pub fn len(&self) -> u32 {
        self.cells.len() as u32
    }

    #[inline(always)]
    pub fn id(&self, at: u32) -> Option<u32> {
        Some(self.cells[at as usize]).filter(|cell| cell & NO_ID == 0)
    }

    #[inline(always)]
    fn word(&self, at: u32) -> usize {
        let Edges { bits, before } = self.edges[at as usize / 32];
        (before + (bits & ((1 << (at % 32)) - 1)).count_ones()) as usize - 1
    }

    /// How often the word of the symbol at `at` occurs.
    #[inline(always)]
    pub fn count(&self, at: u32) -> u64 {
        self.word_counts[self.word(at)]
    }

    /// Two-stage prefetch: the symbol at `far`, and the word count of the symbol at `near`, which was prefetched
    /// earlier.
    #[inline(always)]
    pub fn prefetch(&self, near: u32, far: u32) {
        memory::prefetch(&self.cells[far as usize]);
        memory::prefetch(&self.edges[far as usize / 32]);
        memory::prefetch(&self.word_counts[self.word(near)]);
    }

    #[inline(always)]
    fn gap(&self, at: u32) -> u32 {
        let cell = self.cells[at as usize];
        if cell & NO_ID == 0 || cell == EDGE { 0 } else { cell ^ NO_ID }
    }

    /// The place of the symbol or edge after the symbol at `at`.
    #[inline(always)]
    pub fn next(&self, at: u32) -> u32 {
        at + 1 + self.gap(at + 1)
    }

    #[inline(always)]
    pub fn previous(&self, at: u32) -> u32 {
        at - 1 - self.gap(at - 1)
    }

    /// Makes the symbol at `at` and the next one into `result`. Returns the place after them.
    #[inline(always)]
    pub fn join(&mut self, at: u32, result: u32) -> u32 {
        let gone = self.next(at);
        let next = self.next(gone);
        self.cells[at as usize] = result;
        for place in [at + 1, gone, next - 1] {
            self.cells[place as usize] = NO_ID | (next - at - 1);
        }
        next
    }

    /// The current segmentation of each word.
    pub fn words(&self) -> Vec<Vec<u32>> {
        let words = self.cells[1..].split_inclusive(|&cell| cell == EDGE);
        words.map(|cells| cells.iter().copied().filter(|cell| cell & NO_ID == 0).collect()).collect()
    }
}
