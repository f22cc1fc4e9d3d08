//! What is known about one language pair in one view of its words.

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::hmm::{Jumps, Trellis};

/// The probability of a translation that was never seen.
pub const FLOOR: f32 = 1e-7;
/// A word that the sample lacks goes by its key with this bit set, so it can still match its own spelling.
const UNSEEN: u32 = 1 << 31;
const SAME_SPELLING: f32 = 0.1;
const UNSEEN_UNLINKED: f32 = 1e-7;
pub const ABSENT: u32 = u32::MAX;

/// Two words, and how likely each is given the other.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Entry(pub [u32; 2], pub [f32; 2]);

#[derive(Clone, Serialize, Deserialize)]
pub struct Learned {
    /// The key of each word, by side.
    pub keys: [Vec<u32>; 2],
    /// How likely each word is to appear with no translation, by side.
    pub unlinked: [Vec<f32>; 2],
    pub entries: Vec<Entry>,
    /// The jumps made while each side is produced.
    pub jumps: [Jumps; 2],
    /// How often each word occurred, by side, and how often each entry was linked. Format 1 has neither.
    #[serde(default)]
    pub counts: [Vec<f32>; 2],
    #[serde(default)]
    pub links: Vec<f32>,
}

#[derive(Deserialize)]
#[serde(try_from = "Learned")]
pub struct Table {
    pub learned: Learned,
    words: [FxHashMap<u32, u32>; 2],
    /// The words that occurred, by side.
    pub totals: [f32; 2],
    /// For each word of the first side, its entries.
    rows: Vec<Row>,
}

#[derive(Clone, Copy)]
struct Cell {
    /// The entry's index, or [`ABSENT`].
    entry: u32,
    probabilities: [f32; 2],
}

const NO_CELL: Cell = Cell { entry: ABSENT, probabilities: [FLOOR; 2] };

/// Looking entries up is most of the work. Words are numbered by falling frequency, so a short array
/// answers most questions, and a map only those about rare words.
#[derive(Default)]
struct Row {
    frequent: Vec<Cell>,
    rare: FxHashMap<u32, Cell>,
}

impl Row {
    fn new(cells: Vec<(u32, Cell)>, words: usize) -> Self {
        let mut row =
            Self { frequent: vec![NO_CELL; words.min(cells.len() * 4)], rare: FxHashMap::default() };
        for (word, cell) in cells {
            match row.frequent.get_mut(word as usize) {
                Some(slot) => *slot = cell,
                None => _ = row.rare.insert(word, cell),
            }
        }
        row
    }

    #[inline(always)]
    fn get(&self, word: u32) -> Cell {
        *self.frequent.get(word as usize).or_else(|| self.rare.get(&word)).unwrap_or(&NO_CELL)
    }
}

impl Serialize for Table {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.learned.serialize(serializer)
    }
}

impl TryFrom<Learned> for Table {
    type Error = &'static str;

    fn try_from(learned: Learned) -> Result<Self, Self::Error> {
        for side in 0..2 {
            let size = learned.keys[side].len();
            if learned.unlinked[side].len() != size
                || learned.entries.iter().any(|Entry(words, _)| words[side] as usize >= size)
            {
                return Err("an entry names a word that does not exist");
            }
        }
        Ok(Self::new(learned))
    }
}

/// One pair of sentences as a table sees it.
#[derive(Default)]
pub struct Seen {
    /// The words' numbers, by side.
    pub words: [Vec<u32>; 2],
    /// The entry of each two positions, row by row.
    pub entries: Vec<u32>,
}

impl Table {
    pub fn new(learned: Learned) -> Self {
        let mut cells = vec![Vec::new(); learned.keys[0].len()];
        for (entry, &Entry([first, second], probabilities)) in (0..).zip(&learned.entries) {
            cells[first as usize].push((second, Cell { entry, probabilities }));
        }
        let rows = cells.into_par_iter().map(|cells| Row::new(cells, learned.keys[1].len())).collect();
        Self {
            words: learned.keys.each_ref().map(|keys| keys.iter().copied().zip(0..).collect()),
            totals: learned
                .counts
                .each_ref()
                .map(|counts| counts.iter().map(|&count| f64::from(count)).sum::<f64>().max(1.0) as f32),
            rows,
            learned,
        }
    }

    pub fn number(&self, side: usize, key: u32) -> u32 {
        self.words[side].get(&key).copied().unwrap_or(key | UNSEEN)
    }

    /// A word that the sample lacks counts as seen once.
    pub fn count(&self, side: usize, word: u32) -> f32 {
        self.learned.counts[side].get(word as usize).copied().unwrap_or(1.0)
    }

    pub fn occurrences(&self, side: usize, key: u32) -> f32 {
        self.words[side].get(&key).map_or(0.0, |&word| self.count(side, word))
    }

    pub fn unlinked(&self, side: usize, word: u32) -> f32 {
        self.learned.unlinked[side].get(word as usize).copied().unwrap_or(UNSEEN_UNLINKED)
    }

    pub fn knows(&self, side: usize, key: u32) -> bool {
        self.words[side].contains_key(&key)
    }

    pub fn fingerprint(&self) -> u64 {
        let entries = self.learned.entries.iter();
        let bits = entries.flat_map(|Entry(words, probabilities)| {
            words.iter().copied().chain(probabilities.map(f32::to_bits))
        });
        bits.fold(0, |hash, bits| kintok_base::random::Random::new(hash ^ u64::from(bits)).bits())
    }

    /// What two words are compared by to see whether they are spelled alike, seen or not.
    fn spelling(&self, side: usize, word: u32) -> u32 {
        self.learned.keys[side].get(word as usize).unwrap_or(&word) | UNSEEN
    }

    /// Adds how likely each word is given each of the other side, times the word's own weight.
    pub fn add_emissions(
        &self,
        Seen { words, entries }: &mut Seen,
        weights: &[Vec<f32>; 2],
        [first, second]: &mut [Trellis; 2],
    ) {
        // In the order of their numbers, the words that a row's array holds come first, and no branch is missed.
        let others = words[1]
            .iter()
            .enumerate()
            .map(|(column, &word)| (word, column as u32, self.spelling(1, word), weights[1][column]));
        let mut others: Vec<(u32, u32, u32, f32)> = others.collect();
        others.sort_unstable_by_key(|&(word, ..)| word);

        let unseen_row = Row::default();
        entries.resize(words[0].len() * words[1].len(), ABSENT);
        for (row, (&word, entries)) in words[0].iter().zip(entries.chunks_mut(words[1].len())).enumerate() {
            let (cells, spelling) =
                (self.rows.get(word as usize).unwrap_or(&unseen_row), self.spelling(0, word));
            let (emissions, weight) = (&mut first.emissions[row * first.width + 1..], weights[0][row]);
            for &(other, column, other_spelling, other_weight) in &others {
                let Cell { entry, mut probabilities } = cells.get(other);
                if spelling == other_spelling && entry == ABSENT {
                    probabilities = [SAME_SPELLING; 2];
                }
                entries[column as usize] = entry;
                emissions[column as usize] += weight * probabilities[0];
                second.emissions[column as usize * second.width + row + 1] += other_weight * probabilities[1];
            }
        }
    }
}
