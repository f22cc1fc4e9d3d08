//! Blocks of 64 bytes, in which many word boundaries are found at once with one bit per byte.

use wide::u8x16;

pub const BLOCK: usize = 64;

/// A block, plus the bytes that its last character may extend into.
pub type Window = [u8; BLOCK + 2];

/// The first window of `text`. A short text is padded with line breaks, at which no boundary is certain.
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

/// The word boundaries that were found in a block.
#[derive(Default)]
pub struct WordEnds {
    /// A bit for each offset in the block at which a word certainly ends.
    pub ends: u64,
    /// Whether the whole block was handled, with no character that needs the general scanner.
    pub goes_on: bool,
}

impl WordEnds {
    /// Writes the word ends of the block at `start` to `places`, and returns their number. Later items of
    /// `places` may be overwritten.
    #[inline(always)]
    pub fn write_ends(&self, start: usize, places: &mut [usize]) -> usize {
        let (mut left, count) = (self.ends, self.ends.count_ones() as usize);
        // Write 16 ends at a time. Few blocks have more, so the loop's exit is rarely mispredicted.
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
