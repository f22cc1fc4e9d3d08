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

#[derive(Clone, Serialize, Deserialize)]
pub struct Learned {
    /// The key of each word, by side.
    pub keys: [Vec<u32>; 2],
    /// How likely each word is to appear with no translation, by side.
    pub unlinked: [Vec<f32>; 2],
    /// Two words, and how likely each is given the other.
    pub entries: Vec<([u32; 2], [f32; 2])>,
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

/// An entry's index and its probabilities.
type Cell = (u32, [f32; 2]);
const NO_CELL: Cell = (ABSENT, [FLOOR; 2]);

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
            *row.frequent.get_mut(word as usize).unwrap_or_else(|| row.rare.entry(word).or_insert(cell)) =
                cell;
        }
        row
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
        let fits = |side: usize| {
            let size = learned.keys[side].len();
            learned.unlinked[side].len() == size
                && learned.entries.iter().all(|(words, _)| (words[side] as usize) < size)
        };
        if fits(0) && fits(1) {
            Ok(Self::new(learned))
        } else {
            Err("an entry names a word that does not exist")
        }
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
        for (index, &([first, second], probabilities)) in (0..).zip(&learned.entries) {
            cells[first as usize].push((second, (index, probabilities)));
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

    pub fn fingerprint(&self) -> u64 {
        let bits =
            self.learned.entries.iter().flat_map(|(words, probabilities)| {
                words.iter().copied().chain(probabilities.map(f32::to_bits))
            });
        bits.fold(0, |hash, bits| crate::random::Random::new(hash ^ u64::from(bits)).next())
    }

    /// Finds both directions' posteriors for two sentences that are not empty.
    pub fn infer(
        &self,
        words: [&[u32]; 2],
        uses_jumps: bool,
        mut jump_counts: Option<&mut [Jumps; 2]>,
        workspace: &mut Workspace,
    ) {
        let Workspace { trellises, entries, columns } = workspace;
        for (side, trellis) in trellises.iter_mut().enumerate() {
            trellis.reset(words[side].len(), words[1 - side].len());
            trellis.unlinked.extend(words[side].iter().map(|&word| {
                self.learned.unlinked[side].get(word as usize).copied().unwrap_or(UNSEEN_UNLINKED)
            }));
        }
        let key =
            |side: usize, word: u32| self.learned.keys[side].get(word as usize).unwrap_or(&word) | UNSEEN;
        // In the order of their numbers, the words that a row's array holds come first, and no branch is missed.
        let mut others: Vec<(u32, usize, u32)> =
            words[1].iter().enumerate().map(|(column, &word)| (word, column, key(1, word))).collect();
        others.sort_unstable();
        let ([first, second], nothing) = (&mut *trellises, Row::default());
        *columns = words[1].len();
        entries.resize(words[0].len() * *columns, ABSENT);
        for (row, (&word, entries)) in words[0].iter().zip(entries.chunks_mut(*columns)).enumerate() {
            let (known, own_key) = (self.rows.get(word as usize).unwrap_or(&nothing), key(0, word));
            for &(other, column, other_key) in &others {
                let &(entry, probabilities) =
                    known.frequent.get(other as usize).or_else(|| known.rare.get(&other)).unwrap_or(&NO_CELL);
                let probabilities =
                    if own_key == other_key && entry == ABSENT { [SAME_SPELLING; 2] } else { probabilities };
                entries[column] = entry;
                first.emissions[row * first.width + column + 1] = probabilities[0];
                second.emissions[column * second.width + row + 1] = probabilities[1];
            }
        }
        for (side, trellis) in trellises.iter_mut().enumerate() {
            let counts = jump_counts.as_mut().map(|counts| &mut counts[side]);
            widest(
                #[inline(always)]
                || {
                    if uses_jumps {
                        trellis.run(&self.learned.jumps[side], counts)
                    } else {
                        trellis.run_alone()
                    }
                },
            );
        }
    }
}
