//! Finds the best monotone alignment by the Viterbi algorithm, and each pair's posterior by forward-backward.
//!
//! An alignment is a sequence of beads. A bead pairs a run of sentences with its translation, or skips one sentence. The
//! model has two states, since a skipped sentence is more likely after another: whole passages are often missing.

use std::ops::Range;

use super::band::Band;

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
const GAP_CONTINUES: f32 = 0.4;
/// When the priors are re-estimated, those above count as this many beads.
const PRIOR_BEADS: f32 = 100.0;
/// The posteriors are computed over the paths that stay this near to the best one, which is far cheaper than over all.
const POSTERIOR_RADIUS: usize = 3;
/// A pair with this posterior is learned from.
const SURE: f32 = 0.8;
const IMPOSSIBLE: f64 = -1e30;

/// Some sentences and their translation.
#[derive(Debug, Clone, PartialEq)]
pub struct Bead {
    pub runs: [Range<usize>; 2],
    /// The posterior probability of exactly this pair.
    pub confidence: f32,
    /// The log-likelihood ratio of the two runs being translations.
    pub ratio: f32,
}

impl Bead {
    pub fn start(&self) -> [usize; 2] {
        [self.runs[0].start, self.runs[1].start]
    }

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
                let skips = |side: usize| {
                    usize::from(index > 0 && beads[index - 1].runs[side].end < bead.runs[side].start)
                };
                let shapes = [bead.runs.each_ref().map(Range::len), [skips(0), 0], [0, skips(1)]];
                SHAPES
                    .iter()
                    .zip(&mut counts)
                    .for_each(|((shape, _), count)| *count += f32::from(shapes.contains(shape)));
            }
        }
        let total: f32 = counts.iter().sum();
        Self(std::array::from_fn(|index| {
            let after_pair = counts[index] / total;
            let after_gap = if is_gap(SHAPES[index].0) {
                GAP_CONTINUES
            } else {
                (1.0 - 2.0 * GAP_CONTINUES) * after_pair
            };
            [after_pair, after_gap].map(|probability| f64::from(probability).ln())
        }))
    }
}

/// ln(eᵃ + eᵇ).
#[inline]
fn log_add(a: f64, b: f64) -> f64 {
    let (high, low) = if a > b { (a, b) } else { (b, a) };
    if high - low > 12.0 { high } else { high + f64::from((1.0 + ((low - high) as f32).exp()).ln()) }
}

/// A bead of a path: its index in [`SHAPES`], and the point at which it ends.
type Step = (usize, [usize; 2]);

fn runs((number, [i, j]): Step) -> [Range<usize>; 2] {
    [i - SHAPES[number].0[0]..i, j - SHAPES[number].0[1]..j]
}

/// Visits every bead within `band`, after all that can precede it, with the indices of its two ends.
#[inline(always)]
fn for_each_bead(band: &Band, mut visit: impl FnMut(Step, usize, usize)) {
    let mut to = 0;
    for (j, rows) in band.rows.iter().enumerate() {
        for i in rows.clone() {
            for (number, (shape, _)) in SHAPES.iter().enumerate() {
                if let Some(from) = band.index(i.wrapping_sub(shape[0]), j.wrapping_sub(shape[1])) {
                    visit((number, [i, j]), from, to);
                }
            }
            to += 1;
        }
    }
}

/// The state after a bead: 1 if it skips a sentence.
fn state_after(number: usize) -> usize {
    usize::from(is_gap(SHAPES[number].0))
}

fn viterbi(band: &Band, priors: &Priors, score: &impl Fn(Step) -> f64) -> (Vec<Step>, f64) {
    // For each point and state: the best score, and that path's last shape and the state before it.
    let (mut best, mut choices) = (vec![[IMPOSSIBLE; 2]; band.len()], vec![[(0_u8, 0_u8); 2]; band.len()]);
    best[0][0] = 0.0;
    for_each_bead(band, |step @ (number, _), from, to| {
        let entering = [best[from][0] + priors.0[number][0], best[from][1] + priors.0[number][1]];
        let (earlier, state) = (usize::from(entering[1] > entering[0]), state_after(number));
        let total = entering[earlier] + score(step);
        if total > best[to][state] {
            (best[to][state], choices[to][state]) = (total, (number as u8, earlier as u8));
        }
    });
    let last = best[band.len() - 1];
    let (mut point, mut state) = (band.end(), usize::from(last[1] > last[0]));
    let (mut path, mut odds) = (Vec::new(), last[state]);
    while point != [0, 0] {
        let (number, earlier) =
            choices[band.index(point[0], point[1]).expect("the path is in the band")][state];
        let (number, earlier) = (usize::from(number), usize::from(earlier));
        odds -= if (state, earlier) == (1, 1) { priors.0[number][1] } else { 0.0 };
        path.push((number, point));
        (point, state) = (runs((number, point)).map(|run| run.start), earlier);
    }
    path.reverse();
    (path, odds)
}

/// The pairs of `path`, each with its posterior among the paths in `band`.
fn with_posteriors(path: &[Step], band: &Band, priors: &Priors, score: &impl Fn(Step) -> f64) -> Vec<Bead> {
    let (mut forward, mut backward) = (vec![[IMPOSSIBLE; 2]; band.len()], vec![[IMPOSSIBLE; 2]; band.len()]);
    let entering =
        |sums: [f64; 2], number: usize| log_add(sums[0] + priors.0[number][0], sums[1] + priors.0[number][1]);
    // For each point, the score of each shape that ends there.
    let mut scores = vec![[f32::MIN; SHAPES.len()]; band.len()];
    (forward[0][0], backward[band.len() - 1]) = (0.0, [0.0; 2]);
    for_each_bead(band, |step @ (number, _), from, to| {
        scores[to][number] = score(step) as f32;
        let sum = entering(forward[from], number) + f64::from(scores[to][number]);
        forward[to][state_after(number)] = log_add(forward[to][state_after(number)], sum);
    });
    let points =
        band.rows.iter().enumerate().rev().flat_map(|(j, rows)| rows.clone().rev().map(move |i| (i, j)));
    for (to, (i, j)) in (0..band.len()).rev().zip(points) {
        for (number, (shape, _)) in SHAPES.iter().enumerate() {
            let Some(from) = band.index(i.wrapping_sub(shape[0]), j.wrapping_sub(shape[1])) else { continue };
            let rest = f64::from(scores[to][number]) + backward[to][state_after(number)];
            for (sum, prior) in backward[from].iter_mut().zip(priors.0[number]) {
                *sum = log_add(*sum, prior + rest);
            }
        }
    }
    let pairs = path.iter().filter(|(number, _)| state_after(*number) == 0).map(|&step @ (number, end)| {
        let [from, to] = [runs(step).map(|run| run.start), end]
            .map(|[i, j]| band.index(i, j).expect("the path is in the band"));
        let posterior = entering(forward[from], number) + f64::from(scores[to][number]) + backward[to][0]
            - backward[0][0];
        Bead { runs: runs(step), confidence: posterior.exp().min(1.0) as f32, ratio: scores[to][number] }
    });
    pairs.collect()
}

/// The best alignment within `band`, where `ratio` gives the log-likelihood ratio of a pair of runs.
///
/// It also returns the log odds of that alignment against two unrelated passages. A missing passage costs those odds
/// only once, however long it is.
pub fn best_path(
    band: &Band,
    priors: &Priors,
    ratio: impl Fn(&[Range<usize>; 2]) -> f32,
) -> (Vec<Bead>, f32) {
    let score = |step: Step| if state_after(step.0) == 1 { 0.0 } else { f64::from(ratio(&runs(step))) };
    let (path, odds) = viterbi(band, priors, &score);
    let near = band.near(path.iter().map(|&step| runs(step)), POSTERIOR_RADIUS);
    (with_posteriors(&path, &near, priors, &score), odds as f32)
}
