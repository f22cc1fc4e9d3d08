//! Adding tokens to a tokenizer without moving the old ones.
//!
//! For every kind of model, new tokens are learned as merges of what the old one makes of the new text. The
//! kinds differ in how a token is written down, which `kind.rs` knows.

mod kind;
mod learn;
mod mend;
mod replace;

use kintok_base::error::{Result, fail};
use kintok_base::progress::Progress;
use kintok_base::texts::Texts;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::tokenizer::{Recognise, Tokenizer, Word};
use crate::training::{WordCounts, Words};
use kind::{Kind, WordModel};
use learn::{Barred, Extender};

/// A token that was added to a vocabulary.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NewToken {
    /// Its id.
    pub id: u32,
    /// The token as it is stored.
    pub token: String,
    /// The old ids that spell it. A model can start the new embedding from their mean.
    pub pieces: Vec<u32>,
    /// If a model was adapted: the old ids that most of its row comes from, with their shares.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub taught: Vec<(u32, f32)>,
}

/// How to add tokens.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[serde(default)]
#[non_exhaustive]
pub struct ExtendOptions {
    /// How many tokens to add
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub add: Option<usize>,
    /// Reuse the ids of tokens that none of these texts needs, so that the vocabulary does not grow
    #[cfg_attr(feature = "cli", arg(long))]
    pub replace: bool,
    /// Leave the split as it is, even where it cuts the new text's letters from their marks
    #[cfg_attr(feature = "cli", arg(long))]
    pub keep_split: bool,
}

/// The texts that tokens are added for.
#[derive(Clone, Copy)]
pub struct ExtendTexts<'a> {
    /// The text to learn them from.
    pub new: &'a dyn Texts,
    /// Old text that must be encoded as before.
    pub keep: Option<&'a dyn Texts>,
    /// Old text on which the change is measured. If unset, that is the text to keep.
    pub old: Option<&'a dyn Texts>,
}

impl Tokenizer {
    /// Learns more tokens, as far as the text gives any. All old ids stay, unless `options` has them reused.
    pub fn extend(
        &self,
        texts: ExtendTexts<'_>,
        options: &ExtendOptions,
        progress: &Progress,
    ) -> Result<(Self, Vec<NewToken>)> {
        let Some(count @ 1..) = options.add else { fail!(Config, "`add` must be at least 1") };
        let kind = Kind::of(self)?;
        let corpus = texts.new;
        let old_text = texts.old.or(texts.keep);
        if options.replace && old_text.is_none() {
            fail!(Config, "`replace` must know which tokens the old text needs; give some with `keep`");
        }
        let mended =
            if options.keep_split { None } else { mend::mended(self, corpus, texts.keep, progress)? };
        let base = mended.as_ref().unwrap_or(self);
        let words = base.count_words(corpus, progress)?;
        let kept =
            texts.keep.map(|keep| base.distinct_words(keep, progress)).transpose()?.unwrap_or_default();

        let learner = Extender { base, kind, words: &words, count, progress };
        let (mut extended, mut tokens) = learner.learn_keeping(&kept)?;

        if options.replace {
            let mut needed = kept;
            for text in [Some(corpus), texts.old].into_iter().flatten() {
                needed.extend(base.distinct_words(text, progress)?);
            }
            extended = replace::reuse_ids(&extended, kind, &mut tokens, &needed)?;
        }
        Ok((extended, tokens))
    }

    fn for_each_word(
        &self,
        corpus: &dyn Texts,
        progress: &Progress,
        mut visit: impl FnMut(&str),
    ) -> Result<()> {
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

    fn count_words(&self, corpus: &dyn Texts, progress: &Progress) -> Result<Words> {
        let mut counts = WordCounts::default();
        self.for_each_word(corpus, progress, |word| counts.add(word, 1))?;
        Ok(counts.finish(progress))
    }

    /// Every word, since a guarantee cannot rest on a sample.
    fn distinct_words(&self, corpus: &dyn Texts, progress: &Progress) -> Result<FxHashSet<String>> {
        let mut words = FxHashSet::default();
        self.for_each_word(corpus, progress, |word| {
            if !words.contains(word) {
                words.insert(word.to_owned());
            }
        })?;
        Ok(words)
    }
}

impl Extender<'_> {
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
                    fail!(Invalid, "no new tokens were found that keep that text; use `old` for it")
                }
            }
        }
    }
}
