//! The pairs that a model learns from, each with the model's own language first.

use std::ops::Range;

use kintok_base::error::{Error, Result};
use kintok_base::progress::Progress;
use kintok_base::random::Random;
use kintok_base::text::{composed, has_text, is_accent, is_unspaced, trimmed};
use kintok_corpus::{Corpus, PairList, Source};
use kintok_vocab::Tokenizer;
use rustc_hash::FxHashSet;
use unicode_normalization::UnicodeNormalization;
use xxhash_rust::xxh3::xxh3_64;

use super::letters::letter_runs;
use crate::linking::{MAX_LINKED_TOKENS, check_pairs};

/// Pairs past this many bytes are sampled. Rows hardly change any more by then.
const MOST_BYTES: f64 = (64 << 20) as f64;
const HELD_BACK_SHARE: f64 = 0.05;
const MOST_HELD_BACK: f64 = 500.0;
const PAIRS_A_LESSON: usize = 256;

/// A model knows a language if so much of its long words' text is in words that are one token.
const LEAST_FAMILIARITY: f64 = 0.25;
/// A model has nearly every shorter string of its own script as a token.
const LONG_WORD: usize = 4;
const TEXTS_CHECKED: usize = 300;

/// Consecutive pairs of one source, in one new language.
pub struct Lesson {
    pub part: usize,
    /// Indices into [`Lessons::languages`].
    pub languages: [usize; 2],
    pub pairs: Vec<[String; 2]>,
    /// Whether these are other lessons' pairs, with their accents typed the other way.
    pub is_retyped: bool,
}

#[derive(Default)]
pub struct Lessons {
    pub languages: Vec<String>,
    pub learned: Vec<Lesson>,
    /// Neither the vocabulary nor the aligner sees these, so that they can show how well the rows work.
    pub held_back: Vec<Lesson>,
    /// Each word list, with its entries as pairs.
    pub dictionaries: Vec<Lesson>,
}

/// How well `tokenizer` knows the language of `texts`, from 0 to 1.
fn familiarity<'a>(tokenizer: &Tokenizer, texts: impl ExactSizeIterator<Item = &'a String>) -> Result<f64> {
    let mut known = 0.0;
    let mut all = 0.0;
    let stride = texts.len().div_ceil(TEXTS_CHECKED).max(1);
    for text in texts.step_by(stride) {
        let tokens =
            tokenizer.units(text)?.into_iter().filter(|token| tokenizer.unit_text(token.id).is_some());
        let whole: FxHashSet<Range<usize>> = tokens.map(|token| trimmed(text, &token.span)).collect();
        for word in letter_runs(text) {
            let letters = text[word.clone()].chars().count();
            if text[word.clone()].contains(is_unspaced) {
                // Without spaces, all that shows is whether the model has tokens in this script.
                known += 0.5
                    * whole
                        .iter()
                        .filter(|span| word.contains(&span.start))
                        .map(|span| text[span.clone()].chars().count())
                        .sum::<usize>() as f64;
                all += letters as f64;
            } else if letters >= LONG_WORD {
                known += if whole.contains(&word) { letters as f64 } else { 0.0 };
                all += letters as f64;
            }
        }
    }
    Ok(known / f64::max(all, 1.0))
}

/// Which of the `columns` of `texts` is in the model's language, and how familiar that is.
fn most_familiar(tokenizer: &Tokenizer, texts: &[String], columns: usize) -> Result<(usize, f64)> {
    let mut best = (0, -1.0);
    for column in 0..columns {
        let own = familiarity(tokenizer, texts.iter().skip(column).step_by(columns))?;
        if own > best.1 {
            best = (column, own);
        }
    }
    Ok(best)
}

/// `text` with its accents in the other normal form, if it has any.
fn retyped(text: &str) -> Option<String> {
    let (joined, apart) = (composed(text), text.nfd().collect::<String>());
    let has_accents = apart.contains(is_accent) && joined != apart;
    has_accents.then(|| if text == apart { joined } else { apart })
}

impl Lessons {
    pub fn read(
        corpus: &Corpus,
        dictionaries: &[Source],
        tokenizer: &Tokenizer,
        progress: &Progress,
    ) -> Result<Self> {
        check_pairs(corpus, &Progress::default())?;
        let mut lessons = Self::default();
        let bytes: u64 =
            corpus.parts.iter().filter(|part| part.has_pairs()).flat_map(|part| &part.bytes).sum();
        let taken = (MOST_BYTES / bytes as f64).min(1.0);
        if taken < 1.0 {
            progress.note(format!("learning from {:.0}% of the pairs, drawn at random", 100.0 * taken));
        }
        let held_back = taken * HELD_BACK_SHARE.min(MOST_HELD_BACK / (taken * corpus.rows() as f64));

        for (number, part) in corpus.parts.iter().enumerate().filter(|(_, part)| part.rows > 0) {
            let (known, familiarity) =
                most_familiar(tokenizer, &corpus.spread_texts(number, 8)?, part.languages.len())?;
            if familiarity < LEAST_FAMILIARITY {
                let sign =
                    format!("at most {:.0}% of a side's long words are tokens of it", 100.0 * familiarity);
                return Err(Error::in_file(
                    &part.name,
                    format!(
                        "no side is in a language of the model: {sign}; give pairs with its own language"
                    ),
                ));
            }
            for column in (0..part.languages.len()).filter(|&column| column != known) {
                let names =
                    [(known, "und-old".to_owned()), (column, format!("und-{}.{}", number + 1, column + 1))];
                let languages = names.map(|(column, unnamed)| {
                    lessons.language(part.languages[column].clone().unwrap_or(unnamed))
                });
                let [mut learned, mut tested] = [Vec::new(), Vec::new()];
                for index in
                    corpus.pair_chunks().into_iter().filter(|&index| corpus.chunk_parts[index] == number)
                {
                    for row in corpus.chunk(index)?.texts.chunks(part.languages.len()) {
                        let pair = [row[known].clone(), row[column].clone()];
                        if !pair.iter().all(|text| has_text(text) && text.len() <= MAX_LINKED_TOKENS) {
                            continue;
                        }
                        // The text decides, so that no copy of a pair that is held back is learned from.
                        match Random::new(xxh3_64(pair[0].as_bytes())).unit() {
                            draw if draw < held_back => tested.push(pair),
                            draw if draw < taken => learned.push(pair),
                            _ => {}
                        }
                    }
                }
                for (list, pairs) in [(&mut lessons.learned, learned), (&mut lessons.held_back, tested)] {
                    list.extend(pairs.chunks(PAIRS_A_LESSON).map(|pairs| Lesson {
                        part: number,
                        languages,
                        pairs: pairs.to_vec(),
                        is_retyped: false,
                    }));
                }
            }
        }
        for source in dictionaries {
            lessons.add_dictionary(PairList::read(source, progress)?, tokenizer)?;
        }
        Ok(lessons)
    }

    /// An accent is typed as a part of its letter or after it, and a language's writers do both. Where `tokenizer`
    /// tells the two apart, the pairs are learned both ways, or text typed the other way would miss its tokens.
    pub fn add_retyped(&mut self, tokenizer: &Tokenizer) -> Result<()> {
        let [joined, apart] = [tokenizer.encode_ordinary("é")?, tokenizer.encode_ordinary("e\u{301}")?];
        if joined == apart && joined.last().copied() != tokenizer.unk_id() {
            return Ok(());
        }
        for lessons in [&mut self.learned, &mut self.dictionaries] {
            let retyped = lessons.iter().map(|lesson| {
                let pairs = lesson.pairs.iter().filter_map(|[old, new]| Some([old.clone(), retyped(new)?]));
                Lesson { pairs: pairs.collect(), is_retyped: true, ..*lesson }
            });
            let retyped = Vec::from_iter(retyped.filter(|lesson| !lesson.pairs.is_empty()));
            lessons.extend(retyped);
        }
        Ok(())
    }

    /// How many pairs and entries the user gave.
    pub fn pairs(&self) -> usize {
        let all = self.learned.iter().chain(&self.held_back).chain(&self.dictionaries);
        all.filter(|lesson| !lesson.is_retyped).map(|lesson| lesson.pairs.len()).sum()
    }

    fn language(&mut self, name: String) -> usize {
        if !self.languages.contains(&name) {
            self.languages.push(name.clone());
        }
        self.languages.iter().position(|own| *own == name).unwrap_or_default()
    }

    fn add_dictionary(&mut self, list: PairList, tokenizer: &Tokenizer) -> Result<()> {
        // With a space, each word is as it stands in a sentence.
        let words = Vec::from_iter(
            list.entries.iter().flat_map(|entry| &entry.words).map(|word| format!(" {}", word.trim())),
        );
        let (known, familiarity) = most_familiar(tokenizer, &words, 2)?;
        // A list has many more rare words than running text.
        if familiarity < LEAST_FAMILIARITY / 4.0 && words.len() > TEXTS_CHECKED {
            return Err(Error::in_file(
                &list.name,
                "no side is in a language of the model; give a list with its own language",
            ));
        }
        let languages = match (list.languages, self.learned.first()) {
            (Some(names), _) => [known, 1 - known].map(|side| self.language(names[side].clone())),
            (None, Some(first)) => first.languages,
            (None, None) => ["und-old", "und-new"].map(|name| self.language(name.into())),
        };
        let pairs = words.chunks(2).map(|entry| [entry[known].clone(), entry[1 - known].clone()]).collect();
        self.dictionaries.push(Lesson { part: 0, languages, pairs, is_retyped: false });
        Ok(())
    }

    /// One side of all that is learned from.
    pub fn side(&self, side: usize) -> impl Iterator<Item = &String> {
        self.learned
            .iter()
            .chain(&self.dictionaries)
            .flat_map(|lesson| &lesson.pairs)
            .map(move |pair| &pair[side])
    }

    pub fn is_empty(&self) -> bool {
        self.side(0).next().is_none()
    }
}
