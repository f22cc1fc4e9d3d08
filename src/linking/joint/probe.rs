//! The small sample of pairs on which trust is estimated. It owns its text, so that it can be sent to a cluster's
//! workers.

use std::collections::BTreeMap;
use std::ops::Range;

use indexmap::IndexSet;
use kintok_base::error::Result;
use serde::{Deserialize, Serialize};

use super::languages_of;
use crate::traits::{Batch, Pair, Sample, Sentence, Token};

/// Batches are taken until a language pair has this many pairs.
const ENOUGH_PAIRS: usize = 200;

#[derive(Clone, Serialize, Deserialize)]
struct OwnedSentence {
    text: String,
    tokens: Vec<(u32, Range<usize>)>,
    language: usize,
}

#[derive(Clone, Serialize, Deserialize)]
struct OwnedBatch {
    sentences: Vec<OwnedSentence>,
    pairs: Vec<(u64, [usize; 2])>,
}

impl OwnedBatch {
    fn new(batch: &Batch<'_>, pairs: &[&Pair]) -> Self {
        let mut used = IndexSet::<usize>::from_iter(pairs.iter().flat_map(|pair| pair.sides));
        used.sort();
        let sentences = used.iter().map(|&index| &batch.sentences[index]).map(|sentence| OwnedSentence {
            text: sentence.text.to_owned(),
            tokens: sentence.tokens.iter().map(|token| (token.id, token.span.clone())).collect(),
            language: sentence.language,
        });
        let place = |side| used.get_index_of(&side).expect("it is used");
        Self {
            sentences: sentences.collect(),
            pairs: pairs.iter().map(|pair| (pair.number, pair.sides.map(place))).collect(),
        }
    }

    fn borrow(&self) -> Batch<'_> {
        let sentences = self.sentences.iter().map(|sentence| Sentence {
            text: &sentence.text,
            tokens: sentence.tokens.iter().cloned().map(|(id, span)| Token { id, span }).collect(),
            language: sentence.language,
        });
        let pairs = self.pairs.iter().map(|&(number, sides)| Pair { number, sides });
        Batch { sentences: sentences.collect(), pairs: pairs.collect() }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Probe(Vec<OwnedBatch>);

impl Probe {
    /// Draws pairs from the sources of `sample` whose indices `wants` accepts.
    pub fn draw(sample: &dyn Sample, wants: impl Fn(usize) -> bool) -> Result<Self> {
        let (mut probe, mut taken) = (Self::default(), BTreeMap::<[usize; 2], usize>::new());
        // Start in the middle, since a file often begins with titles or with its shortest sentences.
        let (middle, end) = (sample.batch_count() / 2, sample.batch_count());
        for index in (middle..end).chain(0..middle).filter(|&index| wants(sample.part_of(index))) {
            sample.visit_batch(index, &mut |batch| {
                let is_needed = |pair: &&Pair| taken.get(&languages_of(batch, pair)) < Some(&ENOUGH_PAIRS);
                let pairs = Vec::from_iter(batch.pairs.iter().filter(is_needed));
                for pair in &pairs {
                    *taken.entry(languages_of(batch, pair)).or_default() += 1;
                }
                probe.0.extend((!pairs.is_empty()).then(|| OwnedBatch::new(batch, &pairs)));
            })?;
        }
        Ok(probe)
    }

    pub(super) fn batches(&self) -> impl Iterator<Item = Batch<'_>> {
        self.0.iter().map(OwnedBatch::borrow)
    }
}
