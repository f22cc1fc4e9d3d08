//! Adding tokens to a tokenizer without moving the old ones.
//!
//! For every kind of model, new tokens are learned as merges of what the old one makes of the new text. The
//! kinds differ in how a token is written down, which `kind.rs` knows.

mod kind;
mod learn;
mod mend;
mod replace;

use rustc_hash::FxHashSet;
use serde::Serialize;

use super::method::Word;
use super::words::{WordCounts, Words};
use super::{Recognise, Tokenizer};
use crate::corpus::Corpus;
use crate::error::fail;
use crate::{Progress, Result};
use kind::{Kind, WordModel};
use learn::{Barred, Learner};

/// A token that was added to a vocabulary.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct NewToken {
    /// Its id.
    pub id: u32,
    /// The token as it is stored.
    pub token: String,
    /// The old ids that spell it. A model can start the new embedding from their mean.
    pub pieces: Vec<u32>,
}

/// How to add tokens.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct ExtendOptions<'a> {
    /// How many to add, at most.
    pub count: usize,
    /// Old text that must be encoded as before.
    pub keep: Option<&'a Corpus>,
    /// Old text on which the change is measured. If unset, that is the text to keep.
    pub old: Option<&'a Corpus>,
    /// Reuses the ids of tokens that none of the texts needs.
    pub replace: bool,
    /// Keeps the new text's combining marks with their letters, where the split cuts them off.
    pub mend_split: bool,
}

impl ExtendOptions<'_> {
    /// Appends up to `count` tokens, and mends the split.
    pub fn new(count: usize) -> Self {
        Self { count, keep: None, old: None, replace: false, mend_split: true }
    }
}

/// What adding tokens did.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Extension {
    /// The new tokens, in the order that they were learned.
    pub tokens: Vec<NewToken>,
    /// What changed for the text that they were learned from.
    pub new_text: TextChange,
    /// What changed for the old text, if any was given.
    pub old_text: Option<TextChange>,
}

/// One text under the old tokenizer and the new.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TextChange {
    /// Its documents.
    pub documents: u64,
    /// Those whose ids are not what they were.
    pub changed: u64,
    /// Its tokens under the old tokenizer.
    pub tokens_before: u64,
    /// Its tokens under the new one.
    pub tokens_after: u64,
}

impl TextChange {
    fn measure(corpus: &Corpus, before: &Tokenizer, after: &Tokenizer, progress: &Progress) -> Result<Self> {
        let mut change = Self::default();
        corpus.for_each_text(progress, |_, _, text| {
            let (before, after) = (before.encode(text)?, after.encode(text)?);
            change.documents += 1;
            change.changed += u64::from(before != after);
            change.tokens_before += before.len() as u64;
            change.tokens_after += after.len() as u64;
            Ok(())
        })?;
        Ok(change)
    }
}

impl Tokenizer {
    /// Learns up to `count` more tokens from `corpus`. All old ids stay.
    pub fn extend(
        &self,
        corpus: &Corpus,
        count: usize,
        progress: &Progress,
    ) -> Result<(Self, Vec<NewToken>)> {
        let (extended, extension) = self.extend_with(corpus, &ExtendOptions::new(count), progress)?;
        Ok((extended, extension.tokens))
    }

    /// Learns more tokens from `corpus`, as `options` says.
    pub fn extend_with(
        &self,
        corpus: &Corpus,
        options: &ExtendOptions<'_>,
        progress: &Progress,
    ) -> Result<(Self, Extension)> {
        let (kind, old_text) = (Kind::of(self)?, options.old.or(options.keep));
        if options.replace && old_text.is_none() {
            fail!(Config, "--replace must know which tokens the old text needs; give some with --keep");
        }
        let mended =
            if options.mend_split { mend::mended(self, corpus, options.keep, progress)? } else { None };
        let base = mended.as_ref().unwrap_or(self);
        let words = base.count_words(corpus, progress)?;
        let kept =
            options.keep.map(|keep| base.distinct_words(keep, progress)).transpose()?.unwrap_or_default();

        let learner = Learner { base, kind, words: &words, count: options.count, progress };
        let (mut extended, mut tokens) = learner.learn_keeping(&kept)?;
        if tokens.len() < options.count {
            let (found, count) = (tokens.len(), options.count);
            progress.warn(format!("the text gives only {found} new tokens of the {count} asked for"));
        }
        if options.replace {
            let mut needed = kept;
            for text in [Some(corpus), options.old].into_iter().flatten() {
                needed.extend(base.distinct_words(text, progress)?);
            }
            extended = replace::reuse_ids(&extended, kind, &mut tokens, &needed)?;
        }
        let measure = |text: &Corpus| TextChange::measure(text, self, &extended, progress);
        let extension =
            Extension { tokens, new_text: measure(corpus)?, old_text: old_text.map(measure).transpose()? };
        Ok((extended, extension))
    }

    fn for_each_word(&self, corpus: &Corpus, progress: &Progress, mut visit: impl FnMut(&str)) -> Result<()> {
        corpus.for_each_text(progress, |_, _, text| {
            for segment in self.segments(text, Recognise::All).filter(|segment| segment.reserved.is_none()) {
                self.visit_words(&text[segment.span], &mut |word| {
                    if let Word::Spelled(word) = word {
                        visit(word);
                    }
                })?;
            }
            Ok(())
        })
    }

    fn count_words(&self, corpus: &Corpus, progress: &Progress) -> Result<Words> {
        let mut counts = WordCounts::default();
        self.for_each_word(corpus, progress, |word| counts.add(word, 1))?;
        Ok(counts.finish(progress))
    }

    /// Every word, since a guarantee cannot rest on a sample.
    fn distinct_words(&self, corpus: &Corpus, progress: &Progress) -> Result<FxHashSet<String>> {
        let mut words = FxHashSet::default();
        self.for_each_word(corpus, progress, |word| {
            if !words.contains(word) {
                words.insert(word.to_owned());
            }
        })?;
        Ok(words)
    }
}

impl Learner<'_> {
    /// Learns tokens that leave the `kept` words as they are. What is sure to change one is barred at once. A
    /// token that turns out to change one all the same is barred too, and learning starts again.
    fn learn_keeping(&self, kept: &FxHashSet<String>) -> Result<(Tokenizer, Vec<NewToken>)> {
        let (model, mut barred) = (WordModel::new(self.base, self.kind)?, Barred::default());
        let before: Vec<Vec<u32>> = kept.iter().map(|word| model.encode(word)).collect();
        for (word, ids) in kept.iter().zip(&before) {
            barred.add_word(word, ids, self.base, self.kind);
            // Other text in the old language will have the same words in lower case.
            let lower = word.to_ascii_lowercase();
            if lower != *word {
                barred.add_word(&lower, &model.encode(&lower), self.base, self.kind);
            }
        }
        loop {
            let (extended, tokens) = self.learn(&barred)?;
            let (model, mut is_kept, mut has_barred) = (WordModel::new(&extended, self.kind)?, true, false);
            for (word, before) in kept.iter().zip(&before) {
                let after = model.encode(word);
                is_kept &= after == *before;
                for &id in after.iter().filter(|&&id| id as usize >= self.base.vocab_size()) {
                    has_barred |= barred.tokens.insert(extended.0.tokens[id].to_owned());
                }
            }
            drop(model);
            match (is_kept, has_barred) {
                (true, _) => return Ok((extended, tokens)),
                (false, true) => {}
                (false, false) => {
                    fail!(Invalid, "no new tokens were found that keep that text; use --old for it")
                }
            }
        }
    }
}
