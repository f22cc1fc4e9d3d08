//! The text that new tokens are learned from, and the text that they must leave alone.

use std::ops::Range;

use kintok_base::error::{Result, fail};
use kintok_base::progress::Progress;
use kintok_base::text::word_spans;
use kintok_corpus::Corpus;
use kintok_vocab::{ExtendOptions, ExtendTexts, NewToken, Tokenizer};
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::lessons::Lessons;
use super::letters::{Folding, letter_runs};
use super::model::{Kind, Model};
use super::{AdaptOptions, AdaptTexts};

/// Model-written English of many kinds. Pairs are often all of one kind, and without pairs it is all there is.
const ENGLISH: &str = include_str!("english.txt");

/// A model that only reads gains from a token even for a word that was seen once: its row is then that word's.
const TOKENS_A_WORD: f64 = 0.75;
const MOST_TOKENS: usize = 32_000;
/// One that predicts tokens must learn when each comes, so it gets one for each word that was seen this often.
const SEEN_OFTEN: u32 = 3;
const MOST_PREDICTED_TOKENS: usize = 12_000;

/// A word of the old side that the new side has more than this many times as often is the new language's.
const QUOTED: u32 = 2;

pub struct Texts<'a> {
    pub new: Corpus,
    keep: Corpus,
    pub given: AdaptTexts<'a>,
    pub lessons: &'a Lessons,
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

/// Adds the stretches of `line` that lie between the `dropped` spans.
fn keep_around<'t>(line: &'t str, dropped: impl Iterator<Item = Range<usize>>, kept: &mut Vec<&'t str>) {
    let mut start = 0;
    for span in dropped {
        kept.push(line[start..span.start].trim_end());
        start = span.end;
    }
    kept.push(&line[start..]);
}

/// The pairs' old side, less the words that it only quotes from the new language. To keep those as they are would
/// deny the commonest new words their tokens.
fn without_quoted_words(lessons: &Lessons) -> Vec<&str> {
    let mut folded = String::new();
    let mut key = |word: &str| {
        folded.clear();
        Folding::ALL.push(word, &mut folded);
        xxh3_64(folded.as_bytes())
    };
    let mut counts: FxHashMap<u64, [u32; 2]> = FxHashMap::default();
    for side in 0..2 {
        for text in lessons.side(side) {
            for word in letter_runs(text) {
                counts.entry(key(&text[word])).or_default()[side] += 1;
            }
        }
    }

    let mut kept = Vec::new();
    for text in lessons.side(0) {
        let quoted = letter_runs(text).filter(|word| {
            let [old, new] = counts[&key(&text[word.clone()])];
            new > QUOTED * old
        });
        keep_around(text, quoted, &mut kept);
    }
    kept
}

/// The stretches of `lines` between the words that the tokenizer cannot spell. Those have no meaning to protect, and
/// to keep a name such as Ọbásanjọ́ unknown would deny its letters to the whole language.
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

impl<'a> Texts<'a> {
    pub fn gather(
        given: AdaptTexts<'a>,
        lessons: &'a Lessons,
        model: &Model,
        options: &AdaptOptions,
    ) -> Result<Self> {
        let mut texts = Self { new: Corpus::default(), keep: Corpus::default(), given, lessons };
        add(&mut texts.new, lessons.side(1).map(String::as_str))?;
        add_documents(&mut texts.new, given.new)?;
        if texts.new.parts.iter().all(|part| part.bytes[0] == 0) {
            fail!(Config, "there is nothing to learn from; give `pairs` or `text`");
        }
        if options.tokens.replace && given.keep.or(given.old).is_none() && lessons.is_empty() {
            fail!(Config, "`replace` must know which tokens the old text needs; give some with `keep`");
        }

        let old_side = without_quoted_words(lessons);
        // GPT-2 would otherwise get new tokens for curly quotes, and read a fifth of all English lines differently.
        let built_in = ENGLISH.lines().filter(|_| given.keep.is_none());
        let protected = old_side.into_iter().chain(built_in);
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

    /// The old tokenizer with the new tokens.
    pub fn extend(
        &self,
        model: &Model,
        asked: &ExtendOptions,
        progress: &Progress,
    ) -> Result<(Tokenizer, Vec<NewToken>)> {
        let mut options = asked.clone();
        options.keep_split |= model.config.imposes_split();
        if options.add.is_none() {
            options.add = Some(self.useful_tokens(model.kind, progress)?);
        }
        let texts =
            ExtendTexts { new: &self.new, keep: Some(&self.keep), old: self.given.old.map(|old| old as _) };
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

    fn useful_tokens(&self, kind: Kind, progress: &Progress) -> Result<usize> {
        let mut counts: FxHashMap<u64, u32> = FxHashMap::default();
        (&self.new as &dyn kintok_base::texts::Texts).for_each_text(progress, |_, _, text| {
            // So many distinct words are enough for the most tokens that are ever added.
            for word in letter_runs(text).take(if counts.len() < 32 * MOST_TOKENS { usize::MAX } else { 0 }) {
                *counts.entry(xxh3_64(text[word].as_bytes())).or_default() += 1;
            }
            Ok(())
        })?;
        let tokens = if kind.predicts_tokens() {
            counts.values().filter(|&&count| count >= SEEN_OFTEN).count().min(MOST_PREDICTED_TOKENS)
        } else {
            ((counts.len() as f64 * TOKENS_A_WORD) as usize).min(MOST_TOKENS)
        };
        Ok(tokens.max(1))
    }

    /// Documents in the model's own language, and what to call them.
    pub fn old_sample(&self, bytes: u64) -> Result<(&'static str, Vec<String>)> {
        if let Some(corpus) = self.given.old.or(self.given.keep) {
            return Ok(("old text", sample(corpus, bytes)?));
        }
        let own = self.lessons.learned.iter().flat_map(|lesson| &lesson.pairs).map(|pair| pair[0].clone());
        let name = if self.lessons.learned.is_empty() { "built-in English" } else { "old text" };
        Ok((name, ENGLISH.lines().map(String::from).chain(own).collect()))
    }
}

/// Documents of about so many `bytes` in all.
pub fn sample(corpus: &Corpus, bytes: u64) -> Result<Vec<String>> {
    let drawn = corpus.sample_texts(bytes)?;
    // Of a few huge documents, a sample can miss all.
    if drawn.is_empty() { corpus.sample_texts(u64::MAX) } else { Ok(drawn) }
}
