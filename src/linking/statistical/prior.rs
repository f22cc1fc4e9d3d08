//! Combines an external aligner's scores with the statistical aligner's emissions.
//!
//! With trust τ, a similarity s(e,f) from a neural model enters as a product of experts, and the confidence
//! c(e,f) of another aligner's link is added:
//!
//! ```text
//! p'(f|e) = (p(f|e) / p(f) + 0.1 τ)^(1 − τ/2) · exp(25 τ (s(e,f) − s₀))
//! p'(f|e) = p(f|e) + 0.3 τ c(e,f)
//! ```
//!
//! s₀ is the similarity at which a link is as likely as NULL. With τ = 0 the links do not change.

use std::ops::Range;

use super::model::Workspace;
use super::table::TranslationTable;
use crate::simd::exp;
use crate::traits::Pair;

/// At full trust, the exponent of the corpus's likelihood ratio. `CORPUS_FLOOR` is added to that ratio first.
const CORPUS_POWER: f32 = 0.5;
const CORPUS_FLOOR: f32 = 0.1;
/// The inverse temperature of the similarities.
const SHARPNESS: f32 = 25.0;
/// The neutral similarity s₀ for two subword tokens. `NEUTRAL_FOR_WORDS` is that for two rare words.
const NEUTRAL_FOR_TOKENS: f32 = 0.08;
const NEUTRAL_FOR_WORDS: f32 = -0.08;
/// Frequent words such as `the` are similar to many words and often have no translation. So a word with relative
/// frequency q raises s₀ by `COMMON_COST` · q / (q + `COMMON_SHARE`). Subword tokens are exempt, since groups
/// would be lost.
const COMMON_COST: f32 = 0.19;
const COMMON_SHARE: f32 = 0.01;
/// Added to the corpus size when computing q, so that the words of a tiny corpus do not all count as frequent.
const UNSEEN_WORDS: f32 = 1000.0;
/// What a fully trusted, fully confident external link adds to an emission probability.
const LINK_WEIGHT: f32 = 0.3;

/// A prior over the links of a batch's pairs, from external aligners.
pub trait LinkPrior {
    /// The scores for the tokens in these two spans of `pair`, or `None` if no external aligner is trusted.
    fn scores(&self, pair: &Pair, spans: [Range<usize>; 2]) -> Option<ExternalScores>;
}

/// A row-major matrix of scores between the tokens of two spans, with a trust from 0 to 1.
pub enum ExternalScores {
    /// Scores from a model's embeddings.
    Similarities {
        /// The cosine of each two tokens, corrected for hubness.
        similarities: Vec<f32>,
        trust: f32,
    },
    /// Scores from another aligner's links.
    Links {
        /// The confidence of each link, and 0 where there is none.
        confidences: Vec<f32>,
        trust: f32,
    },
}

/// Applies `scores` to the emissions. `place` maps a pair of positions to its index in the scores.
pub fn apply(
    scores: &ExternalScores,
    place: impl Fn([usize; 2]) -> usize,
    stems: &TranslationTable,
    whole_words: bool,
    workspace: &mut Workspace,
) {
    let [rows, columns] = workspace.lengths();
    let cells = (0..rows).flat_map(|row| (0..columns).map(move |column| [row, column]));
    match *scores {
        ExternalScores::Links { ref confidences, trust } => {
            for cell in cells {
                let added = LINK_WEIGHT * trust * confidences[place(cell)];
                workspace.change_emissions(cell, |_, emission| emission + added);
            }
        }
        ExternalScores::Similarities { ref similarities, trust } => {
            let counts = [0, 1].map(|side| {
                Vec::from_iter(
                    workspace.words[side].iter().map(|indexed| stems.count(side, indexed.numbers[0])),
                )
            });
            let cost = |side: usize, position: usize| {
                let share = counts[side][position] / (stems.totals[side] + UNSEEN_WORDS);
                COMMON_COST * share / (share + COMMON_SHARE)
            };
            // The corpus's likelihood ratio p(f|e) / p(f), flattened more the more the model is trusted.
            let corpus_odds = |side: usize, position: usize, probability: f32| {
                let chance = counts[side][position] / stems.totals[side];
                (probability / chance + trust * CORPUS_FLOOR).powf(1.0 - trust * (1.0 - CORPUS_POWER))
            };

            for cell @ [row, column] in cells {
                let neutral = if whole_words {
                    NEUTRAL_FOR_WORDS + cost(0, row) + cost(1, column)
                } else {
                    NEUTRAL_FOR_TOKENS
                };
                let lead = similarities[place(cell)] - neutral;
                let odds = exp(trust * SHARPNESS * lead.max(-1.0));
                workspace
                    .change_emissions(cell, |side, emission| corpus_odds(side, cell[side], emission) * odds);
            }
            for (side, trellis) in workspace.trellises.iter_mut().enumerate() {
                for (position, null) in trellis.null.iter_mut().enumerate() {
                    *null = corpus_odds(side, position, *null);
                }
            }
        }
    }
}
