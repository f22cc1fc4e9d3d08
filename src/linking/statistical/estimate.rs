//! The M-step of EM: turns expected counts into probabilities.
//!
//! ```text
//! t(f|e) = d(c(e,f)) / (Σ_f' c(e,f') + RESERVE)        d(c) = c (c + 0.02) / (c + 0.02 + DISCOUNT)
//! ```
//!
//! c is the expected number of links, plus `SAME_SPELLING` if the two words have the same key. The discount d
//! acts as a sparse prior, and is applied only in the HMM's iterations.

use super::hmm::JUMPS;
use super::model::Iteration;
use super::table::{Entry, FLOOR, Learned};

/// Counts are fixed-point integers with this scale, so that their sum does not depend on the thread count.
pub const UNIT: f32 = 1_048_576.0;
/// The prior probability that a word is aligned to NULL, that is, has no translation.
pub const NULL_PRIOR: f32 = 0.15;
/// The strength of the sparse prior. Counts well below it are discounted almost to 0.
const DISCOUNT: f32 = 2.5;
/// Added to each word's total count, so that a rare word does not collect links to every word near it.
const RESERVE: f32 = 3.0;
/// Pseudo-counts for two words that have the same key, such as a name that is copied.
const SAME_SPELLING: f32 = 2.0;
/// An entry is pruned if both of its conditional probabilities are below this.
const LEAST_KEPT: f32 = 1e-5;

/// The expected counts of one iteration in one view, in [`UNIT`]s.
pub struct Counts {
    pub links: Vec<u64>,
    pub null: [Vec<u64>; 2],
    pub jumps: [[u64; JUMPS]; 2],
}

impl Counts {
    pub fn new(learned: &Learned) -> Self {
        Self {
            links: vec![0; learned.entries.len()],
            null: learned.keys.each_ref().map(|keys| vec![0; keys.len()]),
            jumps: [[0; JUMPS]; 2],
        }
    }

    fn lists(&mut self) -> [&mut [u64]; 4] {
        let [first, second] = &mut self.null;
        [&mut self.links, first, second, self.jumps.as_flattened_mut()]
    }

    pub fn plus(mut self, mut other: Self) -> Self {
        for (sums, more) in self.lists().into_iter().zip(other.lists()) {
            for (sum, more) in sums.iter_mut().zip(more) {
                *sum += *more;
            }
        }
        self
    }
}

/// The discounted count d(c).
pub fn discounted(count: f32) -> f32 {
    count * (count + 0.02) / (count + 0.02 + DISCOUNT)
}

pub fn maximise(mut learned: Learned, counts: &Counts, iteration: Iteration) -> Learned {
    (learned.entries, learned.links) = translation_probabilities(&learned, &counts.links, iteration);
    for side in 0..2 {
        let total = counts.null[side].iter().sum::<u64>().max(1) as f32;
        learned.null[side] =
            counts.null[side].iter().map(|&count| NULL_PRIOR * (count as f32 / total).max(FLOOR)).collect();
        if iteration == Iteration::Hmm {
            learned.jumps[side] = counts.jumps[side].map(|count| count as f32 / UNIT + 1.0);
        }
    }
    learned
}

/// The translation table's entries after pruning, and each one's expected number of links.
fn translation_probabilities(
    Learned { keys, entries, .. }: &Learned,
    links: &[u64],
    iteration: Iteration,
) -> (Vec<Entry>, Vec<f32>) {
    let mut totals = keys.each_ref().map(|keys| vec![RESERVE; keys.len()]);
    let mut counts = Vec::with_capacity(links.len());
    for (Entry(words, _), &links) in entries.iter().zip(links) {
        let [first, second] = words.map(|word| word as usize);
        let count = links as f32 / UNIT + if keys[0][first] == keys[1][second] { SAME_SPELLING } else { 0.0 };
        totals[0][first] += count;
        totals[1][second] += count;
        counts.push(count);
    }

    let mut kept = (Vec::new(), Vec::new());
    for ((&Entry(words, _), count), &links) in entries.iter().zip(counts).zip(links) {
        // Model 1's counts are still diffuse, and discounting them would erase those of rare words.
        let count = if iteration == Iteration::Hmm { discounted(count) } else { count };
        let probabilities = [1, 0].map(|given| (count / totals[given][words[given] as usize]).max(FLOOR));
        if probabilities[0].max(probabilities[1]) > LEAST_KEPT {
            kept.extend([(Entry(words, probabilities), links as f32 / UNIT)]);
        }
    }
    kept
}
