//! The ids of words already seen, in bounded memory.

use std::ops::Range;

use kintok_base::memory;
use rustc_hash::FxHashMap;

use crate::file::ID_BITS;

/// A word this short is its own key, with its length in the sixteenth byte.
const SHORT_BYTES: usize = 15;
/// Longer words are too rare to be worth keeping.
const LONG_BYTES: usize = 128;
const INLINE_IDS: usize = 4;
const MIN_SLOTS: usize = 1 << 10;
/// 32 MiB of slots, and about as much again for the rest, before the cache starts afresh.
const MAX_SLOTS: usize = 1 << 20;
const MAX_SPILLED_IDS: usize = 1 << 22;
const MAX_LONG_WORDS: usize = 1 << 17;

/// A word's ids, with their count above the [`ID_BITS`] of the first. If there are too many, the second and third
/// numbers are their start and end among the spilled ones.
type Entry = [u32; INLINE_IDS];

#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct Slot {
    /// Zero while the slot is free.
    key: u128,
    entry: Entry,
}

/// A word of the present run that the cache lacks.
pub struct NewWord {
    /// Its place among the run's words.
    index: usize,
    pub span: Range<usize>,
}

/// It takes a run of words in three steps: [`look_up`](Self::look_up), [`learn`](Self::learn) for each new word,
/// and [`append_run`](Self::append_run).
pub struct WordCache {
    slots: Vec<Slot>,
    filled: usize,
    long: FxHashMap<Box<[u8]>, Entry>,
    spilled: Vec<u32>,
    /// For each word of the present run, its key and what is known of it.
    run: Vec<Slot>,
}

impl Default for WordCache {
    fn default() -> Self {
        Self {
            slots: vec![Slot::default(); MIN_SLOTS],
            filled: 0,
            long: FxHashMap::default(),
            spilled: Vec::new(),
            run: Vec::new(),
        }
    }
}

/// The key of a short word. That of a longer one means nothing.
#[inline(always)]
fn key(text: &[u8], start: usize, end: usize) -> u128 {
    static MASKS: [u128; 16] = {
        let (mut masks, mut length) = ([0; 16], 0);
        while length < 16 {
            masks[length] = (1 << (8 * length)) - 1;
            length += 1;
        }
        masks
    };
    let length = (end - start).min(SHORT_BYTES);
    let block = text[start..].first_chunk().copied().unwrap_or_else(|| {
        let mut block = [0; 16];
        block[..length].copy_from_slice(&text[start..start + length]);
        block
    });
    (u128::from_le_bytes(block) & MASKS[length]) | ((length as u128) << 120)
}

#[inline(always)]
fn hash(key: u128) -> usize {
    let product = u128::from(key as u64 ^ 0x243F_6A88_85A3_08D3)
        * u128::from((key >> 64) as u64 ^ 0x9E37_79B9_7F4A_7C15);
    ((product >> 64) as u64 ^ product as u64) as usize
}

/// The slot that holds `key`, or the free one where it belongs.
#[inline(always)]
fn find(slots: &[Slot], key: u128) -> usize {
    let mask = slots.len() - 1;
    let mut at = hash(key) & mask;
    while slots[at].key != key && slots[at].key != 0 {
        at = (at + 1) & mask;
    }
    at
}

impl WordCache {
    /// Starts a run with the consecutive words that end at `ends`, and lists those that are `new`.
    #[inline]
    pub fn look_up(&mut self, text: &[u8], start: usize, ends: &[usize], new: &mut Vec<NewWord>) {
        self.make_room(ends.len());
        if self.run.len() < ends.len() {
            self.run.resize(ends.len(), Slot::default());
        }
        let (slots, run) = (&self.slots[..], &mut self.run[..]);
        let spans = || ends.iter().scan(start, |start, &end| Some(std::mem::replace(start, end)..end));
        // Asking for all the slots first lets their cache misses overlap.
        for (word, span) in run.iter_mut().zip(spans()) {
            word.key = key(text, span.start, span.end);
            memory::prefetch(&slots[hash(word.key) & (slots.len() - 1)]);
        }
        for (index, (word, span)) in run.iter_mut().zip(spans()).enumerate() {
            let entry = if span.len() <= SHORT_BYTES {
                let slot = &slots[find(slots, word.key)];
                (slot.key == word.key).then_some(&slot.entry)
            } else {
                self.long.get(&text[span.clone()])
            };
            match entry {
                Some(entry) => word.entry = *entry,
                None => new.push(NewWord { index, span }),
            }
        }
    }

    /// Keeps the `ids` of a new word of `text`.
    #[inline]
    pub fn learn(&mut self, text: &[u8], word: &NewWord, ids: impl Iterator<Item = u32>) {
        let start = self.spilled.len();
        self.spilled.extend(ids);
        let count = self.spilled.len() - start;
        let mut entry = [0, start as u32, self.spilled.len() as u32, 0];
        if count <= INLINE_IDS {
            entry = std::array::from_fn(|index| self.spilled.get(start + index).copied().unwrap_or(0));
            self.spilled.truncate(start);
        }
        entry[0] |= (count.min(INLINE_IDS + 1) as u32) << ID_BITS;

        let in_run = &mut self.run[word.index];
        in_run.entry = entry;
        if word.span.len() <= SHORT_BYTES {
            let at = find(&self.slots, in_run.key);
            self.slots[at] = *in_run;
            self.filled += 1;
        } else if word.span.len() <= LONG_BYTES {
            self.long.insert(text[word.span.clone()].into(), entry);
        }
    }

    /// Appends the ids of the run, which has that many `words`.
    #[inline]
    pub fn append_run(&self, words: usize, ids: &mut Vec<u32>) {
        for Slot { entry, .. } in &self.run[..words] {
            let count = (entry[0] >> ID_BITS) as usize;
            if count <= INLINE_IDS {
                // Writing all four and taking some back is faster than a copy of varying length.
                ids.extend_from_slice(&entry.map(|id| id & ((1 << ID_BITS) - 1)));
                ids.truncate(ids.len() - INLINE_IDS + count);
            } else {
                ids.extend_from_slice(&self.spilled[entry[1] as usize..entry[2] as usize]);
            }
        }
    }

    /// Done before a run, since starting afresh inside one would lose the ids of its earlier words.
    #[inline]
    fn make_room(&mut self, words: usize) {
        let is_full = (self.filled + words) * 4 >= self.slots.len() * 3;
        if (is_full && self.slots.len() == MAX_SLOTS)
            || self.spilled.len() > MAX_SPILLED_IDS
            || self.long.len() > MAX_LONG_WORDS
        {
            *self = Self::default();
        } else if is_full {
            self.grow();
        }
    }

    #[cold]
    fn grow(&mut self) {
        let size = (self.slots.len() * 8).min(MAX_SLOTS);
        let mut larger = memory::in_huge_pages(size);
        larger.resize(size, Slot::default());
        for slot in self.slots.iter().filter(|slot| slot.key != 0) {
            let at = find(&larger, slot.key);
            larger[at] = *slot;
        }
        self.slots = larger;
    }
}
