//! A block of text, in which many words are found at once by keeping a bit for each byte.

use wide::u8x16;

pub const BLOCK: usize = 64;

/// A block, and the bytes that its last character may reach into.
pub type Window = [u8; BLOCK + 2];

/// The start of `text`. Line breaks fill up a short one, since no word is sure to end at those.
#[inline(always)]
pub fn window<'a>(text: &'a [u8], padded: &'a mut Window) -> &'a Window {
    text.first_chunk().unwrap_or_else(|| {
        padded.fill(b'\n');
        padded[..text.len()].copy_from_slice(text);
        padded
    })
}

/// A bit for each of the first [`BLOCK`] `bytes` that `matches`.
#[inline(always)]
pub fn bits(bytes: &[u8], matches: impl Fn(u8x16) -> u8x16) -> u64 {
    let mut bits = 0;
    for (index, &part) in bytes[..BLOCK].as_chunks::<16>().0.iter().enumerate() {
        bits |= u64::from(matches(u8x16::from(part)).to_bitmask()) << (16 * index);
    }
    bits
}

/// The words that were found in a block.
#[derive(Default)]
pub struct Words {
    /// A bit for each place in the block where a word is sure to end.
    pub ends: u64,
    /// Whether the block ran out before anything turned up that is left to the scanner.
    pub goes_on: bool,
}

impl Words {
    /// Writes the ends of a block that begins at `start`, and returns how many. What follows them in `places` is spoilt.
    #[inline(always)]
    pub fn write_ends(&self, start: usize, places: &mut [usize]) -> usize {
        let (mut left, count) = (self.ends, self.ends.count_ones() as usize);
        // Few blocks have more words than this, so their number costs no mispredicted branch.
        for group in places.as_chunks_mut::<16>().0 {
            for place in group {
                *place = start + left.trailing_zeros() as usize;
                left &= left.wrapping_sub(1);
            }
            if left == 0 {
                break;
            }
        }
        count
    }
}
