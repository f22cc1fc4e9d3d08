//! Starts BPE from whole characters and not from bytes, which skips most of the merges outside ASCII.
//!
//! A character can be replaced by the tokens that it would merge into alone, unless a merge with a neighbour
//! could take its first or last byte earlier. That depends only on the neighbouring byte, so each character
//! stores the sets of bytes next to which the shortcut is invalid.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::whole_words::Spellings;
use crate::merging::{Merge, Merges, NO_RULE, rank_of};

/// Characters of four bytes are rare, and start as bytes.
const MOST_BYTES: usize = 3;
/// The size of a table with an entry for each two-byte character, followed by each three-byte character.
const CODES: usize = 0x800 + 0x1_0000;

#[derive(Clone, Copy, Default)]
struct ByteSet([u64; 4]);

impl ByteSet {
    fn insert(&mut self, byte: u8) {
        self.0[usize::from(byte / 64)] |= 1 << (byte % 64);
    }

    #[inline(always)]
    fn contains(&self, byte: u8) -> bool {
        self.0[usize::from(byte / 64)] >> (byte % 64) & 1 == 1
    }
}

/// A Bloom filter of character pairs, which may give false positives.
struct PairSet(Vec<u64>);

impl PairSet {
    /// The filter takes 64 KiB, which fits in the CPU cache.
    const HASH_BITS: u32 = 19;

    fn new() -> Self {
        Self(vec![0; (1 << Self::HASH_BITS) / 64])
    }

    #[inline(always)]
    fn place(first: usize, second: usize) -> usize {
        ((first as u64 * CODES as u64 + second as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15)
            >> (64 - Self::HASH_BITS)) as usize
    }

    fn insert(&mut self, first: usize, second: usize) {
        let place = Self::place(first, second);
        self.0[place / 64] |= 1 << (place % 64);
    }

    #[inline(always)]
    fn may_hold(&self, first: usize, second: usize) -> bool {
        let place = Self::place(first, second);
        self.0[place / 64] >> (place % 64) & 1 == 1
    }
}

struct Character {
    ids: [u32; MOST_BYTES],
    count: usize,
    /// The preceding bytes, and the following bytes, that could merge with part of this character first.
    conflicts: [ByteSet; 2],
}

/// A per-thread cache of the characters seen so far.
#[derive(Default)]
pub struct MetCharacters {
    /// For each character code, its index in `all` plus one, or 0 if it has not been seen.
    places: Vec<u32>,
    all: Vec<Character>,
}

/// Which adjacent bytes and characters any merge of the vocabulary can join.
pub struct Seams {
    pub byte_ids: [u32; 256],
    /// For each byte, the following bytes that some merge joins it to.
    joined: Box<[ByteSet; 256]>,
    /// The same for multi-byte characters. It lets text without spaces be split into short independent pieces.
    joined_characters: PairSet,
    /// For each token that may be part of a character, the merges that extend it to the left and to the right.
    /// Each is given as its rank and the adjacent byte, in order of rank.
    takers: FxHashMap<u32, [Vec<(u32, u8)>; 2]>,
}

/// The code and the length of the character of several bytes that `bytes` start with.
#[inline(always)]
fn first_character(bytes: &[u8]) -> Option<(usize, usize)> {
    let bits = |byte: u8| usize::from(byte & 0x3F);
    match *bytes {
        [a @ 0xC0..0xE0, b @ 0x80..0xC0, ..] => Some((bits(a) << 6 | bits(b), 2)),
        [a @ 0xE0..0xF0, b @ 0x80..0xC0, c @ 0x80..0xC0, ..] => {
            Some((0x800 + (bits(a & 0x0F) << 12 | bits(b) << 6 | bits(c)), 3))
        }
        _ => None,
    }
}

/// The code of the character of several bytes that `bytes` end with.
fn last_character(bytes: &[u8]) -> Option<usize> {
    (2..=MOST_BYTES).find_map(|length| {
        let (code, found) = first_character(&bytes[bytes.len().checked_sub(length)?..])?;
        (found == length).then_some(code)
    })
}

impl Seams {
    pub fn new(byte_ids: [u32; 256], spellings: &Spellings, merges: &[Merge]) -> Self {
        let mut seams = Self {
            byte_ids,
            joined: Box::new([ByteSet::default(); 256]),
            joined_characters: PairSet::new(),
            takers: FxHashMap::default(),
        };
        for (rank, merge) in (0..).zip(merges) {
            let [left, right] = [merge.left, merge.right].map(|id| spellings.of(id));
            let (Some(&last), Some(&first)) = (left.last(), right.first()) else { continue };
            seams.joined[usize::from(last)].insert(first);
            if let Some((after, _)) = first_character(right)
                && let Some(before) = last_character(left)
            {
                seams.joined_characters.insert(before, after);
            }
            for (side, id, bytes, touching) in [(0, merge.right, right, last), (1, merge.left, left, first)] {
                if bytes.len() <= MOST_BYTES && !bytes[0].is_ascii() {
                    seams.takers.entry(id).or_default()[side].push((rank, touching));
                }
            }
        }
        seams
    }

    #[cold]
    fn merge_alone(&self, bytes: &[u8], merges: &Merges) -> Character {
        let mut ids = Vec::from_iter(bytes.iter().map(|&byte| self.byte_ids[usize::from(byte)]));
        let (mut conflicts, mut latest) = ([ByteSet::default(); 2], None);
        // The character has a pending merge of rank `latest`, so only earlier merges with a neighbour can
        // interfere.
        let mut note_conflicts = |side: usize, id: u32, latest: Option<u32>| {
            let takers = self.takers.get(&id).map_or(&[][..], |sides| &sides[side]);
            for &(_, byte) in takers.iter().take_while(|&&(rank, _)| Some(rank) <= latest) {
                conflicts[side].insert(byte);
            }
        };
        while let Some((rule, at)) = (1..ids.len()).map(|at| (merges.rule(ids[at - 1], ids[at]), at)).min()
            && rule != NO_RULE
        {
            latest = latest.max(Some(rank_of(rule)));
            if at == 1 {
                note_conflicts(0, ids[0], latest);
            }
            if at + 1 == ids.len() {
                note_conflicts(1, ids[at], latest);
            }
            ids.splice(at - 1..=at, [rule as u32]);
        }
        note_conflicts(0, ids[0], latest);
        note_conflicts(1, ids[ids.len() - 1], latest);
        Character { ids: std::array::from_fn(|at| ids[at.min(ids.len() - 1)]), count: ids.len(), conflicts }
    }

    /// Appends the initial symbols of `word`, and lists the ranges of them, the `pieces`, that may still merge.
    /// No merge crosses from one piece into another.
    #[inline(always)]
    pub fn spell(
        &self,
        word: &[u8],
        merges: &Merges,
        met: &mut MetCharacters,
        symbols: &mut Vec<u32>,
        pieces: &mut Vec<Range<usize>>,
    ) {
        if met.places.is_empty() {
            met.places = vec![0; CODES];
        }
        // Reserve room for all bytes, and for the unused id slots of the last character.
        let mut end = symbols.len();
        symbols.resize(end + word.len() + MOST_BYTES, 0);
        let (mut at, mut piece_start, mut may_merge) = (0, end, false);
        // The code of the previous character, if it is a single symbol.
        let mut whole_before = None;
        while at < word.len() {
            let (mut ids, mut count, mut length) = ([self.byte_ids[usize::from(word[at])]; MOST_BYTES], 1, 1);
            let mut whole = None;
            if let Some((code, bytes)) = first_character(&word[at..]) {
                if met.places[code] == 0 {
                    met.all.push(self.merge_alone(&word[at..at + bytes], merges));
                    met.places[code] = met.all.len() as u32;
                }
                let character = &met.all[met.places[code] as usize - 1];
                let is_rival = |side: usize, at: usize| {
                    word.get(at).is_some_and(|&byte| character.conflicts[side].contains(byte))
                };
                if !is_rival(0, at.wrapping_sub(1)) && !is_rival(1, at + bytes) {
                    (ids, count, length) = (character.ids, character.count, bytes);
                    whole = (count == 1).then_some(code);
                }
            }

            let is_joined = match whole_before.zip(whole) {
                Some((before, character)) => self.joined_characters.may_hold(before, character),
                None => at > 0 && self.joined[usize::from(word[at - 1])].contains(word[at]),
            };
            if !is_joined {
                if may_merge {
                    pieces.push(piece_start..end);
                }
                piece_start = end;
            }
            symbols[end..end + MOST_BYTES].copy_from_slice(&ids);
            (end, at, may_merge, whole_before) = (end + count, at + length, is_joined, whole);
        }
        if may_merge {
            pieces.push(piece_start..end);
        }
        symbols.truncate(end);
    }
}
