//! Character classes and text helpers that several stages share.

use std::ops::Range;
use std::sync::LazyLock;

use regex_syntax::hir::{Class, HirKind};
use unicode_normalization::char::decompose_canonical;

/// The character classes that pre-tokenizer patterns distinguish.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CharClass {
    /// Any other character.
    Symbol,
    /// `\p{L}`
    Letter,
    /// A combining mark, or one of the two joiners that stand inside Persian and Indic words.
    Mark,
    /// `\p{N}`
    Number,
    /// `\s`
    Space,
}

/// The letter cases that o200k's pattern distinguishes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Case {
    /// Neither a letter nor a mark.
    NoLetter,
    /// Upper case or title case.
    Upper,
    /// Lower case.
    Lower,
    /// A letter without case, or a combining mark.
    Either,
}

/// Builds a table with a value for every character. It uses the regex engine's own classes, so that the scanner
/// and the patterns cannot disagree.
fn by_class<T: Copy>(rest: T, classes: &[(&str, T)]) -> Vec<T> {
    let mut table = vec![rest; char::MAX as usize + 1];
    for &(class, value) in classes {
        let parsed = regex_syntax::parse(class).expect("a valid class").into_kind();
        let HirKind::Class(Class::Unicode(class)) = parsed else { unreachable!("a Unicode class") };
        for range in class.ranges() {
            table[range.start() as usize..=range.end() as usize].fill(value);
        }
    }
    table
}

/// The class of each character, indexed by code point.
pub static KINDS: LazyLock<Vec<CharClass>> = LazyLock::new(|| {
    let classes = [
        (r"\p{L}", CharClass::Letter),
        (r"[\p{M}\x{200C}\x{200D}]", CharClass::Mark),
        (r"\p{N}", CharClass::Number),
        (r"\s", CharClass::Space),
    ];
    by_class(CharClass::Symbol, &classes)
});

/// The case of each character, indexed by code point.
pub static CASES: LazyLock<Vec<Case>> = LazyLock::new(|| {
    let classes =
        [(r"[\p{Lu}\p{Lt}]", Case::Upper), (r"\p{Ll}", Case::Lower), (r"[\p{Lm}\p{Lo}\p{M}]", Case::Either)];
    by_class(Case::NoLetter, &classes)
});

/// The class of one character.
pub fn kind(character: char) -> CharClass {
    KINDS[character as usize]
}

/// Whether the character is a letter or a combining mark.
pub fn is_letter(character: char) -> bool {
    matches!(kind(character), CharClass::Letter | CharClass::Mark)
}

/// Whether the character's script is written without spaces between words.
pub fn is_unspaced(character: char) -> bool {
    matches!(character,
        '\u{0E00}'..='\u{109F}'     // Thai, Lao, Tibetan, Myanmar
        | '\u{1780}'..='\u{17FF}'   // Khmer
        | '\u{3005}'..='\u{30FF}'   // kana
        | '\u{3400}'..='\u{9FFF}' | '\u{F900}'..='\u{FAFF}' | '\u{20000}'..='\u{323AF}' // Han
        | '\u{FF66}'..='\u{FF9F}') // half-width kana
}

/// The word without the punctuation around it.
pub fn bare(word: &str) -> &str {
    word.trim_matches(|character: char| !character.is_alphanumeric() && !is_letter(character))
}

/// Whether `texts` are mostly in a script without spaces, judging by their first 10,000 letters.
pub fn lacks_spaces<'a>(texts: impl IntoIterator<Item = &'a String>) -> bool {
    let letters = texts.into_iter().flat_map(|text| text.chars()).filter(|&character| is_letter(character));
    let letters = Vec::from_iter(letters.take(10_000));
    letters.iter().filter(|&&letter| is_unspaced(letter)).count() * 2 > letters.len()
}

/// The byte ranges of the words between white space.
pub fn word_spans(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.split_whitespace().map(move |word| {
        let start = word.as_ptr() as usize - text.as_ptr() as usize;
        start..start + word.len()
    })
}

/// `span` widened to whole characters, then without the white space at its ends.
pub fn trimmed(text: &str, span: &Range<usize>) -> Range<usize> {
    let (start, end) = (text.floor_char_boundary(span.start), text.ceil_char_boundary(span.end));
    let rest = text[start..end].trim_start();
    let start = end - rest.len();
    start..start + rest.trim_end().len()
}

/// Whether the token at `span` is only part of a word. In a script without spaces this is never so.
pub fn is_fragment(text: &str, span: &Range<usize>) -> bool {
    let span = trimmed(text, span);
    let is_inside_word = |at: usize| {
        let joins = |side: Option<char>| side.is_some_and(|side| is_letter(side) && !is_unspaced(side));
        joins(text[..at].chars().next_back()) && joins(text[at..].chars().next())
    };
    is_inside_word(span.start) || is_inside_word(span.end)
}

/// Turns byte ranges of `text` into ranges of characters. A part of a character counts as all of it.
pub fn char_spans(text: &str, spans: impl IntoIterator<Item = Range<usize>>) -> Vec<Range<usize>> {
    if text.is_ascii() {
        return spans.into_iter().collect();
    }
    let starts: Vec<usize> = text.char_indices().map(|(at, _)| at).collect();
    let before = |at: usize| starts.partition_point(|&start| start < at);
    spans.into_iter().map(|span| before(text.floor_char_boundary(span.start))..before(span.end)).collect()
}

/// `text` as a literal in a message, with only quotes, backslashes and control characters escaped.
pub fn quoted(text: &str) -> String {
    let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
    let mut literal = String::from(quote);
    for character in text.chars() {
        if character == quote || character == '\\' || character.is_control() {
            literal.extend(character.escape_default());
        } else {
            literal.push(character);
        }
    }
    literal.push(quote);
    literal
}

/// Whether there is anything but white space.
pub fn has_text(text: &str) -> bool {
    !text.trim_start().is_empty()
}

/// `text` in Unicode's composed form, NFC, which most corpora are in and a list from a Mac may not be.
pub fn composed(text: &str) -> String {
    unicode_normalization::UnicodeNormalization::nfc(text).collect()
}

/// Whether the character is a combining diacritic of the kind that Latin, Greek and Cyrillic letters take.
pub fn is_accent(character: char) -> bool {
    matches!(character, '\u{300}'..='\u{36F}')
}

/// Appends `text` to `plain` in lower case and decomposed (NFD), leaving out the characters that `is_dropped`
/// accepts.
pub fn push_plain(text: &str, is_dropped: impl Fn(char) -> bool, plain: &mut String) {
    if text.is_ascii() {
        let start = plain.len();
        plain.push_str(text);
        return plain[start..].make_ascii_lowercase();
    }
    for character in text.chars().flat_map(char::to_lowercase) {
        decompose_canonical(character, |part| plain.extend(Some(part).filter(|&part| !is_dropped(part))));
    }
}
