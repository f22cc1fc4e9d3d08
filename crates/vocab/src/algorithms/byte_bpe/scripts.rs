//! The SIMD fast path for text of any script that has only letters, symbols and single spaces. Unlike the
//! scanner's, its branches do not depend on word lengths. Anything else is left to the scanner.

use std::hint::select_unpredictable;
use std::sync::LazyLock;

use kintok_base::text::{CASES, Case, CharClass, KINDS};
use wide::u8x16;

use super::split::{Family, Marks, Split};
use crate::word_cache::block::{BLOCK, Window, WordEnds, bits};

#[derive(Clone, Copy)]
#[repr(u8)]
enum Class {
    /// A character that has rules of its own, such as a digit, an apostrophe or a line break.
    Other,
    Letter,
    /// Only o200k tells these from other letters.
    Capital,
    Mark,
    Symbol,
    Space,
}

/// The class of each character of up to three bytes.
type Classes = [Class; 1 << 16];

static CLASSES: LazyLock<Box<Classes>> = LazyLock::new(|| {
    let mut classes = Box::new([Class::Other; 1 << 16]);
    for (class, kind) in classes.iter_mut().zip(KINDS.iter()) {
        *class = match kind {
            CharClass::Letter => Class::Letter,
            CharClass::Mark => Class::Mark,
            CharClass::Symbol => Class::Symbol,
            CharClass::Number | CharClass::Space => Class::Other,
        };
    }
    classes[usize::from(b' ')] = Class::Space;
    // Apostrophes and joiners have rules of their own.
    for character in ['\'', '’', '\u{200C}', '\u{200D}'] {
        classes[character as usize] = Class::Other;
    }
    classes
});

static CLASSES_WITH_CAPITALS: LazyLock<Box<Classes>> = LazyLock::new(|| {
    let mut classes = CLASSES.clone();
    for (class, _) in classes.iter_mut().zip(CASES.iter()).filter(|&(_, &case)| case == Case::Upper) {
        *class = Class::Capital;
    }
    classes
});

/// The class of each character that starts at a bit of `firsts`, stored at the offset of its first byte.
#[inline(always)]
fn classify(window: &Window, mut firsts: u64, table: &Classes) -> [u8; BLOCK] {
    // Decoding at every byte offset vectorises, so it is cheaper than decoding only at character starts.
    let mut codes = [0; BLOCK];
    for (code, ((&first, &second), &third)) in
        codes.iter_mut().zip(window.iter().zip(&window[1..]).zip(&window[2..]))
    {
        let (first, second, third) = (u16::from(first), u16::from(second), u16::from(third));
        let of_two = (first & 0x1F) << 6 | second & 0x3F;
        // A character of four bytes is left to the scanner, as a line break is.
        let long = select_unpredictable(first < 0xF0, of_two << 6 | third & 0x3F, u16::from(b'\n'));
        *code = select_unpredictable(first < 0xE0, select_unpredictable(first < 0x80, first, of_two), long);
    }
    let mut classes = [Class::Other as u8; BLOCK];
    while firsts != 0 {
        let at = firsts.trailing_zeros() as usize % BLOCK;
        classes[at] = table[usize::from(codes[at])] as u8;
        firsts &= firsts - 1;
    }
    classes
}

/// Finds the word ends in `window`, which must start at a word boundary.
#[inline(always)]
pub fn find_words(window: &Window, split: &Split) -> WordEnds {
    let keeps_marks = match split.marks {
        _ if split.family == Family::O200k => true,
        Marks::All => true,
        Marks::None => false,
        Marks::Only(_) => return WordEnds::default(),
    };
    let table = if split.family == Family::O200k { &CLASSES_WITH_CAPITALS } else { &CLASSES };
    let inner = bits(window, |bytes| (bytes & u8x16::splat(0xC0)).simd_eq(u8x16::splat(0x80)));
    let classes = classify(window, !inner, table);
    let [small, capital, mark, symbol, space] =
        [Class::Letter, Class::Capital, Class::Mark, Class::Symbol, Class::Space]
            .map(|class| bits(&classes, |lanes| lanes.simd_eq(u8x16::splat(class as u8))));

    // Maps a mask of characters to the mask of their successors. The addition's carry skips continuation bytes.
    let after = |characters: u64| (characters << 1).wrapping_add(inner) & !inner;
    let (letter, symbol) =
        if keeps_marks { (small | capital | mark, symbol) } else { (small | capital, symbol | mark) };
    let unsure = !(inner | letter | symbol | space)
        | (space & after(space))
        | (mark & letter & !after(letter))
        | (capital & after(letter));

    let ending_symbol = match split.family {
        Family::Gpt2 | Family::Multilingual => symbol,
        // A single symbol becomes the first character of the following word.
        Family::Cl100k | Family::O200k => symbol & after(symbol | space),
    };
    let starts = space | (symbol & after(letter)) | (letter & after(ending_symbol));
    let before_unsure = !unsure & unsure.wrapping_sub(1);
    WordEnds { ends: starts & before_unsure & !1, goes_on: unsure == 0 }
}
