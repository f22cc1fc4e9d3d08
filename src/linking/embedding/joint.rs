//! One run with a model's knowledge, the corpus's own words, and word order.

use std::ops::Range;
use std::sync::Arc;

use kintok_base::error::Result;

use super::{Embedded, EmbeddingLinker, vectors};
use crate::traits::{Batch, Linked, Linker, Pair, Prior};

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

/// Gives a fitted linker the mean similarity of one or more models as its prior.
pub(crate) struct JointLinker {
    pub fitted: Arc<dyn Linker>,
    pub models: Vec<EmbeddingLinker>,
}

struct Models(Vec<Embedded>);

impl Prior for Models {
    fn similarities(&self, pair: &Pair, spans: [Range<usize>; 2]) -> Vec<f32> {
        let mut mean = vec![0.0; spans[0].len() * spans[1].len()];
        for model in &self.0 {
            let cosines = vectors::cosines(model.of(pair.sides[0]), model.of(pair.sides[1]), &spans);
            for (mean, own) in mean.iter_mut().zip(against_rivals(cosines, spans[1].len())) {
                *mean += own / self.0.len() as f32;
            }
        }
        mean
    }
}

impl Linker for JointLinker {
    fn link(&self, batch: &Batch<'_>) -> Result<Linked> {
        let embedded = self.models.iter().map(|model| model.embed_batch(batch)).collect::<Result<_>>()?;
        self.fitted.link_with_prior(batch, &Models(embedded))
    }

    fn fingerprint(&self) -> String {
        format!(
            "{} {:?}",
            self.fitted.fingerprint(),
            Vec::from_iter(self.models.iter().map(Linker::fingerprint))
        )
    }

    fn concurrency(&self) -> usize {
        self.models.iter().map(Linker::concurrency).min().unwrap_or(1)
    }
}
