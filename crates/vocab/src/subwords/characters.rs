//! Applies normalizers that treat each character on its own, by a table of what the `tokenizers` crate makes of each.

use std::borrow::Cow;
use std::cell::RefCell;

use kintok_base::text::{CharClass, kind};
use thread_local::ThreadLocal;
use tokenizers::normalizers::Precompiled;
use tokenizers::{NormalizedString, Normalizer, NormalizerWrapper};
use unicode_categories::UnicodeCategories;
use unicode_normalization_alignments::char::canonical_combining_class;

use super::splitter::Words;

// A character's entry in the table is one of these, or else the index of its replacement plus `FIRST_REPLACEMENT`.
const UNSEEN: u32 = 0;
const UNCHANGED: u32 = 1;
/// Its result depends on its neighbours, so the text is left to the crate.
const CONTEXTUAL: u32 = 2;
const FIRST_REPLACEMENT: u32 = 3;
/// Set in the entry of a character that may join the one before it into a grapheme.
const MAY_JOIN: u32 = 1 << 31;
/// The crate looks a whole grapheme up in a precompiled map only if it has fewer bytes than this.
const SHORT_GRAPHEME: usize = 6;

#[derive(Default)]
struct Table {
    /// By code point. The pages of the scripts that do not occur are never touched, and so take no memory.
    entries: Vec<u32>,
    replacements: Vec<Box<str>>,
}

pub struct CharacterMap {
    /// Only the first may be a precompiled map.
    normalizers: Vec<NormalizerWrapper>,
    /// The pre-tokenizer's part: other white space becomes a space, and BERT's other punctuation gets spaces around it.
    words: Words,
    lowercases_ascii: bool,
    /// Whether the printable ASCII characters are otherwise unchanged.
    keeps_ascii: bool,
    tables: ThreadLocal<RefCell<Table>>,
}

impl CharacterMap {
    pub fn new(normalizers: Vec<NormalizerWrapper>, words: Words) -> Self {
        let mut map = Self {
            normalizers,
            words,
            lowercases_ascii: false,
            keeps_ascii: false,
            tables: ThreadLocal::new(),
        };
        let is_mapped = |map: &Self, from: char, to: char| {
            map.replacement(from).is_some_and(|found| found.chars().eq([to]))
        };
        map.lowercases_ascii = ('A'..='Z').all(|letter| is_mapped(&map, letter, letter.to_ascii_lowercase()));
        map.keeps_ascii = (' '..='~').all(|character| is_mapped(&map, character, map.folded(character)));
        map
    }

    fn folded(&self, character: char) -> char {
        if self.lowercases_ascii { character.to_ascii_lowercase() } else { character }
    }

    fn precompiled(&self) -> Option<&Precompiled> {
        if let Some(NormalizerWrapper::Precompiled(map)) = self.normalizers.first() {
            Some(map)
        } else {
            None
        }
    }

    /// What becomes of `character`, if that is the same in any text.
    fn replacement(&self, character: char) -> Option<String> {
        let mut text = NormalizedString::from(character.to_string());
        for normalizer in &self.normalizers {
            normalizer.normalize(&mut text).ok()?;
            // BERT's accent stripping sorts the combining marks that it leaves.
            let strips = matches!(normalizer, NormalizerWrapper::BertNormalizer(bert) if bert.strip_accents.unwrap_or(bert.lowercase));
            if strips && text.get().contains(|mark| canonical_combining_class(mark) != 0) {
                return None;
            }
        }
        let mut replacement = String::new();
        for character in text.get().chars() {
            match self.words {
                Words::Bert | Words::AtWhiteSpace if character.is_whitespace() => replacement.push(' '),
                Words::Bert if !character.is_ascii() && character.is_punctuation() => {
                    replacement.extend([' ', character, ' '])
                }
                _ => replacement.push(character),
            }
        }
        Some(replacement)
    }

    #[cold]
    fn learn(&self, character: char, table: &mut Table) -> u32 {
        let entry = match self.replacement(character) {
            Some(replacement) if replacement.chars().eq([self.folded(character)]) => UNCHANGED,
            Some(replacement) if replacement.chars().all(|other| self.folded(other) == other) => {
                table.replacements.push(replacement.into());
                FIRST_REPLACEMENT + table.replacements.len() as u32 - 1
            }
            _ => CONTEXTUAL,
        };
        // Besides marks: joiners, the vowel am of Thai and Lao, half-width voicing marks, skin tones, tags and LF after CR.
        let may_join = kind(character) == CharClass::Mark
            || matches!(character, '\u{200c}' | '\u{200d}' | '\u{e33}' | '\u{eb3}' | '\u{ff9e}' | '\u{ff9f}' | '\u{1f3fb}'..='\u{1f3ff}' | '\u{e0020}'..='\u{e007f}' | '\n');
        table.entries[character as usize] =
            entry | if may_join && self.precompiled().is_some() { MAY_JOIN } else { 0 };
        table.entries[character as usize]
    }

    /// Whether the precompiled map has an entry for a short grapheme that may end with `text[at..end]`.
    fn maps_grapheme(&self, text: &str, at: usize, end: usize) -> bool {
        let mut starts =
            (end.saturating_sub(SHORT_GRAPHEME - 1)..at).filter(|&start| text.is_char_boundary(start));
        self.precompiled().is_some_and(|map| starts.any(|start| map.transform(&text[start..end]).is_some()))
    }

    fn replaced<'a>(&self, text: Cow<'a, str>) -> Option<Cow<'a, str>> {
        let table = self.tables.get_or(|| {
            RefCell::new(Table { entries: vec![UNSEEN; char::MAX as usize + 1], ..Table::default() })
        });
        let (table, mut result, mut copied) = (&mut *table.borrow_mut(), String::new(), 0);
        let mut characters = text.chars();
        loop {
            // Most of a mostly English line needs no table.
            let rest = characters.as_str();
            let plain =
                rest.bytes().take_while(|byte| self.keeps_ascii && (b' '..=b'~').contains(byte)).count();
            characters = rest[plain..].chars();
            let at = text.len() - characters.as_str().len();
            let Some(character) = characters.next() else { break };
            let entry = match table.entries[character as usize] {
                UNCHANGED => continue,
                UNSEEN => self.learn(character, table),
                entry => entry,
            };
            let end = at + character.len_utf8();
            match entry & !MAY_JOIN {
                _ if entry & MAY_JOIN != 0 && self.maps_grapheme(&text, at, end) => return None,
                UNCHANGED => {}
                CONTEXTUAL => return None,
                entry => {
                    result.reserve(2 * text.len() * usize::from(copied == 0));
                    if copied < at {
                        result.push_str(&text[copied..at]);
                    }
                    result.push_str(&table.replacements[(entry - FIRST_REPLACEMENT) as usize]);
                    copied = end;
                }
            }
        }
        Some(if copied == 0 { text } else { (result + &text[copied..]).into() })
    }

    /// Returns `None` if the text has a character that cannot be treated on its own.
    #[inline]
    pub fn apply<'a>(&self, text: Cow<'a, str>) -> Option<Cow<'a, str>> {
        // Unlike `all`, a fold has no early exit, so it is vectorised.
        let is_printable = self.keeps_ascii
            && text.bytes().fold(0, |most, byte| byte.wrapping_sub(b' ').max(most)) <= b'~' - b' ';
        let mut text = if is_printable { text } else { self.replaced(text)? };
        if self.lowercases_ascii {
            text.to_mut().make_ascii_lowercase();
        }
        Some(text)
    }
}
