//! Extends the vocabulary: the target text that new tokens are learned from, and the source text that they must
//! not change.

use std::ops::Range;

use kintok_base::error::{Result, fail};
use kintok_base::progress::Progress;
use kintok_base::text::word_spans;
use kintok_corpus::Corpus;
use kintok_vocab::{ExtendOptions, ExtendTexts, NewToken, Tokenizer};
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::data::ParallelData;
use super::model::Pretrained;
use super::ngrams::Folding;
use super::{AdaptOptions, AdaptTexts};
use crate::segmenter::alphabetic_words;
use crate::traits::runtime::ModelKind;

/// Model-written English in many genres. It supplements the pairs' source side, which is often of one genre.
const ENGLISH: &str = include_str!("english.txt");

/// New tokens per distinct word for an encoder, which gains from a token even for a word that was seen once.
const TOKENS_A_WORD: f64 = 0.75;
const MOST_TOKENS: usize = 32_000;
/// A language model must learn to predict each token, so it gets one for each word that occurs this often.
const SEEN_OFTEN: u32 = 3;
const MOST_PREDICTED_TOKENS: usize = 12_000;

/// A word on the source side counts as a quoted target word if the target side has it more than this many times
/// as often.
const QUOTED: u32 = 2;

pub struct VocabularyCorpus<'a> {
    pub target: Corpus,
    keep: Corpus,
    pub given: AdaptTexts<'a>,
    pub data: &'a ParallelData,
}

fn add<'a>(corpus: &mut Corpus, texts: impl Iterator<Item = &'a str>) -> Result<()> {
    corpus.add_texts(None, texts.map(|text| Result::<_>::Ok(text.to_owned())))
}

/// Adds the monolingual documents of `source`.
fn add_documents(corpus: &mut Corpus, source: &Corpus) -> Result<()> {
    for index in
        (0..source.chunk_parts.len()).filter(|&index| !source.parts[source.chunk_parts[index]].has_pairs())
    {
        add(corpus, source.chunk(index)?.texts.iter().map(String::as_str))?;
    }
    Ok(())
}

/// Adds the parts of `line` that lie between the `dropped` spans.
fn keep_around<'t>(line: &'t str, dropped: impl Iterator<Item = Range<usize>>, kept: &mut Vec<&'t str>) {
    let mut start = 0;
    for span in dropped {
        kept.push(line[start..span.start].trim_end());
        start = span.end;
    }
    kept.push(&line[start..]);
}

/// The pairs' source side without its quoted target words. Protecting those would deny the commonest target words
/// their tokens.
fn without_quoted_words(data: &ParallelData) -> Vec<&str> {
    let mut folded = String::new();
    let mut key = |word: &str| {
        folded.clear();
        Folding::ALL.push(word, &mut folded);
        xxh3_64(folded.as_bytes())
    };
    let mut counts: FxHashMap<u64, [u32; 2]> = FxHashMap::default();
    for side in 0..2 {
        for text in data.side(side) {
            for word in alphabetic_words(text) {
                counts.entry(key(&text[word])).or_default()[side] += 1;
            }
        }
    }

    let mut kept = Vec::new();
    for text in data.side(0) {
        let quoted = alphabetic_words(text).into_iter().filter(|word| {
            let [source, target] = counts[&key(&text[word.clone()])];
            target > QUOTED * source
        });
        keep_around(text, quoted, &mut kept);
    }
    kept
}

/// The parts of `lines` without the words that the tokenizer maps to `[UNK]`. They have no meaning to protect,
/// and keeping a name such as Ọbásanjọ́ unknown would deny its letters to the whole language.
fn without_unknown_words<'t>(lines: impl Iterator<Item = &'t str>, tokenizer: &Tokenizer) -> Vec<&'t str> {
    let Some(unknown) = tokenizer.unk_id() else { return lines.collect() };
    let mut is_unknown = FxHashMap::default();
    let mut kept = Vec::new();
    for line in lines {
        let unknown_words = word_spans(line).filter(|span| {
            let word = &line[span.clone()];
            *is_unknown
                .entry(word)
                .or_insert_with(|| tokenizer.encode_ordinary(word).is_ok_and(|ids| ids.contains(&unknown)))
        });
        keep_around(line, unknown_words, &mut kept);
    }
    kept
}

impl<'a> VocabularyCorpus<'a> {
    pub fn gather(
        given: AdaptTexts<'a>,
        data: &'a ParallelData,
        model: &Pretrained,
        options: &AdaptOptions,
    ) -> Result<Self> {
        let mut texts = Self { target: Corpus::default(), keep: Corpus::default(), given, data };
        add(&mut texts.target, data.side(1).map(String::as_str))?;
        add_documents(&mut texts.target, given.new)?;
        if texts.target.parts.iter().all(|part| part.bytes[0] == 0) {
            fail!(Config, "there is nothing to learn from; give `pairs` or `text`");
        }
        if options.tokens.replace && given.keep.or(given.old).is_none() && data.is_empty() {
            fail!(Config, "`replace` must know which tokens the source text needs; give some with `keep`");
        }

        let source_side = without_quoted_words(data);
        // Without this, GPT-2 would get new tokens for curly quotes, which change a fifth of all English lines.
        let built_in = if given.keep.is_none() { ENGLISH } else { "" }.lines();
        let protected = source_side.into_iter().chain(built_in);
        add(&mut texts.keep, without_unknown_words(protected, model.tokenizer.tokenizer()).into_iter())?;
        if let Some(keep) = given.keep {
            add_documents(&mut texts.keep, keep)?;
        }
        // A chat model relies on the very tokens that its template writes around the messages.
        if let Some(template) = model.tokenizer.chat_template() {
            let spelled = template.replace("\\n", "\n");
            let roles = ["system\n", "user\n", "assistant\n", "model\n", "\n\n"];
            add(&mut texts.keep, spelled.split(['\'', '"', '{', '}']).chain(roles))?;
        }
        Ok(texts)
    }

    /// Returns the extended tokenizer and its new tokens.
    pub fn extend_vocabulary(
        &self,
        model: &Pretrained,
        asked: &ExtendOptions,
        progress: &Progress,
    ) -> Result<(Tokenizer, Vec<NewToken>)> {
        let mut options = asked.clone();
        options.keep_split |= model.config.imposes_split();
        if options.add.is_none() {
            options.add = Some(self.useful_tokens(model.kind, progress)?);
        }
        let texts = ExtendTexts {
            new: &self.target,
            keep: Some(&self.keep),
            old: self.given.old.map(|old| old as _),
        };
        let (tokenizer, added) = model.tokenizer.tokenizer().extend(texts, &options, progress)?;
        if added.len() < asked.add.unwrap_or(1) {
            match asked.add {
                Some(wanted) => fail!(
                    Invalid,
                    "the text gives only {} new tokens of {wanted}; give more text, or leave out `add`",
                    added.len()
                ),
                None => fail!(
                    Invalid,
                    "the model has a token for every word of the text; give text in a new language"
                ),
            }
        }
        Ok((tokenizer, added))
    }

    fn useful_tokens(&self, kind: ModelKind, progress: &Progress) -> Result<usize> {
        let mut counts: FxHashMap<u64, u32> = FxHashMap::default();
        (&self.target as &dyn kintok_base::texts::Texts).for_each_text(progress, |_, _, text| {
            // Stop counting once there are enough distinct words for the largest vocabulary.
            for word in alphabetic_words(text).into_iter().take(if counts.len() < 32 * MOST_TOKENS {
                usize::MAX
            } else {
                0
            }) {
                *counts.entry(xxh3_64(text[word].as_bytes())).or_default() += 1;
            }
            Ok(())
        })?;
        let tokens = if kind.is_language_model() {
            counts.values().filter(|&&count| count >= SEEN_OFTEN).count().min(MOST_PREDICTED_TOKENS)
        } else {
            ((counts.len() as f64 * TOKENS_A_WORD) as usize).min(MOST_TOKENS)
        };
        Ok(tokens.max(1))
    }

    /// Documents in the source language, and what the report calls them.
    pub fn source_sample(&self, bytes: u64) -> Result<(&'static str, Vec<String>)> {
        if let Some(corpus) = self.given.old.or(self.given.keep) {
            return Ok(("source text", sample(corpus, bytes)?));
        }
        let from_pairs = self.data.training.iter().flat_map(|block| &block.pairs).map(|pair| pair[0].clone());
        let name = if self.data.training.is_empty() { "built-in English" } else { "source text" };
        Ok((name, ENGLISH.lines().map(String::from).chain(from_pairs).collect()))
    }
}

/// Documents of about so many `bytes` in all.
pub fn sample(corpus: &Corpus, bytes: u64) -> Result<Vec<String>> {
    let drawn = corpus.sample_texts(bytes)?;
    // If there are only a few huge documents, the sample can miss them all.
    if drawn.is_empty() { corpus.sample_texts(u64::MAX) } else { Ok(drawn) }
}
