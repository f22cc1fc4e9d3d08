//! BERT's normalizer and pre-tokenizer for plain ASCII, without the `tokenizers` crate, which allocates several
//! times per word.
//!
//! Neither stage looks across a space, so each space-separated string can be handled here or by the crate.

use std::ops::Range;

use tokenizers::{NormalizerWrapper, PreTokenizerWrapper};

#[derive(Clone, Copy)]
pub struct BertWords {
    is_lowercased: bool,
}

/// A part of a text.
pub enum Found<'a> {
    /// A normalised word, and where it starts.
    Word(&'a str, usize),
    /// Text that is left to the crate.
    Other(Range<usize>),
}

impl BertWords {
    /// `Some` if `tokenizer` has BERT's normalizer and pre-tokenizer.
    pub fn of(tokenizer: &tokenizers::Tokenizer) -> Option<Self> {
        let is_lowercased = match tokenizer.get_normalizer() {
            None => false,
            Some(NormalizerWrapper::BertNormalizer(normalizer)) => normalizer.lowercase,
            Some(_) => return None,
        };
        matches!(tokenizer.get_pre_tokenizer(), Some(PreTokenizerWrapper::BertPreTokenizer(_)))
            .then_some(Self { is_lowercased })
    }

    /// Visits the parts of `text` in order.
    pub fn scan<E>(self, text: &str, mut visit: impl FnMut(Found<'_>) -> Result<(), E>) -> Result<(), E> {
        let normal = if self.is_lowercased { &text.to_ascii_lowercase() } else { text };
        // The end of what was visited, and the start of the next run between spaces.
        let (mut visited, mut start) = (0, 0);
        for run in normal.split(' ') {
            if run.bytes().all(|byte| byte.is_ascii_graphic()) {
                if visited < start {
                    visit(Found::Other(visited..start))?;
                }
                let mut at = start;
                // Each mark of punctuation is a word.
                for word in
                    run.as_bytes().chunk_by(|a, b| a.is_ascii_alphanumeric() && b.is_ascii_alphanumeric())
                {
                    visit(Found::Word(&normal[at..at + word.len()], at))?;
                    at += word.len();
                }
                visited = at + 1;
            }
            start += run.len() + 1;
        }
        if visited < text.len() { visit(Found::Other(visited..text.len())) } else { Ok(()) }
    }
}
