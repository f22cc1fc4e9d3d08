//! Vocabulary extension: adds tokens to a tokenizer without changing the ids of the old ones.
//!
//! For every kind of model, new tokens are learned as BPE merges over the old tokenizer's output for the new
//! text. `kind.rs` knows how each kind of model stores a token.

mod gated;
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
use crate::training::{CountedWords, WordCounts};
use kind::{ModelType, WordModel};
use learn::{Barred, Extender};

pub use gated::{TargetPiece, TargetVocabulary};

/// A token that was added to a vocabulary.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NewToken {
    /// The token's id.
    pub id: u32,
    /// The token as it is stored.
    pub token: String,
    /// The ids of the old tokens that spell it. Their mean is a simple initial embedding for it.
    pub pieces: Vec<u32>,
    /// After `adapt`: the source tokens that contribute most to its embedding, each with its weight.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub taught: Vec<(u32, f32)>,
    /// After `adapt`: from 0 to 1, how well the data determine its meaning.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub confidence: Option<f32>,
}

impl NewToken {
    /// A token without an initialised embedding.
    pub fn new(id: u32, token: String, pieces: Vec<u32>) -> Self {
        Self { id, token, pieces, taught: Vec::new(), confidence: None }
    }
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
    /// Leave the pre-tokenizer unchanged, for runtimes such as llama.cpp that do not read it from tokenizer.json
    #[cfg_attr(feature = "cli", arg(long))]
    pub keep_split: bool,
}

/// The texts that tokens are added for.
#[derive(Clone, Copy)]
pub struct ExtendTexts<'a> {
    /// The text that the new tokens are learned from.
    pub new: &'a dyn Texts,
    /// Text whose token ids must not change.
    pub keep: Option<&'a dyn Texts>,
    /// Text in the original language, on which the change is measured. It defaults to `keep`.
    pub old: Option<&'a dyn Texts>,
}

/// Decides from its text whether a token may be added. A token that starts a word has its space.
pub type TokenFilter<'a> = &'a (dyn Fn(&[u8]) -> bool + Sync);

impl Tokenizer {
    /// Learns up to `options.add` more tokens. All old ids keep their meaning, unless `options.replace` is set.
    pub fn extend(
        &self,
        texts: ExtendTexts<'_>,
        options: &ExtendOptions,
        progress: &Progress,
    ) -> Result<(Self, Vec<NewToken>)> {
        self.extend_with(texts, options, &|_| true, progress)
    }

    /// Like [`extend`](Self::extend), but joins two tokens only if the result `is_allowed`.
    pub fn extend_with(
        &self,
        texts: ExtendTexts<'_>,
        options: &ExtendOptions,
        is_allowed: TokenFilter<'_>,
        progress: &Progress,
    ) -> Result<(Self, Vec<NewToken>)> {
        let Some(count @ 1..) = options.add else { fail!(Config, "`add` must be at least 1") };
        let kind = ModelType::of(self)?;
        let corpus = texts.new;
        let old_text = texts.old.or(texts.keep);
        if options.replace && old_text.is_none() {
            fail!(Config, "`replace` must know which tokens the source text needs; give some with `keep`");
        }
        let mended =
            if options.keep_split { None } else { mend::mended(self, corpus, texts.keep, progress)? };
        let base = mended.as_ref().unwrap_or(self);
        let words = base.count_words(corpus, progress)?;
        let kept =
            texts.keep.map(|keep| base.distinct_words(keep, progress)).transpose()?.unwrap_or_default();

        let may_join = |left: &str, right: &str| {
            is_allowed(&[left, right].map(|token| base.0.model.spell(token)).concat())
        };
        let learner = Extender { base, kind, words: &words, count, may_join: &may_join, progress };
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

    fn count_words(&self, corpus: &dyn Texts, progress: &Progress) -> Result<CountedWords> {
        let mut counts = WordCounts::default();
        self.for_each_word(corpus, progress, |word| counts.add(word, 1))?;
        Ok(counts.finish(progress))
    }

    /// All distinct pre-tokens of `corpus`. They are not sampled, since the guarantee must hold for every one.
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
    /// Learns tokens that leave the encoding of the `kept` words unchanged. Tokens that would certainly change
    /// one are barred beforehand. If another turns out to change one, it is barred too and learning restarts.
    fn learn_keeping(&self, kept: &FxHashSet<String>) -> Result<(Tokenizer, Vec<NewToken>)> {
        let (model, mut barred) = (WordModel::new(self.base, self.kind)?, Barred::default());
        let before: Vec<Vec<u32>> = kept.iter().map(|word| model.encode(word)).collect();
        for (word, ids) in kept.iter().zip(&before) {
            barred.add_word(word, ids, self.base, self.kind);
            // Protect the lower-case form too, since other text in the source language will have it.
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
