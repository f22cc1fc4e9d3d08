//! An open-addressing hash table of words, optimised for batches of look-ups. Encoding and counting both spend
//! most of their time here.
//!
//! A look-up has two steps. The first hashes the word and prefetches its slot, and the second reads it. So the
//! cache misses of a whole batch overlap.

use std::ops::Range;

use kintok_base::memory;
use xxhash_rust::xxh3::xxh3_64;

/// A word up to this length is stored inline as its own key, with its length in the sixteenth byte.
const SHORT_BYTES: usize = 15;
/// The key of a longer word has this bit, followed by its length, its offset among the long words, and its hash.
const LONG: u128 = 1 << 127;
/// Set in a long word's key between the two steps of a look-up. Its offset then points into `waiting`.
const WAITING: u128 = 1 << 126;
const MIN_SLOTS: usize = 1 << 10;

#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct Slot<Value> {
    /// Zeros while the slot is free.
    key: [u8; 16],
    value: Value,
}

impl<Value> Slot<Value> {
    #[inline(always)]
    fn key(&self) -> u128 {
        u128::from_le_bytes(self.key)
    }
}

/// A look-up in progress. It is valid until the table is next resized.
#[derive(Clone, Copy)]
pub struct Lookup {
    key: u128,
    /// The slot at which probing continues, and after the second step the word's slot.
    pub slot: usize,
}

pub struct WordTable<Value: Copy> {
    slots: memory::HugeArray<Slot<Value>>,
    filled: usize,
    long_words: Vec<u8>,
    /// The long words whose look-ups are not finished.
    waiting: Vec<u8>,
    /// The slots that were filled since this list was last cleared. They hold the default value.
    pub new: Vec<usize>,
}

/// The key of the short word at `span`, which is not empty.
#[inline(always)]
fn short_key(text: &[u8], span: Range<usize>) -> u128 {
    /// For each length, the mask of the word's bytes, and the length shifted to the last byte.
    static FORMS: [[u128; 2]; 16] = {
        let (mut forms, mut length) = ([[0; 2]; 16], 0);
        while length < 16 {
            forms[length] = [(1 << (8 * length)) - 1, (length as u128) << 120];
            length += 1;
        }
        forms
    };
    let [mask, length] = FORMS[(span.end - span.start) % 16];
    // Reading 16 bytes, past the end of the word, avoids a variable-length copy.
    let bytes = match text[span.start..].first_chunk() {
        Some(block) => u128::from_le_bytes(*block),
        None => padded(&text[span]),
    };
    bytes & mask | length
}

fn padded(word: &[u8]) -> u128 {
    word.iter().rfold(0, |bytes, &byte| bytes << 8 | u128::from(byte))
}

#[inline(always)]
fn short_hash(key: u128) -> usize {
    let product = u128::from(key as u64 ^ 0x243F_6A88_85A3_08D3)
        * u128::from((key >> 64) as u64 ^ 0x9E37_79B9_7F4A_7C15);
    ((product >> 64) as u64 ^ product as u64) as usize
}

/// Appends `word` to `words`, and returns the key that leads there.
fn long_key(hash: u64, word: &[u8], words: &mut Vec<u8>) -> u128 {
    let place = (word.len() as u128) << 32 | words.len() as u128;
    words.extend_from_slice(word);
    LONG | place << 64 | u128::from(hash)
}

#[inline(always)]
fn long_word(key: u128, words: &[u8]) -> &[u8] {
    &words[(key >> 64) as u32 as usize..][..((key & !(LONG | WAITING)) >> 96) as usize]
}

fn hash(key: u128) -> usize {
    if key & LONG == 0 { short_hash(key) } else { key as usize }
}

impl<Value: Copy + Default> Default for WordTable<Value> {
    fn default() -> Self {
        Self::with_slots(MIN_SLOTS)
    }
}

impl<Value: Copy + Default> WordTable<Value> {
    fn with_slots(count: usize) -> Self {
        Self {
            slots: memory::HugeArray::filled(Slot::default(), count),
            filled: 0,
            long_words: Vec::new(),
            waiting: Vec::new(),
            new: Vec::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.filled
    }

    /// The bytes that the words take beside their slots.
    pub fn long_bytes(&self) -> usize {
        self.long_words.len()
    }

    /// Reserves room for `words` more words. Call it before they are looked up, and never between a look-up's two
    /// steps.
    pub fn make_room(&mut self, words: usize) {
        let needed = (self.filled + words) * 8 / 5 + 1;
        if needed <= self.slots.len() {
            return;
        }
        // Grow by a factor of four while the table is small, since rehashing then costs more than empty slots do.
        let size = needed.next_power_of_two().max((self.slots.len() * 4).min(1 << 18));
        let mut slots = Self::with_slots(size).slots;
        for slot in self.slots.iter().filter(|slot| slot.key() != 0) {
            let mut at = hash(slot.key()) & (size - 1);
            while slots[at].key() != 0 {
                at = (at + 1) & (size - 1);
            }
            slots[at] = *slot;
        }
        self.slots = slots;
    }

    /// Removes all words, and keeps the capacity.
    pub fn clear(&mut self) {
        self.slots.fill(Slot::default());
        self.long_words.clear();
        self.filled = 0;
    }

    /// Starts to look up the word at `span`, which is not empty.
    #[inline(always)]
    pub fn start(&mut self, text: &[u8], span: Range<usize>) -> Lookup {
        if span.end - span.start > SHORT_BYTES {
            return self.start_long(&text[span]);
        }
        let key = short_key(text, span);
        let slot = short_hash(key) & (self.slots.len() - 1);
        memory::prefetch(&self.slots[slot]);
        Lookup { key, slot }
    }

    /// Finds each word's slot, or gives it a new one.
    #[inline(always)]
    pub fn finish(&mut self, lookups: &mut [Lookup]) {
        let known = self.new.len();
        let mut slots = &mut *self.slots;
        for Lookup { key, slot } in lookups {
            while slots[*slot].key() != *key {
                if *key & LONG != 0 {
                    *slot = self.finish_long(*key);
                    slots = &mut *self.slots;
                    break;
                }
                if slots[*slot].key() == 0 {
                    slots[*slot].key = key.to_le_bytes();
                    self.new.push(*slot);
                    break;
                }
                *slot = (*slot + 1) & (slots.len() - 1);
            }
        }
        self.filled += self.new.len() - known;
        self.waiting.clear();
    }

    #[inline(never)]
    fn start_long(&mut self, word: &[u8]) -> Lookup {
        let key = WAITING | long_key(xxh3_64(word), word, &mut self.waiting);
        let slot = hash(key) & (self.slots.len() - 1);
        memory::prefetch(&self.slots[slot]);
        Lookup { key, slot }
    }

    #[inline(never)]
    fn finish_long(&mut self, wanted: u128) -> usize {
        let word = long_word(wanted, &self.waiting);
        let is_it = |slot, key| key as u64 == wanted as u64 && self.word(slot) == word;
        self.find(hash(wanted), is_it).unwrap_or_else(|free| {
            self.slots[free].key = long_key(wanted as u64, word, &mut self.long_words).to_le_bytes();
            self.new.push(free);
            free
        })
    }

    /// Probes from `hash`. Returns the slot that `is_it` accepts, or as an error the first free slot.
    #[inline(always)]
    fn find(&self, hash: usize, is_it: impl Fn(usize, u128) -> bool) -> Result<usize, usize> {
        let mask = self.slots.len() - 1;
        let mut at = hash & mask;
        loop {
            match self.slots[at].key() {
                0 => return Err(at),
                key if is_it(at, key) => return Ok(at),
                _ => at = (at + 1) & mask,
            }
        }
    }

    /// Prefetches the slots that [`get_from`](Self::get_from) will read.
    #[inline(always)]
    pub fn prefetch_from<Other: Copy>(&self, other: &WordTable<Other>, slot: usize) {
        // The search for a word that is missing often runs on into the next cache line.
        for ahead in [0, 2] {
            let at = hash(other.slots[slot].key()).wrapping_add(ahead);
            memory::prefetch(&self.slots[at & (self.slots.len() - 1)]);
        }
    }

    /// This table's value for the word in a `slot` of another.
    #[inline(always)]
    pub fn get_from<Other: Copy + Default>(&self, other: &WordTable<Other>, slot: usize) -> Option<Value> {
        let wanted = other.slots[slot].key();
        let is_it = |at, key: u128| match wanted & LONG {
            0 => key == wanted,
            _ => key as u64 == wanted as u64 && self.word(at) == other.word(slot),
        };
        self.find(hash(wanted), is_it).ok().map(|at| self.slots[at].value)
    }

    #[inline(always)]
    pub fn word(&self, slot: usize) -> &[u8] {
        let (bytes, key) = (&self.slots[slot].key, self.slots[slot].key());
        if key & LONG == 0 {
            return &bytes[..usize::from(bytes[SHORT_BYTES])];
        }
        long_word(key, &self.long_words)
    }

    #[inline(always)]
    pub fn value(&self, slot: usize) -> Value {
        self.slots[slot].value
    }

    #[inline(always)]
    pub fn value_mut(&mut self, slot: usize) -> &mut Value {
        &mut self.slots[slot].value
    }

    /// Every word with its value, in arbitrary order.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], Value)> {
        let filled = (0..self.slots.len()).filter(|&slot| self.slots[slot].key() != 0);
        filled.map(|slot| (self.word(slot), self.value(slot)))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use kintok_base::random::Random;

    use super::*;

    #[test]
    fn it_counts_as_a_plain_map_does() {
        let mut random = Random::new(1);
        let text = Vec::from_iter((0..3000).map(|_| random.bits() as u8 % 3));
        let (mut table, mut plain) = (WordTable::<u32>::default(), HashMap::new());
        for _ in 0..200 {
            table.make_room(100);
            let mut lookups = Vec::new();
            for _ in 0..100 {
                let start = random.bits() as usize % text.len();
                let span = start..text.len().min(start + 1 + random.bits() as usize % 20);
                *plain.entry(&text[span.clone()]).or_default() += 1;
                lookups.push(table.start(&text, span));
            }
            table.finish(&mut lookups);
            lookups.iter().for_each(|lookup| *table.value_mut(lookup.slot) += 1);
        }
        assert_eq!((table.len(), table.new.len()), (plain.len(), plain.len()));
        assert_eq!(HashMap::from_iter(table.iter()), plain);
    }
}
