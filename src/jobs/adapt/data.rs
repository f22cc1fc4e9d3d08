//! The parallel data: sentence pairs and dictionary entries, each with the source language first.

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

use crate::linking::{MAX_LINKED_TOKENS, check_pairs};
use crate::segmenter::alphabetic_words;

/// A larger corpus is sampled down to this many bytes, beyond which the embeddings hardly change.
const MOST_BYTES: f64 = (64 << 20) as f64;
const HELD_OUT_SHARE: f64 = 0.05;
const MOST_HELD_OUT: f64 = 500.0;
const PAIRS_PER_BLOCK: usize = 256;

/// The model is taken to know a language if this share of its long words' letters is in single-token words.
const LEAST_FAMILIARITY: f64 = 0.25;
/// Shorter words are not counted, since a vocabulary has nearly every short string of its own script.
const LONG_WORD: usize = 4;
const TEXTS_CHECKED: usize = 300;

/// Consecutive pairs of one source and one target language.
pub struct PairBlock {
    pub part: usize,
    /// Indices into [`ParallelData::languages`].
    pub languages: [usize; 2],
    pub pairs: Vec<[String; 2]>,
    /// Whether these are copies of other pairs, with their accents in the other Unicode normal form.
    pub is_retyped: bool,
}

#[derive(Default)]
pub struct ParallelData {
    pub languages: Vec<String>,
    pub training: Vec<PairBlock>,
    /// Pairs for evaluation, which neither the vocabulary nor the aligner is trained on.
    pub held_out: Vec<PairBlock>,
    /// Each word list, with its entries as pairs.
    pub dictionaries: Vec<PairBlock>,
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
        for word in alphabetic_words(text) {
            let letters = text[word.clone()].chars().count();
            if text[word.clone()].contains(is_unspaced) {
                // In a script without spaces, only the presence of tokens in that script can be measured.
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
        let score = familiarity(tokenizer, texts.iter().skip(column).step_by(columns))?;
        if score > best.1 {
            best = (column, score);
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

impl ParallelData {
    pub fn read(
        corpus: &Corpus,
        dictionaries: &[Source],
        tokenizer: &Tokenizer,
        progress: &Progress,
    ) -> Result<Self> {
        check_pairs(corpus, &Progress::default())?;
        let mut data = Self::default();
        let bytes: u64 =
            corpus.parts.iter().filter(|part| part.has_pairs()).flat_map(|part| &part.bytes).sum();
        let taken = (MOST_BYTES / bytes as f64).min(1.0);
        if taken < 1.0 {
            progress.note(format!("learning from {:.0}% of the pairs, drawn at random", 100.0 * taken));
        }
        let held_out = taken * HELD_OUT_SHARE.min(MOST_HELD_OUT / (taken * corpus.rows() as f64));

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
                    data.language(part.languages[column].clone().unwrap_or(unnamed))
                });
                let [mut training, mut tested] = [Vec::new(), Vec::new()];
                for index in
                    corpus.pair_chunks().into_iter().filter(|&index| corpus.chunk_parts[index] == number)
                {
                    for row in corpus.chunk(index)?.texts.chunks(part.languages.len()) {
                        let pair = [row[known].clone(), row[column].clone()];
                        if !pair.iter().all(|text| has_text(text) && text.len() <= MAX_LINKED_TOKENS) {
                            continue;
                        }
                        // The split is a hash of the source text, so that no copy of a held-out pair is trained
                        // on.
                        match Random::new(xxh3_64(pair[0].as_bytes())).unit() {
                            draw if draw < held_out => tested.push(pair),
                            draw if draw < taken => training.push(pair),
                            _ => {}
                        }
                    }
                }
                for (list, pairs) in [(&mut data.training, training), (&mut data.held_out, tested)] {
                    list.extend(pairs.chunks(PAIRS_PER_BLOCK).map(|pairs| PairBlock {
                        part: number,
                        languages,
                        pairs: pairs.to_vec(),
                        is_retyped: false,
                    }));
                }
            }
        }
        for source in dictionaries {
            data.add_dictionary(PairList::read(source, progress)?, tokenizer)?;
        }
        Ok(data)
    }

    /// Adds a copy of each pair in the other normal form, if `tokenizer` distinguishes NFC from NFD. A language's
    /// writers use both, and text in the other form would otherwise miss its tokens.
    pub fn add_retyped(&mut self, tokenizer: &Tokenizer) -> Result<()> {
        let [joined, apart] = [tokenizer.encode_ordinary("é")?, tokenizer.encode_ordinary("e\u{301}")?];
        if joined == apart && joined.last().copied() != tokenizer.unk_id() {
            return Ok(());
        }
        for data in [&mut self.training, &mut self.dictionaries] {
            let retyped = data.iter().map(|block| {
                let pairs = block
                    .pairs
                    .iter()
                    .filter_map(|[source, target]| Some([source.clone(), retyped(target)?]));
                PairBlock { pairs: pairs.collect(), is_retyped: true, ..*block }
            });
            let retyped = Vec::from_iter(retyped.filter(|block| !block.pairs.is_empty()));
            data.extend(retyped);
        }
        Ok(())
    }

    /// How many pairs and entries the user gave.
    pub fn pairs(&self) -> usize {
        let all = self.training.iter().chain(&self.held_out).chain(&self.dictionaries);
        all.filter(|block| !block.is_retyped).map(|block| block.pairs.len()).sum()
    }

    fn language(&mut self, name: String) -> usize {
        if !self.languages.contains(&name) {
            self.languages.push(name.clone());
        }
        self.languages.iter().position(|known| *known == name).unwrap_or_default()
    }

    fn add_dictionary(&mut self, list: PairList, tokenizer: &Tokenizer) -> Result<()> {
        // The leading space makes each word tokenize as it would inside a sentence.
        let words = Vec::from_iter(
            list.entries.iter().flat_map(|entry| &entry.words).map(|word| format!(" {}", word.trim())),
        );
        let (known, familiarity) = most_familiar(tokenizer, &words, 2)?;
        // The threshold is lower here, since a word list has many more rare words than running text.
        if familiarity < LEAST_FAMILIARITY / 4.0 && words.len() > TEXTS_CHECKED {
            return Err(Error::in_file(
                &list.name,
                "no side is in a language of the model; give a list with its own language",
            ));
        }
        let languages = match (list.languages, self.training.first()) {
            (Some(names), _) => [known, 1 - known].map(|side| self.language(names[side].clone())),
            (None, Some(first)) => first.languages,
            (None, None) => ["und-old", "und-new"].map(|name| self.language(name.into())),
        };
        let pairs = words.chunks(2).map(|entry| [entry[known].clone(), entry[1 - known].clone()]).collect();
        self.dictionaries.push(PairBlock { part: 0, languages, pairs, is_retyped: false });
        Ok(())
    }

    /// The source (0) or target (1) side of all training pairs and dictionary entries.
    pub fn side(&self, side: usize) -> impl Iterator<Item = &String> {
        self.training
            .iter()
            .chain(&self.dictionaries)
            .flat_map(|block| &block.pairs)
            .map(move |pair| &pair[side])
    }

    pub fn is_empty(&self) -> bool {
        self.side(0).next().is_none()
    }
}
