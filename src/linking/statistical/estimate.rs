//! From what a pass has counted to the probabilities of the next.

use super::hmm::JUMPS;
use super::model::Pass;
use super::table::{Entry, FLOOR, Learned};

/// Counts are summed as integers in these units, so that the order of addition cannot matter.
pub const UNIT: f32 = 1_048_576.0;
/// The prior probability that a word has no translation.
pub const UNLINKED: f32 = 0.15;
/// The sparse prior: counts well below this nearly vanish.
const DISCOUNT: f32 = 2.5;
/// Added to each word's total, so that a rare word cannot claim whatever stands near it.
const RESERVE: f32 = 3.0;
/// Added to the count of two words that are spelled alike.
const SAME_SPELLING: f32 = 2.0;
/// An entry is dropped if neither of its words is likelier than this given the other.
const LEAST_KEPT: f32 = 1e-5;

/// What one pass expects in one view, in [`UNIT`]s.
pub struct Counts {
    pub links: Vec<u64>,
    pub unlinked: [Vec<u64>; 2],
    pub jumps: [[u64; JUMPS]; 2],
}

impl Counts {
    pub fn new(learned: &Learned) -> Self {
        Self {
            links: vec![0; learned.entries.len()],
            unlinked: learned.keys.each_ref().map(|keys| vec![0; keys.len()]),
            jumps: [[0; JUMPS]; 2],
        }
    }

    fn lists(&mut self) -> [&mut [u64]; 4] {
        let [first, second] = &mut self.unlinked;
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

/// What is left of `count` under the sparse prior.
pub fn discounted(count: f32) -> f32 {
    count * (count + 0.02) / (count + 0.02 + DISCOUNT)
}

pub fn maximise(mut learned: Learned, counts: &Counts, pass: Pass) -> Learned {
    (learned.entries, learned.links) = translation_probabilities(&learned, &counts.links, pass);
    for side in 0..2 {
        let total = counts.unlinked[side].iter().sum::<u64>().max(1) as f32;
        learned.unlinked[side] =
            counts.unlinked[side].iter().map(|&count| UNLINKED * (count as f32 / total).max(FLOOR)).collect();
        if pass == Pass::Hmm {
            learned.jumps[side] = counts.jumps[side].map(|count| count as f32 / UNIT + 1.0);
        }
    }
    learned
}

/// The entries that are still worth keeping, given how often each was linked, and those counts.
fn translation_probabilities(
    Learned { keys, entries, .. }: &Learned,
    links: &[u64],
    pass: Pass,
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
        // Before word order helps, counts are spread thin, and the prior would wipe out the rare words'.
        let count = if pass == Pass::Hmm { discounted(count) } else { count };
        let probabilities = [1, 0].map(|given| (count / totals[given][words[given] as usize]).max(FLOOR));
        if probabilities[0].max(probabilities[1]) > LEAST_KEPT {
            kept.extend([(Entry(words, probabilities), links as f32 / UNIT)]);
        }
    }
    kept
}
