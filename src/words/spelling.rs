//! Normalises the spelling of words: letter case, Unicode normal form, apostrophes and punctuation at their
//! edges.

use std::ops::Range;

use kintok_base::text::{composed, is_letter};

/// Characters that are punctuation in every language. Other symbols may be letters, as `+` is in some Ugandan
/// orthographies.
const PUNCTUATION: &str = ".,;:!?…–—/\\|\"“”„«»‹›()[]{}<>*_،؛؟።፡፣、。，";

pub fn is_apostrophe(mark: char) -> bool {
    matches!(mark, '\'' | '’' | '‘')
}

/// What a writer may put inside a word without changing it: Arabic's tatweel, Armenian's marks of emphasis and question,
/// a soft hyphen, and invisible marks of direction.
fn is_decoration(mark: char) -> bool {
    matches!(
        mark,
        '\u{640}' | '\u{55b}' | '\u{55c}' | '\u{55e}' | '\u{ad}' | '\u{200e}' | '\u{200f}' | '\u{2060}'
    )
}

pub fn is_in_word(character: char) -> bool {
    is_letter(character) || character.is_alphanumeric()
}

pub fn may_be_letter(mark: char) -> bool {
    !is_in_word(mark) && !mark.is_whitespace() && !PUNCTUATION.contains(mark)
}

/// A language's rules of case.
#[derive(Debug, Clone, Copy, Default)]
pub struct Casing {
    /// Whether `I` is the capital of `ı`, and `İ` that of `i`.
    has_dotless_i: bool,
}

impl Casing {
    pub fn of(language: Option<&str>) -> Self {
        Self { has_dotless_i: matches!(language, Some("tr" | "az" | "crh" | "gag")) }
    }

    /// The canonical spelling of a word, whatever its case, normal form and style of apostrophe.
    pub fn fold(self, word: &str) -> String {
        if word.is_ascii() && !self.has_dotless_i {
            return word.to_ascii_lowercase();
        }
        let plain = composed(word).replace(is_apostrophe, "'").replace('İ', "i").replace(is_decoration, "");
        composed(&if self.has_dotless_i { plain.replace('I', "ı") } else { plain }.to_lowercase())
    }

    pub fn capitalised(self, word: &str) -> String {
        let Some((at, first)) = word.char_indices().find(|&(_, character)| is_in_word(character)) else {
            return word.into();
        };
        let capital =
            if self.has_dotless_i && first == 'i' { "İ".into() } else { first.to_uppercase().to_string() };
        [&word[..at], &capital, &word[at + first.len_utf8()..]].concat()
    }
}

/// `core` with the mark just before it and the one just after it, where those may be letters.
pub fn with_edge_marks(text: &str, core: &Range<usize>) -> Range<usize> {
    let mut before = text[..core.start].chars().rev();
    let mut after = text[core.end..].chars();
    let mark = |side: &mut dyn Iterator<Item = char>| {
        let mark = side.next().filter(|&mark| may_be_letter(mark));
        if side.next().is_some_and(is_in_word) { 0 } else { mark.map_or(0, char::len_utf8) }
    };
    let [opening, closing] = [mark(&mut before), mark(&mut after)];
    let wide = core.start - opening..core.end + closing;
    let is_quoted =
        text[wide.clone()].starts_with(is_apostrophe) && text[wide.clone()].ends_with(is_apostrophe);
    if is_quoted { core.clone() } else { wide }
}
