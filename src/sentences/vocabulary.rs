//! The words of both languages, and the features by which they are compared.
//!
//! Most word forms occur once in a few documents, so a word is represented by its affixes: two prefixes and a suffix.
//! Those recur, whether a language inflects at the start of a word or at its end.

use indexmap::IndexSet;
use kintok_base::text::{is_accent, push_plain};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::segmenter::alphabetic_words;

/// The number of features of each word.
pub const VIEWS: usize = 3;
const PREFIXES: [usize; 2] = [4, 7];
const SUFFIX: usize = 5;
/// A shorter word that is spelled alike in both languages is probably a coincidence.
const SHORTEST_COGNATE: usize = 4;

#[derive(Default)]
pub struct Vocabulary {
    /// The id of each word as it is written.
    ids: FxHashMap<String, u32>,
    /// The words by id, in lower case and without accents.
    pub words: IndexSet<String, FxBuildHasher>,
    pub features_of: Vec<[u32; VIEWS]>,
    /// Each feature's view and text. Both languages share them, so that a name has the same features in each.
    features: IndexSet<(usize, String), FxBuildHasher>,
    /// For each language, the number of occurrences of each word.
    pub word_counts: [Vec<u32>; 2],
}

/// The first `characters` that make up `length` letters. A character of a syllabary or a Chinese one counts as two.
fn affix(characters: impl Iterator<Item = char>, length: usize) -> String {
    let mut affix = String::new();
    let mut taken = 0;
    for character in characters {
        if taken >= length {
            break;
        }
        taken += if character >= '\u{1100}' && !character.is_lowercase() { 2 } else { 1 };
        affix.push(character);
    }
    affix
}

/// The numbers in `text`, which has no letters, and the punctuation that a translation usually keeps.
fn numbers_and_marks<'a>(text: &'a str, visit: &mut impl FnMut(&'a str)) {
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let digits = rest.len() - rest.trim_start_matches(char::is_numeric).len();
        match first {
            _ if digits > 0 => visit(&rest[..digits]),
            '?' | '？' | '؟' | '፧' => visit("?"),
            '!' | '！' => visit("!"),
            '"' | '“' | '”' | '„' | '«' | '»' | '「' | '」' => visit("\""),
            '(' | ')' | '（' | '）' => visit("("),
            ':' | ';' | '%' | '$' | '€' | '£' | '&' | '/' => visit(&rest[..first.len_utf8()]),
            _ => {}
        }
        rest = &rest[digits.max(first.len_utf8())..];
    }
}

/// Visits the words, numbers and marks of `text`. A capital starts a word, as in Zulu's `eLondon`.
fn for_each_word<'a>(text: &'a str, mut visit: impl FnMut(&'a str)) {
    let mut end = 0;
    for span in alphabetic_words(text) {
        numbers_and_marks(&text[end..span.start], &mut visit);
        end = span.end;
        let word = &text[span];
        let capital = word.find(char::is_uppercase).unwrap_or(0);
        [&word[..capital], &word[capital..]].into_iter().filter(|part| !part.is_empty()).for_each(&mut visit);
    }
    numbers_and_marks(&text[end..], &mut visit);
}

impl Vocabulary {
    fn id(&mut self, written: &str) -> u32 {
        if let Some(&id) = self.ids.get(written) {
            return id;
        }
        let mut word = String::new();
        push_plain(&written.to_lowercase(), is_accent, &mut word);
        let word = if word.is_empty() { written.to_owned() } else { kintok_base::text::composed(&word) };
        if !self.words.contains(&word) {
            let affixes = [
                affix(word.chars(), PREFIXES[0]),
                affix(word.chars(), PREFIXES[1]),
                affix(word.chars().rev(), SUFFIX),
            ];
            let mut views = 0..;
            self.features_of.push(
                affixes.map(|affix| self.features.insert_full((views.next().unwrap_or(0), affix)).0 as u32),
            );
            self.word_counts.iter_mut().for_each(|counts| counts.push(0));
        }
        let id = self.words.insert_full(word).0 as u32;
        self.ids.insert(written.to_owned(), id);
        id
    }

    /// Appends the ids of the words of `text`, and counts them for the language `side`.
    pub fn push_words(&mut self, text: &str, side: usize, words: &mut Vec<u32>) {
        for_each_word(text, |word| {
            let id = self.id(word);
            self.word_counts[side][id as usize] += 1;
            words.push(id);
        });
    }

    /// The ids of the words of `text`, which is not part of a document and so is not counted.
    pub fn uncounted_words(&mut self, text: &str) -> Vec<u32> {
        let mut words = Vec::new();
        for_each_word(text, |word| words.push(self.id(word)));
        words
    }

    pub fn features<'a>(&'a self, words: &'a [u32]) -> impl Iterator<Item = usize> + 'a {
        words.iter().flat_map(|&word| self.features_of[word as usize]).map(|feature| feature as usize)
    }

    pub fn feature_count(&self) -> usize {
        self.features.len()
    }

    /// The sum of `word_counts` over the words that have each feature.
    pub fn feature_counts(&self, word_counts: &[u32]) -> Vec<f32> {
        let mut counts = vec![0.0; self.features.len()];
        for (features, &count) in self.features_of.iter().zip(word_counts) {
            features.iter().for_each(|&feature| counts[feature as usize] += count as f32);
        }
        counts
    }

    /// Whether the feature probably means the same wherever it occurs in both languages: a number, a mark or a name.
    pub fn is_language_neutral(&self, feature: usize) -> bool {
        let text = &self.features[feature].1;
        text.len() >= SHORTEST_COGNATE || !text.contains(char::is_alphabetic)
    }
}
