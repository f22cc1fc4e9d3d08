//! What each tokenizer makes of each language.

use rayon::prelude::*;
use serde::Serialize;

use crate::corpus::{Documents, ReadOptions, Source};
use crate::text::lacks_spaces;
use crate::vocab::{Recognise, Tokenizer};
use crate::{Progress, Result};

const BLOCK_BYTES: usize = 1 << 20;
const SAMPLE_DOCUMENTS: usize = 12;
const SAMPLE_BYTES: usize = 600;

/// How one tokenizer does on one file. For CoBPE, a token is a position.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct LanguageStats {
    /// The tokenizer's name.
    pub tokenizer: String,
    /// The file's language, or its path.
    pub language: String,
    /// The documents in the file.
    pub documents: u64,
    /// Its bytes, without line ends.
    pub bytes: u64,
    /// Its words, between white space.
    pub words: u64,
    /// Whether it has spaces between its words. Without them, counts of words mean nothing.
    pub has_spaces: bool,
    /// Its tokens.
    pub tokens: u64,
    /// `bytes / tokens`.
    pub bytes_per_token: f64,
    /// `tokens / words`.
    pub tokens_per_word: f64,
    /// The share of tokens that are the unknown one.
    pub unknown_rate: f64,
    /// The share of tokens that are only a part of a character.
    pub fragment_rate: f64,
    /// The share of the vocabulary that occurs.
    pub vocabulary_used: f64,
    /// The tokens against the first file's, if the two have as many lines and so may be parallel.
    pub cost: Option<f64>,
}

/// The start of one of a file's first documents.
pub(crate) struct Excerpt {
    pub text: String,
    pub is_cut: bool,
}

#[derive(Default)]
pub(crate) struct Comparison {
    /// File by file, and in each tokenizer by tokenizer.
    pub rows: Vec<LanguageStats>,
    /// Of each file. They are kept while it is read, since a pipe cannot be read twice.
    pub samples: Vec<Vec<Excerpt>>,
}

/// Measures each named tokenizer on each file, which is read once. The rows come file by file.
pub fn compare(tokenizers: &[(String, Tokenizer)], texts: &[Source]) -> Result<Vec<LanguageStats>> {
    Ok(Comparison::new(tokenizers, texts, &ReadOptions::default(), &Progress::default())?.rows)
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
    /// The row of a tokenizer that used each of its ids so often on this file.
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

impl Comparison {
    pub fn new(
        tokenizers: &[(String, Tokenizer)],
        texts: &[Source],
        options: &ReadOptions,
        progress: &Progress,
    ) -> Result<Self> {
        let mut comparison = Self::default();
        // Each file gets the whole limit, so that parallel ones stay parallel.
        for source in texts.chunks(1) {
            Documents::for_each_source(source, options, progress, |source, documents| {
                comparison.add(tokenizers, source, documents)
            })?;
        }
        Ok(comparison)
    }

    fn add(
        &mut self,
        tokenizers: &[(String, Tokenizer)],
        source: &Source,
        documents: &mut Documents,
    ) -> Result<()> {
        let mut block = documents.next_block(BLOCK_BYTES)?;
        let language = documents.language().unwrap_or(&source.path).to_owned();
        let mut file =
            LanguageStats { language, has_spaces: !lacks_spaces(&block), ..LanguageStats::default() };
        let excerpts = block.iter().take(SAMPLE_DOCUMENTS).map(|text| Excerpt {
            text: text[..text.floor_char_boundary(SAMPLE_BYTES)].to_owned(),
            is_cut: text.len() > SAMPLE_BYTES,
        });
        self.samples.push(excerpts.collect());

        let mut uses: Vec<Vec<u64>> =
            tokenizers.iter().map(|(_, tokenizer)| vec![0; tokenizer.vocab_size()]).collect();
        while !block.is_empty() {
            file.documents += block.len() as u64;
            file.bytes += block.iter().map(|text| text.len() as u64).sum::<u64>();
            file.words += block.iter().map(|text| text.split_whitespace().count() as u64).sum::<u64>();
            for ((_, tokenizer), uses) in tokenizers.iter().zip(&mut uses) {
                let encoded: Vec<Vec<u32>> =
                    block.par_iter().map(|text| base_ids(tokenizer, text)).collect::<Result<_>>()?;
                for &id in encoded.iter().flatten().filter(|&&id| (id as usize) < tokenizer.vocab_size()) {
                    uses[id as usize] += 1;
                }
            }
            block = documents.next_block(BLOCK_BYTES)?;
        }
        for (index, ((name, tokenizer), uses)) in tokenizers.iter().zip(uses).enumerate() {
            let row = file.of(name, tokenizer, &uses);
            let first = self.rows.get(index).unwrap_or(&row);
            let cost = (first.documents == row.documents).then(|| ratio(row.tokens, first.tokens));
            self.rows.push(LanguageStats { cost, ..row });
        }
        Ok(())
    }
}
