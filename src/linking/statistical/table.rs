//! What is known about one language pair, and what follows from it for one pair of sentences.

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
    /// For each word of the first side, the entry of each word of the second.
    rows: Vec<FxHashMap<u32, u32>>,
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
            learned.unlinked[side].len() == size && learned.entries.iter().all(|(words, _)| (words[side] as usize) < size)
        };
        if fits(0) && fits(1) { Ok(Self::new(learned)) } else { Err("an entry names a word that does not exist") }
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
            for (column, &posterior) in first.posteriors[row * first.width + 1..][..self.columns].iter().enumerate() {
                if posterior > least {
                    let agreement = posterior * second.posteriors[column * second.width + row + 1];
                    if agreement > least {
                        visit([row, column], entries[column], agreement);
                    }
                }
            }
        }
    }
}

impl Table {
    pub fn new(learned: Learned) -> Self {
        let mut rows = vec![FxHashMap::default(); learned.keys[0].len()];
        for (index, ([first, second], _)) in (0..).zip(&learned.entries) {
            rows[*first as usize].insert(*second, index);
        }
        Self { words: learned.keys.each_ref().map(|keys| keys.iter().copied().zip(0..).collect()), rows, learned }
    }

    pub fn words(&self, side: usize, keys: &[u32]) -> Vec<u32> {
        keys.iter().map(|key| self.words[side].get(key).copied().unwrap_or(key | UNSEEN)).collect()
    }

    pub fn fingerprint(&self) -> u64 {
        let bits = self.learned.entries.iter().flat_map(|(words, probabilities)| words.iter().copied().chain(probabilities.map(f32::to_bits)));
        bits.fold(0, |hash, bits| crate::random::Random::new(hash ^ u64::from(bits)).next())
    }

    /// Finds both directions' posteriors for two sentences that are not empty.
    pub fn infer(&self, words: [&[u32]; 2], uses_jumps: bool, mut jump_counts: Option<&mut [Jumps; 2]>, workspace: &mut Workspace) {
        let Workspace { trellises, entries, columns } = workspace;
        for (side, trellis) in trellises.iter_mut().enumerate() {
            trellis.reset(words[side].len(), words[1 - side].len());
            trellis.unlinked.extend(words[side].iter().map(|&word| self.learned.unlinked[side].get(word as usize).copied().unwrap_or(UNSEEN_UNLINKED)));
        }
        let key = |side: usize, word: u32| self.learned.keys[side].get(word as usize).unwrap_or(&word) | UNSEEN;
        let second_keys: Vec<u32> = words[1].iter().map(|&word| key(1, word)).collect();
        let ([first, second], nothing) = (&mut *trellises, FxHashMap::default());
        entries.clear();
        *columns = words[1].len();
        for (row, &word) in words[0].iter().enumerate() {
            let (known, own_key) = (self.rows.get(word as usize).unwrap_or(&nothing), key(0, word));
            entries.extend(words[1].iter().map(|other| known.get(other).copied().unwrap_or(ABSENT)));
            for (column, (&entry, &other_key)) in entries[row * *columns..].iter().zip(&second_keys).enumerate() {
                let unknown = [if own_key == other_key { SAME_SPELLING } else { FLOOR }; 2];
                let probabilities = self.learned.entries.get(entry as usize).map_or(unknown, |entry| entry.1);
                first.emissions[row * first.width + column + 1] = probabilities[0];
                second.emissions[column * second.width + row + 1] = probabilities[1];
            }
        }
        for (side, trellis) in trellises.iter_mut().enumerate() {
            let counts = jump_counts.as_mut().map(|counts| &mut counts[side]);
            widest(
                #[inline(always)]
                || if uses_jumps { trellis.run(&self.learned.jumps[side], counts) } else { trellis.run_alone() },
            );
        }
    }
}
