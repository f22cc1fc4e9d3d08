//! A language gate: keeps a target language's vocabulary apart from the source's inside one standard
//! `tokenizer.json`.
//!
//! The gate is a sequence of regex `Replace` normalizers. It identifies the words of the target language, and puts a
//! marker after each of their letters:
//!
//! ```text
//! the king        ->  the king                  no target word, so the text and its ids are as before
//! inkosi uDavid   ->  iʭnʭkʭoʭsʭiʬ David        the name loses its prefix, and keeps the source's tokens
//! ```
//!
//! Every target token contains a marker, so it can never match in source text. The two vocabularies can then both
//! have a token for `main` or `##ing`, with different embeddings.
//!
//! Each word has a [`WordClass`]. A sentence is in the target language if it has a telltale word, and either a
//! second telltale or hint, or no source word at all. In such a sentence all but the source words are marked.

mod normalizer;
mod trie;

use std::collections::BTreeSet;

use kintok_base::text::{is_accent, is_unspaced};
use rustc_hash::FxHashSet;

pub(crate) use normalizer::{Markers, strips_accents, with_syllable_ends, without_gate};

/// Stands for the start of a word in an n-gram or in the spelling of a token, as in fastText.
pub const WORD_START: char = '<';
/// Stands for the end of a word.
pub const WORD_END: char = '>';
/// The longest n-gram by which a word is identified, in characters, with the word's boundaries counted.
pub const LONGEST_GATE_NGRAM: usize = 4;
/// Tibetan's separator of syllables. It is punctuation to Unicode, and part of a word to the gate.
pub const TSHEG: char = '\u{F0B}';

/// What one word says about the language of its sentence.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum WordClass {
    /// A source word or a name, which is never marked.
    Source,
    /// It could be in either language, like `main` in French and English.
    Shared,
    /// A rare source word that is common in the target language. It only confirms a telltale.
    Hint,
    /// Probably a target word.
    Telltale,
    /// Certainly a target word. It is marked even in a source sentence.
    Certain,
}

/// The word lists and character n-grams by which a gate identifies target words. All are in lower case.
#[derive(Debug, Clone, Default)]
pub struct Gate {
    /// The letters of target words, in both cases.
    pub alphabet: BTreeSet<char>,
    /// The words whose class does not follow from their n-grams.
    pub words: std::collections::BTreeMap<String, WordClass>,
    /// An unlisted word with one of these n-grams is a source word.
    pub source_ngrams: FxHashSet<String>,
    /// Otherwise one with one of these n-grams is a telltale.
    pub telltale_ngrams: FxHashSet<String>,
    /// And one with one of these letters is certain.
    pub target_letters: BTreeSet<char>,
    /// Whether an unlisted word with a capital inside a sentence is a name. In German it is not.
    pub capitals_are_names: bool,
    /// Prefixes that are dropped before a capital, like the `u` of Zulu's `uDavid`.
    pub name_prefixes: BTreeSet<String>,
    /// Source words that only look like a prefix and a name, such as `iPhone`. These keep their case.
    pub not_prefixed: BTreeSet<String>,
    /// Where the tokenizer strips accents, the words that keep theirs.
    pub accented: BTreeSet<String>,
    /// Phrases that are joined into one word. Each is a list of words with their separators between them.
    pub phrases: BTreeSet<Vec<String>>,
    /// Whether the model tags words. Its input may come one word at a time, and its tokens must be as long as the
    /// text that they cover.
    pub is_for_tagger: bool,
}

/// Visits the n-grams of `word`, with its boundaries, of up to [`LONGEST_GATE_NGRAM`] characters, until `visit`
/// returns true. Returns whether it did.
pub fn any_gate_ngram(word: &str, mut visit: impl FnMut(&str) -> bool) -> bool {
    let bounded = format!("{WORD_START}{word}{WORD_END}");
    bounded.char_indices().any(|(start, _)| {
        let lasts = bounded[start..].char_indices().take(LONGEST_GATE_NGRAM);
        lasts.into_iter().any(|(at, last)| visit(&bounded[start..start + at + last.len_utf8()]))
    })
}

/// Whether this is one of the zero-width joiners, which only change how letters are drawn.
pub fn is_joiner(character: char) -> bool {
    matches!(character, '\u{200C}' | '\u{200D}')
}

/// Latin accents, and the vowel signs of Hebrew and Arabic, which writers often leave out.
pub fn is_optional_mark(character: char) -> bool {
    is_accent(character)
        || matches!(character, '\u{591}'..='\u{5BD}' | '\u{5C1}'..='\u{5C7}' | '\u{64B}'..='\u{652}')
}

impl Gate {
    /// The class of a lower-case `word` by its letters and n-grams alone.
    pub fn class_by_spelling(&self, word: &str) -> WordClass {
        if word.chars().any(|letter| !self.alphabet.contains(&letter))
            || any_gate_ngram(word, |ngram| self.source_ngrams.contains(ngram))
        {
            WordClass::Source
        } else if word.chars().any(|letter| self.target_letters.contains(&letter)) {
            WordClass::Certain
        } else if any_gate_ngram(word, |ngram| self.telltale_ngrams.contains(ngram)) {
            WordClass::Telltale
        } else {
            WordClass::Shared
        }
    }

    /// The class of a lower-case `word`.
    pub fn class(&self, word: &str) -> WordClass {
        self.words.get(word).copied().unwrap_or_else(|| self.class_by_spelling(word))
    }

    /// Whether some target language is written without spaces, so that a marked word may be a whole clause.
    pub(crate) fn has_unspaced_script(&self) -> bool {
        self.alphabet.iter().copied().any(is_unspaced)
    }
}
