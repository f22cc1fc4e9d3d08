//! Finding many words at once in plain ASCII prose, which all the named splits cut alike: before each space, and
//! before a comma or a full stop that ends a word. Whatever else turns up is left to the scanner.

use wide::u8x16;

pub const BLOCK: usize = 64;

/// A bit for each byte of a block.
#[derive(Default)]
struct Classes {
    small: u64,
    capital: u64,
    space: u64,
    stop: u64,
}

impl Classes {
    #[inline(always)]
    fn of(block: &[u8; BLOCK]) -> Self {
        let mut classes = Self::default();
        for (index, &part) in block.as_chunks::<16>().0.iter().enumerate() {
            let part = u8x16::from(part);
            let bits = |matches: u8x16| u64::from(matches.to_bitmask()) << (16 * index);
            let equal = |byte: u8| part.simd_eq(u8x16::splat(byte));
            let letters = |first: u8| {
                let place = part - u8x16::splat(first);
                place.min(u8x16::splat(25)).simd_eq(place)
            };
            classes.small |= bits(letters(b'a'));
            classes.capital |= bits(letters(b'A'));
            classes.space |= bits(equal(b' '));
            classes.stop |= bits(equal(b',') | equal(b'.'));
        }
        classes
    }
}

pub struct Prose {
    /// A bit for each place in the block where a word is sure to end.
    pub ends: u64,
    /// Whether it was the block that ran out, and not the prose.
    pub goes_on: bool,
}

/// `block` must start where a word does. With `cuts_at_capitals`, a capital inside a word ends the prose.
#[inline(always)]
pub fn find_words(block: &[u8; BLOCK], cuts_at_capitals: bool) -> Prose {
    let Classes { small, capital, space, stop } = Classes::of(block);
    // Shifting left asks about the byte before, and shifting right about the one after.
    let letter = small | if cuts_at_capitals { capital & ((space << 1) | 1) } else { capital };
    let stop = stop & (letter << 1);
    let plain = letter | (space & (letter >> 1)) | (stop & (space >> 1));
    // A word can also end at the first byte that is not plain.
    let known = plain ^ plain.wrapping_add(1);
    Prose { ends: (space | stop) & known & !1, goes_on: known == u64::MAX }
}
