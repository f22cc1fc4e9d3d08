//! The bounded, seeded sample of a corpus that linkers are fitted on.

use kintok_base::error::Result;
use kintok_base::random::Random;
use kintok_base::texts::Part;
use kintok_corpus::Corpus;

use super::batching::Batcher;
use crate::traits::{Batch, Glossary, Sample, Sentence};

/// The size in bytes of the sample that a linker is fitted on.
pub(crate) const FIT_BYTES: f64 = (64 << 20) as f64;

/// A user's word list, with a space before each word, as it would stand in a sentence.
pub(crate) struct Dictionary {
    pub languages: Option<[String; 2]>,
    pub entries: Vec<[String; 2]>,
}

pub(crate) struct CorpusSample<'a> {
    corpus: &'a Corpus,
    batcher: &'a dyn Batcher,
    dictionaries: &'a [Dictionary],
    chunks: Vec<usize>,
    /// The sampling rate of each source's rows.
    shares: Vec<f64>,
}

/// Each source's sampling rate when `budget` bytes are divided equally, so that a large source does not crowd out
/// a small one.
fn shares(parts: &[Part], budget: f64) -> Vec<f64> {
    let sizes: Vec<f64> = parts
        .iter()
        .map(|part| part.pairs.iter().flatten().map(|&column| part.bytes[column] as f64).sum())
        .collect();
    // Go from the smallest source up, and pass on the budget that each cannot use.
    let mut order: Vec<usize> = (0..parts.len()).collect();
    order.sort_by(|&a, &b| sizes[a].total_cmp(&sizes[b]));
    let (mut shares, mut left) = (vec![0.0; parts.len()], budget);
    for (done, part) in order.into_iter().enumerate() {
        let taken = sizes[part].min(left / (parts.len() - done) as f64);
        shares[part] = taken / sizes[part].max(1.0);
        left -= taken;
    }
    shares
}

impl<'a> CorpusSample<'a> {
    pub fn new(
        corpus: &'a Corpus,
        batcher: &'a dyn Batcher,
        bytes: f64,
        dictionaries: &'a [Dictionary],
    ) -> Self {
        Self {
            corpus,
            batcher,
            dictionaries,
            chunks: corpus.pair_chunks(),
            shares: shares(&corpus.parts, bytes),
        }
    }

    fn sentence<'t>(&self, text: &'t str) -> Result<Sentence<'t>> {
        Ok(Sentence { text, tokens: self.batcher.tokenize(text)?, language: 0 })
    }

    fn indices(&self, [first, second]: &[String; 2]) -> Option<[usize; 2]> {
        let names = self.languages();
        Some([names.iter().position(|name| name == first)?, names.iter().position(|name| name == second)?])
    }
}

impl Sample for CorpusSample<'_> {
    fn languages(&self) -> &[String] {
        self.batcher.languages()
    }

    fn batch_count(&self) -> usize {
        self.chunks.len()
    }

    fn part_of(&self, index: usize) -> usize {
        self.corpus.chunk_parts[self.chunks[index]]
    }

    fn visit_batch(&self, index: usize, visit: &mut dyn FnMut(&Batch<'_>)) -> Result<()> {
        let (chunk, share) = (self.corpus.chunk(self.chunks[index])?, self.shares[self.part_of(index)]);
        // The draw is seeded by the row number, so that every shard takes the same rows.
        visit(&self.batcher.batch(&chunk, &|row| Random::new(row).unit() < share)?.batch);
        Ok(())
    }

    fn glossaries(&self) -> Result<Vec<Glossary<'_>>> {
        let mut glossaries = Vec::new();
        for dictionary in self.dictionaries {
            let mut entries = Vec::new();
            for [first, second] in &dictionary.entries {
                entries.push([self.sentence(first)?, self.sentence(second)?]);
            }
            let languages = dictionary.languages.as_ref().and_then(|names| self.indices(names));
            glossaries.push(Glossary { languages, entries });
        }
        Ok(glossaries)
    }
}
