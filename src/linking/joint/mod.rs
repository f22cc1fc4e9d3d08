//! One run with what others know, the corpus's own words, and word order. Each of those others, an adviser, has a say
//! only as far as the corpus shows that it knows the language pair.

mod damping;
mod probe;
mod trust;

use std::ops::Range;
use std::sync::Arc;

use kintok_base::error::Result;
use kintok_base::files;
use rustc_hash::FxHashMap;

use super::embedding::{Embedded, vectors};
use super::statistical::{Opinion, Prior};
use super::{EmbeddingLinker, StatisticalLinker, link_checked};
use crate::traits::{Batch, Link, Linked, Linker, Pair};

pub(crate) use probe::Probe;
pub(crate) use trust::{Weight, weigh};

/// What a cosine loses for each step that it is below the best of either of its two tokens.
const RIVALRY: f32 = 0.6;

/// Some tokens are close to many others. So each cosine is lowered by how far it is behind its rivals.
fn against_rivals(mut cosines: Vec<f32>, columns: usize) -> Vec<f32> {
    let mut column_bests = vec![f32::MIN; columns];
    for row in cosines.chunks(columns) {
        for (best, &cosine) in column_bests.iter_mut().zip(row) {
            *best = best.max(cosine);
        }
    }
    for row in cosines.chunks_mut(columns) {
        let row_best = row.iter().copied().fold(f32::MIN, f32::max);
        for (cosine, column_best) in row.iter_mut().zip(&column_bests) {
            *cosine -= RIVALRY * (row_best + column_best - 2.0 * *cosine);
        }
    }
    cosines
}

/// The languages of `pair`, the lower first.
fn languages_of(batch: &Batch<'_>, pair: &Pair) -> [usize; 2] {
    let [first, second] = batch.sides(pair).map(|sentence| sentence.language);
    [first.min(second), first.max(second)]
}

/// A model or another aligner.
pub(crate) enum Adviser {
    Vectors(EmbeddingLinker),
    Links(Arc<dyn Linker>),
}

/// What an adviser makes of one batch.
enum Advice {
    Vectors(Arc<Embedded>),
    /// By the pair's number.
    Links(FxHashMap<u64, Vec<Link>>),
}

impl Adviser {
    fn advise(&self, batch: &Batch<'_>, needed_again: bool) -> Result<Advice> {
        Ok(match self {
            Self::Vectors(model) => Advice::Vectors(model.embed_batch(batch, needed_again)?),
            Self::Links(linker) => {
                let numbers = batch.pairs.iter().map(|pair| pair.number);
                Advice::Links(numbers.zip(link_checked(linker.as_ref(), batch)?.links).collect())
            }
        })
    }

    /// The adviser as it would link alone.
    pub fn into_linker(self) -> Arc<dyn Linker> {
        match self {
            Self::Vectors(model) => Arc::new(model),
            Self::Links(linker) => linker,
        }
    }

    fn linker(&self) -> &dyn Linker {
        match self {
            Self::Vectors(model) => model,
            Self::Links(linker) => linker.as_ref(),
        }
    }
}

impl Advice {
    /// Its number for each two tokens of `spans`, row by row.
    fn on(&self, pair: &Pair, spans: &[Range<usize>; 2], weight: &Weight) -> Vec<f32> {
        let [rows, columns] = spans;
        match self {
            Self::Vectors(embedded) => {
                let [first, second] =
                    [0, 1].map(|side| weight.damping.apply(embedded.of(pair.sides[side]), &spans[side]));
                against_rivals(vectors::cosines(&first, &second, spans), columns.len())
            }
            Self::Links(links) => {
                let mut confidences = vec![0.0; rows.len() * columns.len()];
                for link in &links[&pair.number] {
                    if rows.contains(&link.first) && columns.contains(&link.second) {
                        let place = (link.first - rows.start) * columns.len() + link.second - columns.start;
                        confidences[place] = link.confidence;
                    }
                }
                confidences
            }
        }
    }
}

/// All the advice on one batch, each with its adviser's weights. It is all of one kind.
struct Council<'a> {
    batch: &'a Batch<'a>,
    advice: Vec<(&'a Advice, &'a [Weight])>,
}

impl Prior for Council<'_> {
    fn opinion(&self, pair: &Pair, spans: [Range<usize>; 2]) -> Option<Opinion> {
        let languages = languages_of(self.batch, pair);
        let weighed =
            self.advice.iter().map(|&(advice, weights)| (advice, Weight::among(weights, languages)));
        let trusted = Vec::from_iter(weighed.filter(|(_, weight)| weight.trust > 0.0));
        let trust = trusted.iter().map(|(_, weight)| weight.trust).reduce(f32::max)?;

        let total: f32 = trusted.iter().map(|(_, weight)| weight.trust).sum();
        let mut mean = vec![0.0; spans[0].len() * spans[1].len()];
        for (advice, weight) in &trusted {
            for (mean, own) in mean.iter_mut().zip(advice.on(pair, &spans, weight)) {
                *mean += own * (weight.trust / total);
            }
        }
        Some(match trusted[0].0 {
            Advice::Vectors(_) => Opinion::Similarities { similarities: mean, trust },
            Advice::Links(_) => Opinion::Links { confidences: mean, trust },
        })
    }
}

/// The statistical aligner, with its advisers and their weights.
pub(crate) struct JointLinker {
    pub statistical: StatisticalLinker,
    pub advisers: Vec<(Adviser, Vec<Weight>)>,
}

impl Linker for JointLinker {
    fn link(&self, batch: &Batch<'_>) -> Result<Linked> {
        let mut advice = Vec::new();
        for (adviser, weights) in &self.advisers {
            // A model that would have no say is not even run.
            if batch.pairs.iter().any(|pair| Weight::among(weights, languages_of(batch, pair)).trust > 0.0) {
                advice.push((adviser.advise(batch, false)?, weights.as_slice()));
            }
        }
        let advice = advice.iter().map(|(advice, weights)| (advice, *weights)).collect();
        Ok(self.statistical.link_all(batch, Some(&Council { batch, advice })))
    }

    fn fingerprint(&self) -> String {
        let advisers = self.advisers.iter();
        let advisers = advisers
            .map(|(adviser, weights)| (adviser.linker().fingerprint(), files::hash(files::to_json(weights))));
        format!("{} {:?}", self.statistical.fingerprint(), Vec::from_iter(advisers))
    }

    fn concurrency(&self) -> usize {
        self.advisers.iter().map(|(adviser, _)| adviser.linker().concurrency()).min().unwrap_or(1)
    }
}
