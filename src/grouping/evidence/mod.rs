//! How strong the case for each two tokens is. The corpus's counts come first, and other kinds of evidence add
//! to them as if they were links, so that one score weighs all.

mod dictionary;
mod languages;
mod scores;
mod words;

use std::borrow::Cow;

pub(super) use scores::{WordPair, token_pairs, word_pairs};
pub(super) use words::Words;

use super::Limits;
use super::counts::LinkCounts;
use crate::traits::Tokenize;

/// Adds to the counts, which it copies only if it has something to add.
type Kind = fn(&mut Cow<'_, LinkCounts>, &dyn Tokenize, &Limits);

/// The kinds of evidence beside the corpus's links.
const KINDS: &[Kind] = &[dictionary::add];

/// All that a rule goes by.
pub(super) struct Findings<'a> {
    pub counts: Cow<'a, LinkCounts>,
    /// Each unit's main language, if it occurred.
    pub languages: Vec<Option<usize>>,
    pub tokenizer: &'a dyn Tokenize,
    pub config: &'a Limits,
}

impl<'a> Findings<'a> {
    pub fn gather(counts: &'a LinkCounts, tokenizer: &'a dyn Tokenize, config: &'a Limits) -> Self {
        let mut counts = Cow::Borrowed(counts);
        for add in KINDS {
            add(&mut counts, tokenizer, config);
        }
        Self {
            languages: languages::main_languages(&counts, tokenizer.unit_count()),
            counts,
            tokenizer,
            config,
        }
    }

    pub fn language(&self, id: u32) -> Option<usize> {
        self.languages[id as usize]
    }

    pub fn text(&self, id: u32) -> &'a str {
        self.tokenizer.unit_text(id).unwrap_or_default()
    }
}
