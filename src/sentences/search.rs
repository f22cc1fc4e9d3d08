//! Finds the best monotone alignment by the Viterbi algorithm, and each pair's posterior by forward-backward.
//!
//! An alignment is a sequence of beads. A bead pairs a run of sentences with its translation, or skips one sentence. The
//! model has two states, since a skipped sentence is more likely after another: whole passages are often missing.

use std::ops::Range;

use super::band::Band;
use super::tune;

/// Each shape of a pair with its prior probability. Most of the rest is for a skipped sentence.
const SHAPES: [([usize; 2], f32); 15] = [
    ([1, 1], 0.75),
    ([1, 2], 0.07),
    ([2, 1], 0.07),
    ([2, 2], 0.01),
    ([1, 3], 0.01),
    ([3, 1], 0.01),
    ([2, 3], 0.002),
    ([3, 2], 0.002),
    ([1, 4], 0.002),
    ([4, 1], 0.002),
    ([3, 3], 0.0005),
    ([1, 5], 0.0005),
    ([5, 1], 0.0005),
    ([1, 0], 0.03),
    ([0, 1], 0.03),
];
/// The probability of skipping a sentence, on a given side, after a skipped one.
const GAP_CONTINUES: f32 = 0.3;
/// When the priors are re-estimated, those above count as this many beads.
const PRIOR_BEADS: f32 = 100.0;
/// The backward pass visits only the points this near to the best path. Others have next to no probability.
const BACKWARD_RADIUS: usize = 12;
/// A pair with this posterior is learned from.
const SURE: f32 = 0.8;
const IMPOSSIBLE: f64 = -1e30;

/// Some sentences and their translation.
#[derive(Debug, Clone, PartialEq)]
pub struct Bead {
    pub runs: [Range<usize>; 2],
    /// The posterior probability of exactly this pair.
    pub confidence: f32,
}

impl Bead {
    pub fn is_sure(&self) -> bool {
        self.confidence >= SURE
    }
}

/// The log probability of each shape, after a pair and after a skipped sentence.
#[derive(Clone)]
pub struct Priors([[f64; 2]; SHAPES.len()]);

fn is_gap(shape: [usize; 2]) -> bool {
    shape.contains(&0)
}

impl Priors {
    /// Estimates the priors from earlier alignments, of which there may be none.
    pub fn estimate<'a>(alignments: impl Iterator<Item = &'a [Bead]>) -> Self {
        let mut counts = SHAPES.map(|(_, probability)| PRIOR_BEADS * probability);
        for beads in alignments {
            for (index, bead) in beads.iter().enumerate() {
                let skips = |side: usize| usize::from(index > 0 && beads[index - 1].runs[side].end < bead.runs[side].start);
                let shapes = [bead.runs.each_ref().map(Range::len), [skips(0), 0], [0, skips(1)]];
                SHAPES.iter().zip(&mut counts).for_each(|((shape, _), count)| *count += f32::from(shapes.contains(shape)));
            }
        }
        let (total, continues) = (counts.iter().sum::<f32>(), tune("CONT", GAP_CONTINUES));
        Self(std::array::from_fn(|index| {
            let after_pair = counts[index] / total;
            let after_gap = if is_gap(SHAPES[index].0) { continues } else { (1.0 - 2.0 * continues) * after_pair };
            [after_pair, after_gap].map(|probability| f64::from(probability).ln())
        }))
    }
}

/// ln(eᵃ + eᵇ).
#[inline]
fn log_add(a: f64, b: f64) -> f64 {
    let (high, low) = if a > b { (a, b) } else { (b, a) };
    if high - low > 12.0 { high } else { high + f64::from(((low - high) as f32).exp().ln_1p()) }
}

/// The best alignment within `band`, where `ratio` gives the log-likelihood ratio of a pair of runs.
///
/// It also returns the log odds of that alignment against two unrelated passages. A missing passage costs those odds
/// only once, however long it is.
pub fn best_path(band: &Band, priors: &Priors, ratio: impl Fn(&[Range<usize>; 2]) -> f32) -> (Vec<Bead>, f32) {
    let score = |shape: [usize; 2], [i, j]: [usize; 2]| if is_gap(shape) { 0.0 } else { f64::from(ratio(&[i - shape[0]..i, j - shape[1]..j])) };
    let (mut forward, mut best) = (vec![[IMPOSSIBLE; 2]; band.len()], vec![[IMPOSSIBLE; 2]; band.len()]);
    // For each point and state, the shape of the last bead and the state before it.
    let mut steps = vec![[(0_u8, 0_u8); 2]; band.len()];
    (forward[0][0], best[0][0]) = (0.0, 0.0);
    for (here, (i, j)) in band.rows.iter().enumerate().flat_map(|(j, rows)| rows.clone().map(move |i| (i, j))).enumerate() {
        for (number, (&(shape, _), priors)) in SHAPES.iter().zip(&priors.0).enumerate() {
            let Some(before) = band.index(i.wrapping_sub(shape[0]), j.wrapping_sub(shape[1])) else { continue };
            let (score, state) = (score(shape, [i, j]), usize::from(is_gap(shape)));
            for earlier in 0..2 {
                let step = priors[earlier] + score;
                forward[here][state] = log_add(forward[here][state], forward[before][earlier] + step);
                if best[before][earlier] + step > best[here][state] {
                    (best[here][state], steps[here][state]) = (best[before][earlier] + step, (number as u8, earlier as u8));
                }
            }
        }
    }

    let (last, columns) = (band.len() - 1, band.rows.len());
    let (mut point, mut state) = ([band.rows[columns - 1].end - 1, columns - 1], usize::from(best[last][1] > best[last][0]));
    let (mut path, mut odds, mut near) = (Vec::new(), best[last][state], vec![Range { start: usize::MAX, end: 0 }; columns]);
    while point != [0, 0] {
        let (number, earlier) = steps[band.index(point[0], point[1]).expect("the path is in the band")][state];
        let (number, earlier) = (usize::from(number), usize::from(earlier));
        let before = [0, 1].map(|side| point[side] - SHAPES[number].0[side]);
        for rows in &mut near[before[1]..=point[1]] {
            *rows = rows.start.min(before[0].saturating_sub(BACKWARD_RADIUS))..rows.end.max(point[0] + BACKWARD_RADIUS);
        }
        match (state, earlier) {
            (0, _) => path.push((number, before, point)),
            (_, 1) => odds -= priors.0[number][1],
            _ => {}
        }
        (point, state) = (before, earlier);
    }

    let mut backward = best;
    backward.fill([IMPOSSIBLE; 2]);
    backward[last] = [0.0; 2];
    for (i, j) in near.into_iter().enumerate().rev().flat_map(|(j, rows)| rows.rev().map(move |i| (i, j))) {
        let Some(here) = band.index(i, j) else { continue };
        for (&(shape, _), priors) in SHAPES.iter().zip(&priors.0) {
            let next = [i + shape[0], j + shape[1]];
            let Some(after) = band.index(next[0], next[1]) else { continue };
            let rest = score(shape, next) + backward[after][usize::from(is_gap(shape))];
            backward[here] = [0, 1].map(|state| log_add(backward[here][state], priors[state] + rest));
        }
    }

    let total = log_add(forward[last][0], forward[last][1]);
    let beads = path.into_iter().rev().map(|(number, before, after)| {
        let [from, to] = [before, after].map(|[i, j]| band.index(i, j).expect("the path is in the band"));
        let entering = log_add(forward[from][0] + priors.0[number][0], forward[from][1] + priors.0[number][1]);
        let posterior = entering + score(SHAPES[number].0, after) + backward[to][0] - total;
        Bead { runs: [0, 1].map(|side| before[side]..after[side]), confidence: posterior.exp().min(1.0) as f32 }
    });
    (beads.collect(), odds as f32)
}
