//! A bounded cache from words to their token ids.

use crate::file::ID_BITS;
use crate::word_table::{Lookup, WordTable};

const INLINE_IDS: usize = 4;
/// The cache is cleared when it would exceed this many words. That is 32 MiB of slots, and about as much again
/// for the rest.
const MAX_WORDS: usize = 600_000;
const MAX_SPILLED_IDS: usize = 1 << 22;
const MAX_LONG_BYTES: usize = 16 << 20;
/// Ids that are stored out of line are copied in blocks of this size.
const BLOCK: usize = 16;

/// A word's ids, with their count in the bits above the [`ID_BITS`] of the last. If they do not fit, the first
/// two numbers are their offset and count in the spill array.
type Entry = [u32; INLINE_IDS];

#[derive(Default)]
pub struct WordCache {
    pub words: WordTable<Entry>,
    spilled: Vec<u32>,
}

impl WordCache {
    /// Clears the cache if `words` more would not fit. This is done between runs, since clearing it during one
    /// would lose the ids of that run's earlier words.
    pub fn make_room(&mut self, words: usize) {
        if self.words.len() > MAX_WORDS
            || self.spilled.len() > MAX_SPILLED_IDS
            || self.words.long_bytes() > MAX_LONG_BYTES
        {
            *self = Self::default();
        }
        self.words.make_room(words);
    }

    #[inline(always)]
    pub fn set_id(&mut self, slot: usize, id: u32) {
        *self.words.value_mut(slot) = [id, 0, 0, 1 << ID_BITS];
    }

    #[inline(always)]
    pub fn set_ids(&mut self, slot: usize, ids: impl Iterator<Item = u32>) {
        let start = self.spilled.len();
        self.spilled.extend(ids);
        let count = self.spilled.len() - start;
        let mut entry = [start as u32, count as u32, 0, 0];
        if count <= INLINE_IDS {
            self.spilled.extend([0; INLINE_IDS]);
            entry = std::array::from_fn(|index| self.spilled[start + index]);
            self.spilled.truncate(start);
        }
        entry[INLINE_IDS - 1] |= (count.min(INLINE_IDS + 1) as u32) << ID_BITS;
        *self.words.value_mut(slot) = entry;
    }

    /// Appends the ids of the word in `slot`.
    #[inline(always)]
    pub fn append_one(&self, slot: usize, ids: &mut Vec<u32>) {
        let entry = self.words.value(slot);
        match (entry[INLINE_IDS - 1] >> ID_BITS) as usize {
            count @ ..=INLINE_IDS => {
                ids.extend(entry.map(|id| id & ((1 << ID_BITS) - 1)));
                ids.truncate(ids.len() - INLINE_IDS + count);
            }
            _ => ids.extend_from_slice(&self.spilled[entry[0] as usize..][..entry[1] as usize]),
        }
    }

    /// Appends the ids of these `words`.
    #[inline(always)]
    pub fn append(&self, words: &[Lookup], ids: &mut Vec<u32>) {
        // A fixed-size copy, whose excess the next word overwrites, is faster than a variable-length one.
        let mut end = ids.len();
        ids.resize(end + INLINE_IDS * words.len() + BLOCK, 0);
        let mut room = ids.as_mut_slice();
        for (index, word) in words.iter().enumerate() {
            let entry = self.words.value(word.slot);
            let count = (entry[INLINE_IDS - 1] >> ID_BITS) as usize;
            if count <= INLINE_IDS {
                room[end..][..INLINE_IDS].copy_from_slice(&entry.map(|id| id & ((1 << ID_BITS) - 1)));
                end += count;
                continue;
            }
            let (spilled, count) = (&self.spilled[entry[0] as usize..], entry[1] as usize);
            let needed = end + count + INLINE_IDS * (words.len() - index) + BLOCK;
            if room.len() < needed {
                ids.resize(needed + BLOCK * BLOCK, 0);
                room = ids.as_mut_slice();
            }
            match spilled.first_chunk::<BLOCK>() {
                Some(block) if count <= BLOCK => room[end..][..BLOCK].copy_from_slice(block),
                _ => room[end..][..count].copy_from_slice(&spilled[..count]),
            }
            end += count;
        }
        ids.truncate(end);
    }
}
