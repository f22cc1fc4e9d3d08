//! What follows for one pair of sentences from the views' tables, the spelling, and any neural model's vectors.

use super::hmm::{Jumps, Trellis};
use super::table::{Seen, Table};
use super::word::{VIEWS, Word};
use crate::simd::widest;

/// The say of a word's start and of its end. Its stem has the rest.
const START_WEIGHT: f32 = 0.5;
const END_WEIGHT: f32 = 0.25;
/// Two words are spelled alike if they share over this much of their pairs of letters.
const ALIKE: f32 = 0.4;
/// What being spelled just the same adds to a translation's probability.
const SPELLING_WEIGHT: f32 = 1.0;
/// The share of jumps that may land anywhere, and the same for a model in format 1.
const FAR: f32 = 0.3;
const FIRST_FORMAT_FAR: f32 = 0.1;
/// Beside a neural model: the power of the corpus's own evidence, and the least of it that a link has.
const CORPUS_POWER: f32 = 0.5;
const CORPUS_FLOOR: f32 = 0.1;
/// How fast a link's odds grow with the vectors' similarity, and the similarity at which they are those of no link.
const SHARPNESS: f32 = 30.0;
const NEUTRAL_SIMILARITY: f32 = 0.08;

/// How a pair is looked at.
#[derive(Clone, Copy, PartialEq)]
pub enum Pass {
    /// Each word chooses alone.
    Model1,
    /// Word order counts too.
    Hmm,
}

/// The buffers of one thread, holding the results for the last pair.
#[derive(Default)]
pub struct Workspace {
    /// The trellis whose steps are each side's words.
    pub trellises: [Trellis; 2],
    pub views: [Seen; VIEWS],
    weights: [Vec<f32>; 2],
}

impl Workspace {
    pub fn lengths(&self) -> [usize; 2] {
        self.views[0].words.each_ref().map(Vec::len)
    }

    /// How sure each of two positions is of the other.
    #[inline(always)]
    pub fn posteriors(&self, [row, column]: [usize; 2]) -> [f32; 2] {
        let [first, second] = &self.trellises;
        [first.posteriors[row * first.width + column + 1], second.posteriors[column * second.width + row + 1]]
    }

    /// Visits each two positions whose posteriors in the two directions multiply to more than `least`.
    #[inline(always)]
    pub fn for_each_cell(&self, least: f32, mut visit: impl FnMut([usize; 2], f32)) {
        let ([first, second], [rows, columns]) = (&self.trellises, self.lengths());
        for row in 0..rows {
            for (column, posterior) in first.posteriors[row * first.width + 1..][..columns].iter().enumerate()
            {
                let agreement = posterior * second.posteriors[column * second.width + row + 1];
                if agreement > least {
                    visit([row, column], agreement);
                }
            }
        }
    }
}

/// One language pair's tables.
#[derive(Clone, Copy)]
pub struct Model<'a> {
    pub stems: &'a Table,
    /// Those of words' starts and ends, or none.
    pub pieces: &'a [Table],
}

impl<'a> Model<'a> {
    pub fn tables(self) -> impl Iterator<Item = &'a Table> {
        [self.stems].into_iter().chain(self.pieces)
    }

    /// A model in format 1 knows stems alone, and goes on linking as it did.
    pub fn knows_stems_alone(self) -> bool {
        self.stems.learned.counts[0].is_empty()
    }

    pub fn view_weights(self) -> [f32; VIEWS] {
        if self.pieces.is_empty() {
            [1.0, 0.0, 0.0]
        } else {
            [1.0 - START_WEIGHT - END_WEIGHT, START_WEIGHT, END_WEIGHT]
        }
    }

    /// Finds both directions' posteriors for two sentences that are not empty. `similarities` has a row for each
    /// word of the first.
    pub fn infer(
        self,
        words: [&[Word]; 2],
        similarities: Option<&[f32]>,
        pass: Pass,
        mut jump_counts: Option<&mut [Jumps; 2]>,
        workspace: &mut Workspace,
    ) {
        self.look_up(words, workspace);
        if !self.knows_stems_alone() {
            widest(
                #[inline(always)]
                || add_spelling(words, &mut workspace.trellises),
            );
        }
        if let Some(similarities) = similarities {
            self.weigh_by_vectors(similarities, workspace);
        }
        let far = if self.knows_stems_alone() { FIRST_FORMAT_FAR } else { FAR };
        for (side, trellis) in workspace.trellises.iter_mut().enumerate() {
            let counts = jump_counts.as_mut().map(|counts| &mut counts[side]);
            widest(
                #[inline(always)]
                || match pass {
                    Pass::Model1 => trellis.run_alone(),
                    Pass::Hmm => trellis.run(&self.stems.learned.jumps[side], far, counts),
                },
            );
        }
    }

    /// Mixes the views' probabilities of each word given each other.
    fn look_up(self, words: [&[Word]; 2], Workspace { trellises, views, weights }: &mut Workspace) {
        for (side, trellis) in trellises.iter_mut().enumerate() {
            trellis.reset(words[side].len(), words[1 - side].len());
            trellis.unlinked.resize(words[side].len(), 0.0);
        }
        for (view, (table, view_weight)) in self.tables().zip(self.view_weights()).enumerate() {
            for side in 0..2 {
                views[view].words[side].clear();
                views[view].words[side]
                    .extend(words[side].iter().map(|word| table.number(side, word.keys[view])));
                weights[side].clear();
                for (position, (&own, &stem)) in
                    views[view].words[side].iter().zip(&views[0].words[side]).enumerate()
                {
                    // An ending stands for many stems, so its probability is shared out among them.
                    let weight = view_weight * self.stems.count(side, stem) / table.count(side, own);
                    trellises[side].unlinked[position] += weight * table.unlinked(side, own);
                    weights[side].push(weight);
                }
            }
            table.add_emissions(&mut views[view], weights, trellises);
        }
    }

    /// Multiplies what the corpus says, as odds against chance, with what the vectors say.
    fn weigh_by_vectors(self, similarities: &[f32], workspace: &mut Workspace) {
        let lengths = workspace.lengths();
        let odds: Vec<f32> =
            similarities.iter().map(|own| (SHARPNESS * (own - NEUTRAL_SIMILARITY).max(-1.0)).exp()).collect();
        for (side, trellis) in workspace.trellises.iter_mut().enumerate() {
            for (step, &word) in workspace.views[0].words[side].iter().enumerate() {
                let chance = self.stems.count(side, word) / self.stems.totals[side];
                let emissions = &mut trellis.emissions[step * trellis.width + 1..][..lengths[1 - side]];
                for (state, emission) in emissions.iter_mut().enumerate() {
                    let cell = if side == 0 { step * lengths[1] + state } else { state * lengths[1] + step };
                    *emission = (*emission / chance + CORPUS_FLOOR).powf(CORPUS_POWER) * odds[cell];
                }
                trellis.unlinked[step] = (trellis.unlinked[step] / chance + CORPUS_FLOOR).powf(CORPUS_POWER);
            }
        }
    }
}

/// How much two words' spelling speaks for a link, from 0 to 1.
#[inline(always)]
pub fn likeness(shared: u32, sizes: u32) -> f32 {
    let excess = (2.0 * shared as f32 / sizes.max(1) as f32 - ALIKE).max(0.0) / (1.0 - ALIKE);
    excess * excess
}

/// Names, loans and cognates are often too rare to be learned, but they look like their translations.
#[inline(always)]
fn add_spelling(words: [&[Word]; 2], [first, second]: &mut [Trellis; 2]) {
    let compared = words[1].iter().enumerate().map(|(column, word)| (column, word, word.spelling_size()));
    let compared = Vec::from_iter(compared.filter(|&(.., size)| size > 0));
    for (row, word) in words[0].iter().enumerate().filter(|(_, word)| word.spelling_size() > 0) {
        let size = word.spelling_size();
        for &(column, other, other_size) in &compared {
            let shared = word.shared_spelling(other);
            // Nearly all pairs end here.
            if shared > 2 {
                let probability = SPELLING_WEIGHT * likeness(shared, size + other_size);
                first.emissions[row * first.width + column + 1] += probability;
                second.emissions[column * second.width + row + 1] += probability;
            }
        }
    }
}
