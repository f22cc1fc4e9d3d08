//! How well each run of sentences in one document explains a sentence of the other, as in IBM Model 1.
//!
//! For a sentence with the tokens t and a run B of |B| words, the log-likelihood ratio against unrelated text is
//!
//! ```text
//! Σ_t ln( floor(t) + Σ_{s in B} affinity(t, s) / |B| )
//! ```
//!
//! `floor` is the odds of a token that nothing in B translates. The affinities add up over the sentences s of a run, so
//! each is computed once. They come from a translation table in `lexicon`, or from a neural model in `vectors`.

use std::collections::VecDeque;
use std::ops::Range;

use super::band::Band;

/// The most sentences on one side of a pair.
pub const LONGEST_RUN: usize = 5;
/// This many odds can be multiplied in an f64 without overflow, which saves most logarithms.
const ODDS_PER_LOGARITHM: usize = 32;

pub struct Evidence {
    /// For each given sentence, the first explained sentence that is stored, and where.
    starts: Vec<(usize, usize)>,
    /// The ratio for the runs of 1, 2, … sentences that end with the given one.
    ratios: Vec<[f32; LONGEST_RUN]>,
}

/// The explained sentences that can be in a pair which ends with the sentence `given`.
fn explained(band: &Band, given: usize) -> Range<usize> {
    let rows = &band.rows[given + 1];
    rows.start.saturating_sub(LONGEST_RUN)..rows.end - 1
}

/// The explained sentences that can be in any pair with the sentence `given`.
pub fn reach(band: &Band, given: usize) -> Range<usize> {
    explained(band, given).start..explained(band, (given + LONGEST_RUN - 1).min(band.rows.len() - 2)).end
}

impl Evidence {
    /// `token_offsets` and `given_offsets` hold the number of tokens before each explained sentence, and of words before
    /// each given one. `affinities(given)` returns one value for each token of the sentences in its [`reach`].
    pub fn new(
        band: &Band,
        token_offsets: &[usize],
        floors: &[f32],
        given_offsets: &[usize],
        mut affinities: impl FnMut(usize) -> Vec<f32>,
    ) -> Self {
        let (mut starts, mut ratios) = (Vec::new(), Vec::new());
        let (mut recent, mut sums) = (VecDeque::new(), Vec::new());
        for given in 0..band.rows.len() - 1 {
            recent.truncate(LONGEST_RUN - 1);
            recent.push_front((token_offsets[reach(band, given).start], affinities(given)));
            let (sentences, stored) = (explained(band, given), ratios.len());
            let tokens = token_offsets[sentences.start]..token_offsets[sentences.end];
            starts.push((sentences.start, stored));
            ratios.resize(stored + sentences.len(), [0.0; LONGEST_RUN]);
            sums.clear();
            sums.resize(tokens.len(), 0.0);
            for (extra, (first_token, values)) in recent.iter().enumerate() {
                sums.iter_mut()
                    .zip(&values[tokens.start - first_token..])
                    .for_each(|(sum, value)| *sum += value);
                let share = 1.0 / (given_offsets[given + 1] - given_offsets[given - extra]).max(1) as f32;
                for (sentence, ratio) in sentences.clone().zip(&mut ratios[stored..]) {
                    let own = token_offsets[sentence]..token_offsets[sentence + 1];
                    let blocks = floors[own.clone()]
                        .chunks(ODDS_PER_LOGARITHM)
                        .zip(sums[own.start - tokens.start..].chunks(ODDS_PER_LOGARITHM));
                    let products = blocks.map(|(floors, sums)| {
                        floors
                            .iter()
                            .zip(sums)
                            .map(|(floor, sum)| f64::from(floor + sum * share))
                            .product::<f64>()
                    });
                    ratio[extra] = products.map(f64::ln).sum::<f64>() as f32;
                }
            }
        }
        Self { starts, ratios }
    }

    /// The log-likelihood ratio of the sentences `explained`, as a translation of the run `given`.
    #[inline]
    pub fn ratio(&self, explained: Range<usize>, given: Range<usize>) -> f32 {
        let (first, stored) = self.starts[given.end - 1];
        self.ratios[stored + explained.start - first..][..explained.len()]
            .iter()
            .map(|ratios| ratios[given.len() - 1])
            .sum()
    }
}

/// The evidence in both directions, with the weight of their sum.
pub struct Mutual {
    pub directions: [Evidence; 2],
    pub weight: f32,
}

impl Mutual {
    #[inline]
    pub fn ratio(&self, [first, second]: &[Range<usize>; 2]) -> f32 {
        self.weight
            * (self.directions[0].ratio(first.clone(), second.clone())
                + self.directions[1].ratio(second.clone(), first.clone()))
    }
}
