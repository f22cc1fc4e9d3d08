//! The ids of words already seen, in bounded memory.

use rustc_hash::FxHashMap;

use crate::huge_pages;
use crate::vocab::file::ID_BITS;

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

/// The ids themselves, or if there are too many, where they start among the spilled ones. The first
/// number also holds their count, above [`ID_BITS`].
type Ids = [u32; INLINE_IDS];

#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct Slot {
    /// Zero while the slot is free.
    key: u128,
    ids: Ids,
}

pub struct WordCache {
    slots: Vec<Slot>,
    filled: usize,
    long: FxHashMap<Box<[u8]>, Ids>,
    spilled: Vec<u32>,
    scratch: Vec<u32>,
}

impl Default for WordCache {
    fn default() -> Self {
        Self {
            slots: vec![Slot::default(); MIN_SLOTS],
            filled: 0,
            long: FxHashMap::default(),
            spilled: Vec::new(),
            scratch: Vec::new(),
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

#[inline(always)]
#[allow(unsafe_code)]
fn prefetch(slot: &Slot) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch changes nothing that a program can see.
    unsafe {
        std::arch::x86_64::_mm_prefetch(std::ptr::from_ref(slot).cast(), std::arch::x86_64::_MM_HINT_T0);
    }
    let _ = slot;
}

impl WordCache {
    /// Appends the ids of the consecutive words that end at `ends`. `merge` finds those of a new word.
    #[inline]
    pub fn encode(
        &mut self,
        text: &[u8],
        ends: &[usize],
        start: usize,
        ids: &mut Vec<u32>,
        merge: impl Fn(&[u8], &mut Vec<u32>),
    ) {
        let words = || ends.iter().scan(start, |start, &end| Some((std::mem::replace(start, end), end)));
        // Asking for all the slots first lets their cache misses overlap.
        for (start, end) in words() {
            prefetch(&self.slots[hash(key(text, start, end)) & (self.slots.len() - 1)]);
        }
        for (start, end) in words() {
            let found = match end - start {
                0 => continue,
                1..=SHORT_BYTES => {
                    let key = key(text, start, end);
                    let slot = &self.slots[self.find(key)];
                    if slot.key == key { slot.ids } else { self.add_short(key, &text[start..end], &merge) }
                }
                length if length <= LONG_BYTES => self.find_long(&text[start..end], &merge),
                _ => {
                    let mut own = Vec::new();
                    merge(&text[start..end], &mut own);
                    ids.append(&mut own);
                    continue;
                }
            };
            let count = (found[0] >> ID_BITS) as usize;
            if count <= INLINE_IDS {
                // Writing all four and taking some back is faster than a copy of varying length.
                ids.extend_from_slice(&[found[0] & ((1 << ID_BITS) - 1), found[1], found[2], found[3]]);
                ids.truncate(ids.len() - INLINE_IDS + count);
            } else {
                ids.extend_from_slice(&self.spilled[found[1] as usize..][..count]);
            }
        }
    }

    /// The slot that holds `key`, or the free one where it belongs.
    #[inline(always)]
    fn find(&self, key: u128) -> usize {
        let mask = self.slots.len() - 1;
        let mut at = hash(key) & mask;
        while self.slots[at].key != key && self.slots[at].key != 0 {
            at = (at + 1) & mask;
        }
        at
    }

    #[inline(never)]
    fn add_short(&mut self, key: u128, word: &[u8], merge: impl Fn(&[u8], &mut Vec<u32>)) -> Ids {
        let ids = self.merged(word, merge);
        let at = self.find(key);
        self.slots[at] = Slot { key, ids };
        self.filled += 1;
        ids
    }

    #[inline(never)]
    fn find_long(&mut self, word: &[u8], merge: impl Fn(&[u8], &mut Vec<u32>)) -> Ids {
        self.long.get(word).copied().unwrap_or_else(|| {
            let ids = self.merged(word, merge);
            self.long.insert(word.into(), ids);
            ids
        })
    }

    /// Makes room for one more word, and merges it.
    fn merged(&mut self, word: &[u8], merge: impl Fn(&[u8], &mut Vec<u32>)) -> Ids {
        let is_full = self.filled * 4 >= self.slots.len() * 3;
        if (is_full && self.slots.len() == MAX_SLOTS)
            || self.spilled.len() > MAX_SPILLED_IDS
            || self.long.len() > MAX_LONG_WORDS
        {
            *self = Self::default();
        } else if is_full {
            let size = (self.slots.len() * 8).min(MAX_SLOTS);
            let mut larger = huge_pages::with_capacity(size);
            larger.resize(size, Slot::default());
            for slot in std::mem::replace(&mut self.slots, larger).into_iter().filter(|slot| slot.key != 0) {
                let at = self.find(slot.key);
                self.slots[at] = slot;
            }
        }
        self.scratch.clear();
        merge(word, &mut self.scratch);
        let mut ids: Ids = std::array::from_fn(|index| self.scratch.get(index).copied().unwrap_or(0));
        if self.scratch.len() > INLINE_IDS {
            ids[1] = self.spilled.len() as u32;
            self.spilled.extend_from_slice(&self.scratch);
        }
        ids[0] |= (self.scratch.len() as u32) << ID_BITS;
        ids
    }
}
