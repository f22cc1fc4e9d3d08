//! Tokenizer statistics for each language: fertility, compression and fairness.

use clap::Args;
use kintok_base::error::{Result, fail};
use kintok_base::progress::Progress;
use kintok_base::text::{has_text, lacks_spaces};
use kintok_corpus::{Documents, ReadOptions, Reader, Source};
use kintok_vocab::{Recognise, Tokenizer};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

const BLOCK_BYTES: usize = 1 << 20;
const BLOCK_ROWS: usize = 4096;
const SAMPLE_DOCUMENTS: usize = 12;
const SAMPLE_BYTES: usize = 600;
/// Two files count as parallel if the lengths of their leading lines have this correlation.
const LEAST_CORRELATION: f64 = 0.5;
const LENGTHS_COMPARED: usize = 10_000;

/// How one tokenizer does on one file. For CoBPE, a token is a position.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct LanguageStats {
    /// The tokenizer's name.
    pub tokenizer: String,
    /// The file's language, or its path.
    pub language: String,
    /// The number of documents in the file.
    pub documents: u64,
    /// The file's size in bytes, without line ends.
    pub bytes: u64,
    /// The number of space-separated words.
    pub words: u64,
    /// Whether the language separates words with spaces. If not, the word counts are meaningless.
    pub has_spaces: bool,
    /// The number of tokens.
    pub tokens: u64,
    /// `bytes / tokens`.
    pub bytes_per_token: f64,
    /// `tokens / words`.
    pub tokens_per_word: f64,
    /// The share of tokens that are `[UNK]`.
    pub unknown_rate: f64,
    /// The share of tokens that are only a part of a character.
    pub fragment_rate: f64,
    /// The share of the vocabulary that occurs.
    pub vocabulary_used: f64,
    /// The number of tokens relative to the same text in the reference language. That is a source's first column,
    /// or the first file if the two are parallel.
    pub cost: Option<f64>,
    /// The Gini coefficient of this tokenizer's costs over all languages. It is 0 if they are equal.
    pub gini: Option<f64>,
}

/// The start of one of a file's first documents.
pub struct Excerpt {
    /// The excerpt's text.
    pub text: String,
    /// Whether the document was truncated.
    pub is_cut: bool,
}

/// Tokenizers, each with its name.
type Named = [(String, Tokenizer)];

/// The statistics of several tokenizers on several texts.
#[derive(Default)]
#[non_exhaustive]
pub struct Comparison {
    /// One row for each text and tokenizer, ordered by text.
    pub rows: Vec<LanguageStats>,
    /// Excerpts of each text. They are collected while reading, since a pipe cannot be read twice.
    pub samples: Vec<Vec<Excerpt>>,
    /// Whether all the texts are translations of each other.
    pub is_parallel: bool,
}

/// What to measure on.
#[derive(Debug, Clone, Default, Serialize, Deserialize, Args)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct StatsOptions {
    /// One file per language; files that are parallel to the first get a token cost relative to it
    #[arg(long, value_name = "FILE", num_args = 1.., required_unless_present = "pairs")]
    pub text: Vec<Source>,
    /// Sentence pairs; each column gets a token cost relative to the first column
    #[arg(long, value_name = "SOURCE", num_args = 1..)]
    pub pairs: Vec<Source>,
    /// How they are read. Each source gets the whole limit, so that parallel files stay parallel.
    #[arg(skip)]
    #[serde(skip)]
    pub read: ReadOptions,
}

/// Measures each named tokenizer on each file of text, and then on each column of pairs. Each is read once.
pub fn run(tokenizers: &Named, options: &StatsOptions, progress: &Progress) -> Result<Comparison> {
    let StatsOptions { text, pairs, read } = options;
    if text.is_empty() && pairs.is_empty() {
        fail!(Config, "there is nothing to measure on; give `text` or `pairs`");
    }
    let mut comparison = Comparison::default();

    let mut files = Vec::new();
    for source in text.chunks(1) {
        Documents::for_each_source(source, read, progress, |source, documents| {
            tally_file(tokenizers, source, documents).map(|tally| files.push(tally))
        })?;
    }
    comparison.add(tokenizers, files, Tally::is_parallel_to);

    for source in pairs.chunks(1) {
        Reader::for_each(source, read, progress, |source, reader| {
            tally_columns(tokenizers, source, reader)
                .map(|columns| comparison.add(tokenizers, columns, |_, _| true))
        })?;
    }

    let sets = pairs.len() + usize::from(!text.is_empty());
    comparison.is_parallel = sets == 1 && comparison.rows.iter().all(|row| row.cost.is_some());
    for index in 0..tokenizers.len() {
        set_gini(&mut Vec::from_iter(comparison.rows.iter_mut().skip(index).step_by(tokenizers.len())));
    }
    Ok(comparison)
}

fn ratio(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64
}

fn base_ids(tokenizer: &Tokenizer, text: &str) -> Result<Vec<u32>> {
    if tokenizer.modifiers().is_none() {
        return tokenizer.encode_ordinary(text);
    }
    Ok(tokenizer.positions(text, Recognise::None)?.iter().map(|position| position.base).collect())
}

impl LanguageStats {
    /// Completes this file's row for a tokenizer, given how often it used each id.
    fn of(&self, name: &str, tokenizer: &Tokenizer, uses: &[u64]) -> Self {
        let (tokens, mut unknown, mut fragments) = (uses.iter().sum(), 0, 0);
        for (id, &count) in (0..).zip(uses) {
            if Some(id) == tokenizer.unk_id() {
                unknown += count;
            }
            if tokenizer.token_bytes(id).is_some_and(|bytes| str::from_utf8(bytes).is_err()) {
                fragments += count;
            }
        }
        Self {
            tokenizer: name.to_owned(),
            tokens,
            bytes_per_token: ratio(self.bytes, tokens),
            tokens_per_word: ratio(tokens, self.words),
            unknown_rate: ratio(unknown, tokens),
            fragment_rate: ratio(fragments, tokens),
            vocabulary_used: ratio(uses.iter().filter(|&&count| count > 0).count() as u64, uses.len() as u64),
            ..self.clone()
        }
    }
}

/// The running counts for one language's text.
struct Tally {
    facts: LanguageStats,
    sample: Vec<Excerpt>,
    /// The logarithm of the length of each of its first documents.
    lengths: Vec<f64>,
    /// For each tokenizer, how often it used each id.
    uses: Vec<Vec<u64>>,
}

impl Tally {
    fn new(language: &str, tokenizers: &Named) -> Self {
        Self {
            facts: LanguageStats {
                language: language.to_owned(),
                has_spaces: true,
                ..LanguageStats::default()
            },
            sample: Vec::new(),
            lengths: Vec::new(),
            uses: tokenizers.iter().map(|(_, tokenizer)| vec![0; tokenizer.vocab_size()]).collect(),
        }
    }

    fn add(&mut self, block: &[String], tokenizers: &Named) -> Result<()> {
        if self.facts.documents == 0 {
            self.facts.has_spaces = !lacks_spaces(block);
            self.sample.extend(block.iter().take(SAMPLE_DOCUMENTS).map(|text| Excerpt {
                text: text[..text.floor_char_boundary(SAMPLE_BYTES)].to_owned(),
                is_cut: text.len() > SAMPLE_BYTES,
            }));
        }
        let lengths = block.iter().map(|text| (text.len() as f64).ln_1p());
        self.lengths.extend(lengths.take(LENGTHS_COMPARED - self.lengths.len()));
        self.facts.documents += block.len() as u64;
        self.facts.bytes += block.iter().map(|text| text.len() as u64).sum::<u64>();
        self.facts.words += block.iter().map(|text| text.split_whitespace().count() as u64).sum::<u64>();
        for ((_, tokenizer), uses) in tokenizers.iter().zip(&mut self.uses) {
            let encoded: Vec<Vec<u32>> =
                block.par_iter().map(|text| base_ids(tokenizer, text)).collect::<Result<_>>()?;
            for &id in encoded.iter().flatten().filter(|&&id| (id as usize) < tokenizer.vocab_size()) {
                uses[id as usize] += 1;
            }
        }
        Ok(())
    }

    /// Whether the two texts have the same number of lines, with correlated lengths.
    fn is_parallel_to(&self, other: &Self) -> bool {
        self.facts.documents == other.facts.documents
            && (self.lengths == other.lengths
                || correlation(&self.lengths, &other.lengths) >= LEAST_CORRELATION)
    }
}

/// Pearson's correlation coefficient, which is NaN if either list is constant.
fn correlation(first: &[f64], second: &[f64]) -> f64 {
    let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
    let covariance = |a: &[f64], b: &[f64]| {
        let (mean_a, mean_b) = (mean(a), mean(b));
        a.iter().zip(b).map(|(a, b)| (a - mean_a) * (b - mean_b)).sum::<f64>()
    };
    covariance(first, second) / (covariance(first, first) * covariance(second, second)).sqrt()
}

/// The Gini coefficient: the mean absolute difference between two values, divided by twice their mean.
fn gini(values: &[f64]) -> f64 {
    let differences: f64 = values.iter().flat_map(|a| values.iter().map(move |b| (a - b).abs())).sum();
    differences / (2.0 * values.len() as f64 * values.iter().sum::<f64>())
}

fn tally_file(tokenizers: &Named, source: &Source, documents: &mut Documents) -> Result<Tally> {
    let mut tally = Tally::new(documents.language().unwrap_or(&source.path), tokenizers);
    loop {
        let block = documents.next_block(BLOCK_BYTES)?;
        if block.is_empty() {
            return Ok(tally);
        }
        tally.add(&block, tokenizers)?;
    }
}

/// A tally for each column, of the rows that have text in all. The pivot's comes first.
fn tally_columns(tokenizers: &Named, source: &Source, reader: &mut Reader) -> Result<Vec<Tally>> {
    let mut tallies = Vec::new();
    for (number, language) in (1..).zip(reader.languages()) {
        let unnamed = format!("{}:{number}", source.path);
        tallies.push(Tally::new(language.as_ref().unwrap_or(&unnamed), tokenizers));
    }
    let mut has_more = true;
    while has_more {
        let mut blocks = vec![Vec::new(); tallies.len()];
        while has_more && blocks[0].len() < BLOCK_ROWS {
            let row = reader.next_row()?;
            has_more = row.is_some();
            let whole = row.filter(|row| row.iter().all(|text| has_text(text)));
            for (block, text) in blocks.iter_mut().zip(whole.unwrap_or_default()) {
                block.push(text);
            }
        }
        tallies.iter_mut().zip(&blocks).try_for_each(|(tally, block)| tally.add(block, tokenizers))?;
    }
    tallies[..=reader.column_pairs()[0][0]].rotate_right(1);
    Ok(tallies)
}

impl Comparison {
    /// Adds the rows of `tallies`, with a cost for each that `is_translation` of the first.
    fn add(&mut self, tokenizers: &Named, tallies: Vec<Tally>, is_translation: fn(&Tally, &Tally) -> bool) {
        for tally in &tallies {
            for (index, (name, tokenizer)) in tokenizers.iter().enumerate() {
                let (row, first) = (tally.facts.of(name, tokenizer, &tally.uses[index]), &tallies[0]);
                let cost =
                    is_translation(tally, first).then(|| ratio(row.tokens, first.uses[index].iter().sum()));
                self.rows.push(LanguageStats { cost, ..row });
            }
        }
        self.samples.extend(tallies.into_iter().map(|tally| tally.sample));
    }
}

/// Sets the Gini coefficient in one tokenizer's `rows`. A language that is in several counts once, by its first.
fn set_gini(rows: &mut [&mut LanguageStats]) {
    let mut costs = indexmap::IndexMap::new();
    for row in rows.iter() {
        if let Some(cost) = row.cost {
            costs.entry(row.language.clone()).or_insert(cost);
        }
    }
    let coefficient = (costs.len() > 1).then(|| gini(&Vec::from_iter(costs.into_values())));
    for row in rows {
        row.gini = coefficient;
    }
}
