//! Adding tokens to a tokenizer. Old ids, (group, member) pairs and link counts stay.

use kintok_base::error::Result;
use kintok_base::progress::Progress;

use crate::tokenizer::GroupedTokenizer;

pub use kintok_vocab::{ExtendOptions, ExtendTexts, Extension};

/// A copy of `tokenizer` with tokens that are learned from the new text, and what those changed.
pub fn run(
    tokenizer: &GroupedTokenizer,
    texts: ExtendTexts<'_>,
    options: &ExtendOptions,
    progress: &Progress,
) -> Result<(GroupedTokenizer, Extension)> {
    let (vocabulary, extension) = tokenizer.tokenizer().extend(texts, options, progress)?;
    Ok((tokenizer.extended(vocabulary, &extension.tokens)?, extension))
}
