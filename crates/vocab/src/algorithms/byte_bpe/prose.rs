//! The SIMD fast path for plain ASCII prose, which all named pre-tokenizers split alike: before each space, and
//! before a comma or full stop that ends a word. Anything else is left to the general scanner.

use wide::u8x16;

use crate::word_cache::block::{Window, WordEnds, bits};

/// Finds the word ends in `window`, which must start at a word boundary. With `cuts_at_capitals`, a capital
/// inside a word ends the fast path.
#[inline(always)]
pub fn find_words(window: &Window, cuts_at_capitals: bool) -> WordEnds {
    let [small, capital] = [letters(window, b'a'), letters(window, b'A')];
    let space = bits(window, |bytes| bytes.simd_eq(u8x16::splat(b' ')));
    let stop = bits(window, |bytes| bytes.simd_eq(u8x16::splat(b',')) | bytes.simd_eq(u8x16::splat(b'.')));

    // Shifting a mask left tests the previous byte, and shifting it right tests the next.
    let letter = small | if cuts_at_capitals { capital & ((space << 1) | 1) } else { capital };
    let stop = stop & (letter << 1);
    let plain = letter | (space & (letter >> 1)) | (stop & (space >> 1));
    // A word can also end at the first byte that is not plain.
    let known = plain ^ plain.wrapping_add(1);
    WordEnds { ends: (space | stop) & known & !1, goes_on: known == u64::MAX }
}

/// A bit for each byte that is among the 26 from `first` on.
#[inline(always)]
fn letters(window: &Window, first: u8) -> u64 {
    bits(window, |bytes| {
        let place = bytes - u8x16::splat(first);
        place.min(u8x16::splat(25)).simd_eq(place)
    })
}
