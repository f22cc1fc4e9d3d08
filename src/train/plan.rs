//! What is learned from a bounded, seeded sample before any pair is counted.

use std::sync::Arc;

use indexmap::IndexSet;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Lists, Trainer};
use crate::corpus::{Chunk, Part, has_text};
use crate::grouping::{Knowledge, Portion};
use crate::linking::{Languages, MAX_LINKED_BYTES, MAX_LINKED_TOKENS, Sample, StatisticalLinker, word_keys};
use crate::random::{Random, is_drawn};
use crate::text::is_fragment;
use crate::traits::{Batch, Pair, Sentence, Token, Tokenize};
use crate::{Corpus, Error, LinkCounts, Result, Shard, Tokenizer, files};

/// The bytes of pairs that the statistical linker is fitted on, and that languages are found from.
pub(super) const FIT_BYTES: f64 = (64 << 20) as f64;
const DISCOVERY_BYTES: f64 = (2 << 20) as f64;
/// Below this many pairs, statistics have too little to go on.
const FEW_PAIRS: u64 = 3000;

/// All that workers share, so that each links a chunk as any other would.
pub struct Plan {
    pub(super) tokenizer: Tokenizer,
    pub(super) shared: Shared,
    pub(super) statistical: Option<Arc<StatisticalLinker>>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Shared {
    pub parts: Vec<Part>,
    /// The language of each column of each part, unless it must be identified.
    pub columns: Vec<Option<Vec<usize>>>,
    pub languages: Languages,
    pub corpus: String,
    vocab_hash: String,
    pub knowledge: Knowledge,
    /// How many rows are linked, of how many, and the seed.
    pub draw: [u64; 3],
}

/// The share of each part's rows to take, such that each gets as equal a share of `budget` as it can use.
pub(super) fn shares(parts: &[Part], budget: f64) -> Vec<f64> {
    let sizes: Vec<f64> = parts
        .iter()
        .map(|part| part.pairs.iter().flatten().map(|&column| part.bytes[column] as f64).sum())
        .collect();
    let mut order: Vec<usize> = (0..parts.len()).collect();
    order.sort_by(|&a, &b| sizes[a].total_cmp(&sizes[b]));
    let (mut shares, mut left) = (vec![0.0; parts.len()], budget);
    for (done, part) in order.into_iter().enumerate() {
        let taken = sizes[part].min(left / (parts.len() - done) as f64);
        (shares[part], left) = (taken / sizes[part].max(1.0), left - taken);
    }
    shares
}

pub(super) fn is_sampled(row: u64, share: f64) -> bool {
    Random::new(row).unit() < share
}

/// Tokenizes the rows of `chunk` that `wants` accepts. Also returns how many pairs were too long.
pub(super) fn batch<'a>(
    chunk: &'a Chunk,
    part: &Part,
    wants: impl Fn(u64) -> bool,
    tokenize: impl Fn(&str) -> Result<Vec<Token>>,
) -> Result<(Batch<'a>, u64)> {
    let (mut batch, mut too_long, mut row_number) = (Batch::default(), 0, chunk.first_row);
    for (index, row) in
        (0u64..).zip(chunk.texts.chunks(part.languages.len())).filter(|(_, row)| part.holds_pair(row))
    {
        row_number += 1;
        if !wants(row_number - 1) {
            continue;
        }
        let mut places = Vec::new();
        for (column, text) in row.iter().enumerate() {
            let tokens =
                (has_text(text) && text.len() <= MAX_LINKED_BYTES).then(|| tokenize(text)).transpose()?;
            places.push(tokens.filter(|tokens| tokens.len() <= MAX_LINKED_TOKENS).map(|tokens| {
                batch.sentences.push(Sentence { text, tokens, language: column });
                batch.sentences.len() - 1
            }));
        }
        for (number, columns) in (chunk.first_pair + index * part.pairs.len() as u64..).zip(&part.pairs) {
            match columns.map(|column| places[column]) {
                [Some(first), Some(second)] => batch.pairs.push(Pair { number, sides: [first, second] }),
                _ => too_long += u64::from(columns.iter().all(|&column| has_text(&row[column]))),
            }
        }
    }
    Ok((batch, too_long))
}

/// The batch's pairs as the statistical linker sees them.
pub(super) fn keyed_pairs(batch: &Batch<'_>) -> Vec<([usize; 2], [Vec<u32>; 2])> {
    let keys: Vec<Vec<u32>> = batch.sentences.iter().map(word_keys).collect();
    batch
        .pairs
        .iter()
        .map(|pair| {
            (batch.sides(pair).map(|sentence| sentence.language), pair.sides.map(|side| keys[side].clone()))
        })
        .collect()
}

/// The tokens that tell a language. Punctuation, numbers and fragments of words are much alike in many.
fn word_ids<'a>(sentence: &'a Sentence<'_>) -> impl Iterator<Item = u32> + 'a {
    let is_word = |token: &&Token| {
        sentence
            .text
            .get(token.span.clone())
            .is_none_or(|text| text.contains(char::is_alphabetic) && !is_fragment(sentence.text, &token.span))
    };
    sentence.tokens.iter().filter(is_word).map(|token| token.id)
}

impl Plan {
    pub(super) fn fit(
        trainer: &Trainer,
        corpus: &Corpus,
        tokenizer: &Tokenizer,
        lists: &Lists,
    ) -> Result<Self> {
        let Trainer { config, progress, .. } = trainer;
        let mut names = IndexSet::new();
        let columns = corpus.parts.iter().enumerate().map(|(index, part)| {
            let name = |column: usize| {
                part.languages[column].clone().unwrap_or_else(|| format!("und-{}.{}", index + 1, column + 1))
            };
            let is_pooled = part.languages == [None, None];
            // The order of the pairs puts a pivot first.
            part.pairs
                .iter()
                .flatten()
                .filter(|_| !is_pooled)
                .for_each(|&column| _ = names.insert(name(column)));
            (!is_pooled).then(|| {
                (0..part.languages.len()).filter_map(|column| names.get_index_of(&name(column))).collect()
            })
        });
        let columns = columns.collect();
        let rows = corpus.rows();
        let shared = Shared {
            parts: corpus.parts.clone(),
            columns,
            languages: Languages::default(),
            corpus: corpus.fingerprint(),
            vocab_hash: tokenizer.vocab_hash(),
            knowledge: lists.resolve(tokenizer, progress)?,
            draw: [config.sample.unwrap_or(rows).min(rows), rows, config.seed],
        };
        let mut plan = Self { tokenizer: tokenizer.clone(), shared, statistical: None };
        plan.shared.languages.names = names.into_iter().collect();
        if plan.shared.columns.contains(&None) {
            let named = plan.shared.languages.names.len();
            plan.shared.languages = plan.discover_languages(corpus)?;
            if plan.shared.languages.names.len() > named + 2 {
                progress.note(format!(
                    "found {} languages in the pairs that name none",
                    plan.shared.languages.names.len() - named
                ));
            }
        }

        let is_statistical = |part: &Part| {
            Ok(!part.pairs.is_empty()
                && !trainer.has_links()
                && trainer.aligner_config(part.aligner.as_ref())?.is_none())
        };
        if corpus.parts.iter().map(is_statistical).collect::<Result<Vec<bool>>>()?.contains(&true) {
            if plan.shared.draw[0] < FEW_PAIRS {
                let model = crate::aligners::SMALL_MODEL;
                progress.note(format!(
                    "hint: with under {FEW_PAIRS} pairs, a neural model finds more groups: --aligner {model}"
                ));
            }
            let sample = plan.fitting_sample(corpus, lists)?;
            plan.statistical = Some(Arc::new(StatisticalLinker::fit(
                sample,
                plan.shared.languages.names.clone(),
                progress,
            )?));
        }
        Ok(plan)
    }

    fn discover_languages(&self, corpus: &Corpus) -> Result<Languages> {
        let shares = shares(&corpus.parts, DISCOVERY_BYTES);
        let (mut named, mut unnamed) = (Vec::new(), Vec::new());
        for index in corpus.pair_chunks() {
            let (chunk, part) = (corpus.chunk(index)?, corpus.chunk_parts[index]);
            let (batch, _) = batch(
                &chunk,
                &corpus.parts[part],
                |row| is_sampled(row, shares[part]),
                |text| self.tokenizer.units(text),
            )?;
            match &self.shared.columns[part] {
                Some(columns) => named.extend(
                    batch
                        .sentences
                        .iter()
                        .map(|sentence| (columns[sentence.language], word_ids(sentence).collect())),
                ),
                None => unnamed.extend(
                    batch
                        .pairs
                        .iter()
                        .map(|pair| batch.sides(pair).map(|sentence| word_ids(sentence).collect())),
                ),
            }
        }
        Ok(Languages::discover(self.shared.languages.names.clone(), &named, &unnamed))
    }

    fn fitting_sample(&self, corpus: &Corpus, lists: &Lists) -> Result<Sample> {
        let [drawn, rows, _] = self.shared.draw;
        let shares = shares(&corpus.parts, FIT_BYTES * rows as f64 / drawn.max(1) as f64);
        let keyed = |&index: &usize| {
            let chunk = corpus.chunk(index)?;
            Ok(keyed_pairs(&self.batch(&chunk, |row| is_sampled(row, shares[chunk.part as usize]))?.0))
        };
        let mut sample = Sample::default();
        for wave in corpus.pair_chunks().chunks(64) {
            for (languages, [first, second]) in
                wave.par_iter().map(keyed).collect::<Result<Vec<_>>>()?.into_iter().flatten()
            {
                sample.add(languages, [&first, &second]);
            }
        }
        // A dictionary entry is a very short pair. One that names no languages can only serve a single pair of them.
        let fitted = sample.language_pairs();
        for (names, entries) in lists.dictionaries() {
            let index = |name: &String| self.shared.languages.names.iter().position(|own| own == name);
            let named = names.and_then(|[first, second]| Some([index(first)?, index(second)?]));
            let Some(languages) = named.or(fitted.first().copied().filter(|_| fitted.len() == 1)) else {
                continue;
            };
            for entry in entries {
                let keys = |word: &String| {
                    let text = format!(" {}", word.trim());
                    self.tokenizer
                        .units(&text)
                        .map(|tokens| word_keys(&Sentence { text: &text, tokens, language: 0 }))
                };
                sample.add(languages, [&keys(&entry[0])?, &keys(&entry[1])?]);
            }
        }
        Ok(sample)
    }

    /// The drawn rows of `chunk` that `wants` accepts, tokenized and with their languages.
    pub(super) fn batch<'a>(
        &self,
        chunk: &'a Chunk,
        wants: impl Fn(u64) -> bool,
    ) -> Result<(Batch<'a>, u64)> {
        let ([drawn, rows, seed], part) = (self.shared.draw, chunk.part as usize);
        let wants = |row| wants(row) && is_drawn(row, drawn, rows, seed);
        let (mut batch, too_long) =
            batch(chunk, &self.shared.parts[part], wants, |text| self.tokenizer.units(text))?;
        match &self.shared.columns[part] {
            Some(columns) => {
                batch.sentences.iter_mut().for_each(|sentence| sentence.language = columns[sentence.language])
            }
            None => {
                for Pair { sides, .. } in &batch.pairs {
                    let languages =
                        self.shared.languages.identify(sides.map(|side| word_ids(&batch.sentences[side])));
                    sides
                        .iter()
                        .zip(languages)
                        .for_each(|(&side, language)| batch.sentences[side].language = language);
                }
            }
        }
        Ok((batch, too_long))
    }

    /// The counts that those of a shard's chunks are added to.
    pub fn empty_counts(&self, shard: Shard) -> LinkCounts {
        let mut counts = self.blank_counts();
        counts.portions.push(Portion { corpus: self.shared.corpus.clone(), shard });
        counts.knowledge = self.shared.knowledge.clone();
        counts
    }

    pub(super) fn blank_counts(&self) -> LinkCounts {
        let mut counts = LinkCounts::default();
        (counts.vocab_hash, counts.languages) =
            (Some(self.shared.vocab_hash.clone()), self.shared.languages.names.clone());
        counts
    }

    /// The plan as a message for workers that run the same version of kintok. It is not a saved format.
    pub fn to_message(&self) -> String {
        files::to_json(&(self.tokenizer.to_json(), &self.shared, self.statistical.as_deref()))
    }

    /// Reads what [`to_message`](Self::to_message) wrote.
    pub fn from_message(message: &str) -> Result<Self> {
        let unreadable = |error| {
            Error::Invalid(format!("the plan is unreadable ({error}); run the same kintok on every worker"))
        };
        let (tokenizer, shared, statistical): (String, Shared, Option<StatisticalLinker>) =
            serde_json::from_str(message).map_err(unreadable)?;
        Ok(Self {
            tokenizer: Tokenizer::from_json(tokenizer)?,
            shared,
            statistical: statistical.map(Arc::new),
        })
    }
}
