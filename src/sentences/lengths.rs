//! The evidence of lengths, as in the Gale–Church method: a long sentence has a long translation.
//!
//! With a and b characters on the two sides and the languages' ratio r, the difference δ = (b − r·a) / √((b + r·a) / 2)
//! has a Laplace distribution. The log-likelihood ratio compares that with the length of as many unrelated sentences,
//! which has a gamma distribution.

use std::ops::Range;

use super::document::{Document, Passage};
use super::evidence::LONGEST_RUN;

/// The mean of |δ| before any pair is known, if both languages have the same length. It counts as this many pairs.
const FIRST_SPREAD: f32 = 1.3;
const PRIOR_PAIRS: f32 = 20.0;
/// The bounds of the ratio. A translation may add or omit much, so lengths alone never rule a pair out.
const BOUNDS: [f32; 2] = [-5.0, 3.0];

#[derive(Clone, Copy)]
pub struct LengthModel {
    /// The second language's characters for one of the first.
    pub ratio: f32,
    spread: f32,
    /// The gamma distribution of a sentence's length in each language, as its shape and scale.
    backgrounds: [[f32; 2]; 2],
}

/// The model's values for one pair of passages.
pub struct LengthEvidence<'a> {
    model: LengthModel,
    offsets: [&'a [u32]; 2],
    /// For each side and sentence, the background's log density of the runs that end with it, over the model's at δ = 0.
    backgrounds: [Vec<[f32; LONGEST_RUN]>; 2],
}

/// ln Γ(x) for x ≥ 1, by Stirling's series.
fn ln_gamma(x: f32) -> f32 {
    (x - 0.5) * x.ln() - x + 0.5 * std::f32::consts::TAU.ln() + 1.0 / (12.0 * x)
}

/// Fits a gamma distribution to the sentences' lengths by its moments. The shape is bounded, for tiny documents.
fn background(documents: &[Document]) -> [f32; 2] {
    let lengths = || {
        documents
            .iter()
            .flat_map(|document| document.offsets.array_windows().map(|[start, end]| f64::from(end - start)))
    };
    let count = lengths().count() as f64;
    let mean = lengths().sum::<f64>() / count;
    let variance = lengths().map(|length| (length - mean).powi(2)).sum::<f64>() / count;
    let shape = (mean * mean / variance.max(1.0)).clamp(1.0, 6.0);
    [shape as f32, (mean / shape) as f32]
}

impl LengthModel {
    /// The models to try first. The ratio of all characters is wrong if one side lacks much, and that of mean sentences
    /// if the two are cut differently.
    pub fn candidates(sides: &[Vec<Document>; 2]) -> Vec<Self> {
        let backgrounds = sides.each_ref().map(|documents| background(documents));
        let totals = sides.each_ref().map(|documents| {
            documents.iter().map(|document| document.characters(0..document.len())).sum::<f32>()
        });
        let means = backgrounds.map(|[shape, scale]| shape * scale);
        let mut ratios = vec![totals[1] / totals[0], means[1] / means[0]];
        ratios.dedup_by(|a, b| (*a / *b).ln().abs() < 0.1);
        // No two languages differ by more than Chinese and a long-winded alphabetic one.
        ratios
            .into_iter()
            .map(|ratio| Self { ratio: ratio.clamp(0.15, 6.0), spread: FIRST_SPREAD, backgrounds })
            .collect()
    }

    /// |δ|. Both lengths are scaled to lie between the languages, so that their order is immaterial.
    fn difference(&self, [first, second]: [f32; 2]) -> f32 {
        let root = self.ratio.sqrt();
        let (first, second) = (first * root, second / root);
        (second - first).abs() / (0.5 * (first + second)).sqrt()
    }

    /// The model refitted on the lengths of sure pairs.
    pub fn refitted(&self, pairs: &[[f32; 2]]) -> Self {
        let totals = [0, 1].map(|side| pairs.iter().map(|pair| f64::from(pair[side])).sum::<f64>() as f32);
        let ratio = (totals[1] + 100.0 * self.ratio) / (totals[0] + 100.0);
        let differences: f64 =
            pairs.iter().map(|&pair| f64::from(Self { ratio, ..*self }.difference(pair))).sum();
        let spread = (differences as f32 + PRIOR_PAIRS * FIRST_SPREAD) / (pairs.len() as f32 + PRIOR_PAIRS);
        Self { ratio, spread, ..*self }
    }

    pub fn evidence<'a>(&self, passages: &[Passage<'a>; 2]) -> LengthEvidence<'a> {
        let offsets = passages.each_ref().map(Passage::offsets);
        let backgrounds = [0, 1].map(|side| {
            let [shape, scale] = self.backgrounds[side];
            let density = |end: usize, count: usize| {
                let (length, shape) = (
                    (offsets[side][end] - offsets[side][end.saturating_sub(count)]) as f32,
                    shape * count as f32,
                );
                (shape - 0.5) * length.ln() - length / scale - shape * scale.ln() - ln_gamma(shape)
                    + (2.0 * self.spread).ln()
            };
            (1..offsets[side].len()).map(|end| std::array::from_fn(|extra| density(end, extra + 1))).collect()
        });
        LengthEvidence { model: *self, offsets, backgrounds }
    }
}

impl LengthEvidence<'_> {
    #[inline]
    pub fn ratio(&self, runs: &[Range<usize>; 2]) -> f32 {
        let length =
            |side: usize| (self.offsets[side][runs[side].end] - self.offsets[side][runs[side].start]) as f32;
        let background = |side: usize| self.backgrounds[side][runs[side].end - 1][runs[side].len() - 1];
        let difference = self.model.difference([length(0), length(1)]);
        // For speed, the density's normaliser is taken from the two lengths apart, and is part of `backgrounds`.
        let chance = 0.5 * (background(0) + background(1));
        ((-chance).min(BOUNDS[1]) - difference / self.model.spread).max(BOUNDS[0])
    }
}
