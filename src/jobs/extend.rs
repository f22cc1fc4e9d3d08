//! Adding tokens to a tokenizer. Old ids, (group, member) pairs and link counts stay.

use kintok_base::error::Result;
use kintok_base::progress::Progress;
use kintok_base::texts::Texts;
use kintok_vocab::{NewToken, Tokenizer};
use serde::Serialize;

use crate::tokenizer::GroupedTokenizer;

pub use kintok_vocab::{ExtendOptions, ExtendTexts};

/// The report of an `extend` run.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Extension {
    /// The new tokens, in the order that they were learned.
    pub tokens: Vec<NewToken>,
    /// The effect on the text that the new tokens were learned from.
    pub new_text: TextChange,
    /// The effect on the text in the original language, if any was given.
    pub old_text: Option<TextChange>,
}

/// How one text is encoded before and after tokens were added.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TextChange {
    /// The number of documents in the text.
    pub documents: u64,
    /// The number of documents whose ids changed.
    pub changed: u64,
    /// The number of tokens under the old tokenizer.
    pub tokens_before: u64,
    /// The number of tokens under the new tokenizer.
    pub tokens_after: u64,
}

impl TextChange {
    fn measure(
        corpus: &dyn Texts,
        before: &Tokenizer,
        after: &Tokenizer,
        progress: &Progress,
    ) -> Result<Self> {
        let mut change = Self::default();
        corpus.for_each_text(progress, |_, _, text| {
            let (before, after) = (before.encode_special(text)?, after.encode_special(text)?);
            change.documents += 1;
            change.changed += u64::from(before != after);
            change.tokens_before += before.len() as u64;
            change.tokens_after += after.len() as u64;
            Ok(())
        })?;
        Ok(change)
    }
}

/// Returns a copy of `tokenizer` with tokens learned from the new text, and a report of their effect.
pub fn run(
    tokenizer: &GroupedTokenizer,
    texts: ExtendTexts<'_>,
    options: &ExtendOptions,
    progress: &Progress,
) -> Result<(GroupedTokenizer, Extension)> {
    tokenizer.check_extensible()?;
    let old = tokenizer.tokenizer();
    let (new, tokens) = old.extend(texts, options, progress)?;
    if let Some(count) = options.add.filter(|&count| tokens.len() < count) {
        progress.warn(format!("the text gives only {} new tokens of the {count} asked for", tokens.len()));
    }
    let new_text = TextChange::measure(texts.new, old, &new, progress)?;
    let old_text =
        texts.old.or(texts.keep).map(|text| TextChange::measure(text, old, &new, progress)).transpose()?;
    Ok((tokenizer.extended(new, &tokens)?, Extension { tokens, new_text, old_text }))
}
