//! What is known about one language pair, and what follows from it for one pair of sentences.

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::hmm::{Jumps, Trellis};
use crate::simd::widest;

/// The probability of a translation that was never seen.
pub const FLOOR: f32 = 1e-7;
/// A word that the sample lacks goes by its key with this bit set, so it can still match its own spelling.
const UNSEEN: u32 = 1 << 31;
const SAME_SPELLING: f32 = 0.1;
const UNSEEN_UNLINKED: f32 = 1e-7;
pub const ABSENT: u32 = u32::MAX;

/// How a pair is looked at.
#[derive(Clone, Copy, PartialEq)]
pub enum Pass {
    /// Each word chooses alone.
    Model1,
    /// Word order counts too.
    Hmm,
}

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
}

#[derive(Deserialize)]
#[serde(try_from = "Learned")]
pub struct Table {
    pub learned: Learned,
    words: [FxHashMap<u32, u32>; 2],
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

/// The buffers of one thread, holding the results for the last pair.
#[derive(Default)]
pub struct Workspace {
    /// The trellis whose steps are each side's words.
    pub trellises: [Trellis; 2],
    entries: Vec<u32>,
    columns: usize,
}

impl Workspace {
    /// Visits each two positions whose posteriors in the two directions multiply to more than `least`.
    #[inline(always)]
    pub fn for_each_cell(&self, least: f32, mut visit: impl FnMut([usize; 2], u32, f32)) {
        let [first, second] = &self.trellises;
        for (row, entries) in self.entries.chunks(self.columns).enumerate() {
            for (column, posterior) in
                first.posteriors[row * first.width + 1..][..self.columns].iter().enumerate()
            {
                let agreement = posterior * second.posteriors[column * second.width + row + 1];
                if agreement > least {
                    visit([row, column], entries[column], agreement);
                }
            }
        }
    }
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
            rows,
            learned,
        }
    }

    pub fn words(&self, side: usize, keys: &[u32]) -> Vec<u32> {
        keys.iter().map(|key| self.words[side].get(key).copied().unwrap_or(key | UNSEEN)).collect()
    }

    pub fn knows(&self, side: usize, key: u32) -> bool {
        self.words[side].contains_key(&key)
    }

    pub fn fingerprint(&self) -> u64 {
        let entries = self.learned.entries.iter();
        let bits = entries.flat_map(|Entry(words, probabilities)| {
            words.iter().copied().chain(probabilities.map(f32::to_bits))
        });
        bits.fold(0, |hash, bits| crate::random::Random::new(hash ^ u64::from(bits)).next())
    }

    /// What two words are compared by to see whether they are spelled alike, seen or not.
    fn spelling(&self, side: usize, word: u32) -> u32 {
        self.learned.keys[side].get(word as usize).unwrap_or(&word) | UNSEEN
    }

    /// Finds both directions' posteriors for two sentences that are not empty.
    pub fn infer(
        &self,
        words: [&[u32]; 2],
        pass: Pass,
        mut jump_counts: Option<&mut [Jumps; 2]>,
        workspace: &mut Workspace,
    ) {
        self.fill_emissions(words, workspace);
        for (side, trellis) in workspace.trellises.iter_mut().enumerate() {
            let counts = jump_counts.as_mut().map(|counts| &mut counts[side]);
            widest(
                #[inline(always)]
                || match pass {
                    Pass::Model1 => trellis.run_alone(),
                    Pass::Hmm => trellis.run(&self.learned.jumps[side], counts),
                },
            );
        }
    }

    fn fill_emissions(&self, words: [&[u32]; 2], Workspace { trellises, entries, columns }: &mut Workspace) {
        for (side, trellis) in trellises.iter_mut().enumerate() {
            let unlinked = &self.learned.unlinked[side];
            trellis.reset(words[side].len(), words[1 - side].len());
            trellis.unlinked.extend(
                words[side].iter().map(|&word| unlinked.get(word as usize).unwrap_or(&UNSEEN_UNLINKED)),
            );
        }
        // In the order of their numbers, the words that a row's array holds come first, and no branch is missed.
        let others =
            words[1].iter().enumerate().map(|(column, &word)| (word, column, self.spelling(1, word)));
        let mut others: Vec<(u32, usize, u32)> = others.collect();
        others.sort_unstable();

        let ([first, second], unseen_row) = (trellises, Row::default());
        *columns = words[1].len();
        entries.resize(words[0].len() * *columns, ABSENT);
        for (row, (&word, entries)) in words[0].iter().zip(entries.chunks_mut(*columns)).enumerate() {
            let (cells, spelling) =
                (self.rows.get(word as usize).unwrap_or(&unseen_row), self.spelling(0, word));
            for &(other, column, other_spelling) in &others {
                let Cell { entry, mut probabilities } = cells.get(other);
                if spelling == other_spelling && entry == ABSENT {
                    probabilities = [SAME_SPELLING; 2];
                }
                entries[column] = entry;
                first.emissions[row * first.width + column + 1] = probabilities[0];
                second.emissions[column * second.width + row + 1] = probabilities[1];
            }
        }
    }
}
