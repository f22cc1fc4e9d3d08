//! Joint alignment: the statistical aligner, with the output of external aligners as its prior.
//!
//! An external aligner is a neural model, which gives similarities, or a plugin, which gives links. The scores of
//! several are averaged with their trust as weights. [`trust`] estimates that trust for each language pair, and
//! `statistical/prior.rs` has the formula by which the average changes the HMM's emissions.

mod damping;
mod probe;
mod trust;

use std::ops::Range;
use std::sync::Arc;

use kintok_base::error::Result;
use kintok_base::files;
use rustc_hash::FxHashMap;

use super::embedding::{Embedded, vectors};
use super::statistical::{ExternalScores, LinkPrior};
use super::{EmbeddingLinker, StatisticalLinker, link_checked};
use crate::traits::{Batch, Link, Linked, Linker, Pair};

pub(crate) use probe::Probe;
pub(crate) use trust::{Calibration, calibrate};

/// The weight β of the hubness correction in [`correct_for_hubness`].
const HUBNESS_PENALTY: f32 = 0.6;

/// Corrects for hubness, the tendency of some tokens to be close to many others. Each cosine is lowered by how
/// far it is behind the best of its row and of its column:
///
/// ```text
/// s'(i,j) = s(i,j) − β (max_k s(i,k) + max_k s(k,j) − 2 s(i,j))
/// ```
fn correct_for_hubness(mut cosines: Vec<f32>, columns: usize) -> Vec<f32> {
    let mut column_bests = vec![f32::MIN; columns];
    for row in cosines.chunks(columns) {
        for (best, &cosine) in column_bests.iter_mut().zip(row) {
            *best = best.max(cosine);
        }
    }
    for row in cosines.chunks_mut(columns) {
        let row_best = row.iter().copied().fold(f32::MIN, f32::max);
        for (cosine, column_best) in row.iter_mut().zip(&column_bests) {
            *cosine -= HUBNESS_PENALTY * (row_best + column_best - 2.0 * *cosine);
        }
    }
    cosines
}

/// The indices of the two languages of `pair`, in ascending order.
fn languages_of(batch: &Batch<'_>, pair: &Pair) -> [usize; 2] {
    let [first, second] = batch.sides(pair).map(|sentence| sentence.language);
    [first.min(second), first.max(second)]
}

/// An aligner other than the statistical one: a model that gives vectors, or a linker that gives links.
pub(crate) enum ExternalAligner {
    Vectors(EmbeddingLinker),
    Links(Arc<dyn Linker>),
}

/// What an external aligner computes for one batch.
enum ExternalOutput {
    Vectors(Arc<Embedded>),
    /// The links of each pair, keyed by the pair's number.
    Links(FxHashMap<u64, Vec<Link>>),
}

impl ExternalAligner {
    fn run(&self, batch: &Batch<'_>, needed_again: bool) -> Result<ExternalOutput> {
        Ok(match self {
            Self::Vectors(model) => ExternalOutput::Vectors(model.embed_batch(batch, needed_again)?),
            Self::Links(linker) => {
                let numbers = batch.pairs.iter().map(|pair| pair.number);
                ExternalOutput::Links(numbers.zip(link_checked(linker.as_ref(), batch)?.links).collect())
            }
        })
    }

    /// The external aligner as a linker in its own right, without the statistical aligner.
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

impl ExternalOutput {
    /// The row-major matrix of similarities or link confidences between the tokens in `spans`.
    fn on(&self, pair: &Pair, spans: &[Range<usize>; 2], calibration: &Calibration) -> Vec<f32> {
        let [rows, columns] = spans;
        match self {
            Self::Vectors(embedded) => {
                let [first, second] =
                    [0, 1].map(|side| calibration.damping.apply(embedded.of(pair.sides[side]), &spans[side]));
                correct_for_hubness(vectors::cosines(&first, &second, spans), columns.len())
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

/// The external aligners' output for one batch, each with its calibrations. Either all are vectors, or all are
/// links.
struct AlignmentPrior<'a> {
    batch: &'a Batch<'a>,
    output: Vec<(&'a ExternalOutput, &'a [Calibration])>,
}

impl LinkPrior for AlignmentPrior<'_> {
    fn scores(&self, pair: &Pair, spans: [Range<usize>; 2]) -> Option<ExternalScores> {
        let languages = languages_of(self.batch, pair);
        let calibrated = self
            .output
            .iter()
            .map(|&(output, calibrations)| (output, Calibration::among(calibrations, languages)));
        let trusted = Vec::from_iter(calibrated.filter(|(_, calibration)| calibration.trust > 0.0));
        let trust = trusted.iter().map(|(_, calibration)| calibration.trust).reduce(f32::max)?;

        let total: f32 = trusted.iter().map(|(_, calibration)| calibration.trust).sum();
        let mut mean = vec![0.0; spans[0].len() * spans[1].len()];
        for (output, calibration) in &trusted {
            for (mean, score) in mean.iter_mut().zip(output.on(pair, &spans, calibration)) {
                *mean += score * (calibration.trust / total);
            }
        }
        Some(match trusted[0].0 {
            ExternalOutput::Vectors(_) => ExternalScores::Similarities { similarities: mean, trust },
            ExternalOutput::Links(_) => ExternalScores::Links { confidences: mean, trust },
        })
    }
}

/// The statistical aligner, with the external aligners that form its prior and their calibrations.
pub(crate) struct JointLinker {
    pub statistical: StatisticalLinker,
    pub externals: Vec<(ExternalAligner, Vec<Calibration>)>,
}

impl Linker for JointLinker {
    fn link(&self, batch: &Batch<'_>) -> Result<Linked> {
        let mut output = Vec::new();
        for (external, calibrations) in &self.externals {
            // A model with no trust in any language pair of this batch is not run.
            if batch
                .pairs
                .iter()
                .any(|pair| Calibration::among(calibrations, languages_of(batch, pair)).trust > 0.0)
            {
                output.push((external.run(batch, false)?, calibrations.as_slice()));
            }
        }
        let output = output.iter().map(|(output, calibrations)| (output, *calibrations)).collect();
        Ok(self.statistical.link_all(batch, Some(&AlignmentPrior { batch, output })))
    }

    fn fingerprint(&self) -> String {
        let externals = self.externals.iter();
        let externals = externals.map(|(external, calibrations)| {
            (external.linker().fingerprint(), files::hash(files::to_json(calibrations)))
        });
        format!("{} {:?}", self.statistical.fingerprint(), Vec::from_iter(externals))
    }

    fn concurrency(&self) -> usize {
        self.externals.iter().map(|(external, _)| external.linker().concurrency()).min().unwrap_or(1)
    }
}
