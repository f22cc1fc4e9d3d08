//! The evidence that two tokens are translations. It starts from the corpus's link counts. Other kinds, such as
//! dictionaries, are added as pseudo-links, so that one Dice score covers all of them.

mod dictionary;
mod languages;
mod scores;
mod words;

use std::borrow::Cow;

pub(super) use scores::{WordPair, token_pairs, word_pairs};
pub(super) use words::WordPool;

use super::Limits;
use super::counts::LinkCounts;
use crate::traits::Tokenize;

/// A function that adds one kind of evidence. It clones the counts only if it has something to add.
type EvidenceSource = fn(&mut Cow<'_, LinkCounts>, &dyn Tokenize, &Limits);

/// The kinds of evidence other than the corpus's links.
const EVIDENCE_SOURCES: &[EvidenceSource] = &[dictionary::add];

/// The input of a grouping rule.
pub(super) struct RuleInput<'a> {
    pub counts: Cow<'a, LinkCounts>,
    /// Each unit's main language, if it occurred.
    pub languages: Vec<Option<usize>>,
    pub tokenizer: &'a dyn Tokenize,
    pub config: &'a Limits,
}

impl<'a> RuleInput<'a> {
    pub fn gather(counts: &'a LinkCounts, tokenizer: &'a dyn Tokenize, config: &'a Limits) -> Self {
        let mut counts = Cow::Borrowed(counts);
        for add in EVIDENCE_SOURCES {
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
