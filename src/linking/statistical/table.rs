//! The translation table of one language pair in one view.

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::hmm::Jumps;
use super::row::{Cell, Row};

/// The probability of a translation that was never seen.
pub const FLOOR: f32 = 1e-7;
/// The index of a word that did not occur in training.
const UNSEEN: u32 = u32::MAX;
const UNSEEN_NULL: f32 = 1e-7;

/// The indices of two words, and the conditional probability of each given the other.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Entry(pub [u32; 2], pub [f32; 2]);

#[derive(Clone, Serialize, Deserialize)]
pub struct Learned {
    /// The key of each word, by side.
    pub keys: [Vec<u32>; 2],
    /// For each side, the probability that NULL emits each word.
    #[serde(rename = "unlinked")]
    pub null: [Vec<f32>; 2],
    pub entries: Vec<Entry>,
    /// The HMM's jump weights in each direction.
    pub jumps: [Jumps; 2],
    /// Each word's frequency, by side. `links` has each entry's expected count. Format 1 has neither.
    #[serde(default)]
    pub counts: [Vec<f32>; 2],
    #[serde(default)]
    pub links: Vec<f32>,
}

#[derive(Deserialize)]
#[serde(try_from = "Learned")]
pub struct TranslationTable {
    pub learned: Learned,
    words: [FxHashMap<u32, u32>; 2],
    /// The total number of word occurrences on each side.
    pub totals: [f32; 2],
    /// The entries of each word of the first side, followed by an empty row for unseen words.
    rows: Vec<Row>,
}

impl Serialize for TranslationTable {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.learned.serialize(serializer)
    }
}

impl TryFrom<Learned> for TranslationTable {
    type Error = &'static str;

    fn try_from(learned: Learned) -> Result<Self, Self::Error> {
        for side in 0..2 {
            let size = learned.keys[side].len();
            if learned.null[side].len() != size
                || learned.entries.iter().any(|Entry(words, _)| words[side] as usize >= size)
            {
                return Err("an entry names a word that does not exist");
            }
        }
        Ok(Self::new(learned))
    }
}

impl TranslationTable {
    pub fn new(learned: Learned) -> Self {
        let mut cells = vec![Vec::new(); learned.keys[0].len() + 1];
        let mut numbers = 0..;
        for entries in learned.entries.chunk_by(|a, b| a.0[0] == b.0[0]) {
            let numbered = entries.iter().zip(&mut numbers);
            cells[entries[0].0[0] as usize].extend(
                numbered.map(|(&Entry([_, word], probabilities), entry)| Cell { word, entry, probabilities }),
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

    /// A word's frequency. One that did not occur in training counts as seen once.
    pub fn count(&self, side: usize, word: u32) -> f32 {
        self.learned.counts[side].get(word as usize).copied().unwrap_or(1.0)
    }

    pub fn occurrences(&self, side: usize, key: u32) -> f32 {
        self.words[side].get(&key).map_or(0.0, |&word| self.count(side, word))
    }

    pub fn null(&self, side: usize, word: u32) -> f32 {
        self.learned.null[side].get(word as usize).copied().unwrap_or(UNSEEN_NULL)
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
