//! Links between whole words, split at white space.

use std::sync::Arc;

use indexmap::IndexSet;
use rayon::prelude::*;

use super::counter::{link_checked, warn_of_long_pairs, wave_size};
use super::plan::{FIT_BYTES, batch, is_sampled, keyed_pairs, shares};
use crate::corpus::{Chunk, Part};
use crate::error::fail;
use crate::linking::{EmbeddingLinker, Sample, StatisticalLinker};
use crate::text::word_spans;
use crate::traits::{Batch, Link, Linker, Token};
use crate::{Corpus, Error, Progress, Result, Trainer};

/// A pair of sentences, and the links between their words.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct AlignedPair {
    /// The two sentences.
    pub texts: [String; 2],
    /// The links, by words counted from 0.
    pub links: Vec<Link>,
}

/// Finds word links in a corpus.
pub struct WordAligner<'a> {
    corpus: &'a Corpus,
    /// The linker of each part, and the language of each of its columns.
    parts: Vec<(Arc<dyn Linker>, Vec<usize>)>,
    statistical: Option<Arc<StatisticalLinker>>,
    progress: Progress,
}

fn word_batch<'a>(
    chunk: &'a Chunk,
    part: &Part,
    languages: &[usize],
    wants: impl Fn(u64) -> bool,
) -> Result<(Batch<'a>, u64)> {
    let (mut batch, too_long) =
        batch(chunk, part, wants, |text| Ok(word_spans(text).map(|span| Token { id: 0, span }).collect()))?;
    batch.sentences.iter_mut().for_each(|sentence| sentence.language = languages[sentence.language]);
    Ok((batch, too_long))
}

/// Each column's index in `names`. A column without a language, or one in a model that knows none, goes by
/// its position, so that `a ||| b` lines and named files of the same languages can be mixed.
fn column_languages(part: &Part, names: &mut IndexSet<String>) -> Vec<usize> {
    let by_position = part.languages.len() == 2
        && names.len() == 2
        && (part.languages == [None, None] || names[0] == "und-1");
    let name = |(column, name): (usize, &Option<String>)| {
        name.clone().unwrap_or_else(|| format!("und-{}", column + 1))
    };
    if by_position {
        vec![0, 1]
    } else {
        part.languages.iter().enumerate().map(name).map(|name| names.insert_full(name).0).collect()
    }
}

impl Trainer {
    /// Prepares to link the words of `corpus`, with a `saved` statistical linker or with the configured
    /// aligner, which is fitted on the corpus if it is the statistical one.
    pub fn word_aligner<'a>(
        &self,
        corpus: &'a Corpus,
        saved: Option<StatisticalLinker>,
    ) -> Result<WordAligner<'a>> {
        let mut names: IndexSet<String> =
            saved.iter().flat_map(|linker| linker.languages().to_vec()).collect();
        let mut order: Vec<usize> = (0..corpus.parts.len()).collect();
        order.sort_by_key(|&part| corpus.parts[part].languages.contains(&None));
        let mut languages = vec![Vec::new(); order.len()];
        order
            .into_iter()
            .for_each(|part| languages[part] = column_languages(&corpus.parts[part], &mut names));

        let mut statistical = saved.map(Arc::new);
        let mut parts = Vec::new();
        for (part, columns) in corpus.parts.iter().zip(&languages) {
            let linker: Arc<dyn Linker> = match (self.aligner_for(part.aligner.as_ref())?, &statistical) {
                (Some((aligner, config)), _) => {
                    Arc::new(EmbeddingLinker::new(aligner, &config).linking_pieces())
                }
                (None, Some(linker)) => linker.clone(),
                (None, None) => {
                    statistical.insert(Arc::new(fit(corpus, &languages, &names, &self.progress)?)).clone()
                }
            };
            if let Some(known) = statistical.as_ref().filter(|_| part.rows > 0)
                && !part.pairs.iter().any(|pair| known.table(pair.map(|column| columns[column])).is_some())
                && columns.iter().any(|&language| language >= known.languages().len())
            {
                fail!(
                    Config,
                    "the saved aligner knows {}, not the languages of {}; fit one on them",
                    known.languages().join(", "),
                    part.name
                );
            }
            parts.push((linker, columns.clone()));
        }
        Ok(WordAligner { corpus, parts, statistical, progress: self.progress.clone() })
    }
}

fn fit(
    corpus: &Corpus,
    languages: &[Vec<usize>],
    names: &IndexSet<String>,
    progress: &Progress,
) -> Result<StatisticalLinker> {
    let (shares, mut sample) = (shares(&corpus.parts, FIT_BYTES), Sample::default());
    for index in corpus.pair_chunks() {
        let (chunk, part) = (corpus.chunk(index)?, corpus.chunk_parts[index]);
        let (batch, _) =
            word_batch(&chunk, &corpus.parts[part], &languages[part], |row| is_sampled(row, shares[part]))?;
        keyed_pairs(&batch)
            .iter()
            .for_each(|(languages, [first, second])| sample.add(*languages, [first, second]));
    }
    StatisticalLinker::fit(sample, names.iter().cloned().collect(), progress)
}

impl WordAligner<'_> {
    /// The statistical linker, if that is what links the words.
    pub fn statistical(&self) -> Option<&StatisticalLinker> {
        self.statistical.as_deref()
    }

    /// Visits every pair in order, also those with an empty side, which have no links.
    pub fn for_each<E: From<Error>>(
        &self,
        mut visit: impl FnMut(AlignedPair) -> Result<(), E>,
    ) -> Result<(), E> {
        let step = self.progress.step("aligning", "pairs", Some(self.corpus.pair_slots));
        let wave_size = self.parts.iter().map(|(linker, _)| wave_size(linker.as_ref())).min().unwrap_or(1);
        let mut too_long = 0;
        for wave in self.corpus.pair_chunks().chunks(wave_size) {
            for aligned in wave.par_iter().with_max_len(1).map(|&index| self.align(index)).collect::<Vec<_>>()
            {
                let (pairs, skipped) = aligned?;
                too_long += skipped;
                step.advance(pairs.len() as u64)?;
                pairs.into_iter().try_for_each(&mut visit)?;
            }
        }
        warn_of_long_pairs(too_long, &self.progress);
        Ok(())
    }

    fn align(&self, index: usize) -> Result<(Vec<AlignedPair>, u64)> {
        let chunk = self.corpus.chunk(index)?;
        let (part, (linker, languages)) =
            (&self.corpus.parts[chunk.part as usize], &self.parts[chunk.part as usize]);
        let (batch, too_long) = word_batch(&chunk, part, languages, |_| true)?;
        let rows = chunk.texts.chunks(part.languages.len());
        let unlinked = rows.flat_map(|row| {
            part.pairs.iter().map(|columns| AlignedPair {
                texts: columns.map(|column| row[column].clone()),
                links: Vec::new(),
            })
        });
        let mut pairs: Vec<AlignedPair> = unlinked.collect();
        for (pair, links) in batch.pairs.iter().zip(link_checked(linker.as_ref(), &batch)?.links) {
            pairs[(pair.number - chunk.first_pair) as usize].links = links;
        }
        Ok((pairs, too_long))
    }
}
