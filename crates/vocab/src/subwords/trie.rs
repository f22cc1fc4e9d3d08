//! A trie over characters, stored in one hash table.
//!
//! A node's slot follows from the hash of its whole prefix, and not from its parent's slot. So the processor can load
//! the nodes along a word at the same time, where a usual trie would wait for each in turn.

use kintok_base::memory::{self, HugeArray};

const PREFETCHED: usize = 4;
const FIELD_BITS: u32 = 21;
const NO_TOKEN: u64 = (1 << FIELD_BITS) - 1;
/// A parent's slot has one bit more than the other two fields.
const MOST_SLOTS: usize = 1 << (FIELD_BITS + 1);

#[derive(Clone, Copy, Default)]
struct Node {
    /// The parent's slot, the character plus one, and the token's id. It is 0 in a free slot.
    fields: u64,
    /// A Bloom filter of its children's characters. Every walk ends with a child that is missing, and looking that up
    /// would be the one access that the CPU's cache seldom has.
    children: u64,
}

#[inline(always)]
fn filter_bit(character: char) -> u64 {
    1 << (u32::from(character) % 64)
}

/// The hash of a prefix with one more character.
#[inline(always)]
fn extended(hash: u64, character: char) -> u64 {
    (hash.rotate_left(29) ^ u64::from(character)).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

pub struct Trie {
    nodes: HugeArray<Node>,
    shift: u32,
}

/// A prefix that the trie has.
#[derive(Clone, Copy)]
pub struct Cursor {
    slot: usize,
    hash: u64,
}

impl Cursor {
    /// The empty prefix. Slot 0 is never filled, so that it can be the root's.
    pub const ROOT: Self = Self { slot: 0, hash: 0x243F_6A88_85A3_08D3 };
}

impl Trie {
    /// Builds the trie of `tokens`, each with its id. Returns `None` if there are too many.
    pub fn new<'a>(tokens: impl Iterator<Item = (&'a str, u32)> + Clone) -> Option<Self> {
        // Few vocabularies have more than three nodes for each token.
        let mut size = (4 * tokens.clone().count()).max(64).next_power_of_two();
        'attempt: while size <= MOST_SLOTS {
            let mut trie = Self { nodes: HugeArray::filled(Node::default(), size), shift: 64 - size.ilog2() };
            let mut filled = 0;
            for (token, id) in tokens.clone() {
                let mut cursor = Cursor::ROOT;
                for character in token.chars() {
                    trie.nodes[cursor.slot].children |= filter_bit(character);
                    cursor = trie.find(cursor, character).unwrap_or_else(|free| {
                        trie.nodes[free.slot].fields = Self::key(cursor, character) << FIELD_BITS | NO_TOKEN;
                        filled += 1;
                        free
                    });
                    if 8 * filled > 5 * size {
                        size *= 2;
                        continue 'attempt;
                    }
                }
                let node = &mut trie.nodes[cursor.slot];
                node.fields = node.fields & !NO_TOKEN | Some(u64::from(id)).filter(|&id| id < NO_TOKEN)?;
            }
            return Some(trie);
        }
        None
    }

    #[inline(always)]
    fn key(parent: Cursor, character: char) -> u64 {
        (parent.slot as u64) << FIELD_BITS | (u64::from(character) + 1)
    }

    /// The child of `parent`, or as an error the free slot that it would get.
    #[inline(always)]
    fn find(&self, parent: Cursor, character: char) -> Result<Cursor, Cursor> {
        let hash = extended(parent.hash, character);
        let mut slot = ((hash >> self.shift) as usize).max(1);
        loop {
            match self.nodes[slot].fields >> FIELD_BITS {
                key if key == Self::key(parent, character) => return Ok(Cursor { slot, hash }),
                0 => return Err(Cursor { slot, hash }),
                _ => slot = ((slot + 1) & (self.nodes.len() - 1)).max(1),
            }
        }
    }

    #[inline(always)]
    pub fn child(&self, parent: Cursor, character: char) -> Option<Cursor> {
        (self.nodes[parent.slot].children & filter_bit(character) != 0)
            .then(|| self.find(parent, character).ok())?
    }

    /// The id of the token that this prefix is, if it is one.
    #[inline(always)]
    pub fn token(&self, cursor: Cursor) -> Option<u32> {
        Some(self.nodes[cursor.slot].fields & NO_TOKEN).filter(|&id| id != NO_TOKEN).map(|id| id as u32)
    }

    /// Starts to load the nodes of the first few prefixes of `characters`.
    #[inline(always)]
    pub fn prefetch(&self, characters: &[char]) {
        let mut hash = Cursor::ROOT.hash;
        for &character in characters.iter().take(PREFETCHED) {
            hash = extended(hash, character);
            memory::prefetch(&self.nodes[(hash >> self.shift) as usize]);
        }
    }

    /// The longest token that continues `from` with the start of `characters`, and how many of those it takes.
    #[inline(always)]
    pub fn longest(&self, from: Cursor, characters: &[char]) -> Option<(u32, usize)> {
        let (mut cursor, mut longest) = (from, None);
        for (length, &character) in (1..).zip(characters) {
            let Some(child) = self.child(cursor, character) else { break };
            cursor = child;
            longest = self.token(cursor).map(|id| (id, length)).or(longest);
        }
        longest
    }
}
