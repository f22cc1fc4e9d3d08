//! The text of a run, and the extension of a vocabulary without a gate. The target and the source then share all
//! tokens, so a new token is allowed only if it leaves the source's words alone.

use std::ops::Range;

use kintok_base::error::{Result, fail};
use kintok_base::progress::Progress;
use kintok_base::text::word_spans;
use kintok_corpus::Corpus;
use kintok_vocab::{ExtendOptions, ExtendTexts, NewToken, Tokenizer};
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::AdaptTexts;
use super::counts::{AlignmentCounts, WordReader};
use super::data::ParallelData;
use super::gating::KEPT;
use super::glossary::Glossary;
use super::lexicon::{ENGLISH, SourceLexicon};
use super::model::Pretrained;
use crate::segmenter::alphabetic_words;
use crate::traits::runtime::ModelKind;

/// llama.cpp's converter recognises a tokenizer by its ids for a fixed text. These are that text's words.
const PROBE_WORDS: &str = "🚀 (normal) 😶\u{200d}🌫️ (multiple emojis concatenated) ✅ 🦙🦙 3 កាន់តែពិសេសអាច😁 ?我想在apple工作1314151天～ нещо на Български I've been 'told he's there, 'RE you sure? 'M not sure I'll make it, 'D you like some tea? We'Ve a'lL";
/// A glossary's entry counts as this many occurrences, so that it becomes a token.
const GLOSSARY_REPEATS: usize = 20;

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
    /// Source text whose ids must not change: the user's, and what the model's own settings add to an input.
    kept: Vec<String>,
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
        kintok_base::text::push_plain(word, unicode_normalization::char::is_combining_mark, &mut folded);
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
        glossary: &Glossary,
        model: &Pretrained,
    ) -> Result<Self> {
        let mut texts = Self { target: Corpus::default(), kept: Vec::new(), given, data };
        add(&mut texts.target, data.side(1).map(String::as_str))?;
        let entries = Vec::from_iter(glossary.entries.iter().map(|entry| format!(" {}", entry.target)));
        add(&mut texts.target, entries.iter().flat_map(|entry| [entry.as_str(); GLOSSARY_REPEATS]))?;
        add_documents(&mut texts.target, given.new)?;
        if texts.target.parts.iter().all(|part| part.bytes[0] == 0) {
            fail!(Config, "there is nothing new to learn from; give `pairs` or `text`");
        }

        if let Some(keep) = given.keep {
            texts.kept = keep.sample_texts(u64::MAX)?;
        }
        texts.kept.extend(model.modules.prompts.values().cloned());
        // A chat model relies on the very tokens that its template writes around the messages.
        if let Some(template) = model.tokenizer.chat_template() {
            let spelled = template.replace("\\n", "\n");
            let roles = ["system\n", "user\n", "assistant\n", "model\n", "\n\n"];
            texts.kept.extend(spelled.split(['\'', '"', '{', '}']).chain(roles).map(String::from));
        }
        Ok(texts)
    }

    /// Adds the words of the monolingual target text, in this `language`, and those of the text to keep.
    pub fn add_to_counts(
        &self,
        counts: &mut AlignmentCounts,
        language: usize,
        reader: WordReader<'_>,
        lexicon: &SourceLexicon,
    ) -> Result<()> {
        for word in self.kept.iter().flat_map(|text| reader.lower_words(text)) {
            counts.source_words.insert(word.into_owned(), KEPT);
        }
        let corpus = self.given.new;
        for index in (0..corpus.chunk_parts.len())
            .filter(|&index| !corpus.parts[corpus.chunk_parts[index]].has_pairs())
        {
            let named = corpus.parts[corpus.chunk_parts[index]].languages[0].as_ref();
            let named = self.data.languages.iter().position(|language| Some(language) == named);
            for text in corpus.chunk(index)?.texts {
                counts
                    .add_text(&text, named.unwrap_or(language), reader, |word| lexicon.rank(word).is_some());
            }
        }
        Ok(())
    }

    /// Returns the tokenizer extended without a gate, and its new tokens.
    pub fn extend_vocabulary(
        &self,
        model: &Pretrained,
        lexicon: &SourceLexicon,
        asked: &ExtendOptions,
        progress: &Progress,
    ) -> Result<(Tokenizer, Vec<NewToken>)> {
        if asked.replace && self.given.keep.or(self.given.old).is_none() && self.data.is_empty() {
            fail!(Config, "`replace` must know which tokens the source text needs; give some with `keep`");
        }
        let mut options = asked.clone();
        options.keep_split |= model.config.imposes_split();
        if options.add.is_none() {
            options.add = Some(self.useful_tokens(model.kind, progress)?);
        }

        let mut keep = Corpus::default();
        // Without the built-in English, GPT-2 would get tokens for curly quotes, which change a fifth of all lines.
        let protected = without_quoted_words(self.data).into_iter().chain(ENGLISH.lines());
        add(&mut keep, without_unknown_words(protected, model.tokenizer.tokenizer()).into_iter())?;
        add(
            &mut keep,
            self.kept.iter().map(String::as_str).chain(options.keep_split.then_some(PROBE_WORDS)),
        )?;
        let texts =
            ExtendTexts { new: &self.target, keep: Some(&keep), old: self.given.old.map(|old| old as _) };
        let (tokenizer, added) =
            model.tokenizer.tokenizer().extend_with(texts, &options, &lexicon.token_filter(), progress)?;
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
