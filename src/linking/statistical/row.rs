//! One row of a translation table, as a hash table that is fast for absent keys. Such look-ups are most of the
//! aligner's work.

/// One entry: the other side's word, the entry's index, and the conditional probability in each direction.
#[derive(Clone, Copy)]
pub struct Cell {
    pub word: u32,
    pub entry: u32,
    pub probabilities: [f32; 2],
}

#[derive(Clone, Copy, Default)]
struct Bucket {
    /// A bit mask of the words in this bucket.
    marks: u32,
    /// The index of the bucket's first cell. Its cells are sorted by their bit in the mask.
    start: u32,
}

/// A word's index selects a bucket and one bit of its mask, so a single load shows that the word is absent.
pub struct Row {
    /// A power-of-two number of buckets, plus a sentinel that marks the end of the last.
    buckets: Vec<Bucket>,
    bits: u32,
    cells: Vec<Cell>,
}

impl Row {
    pub fn new(mut cells: Vec<Cell>) -> Self {
        let count = cells.len().div_ceil(2).next_power_of_two();
        let mut row =
            Self { buckets: vec![Bucket::default(); count + 1], bits: count.ilog2(), cells: Vec::new() };
        cells.sort_unstable_by_key(|cell| {
            let (bucket, bit) = row.place(cell.word);
            (bucket as u64) << 5 | u64::from(bit)
        });
        for cell in &cells {
            let (bucket, bit) = row.place(cell.word);
            row.buckets[bucket].marks |= 1 << bit;
            row.buckets[bucket + 1].start += 1;
        }
        for bucket in 0..count {
            row.buckets[bucket + 1].start += row.buckets[bucket].start;
        }
        Self { cells, ..row }
    }

    #[inline(always)]
    fn place(&self, word: u32) -> (usize, u32) {
        ((word & ((1 << self.bits) - 1)) as usize, (word >> self.bits) % 32)
    }

    /// A filter with few false positives and no false negatives.
    #[inline(always)]
    pub fn may_have(&self, word: u32) -> bool {
        let (bucket, bit) = self.place(word);
        self.buckets[bucket].marks >> bit & 1 == 1
    }

    #[inline(always)]
    pub fn get(&self, word: u32) -> Option<&Cell> {
        let (bucket, bit) = self.place(word);
        let Bucket { marks, start } = self.buckets[bucket];
        // This is the word's cell unless another word has the same bit.
        let first = start + (marks & ((1 << bit) - 1)).count_ones();
        self.cells[first as usize..self.buckets[bucket + 1].start as usize]
            .iter()
            .find(|cell| cell.word == word)
    }
}

#[cfg(test)]
mod tests {
    use kintok_base::random::Random;

    use super::*;

    #[test]
    fn a_row_finds_its_words_and_no_others() {
        let mut random = Random::new(1);
        for share in [0.0, 0.001, 0.02, 0.5, 1.0] {
            let has = Vec::from_iter((0..5000).map(|_| random.unit() < share));
            let words = (0..5000).filter(|&word| has[word as usize]);
            let row =
                Row::new(words.map(|word| Cell { word, entry: word + 1, probabilities: [0.0; 2] }).collect());
            for (word, has) in (0..).zip(has) {
                assert_eq!(row.get(word).map(|cell| cell.entry), has.then_some(word + 1));
                assert!(row.may_have(word) || !has);
            }
        }
    }
}
