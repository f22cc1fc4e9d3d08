//! Finding many words at once in any script, where the text has only letters, symbols and single spaces. No branch
//! depends on a word's length, as the scanner's do. Whatever else turns up is left to the scanner.

use std::hint::select_unpredictable;
use std::sync::LazyLock;

use kintok_base::cpu::widest;
use kintok_base::text::{CASES, Case, KINDS, Kind};
use wide::u8x16;

use super::prose::BLOCK;
use super::split::{Family, Marks, Split};

/// A block, and the bytes that its last character may reach into.
const WINDOW: usize = BLOCK + 2;

#[derive(Clone, Copy)]
#[repr(u8)]
enum Class {
    /// A character that has rules of its own, such as a digit, an apostrophe or a line break.
    Other,
    /// A letter that is not a capital.
    Small,
    Capital,
    Mark,
    Symbol,
    Space,
}

/// The class of each character of up to three bytes.
static CLASSES: LazyLock<Box<[Class; 1 << 16]>> = LazyLock::new(|| {
    let mut classes = Box::new([Class::Other; 1 << 16]);
    for (class, own) in classes.iter_mut().zip(KINDS.iter().zip(CASES.iter())) {
        *class = match own {
            (Kind::Letter, Case::Upper) => Class::Capital,
            (Kind::Letter, _) => Class::Small,
            (Kind::Mark, Case::Either) => Class::Mark,
            (Kind::Symbol, _) => Class::Symbol,
            _ => Class::Other,
        };
    }
    for (character, class) in [(' ', Class::Space), ('\'', Class::Other), ('’', Class::Other)] {
        classes[character as usize] = class;
    }
    classes
});

/// A bit for each byte of `block` that `matches`.
#[inline(always)]
fn bits(block: &[u8; BLOCK], matches: impl Fn(u8x16) -> u8x16) -> u64 {
    let parts = block.as_chunks::<16>().0.iter().rev();
    parts.fold(0, |bits, &part| bits << 16 | u64::from(matches(u8x16::from(part)).to_bitmask()))
}

/// The class of each character that starts at one of `firsts`, at the place of its first byte.
#[inline(always)]
fn classify(window: &[u8; WINDOW], mut firsts: u64) -> [u8; BLOCK] {
    // Decoding at every byte is less work than at each character, since it is done for many bytes at once.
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
    let (table, mut classes) = (&**CLASSES, [Class::Other as u8; BLOCK]);
    while firsts != 0 {
        let at = firsts.trailing_zeros() as usize % BLOCK;
        classes[at] = table[usize::from(codes[at])] as u8;
        firsts &= firsts - 1;
    }
    classes
}

/// A bit for each of the first [`BLOCK`] bytes of `text` where a word is sure to end. `text` must start where one does.
#[inline(never)]
pub fn find_ends(text: &[u8], split: &Split) -> u64 {
    let keeps_marks = match split.marks {
        _ if split.family == Family::O200k => true,
        Marks::All => true,
        Marks::None => false,
        Marks::Only(_) => return 0,
    };
    let mut padded = [b'\n'; WINDOW];
    let window = text.first_chunk().unwrap_or_else(|| {
        padded[..text.len()].copy_from_slice(text);
        &padded
    });
    let block = window.first_chunk().expect("a window holds a block");
    let inner = bits(block, |bytes| (bytes & u8x16::splat(0xC0)).simd_eq(u8x16::splat(0x80)));
    let classes = widest(
        #[inline(always)]
        || classify(window, !inner),
    );
    let [small, capital, mark, symbol, space] =
        [Class::Small, Class::Capital, Class::Mark, Class::Symbol, Class::Space]
            .map(|class| bits(&classes, |own| own.simd_eq(u8x16::splat(class as u8))));

    // The characters that follow these. The carry of the sum runs through a character's inner bytes.
    let after = |characters: u64| (characters << 1).wrapping_add(inner) & !inner;
    let (letter, symbol) =
        if keeps_marks { (small | capital | mark, symbol) } else { (small | capital, symbol | mark) };
    let mut unsure =
        !(inner | letter | symbol | space) | (space & after(space)) | (mark & letter & !after(letter));
    if split.family == Family::O200k {
        unsure |= capital & after(letter);
    }

    let ending_symbol = match split.family {
        Family::Gpt2 | Family::Multilingual => symbol,
        // A symbol that stands alone leads the word after it.
        Family::Cl100k | Family::O200k => symbol & after(symbol | space),
    };
    let starts = space | (symbol & after(letter)) | (letter & after(ending_symbol));
    let before_unsure = !unsure & unsure.wrapping_sub(1);
    starts & before_unsure & !1
}
