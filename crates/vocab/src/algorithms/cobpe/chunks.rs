//! The chunks that CoBPE cuts text into.

use kintok_base::text::{CharClass, is_letter, kind};

/// These belong to a word when they stand between letters.
pub const APOSTROPHES: [char; 6] = ['\'', '‘', '’', '`', '\u{02BC}', '\u{05F3}'];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Chunk {
    Word,
    /// One or two digits.
    Number,
    Spaces,
    Symbols,
}

/// The chunk that `text` starts with, and its length.
#[inline]
pub fn first_chunk(text: &str) -> Option<(Chunk, usize)> {
    // The two commonest cases: one space, and a word of ASCII letters.
    let letters = text.bytes().take_while(u8::is_ascii_alphabetic).count();
    match (letters, &text.as_bytes()[letters..]) {
        (0, [b' ', b'!'..=b'~', ..]) => Some((Chunk::Spaces, 1)),
        (1.., [b' ' | b',' | b'.', ..]) => Some((Chunk::Word, letters)),
        _ => any_chunk(text),
    }
}

fn any_chunk(text: &str) -> Option<(Chunk, usize)> {
    #[inline(always)]
    fn run(text: &str, belongs: impl Fn(char) -> bool) -> usize {
        text.len() - text.trim_start_matches(belongs).len()
    }
    Some(match kind(text.chars().next()?) {
        CharClass::Letter | CharClass::Mark => {
            let mut end = run(text, is_letter);
            while let Some(rest) =
                text[end..].strip_prefix(APOSTROPHES).filter(|rest| rest.starts_with(is_letter))
            {
                end = text.len() - rest.len() + run(rest, is_letter);
            }
            (Chunk::Word, end)
        }
        CharClass::Number => (
            Chunk::Number,
            text.chars()
                .take(2)
                .take_while(|&digit| kind(digit) == CharClass::Number)
                .map(char::len_utf8)
                .sum(),
        ),
        CharClass::Space => (Chunk::Spaces, run(text, |character| kind(character) == CharClass::Space)),
        CharClass::Symbol => (Chunk::Symbols, run(text, |character| kind(character) == CharClass::Symbol)),
    })
}

pub fn chunks(mut text: &str) -> impl Iterator<Item = (Chunk, &str)> {
    std::iter::from_fn(move || {
        let (chunk, length) = first_chunk(text)?;
        let chunk_text;
        (chunk_text, text) = text.split_at(length);
        Some((chunk, chunk_text))
    })
}

/// Whether `text` starts with a word or a number.
pub fn starts_with_host(text: &str) -> bool {
    text.starts_with(|character| !matches!(kind(character), CharClass::Space | CharClass::Symbol))
}

/// `text` with its first character in upper case, if that changes it into one other character.
pub fn capitalised(text: &str) -> Option<String> {
    let first = text.chars().next()?;
    let upper = Some(first.to_uppercase())
        .filter(|upper| upper.len() == 1)?
        .next()
        .filter(|&upper| upper != first)?;
    Some(format!("{upper}{}", &text[first.len_utf8()..]))
}

/// `word` in lower case, if its only capital is its first character and [`capitalised`] restores it.
pub fn lowered(word: &str) -> Option<String> {
    let first = word.chars().next().filter(|first| first.is_uppercase())?;
    let rest = Some(&word[first.len_utf8()..]).filter(|rest| !rest.contains(char::is_uppercase))?;
    let lower = Some(first.to_lowercase()).filter(|lower| lower.len() == 1)?.next()?;
    (lower != first && lower.to_uppercase().eq([first]))
        .then(|| [lower.encode_utf8(&mut [0; 4]), rest].concat())
}

/// The start of `word` up to and with its first apostrophe, and the rest.
pub fn split_elision(word: &str) -> Option<(&str, &str)> {
    let (at, mark) = word.match_indices(APOSTROPHES).next()?;
    Some(word.split_at(at + mark.len()))
}
