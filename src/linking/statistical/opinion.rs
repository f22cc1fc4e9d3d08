//! Adding what a model or another aligner thinks of a pair to what the corpus says.

use std::ops::Range;

use super::model::Workspace;
use super::table::Table;
use crate::simd::exp;
use crate::traits::Pair;

/// Beside a model that is wholly trusted: the power of the corpus's own evidence, and the least of it that a link has.
const CORPUS_POWER: f32 = 0.5;
const CORPUS_FLOOR: f32 = 0.1;
/// How fast a link's odds grow with the similarity.
const SHARPNESS: f32 = 25.0;
/// The similarity at which they are those of no link: for two tokens, and for two rare words.
const NEUTRAL_FOR_TOKENS: f32 = 0.08;
const NEUTRAL_FOR_WORDS: f32 = -0.08;
/// Words such as `the` are close to many, and often have no translation. The commonest need this much more
/// similarity, and one with this share of the text needs half of that. Among tokens that cost would lose groups.
const COMMON_COST: f32 = 0.19;
const COMMON_SHARE: f32 = 0.01;
/// A corpus is taken to have so many more words, so that in a tiny one not all are common.
const UNSEEN_WORDS: f32 = 1000.0;
/// What another aligner's sure link adds to a translation's probability.
const LINK_WEIGHT: f32 = 0.3;

/// What models or other aligners think of a batch's pairs.
pub trait Prior {
    /// What they think of the tokens in these two spans of `pair`, unless none of them is to be trusted.
    fn opinion(&self, pair: &Pair, spans: [Range<usize>; 2]) -> Option<Opinion>;
}

/// A number for each token of one span with each of another, row by row. Trust runs from 0 to 1.
pub enum Opinion {
    /// From vectors.
    Similarities {
        /// Two tokens' cosine, less something if either has a closer match.
        similarities: Vec<f32>,
        trust: f32,
    },
    /// From links.
    Links {
        /// The confidence of two tokens' link, or 0.
        confidences: Vec<f32>,
        trust: f32,
    },
}

/// Changes the emissions by `opinion`. `place` says where it has two positions.
pub fn weigh_in(
    opinion: &Opinion,
    place: impl Fn([usize; 2]) -> usize,
    stems: &Table,
    whole_words: bool,
    workspace: &mut Workspace,
) {
    let [rows, columns] = workspace.lengths();
    let cells = (0..rows).flat_map(|row| (0..columns).map(move |column| [row, column]));
    match *opinion {
        Opinion::Links { ref confidences, trust } => {
            for cell in cells {
                let added = LINK_WEIGHT * trust * confidences[place(cell)];
                workspace.change_emissions(cell, |_, emission| emission + added);
            }
        }
        Opinion::Similarities { ref similarities, trust } => {
            let counts = [0, 1].map(|side| {
                Vec::from_iter(workspace.words[side].iter().map(|known| stems.count(side, known.numbers[0])))
            });
            let cost = |side: usize, position: usize| {
                let share = counts[side][position] / (stems.totals[side] + UNSEEN_WORDS);
                COMMON_COST * share / (share + COMMON_SHARE)
            };
            // What the corpus says, as odds against chance, counts for less the more the model is trusted.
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
                for (position, unlinked) in trellis.unlinked.iter_mut().enumerate() {
                    *unlinked = corpus_odds(side, position, *unlinked);
                }
            }
        }
    }
}
