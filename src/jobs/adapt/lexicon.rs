//! What is known about the source language's words, from the model's vocabulary and from text.

use indexmap::IndexMap;
use kintok_base::text::is_letter;
use kintok_vocab::Tokenizer;
use rustc_hash::{FxBuildHasher, FxHashSet};
use xxhash_rust::xxh3::xxh3_64;

use super::words::{Folding, lower_case};

/// Model-written English in many genres. It supplements the pairs' source side, which is often of one genre.
pub const ENGLISH: &str = include_str!("english.txt");

/// By Zipf's law, the word of rank r has a relative frequency of about this over r.
const ZIPF: f64 = 0.1;
/// Without a gate, no new token may be part of one of this many of the commonest source words.
const WORDS_PROTECTED: usize = 60_000;

/// The source words that are one token each, from the commonest to the rarest.
pub struct SourceLexicon {
    /// In lower case.
    pub words: IndexMap<String, (), FxBuildHasher>,
    /// The words with a capital after a lower-case letter, such as `iPhone`.
    pub camel_case: Vec<String>,
}

impl SourceLexicon {
    pub fn of(tokenizer: &Tokenizer, folding: Folding) -> Self {
        let mut lexicon = Self { words: IndexMap::default(), camel_case: Vec::new() };
        for id in tokenizer.ids_by_frequency() {
            let Some(word) = tokenizer.unit_text(id).and_then(|text| text.strip_prefix(' ')) else {
                continue;
            };
            // A vocabulary has single letters of many scripts that its model has hardly seen.
            if word.chars().nth(1).is_some()
                && word.chars().all(is_letter)
                && tokenizer.target_spelling(id).is_none()
            {
                lexicon.words.insert(lower_case(&folding.form(word)).into_owned(), ());
                if word.starts_with(char::is_lowercase) && word.contains(char::is_uppercase) {
                    lexicon.camel_case.push(word.to_owned());
                }
            }
        }
        lexicon
    }

    /// The rank of a lower-case word, from 1.
    pub fn rank(&self, word: &str) -> Option<usize> {
        self.words.get_index_of(word).map(|index| index + 1)
    }

    /// An estimate of a word's relative frequency in source text. It is 0 for a word that is not one token.
    pub fn frequency(&self, word: &str) -> f64 {
        self.rank(word).map_or(0.0, |rank| ZIPF / rank as f64)
    }

    /// The test for a token that is added without a gate. A string that is part of a known source word is likely to be
    /// part of unknown ones too, whose ids it would change. So would a token of digits or punctuation.
    pub fn token_filter(&self) -> impl Fn(&[u8]) -> bool + Sync + use<> {
        let mut parts = FxHashSet::default();
        for word in self.words.keys().take(WORDS_PROTECTED).map(|word| format!(" {word}").into_bytes()) {
            for start in 0..word.len() {
                parts.extend((start + 2..=word.len()).map(|end| xxh3_64(&word[start..end])));
            }
        }
        move |token: &[u8]| {
            let has_letter = token.iter().any(|byte| byte.is_ascii_alphabetic() || !byte.is_ascii());
            has_letter && !parts.contains(&xxh3_64(&token.to_ascii_lowercase()))
        }
    }
}
