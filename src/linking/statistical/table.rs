//! What is known about one language pair in one view of its words.

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::hmm::Jumps;
use super::row::{Cell, Row};

/// The probability of a translation that was never seen.
pub const FLOOR: f32 = 1e-7;
/// The number of a word that the sample lacks.
const UNSEEN: u32 = u32::MAX;
const UNSEEN_UNLINKED: f32 = 1e-7;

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
    /// For each word of the first side its entries, and last none for any other word.
    rows: Vec<Row>,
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

impl Table {
    pub fn new(learned: Learned) -> Self {
        let mut cells = vec![Vec::new(); learned.keys[0].len() + 1];
        let mut numbers = 0..;
        for entries in learned.entries.chunk_by(|a, b| a.0[0] == b.0[0]) {
            let own = entries.iter().zip(&mut numbers);
            cells[entries[0].0[0] as usize].extend(
                own.map(|(&Entry([_, word], probabilities), entry)| Cell { word, entry, probabilities }),
            );
        }
        let rows = cells.into_par_iter().map(Row::new).collect();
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

    #[inline(always)]
    pub fn row(&self, word: u32) -> &Row {
        &self.rows[(word as usize).min(self.rows.len() - 1)]
    }

    pub fn number(&self, side: usize, key: u32) -> u32 {
        self.words[side].get(&key).copied().unwrap_or(UNSEEN)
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
}
