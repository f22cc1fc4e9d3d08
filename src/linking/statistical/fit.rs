//! EM for one language pair. A link counts as the product of the two directions' posteriors, which makes
//! them agree (Liang, Taskar and Klein, 2006).

use indexmap::IndexMap;
use rayon::prelude::*;
use rustc_hash::FxBuildHasher;

use super::hmm::{JUMPS, diagonal, first_jumps};
use super::table::{ABSENT, FLOOR, Learned, Table, Workspace};
use crate::Result;
use crate::progress::Step;

const MODEL_1_PASSES: usize = 1;
pub const PASSES: usize = 4;
/// Counts are summed as integers in these units, so that the order of addition cannot matter.
const UNIT: f32 = 1_048_576.0;
const NEGLIGIBLE: f32 = 1e-3;
/// Two words become an entry if one has this share of the other's company.
const CANDIDATE_SHARE: f32 = 0.004;
/// The prior probability that a word has no translation.
const UNLINKED: f32 = 0.1;
/// The sparse prior: counts well below this nearly vanish.
const DISCOUNT: f32 = 0.3;
/// Added to each word's total, so that a rare word cannot claim whatever stands near it.
const RESERVE: f32 = 1.0;
/// Added to the count of two words that are spelled alike.
const SAME_SPELLING: f32 = 1.0;
/// Jumps are counted in one pair of this many.
const JUMP_STRIDE: usize = 4;
const BLOCK: usize = 256;

type Pair = [Vec<u32>; 2];

struct Counts {
    links: Vec<u64>,
    unlinked: [Vec<u64>; 2],
    jumps: [[u64; JUMPS]; 2],
}

impl Counts {
    fn new(learned: &Learned) -> Self {
        Self {
            links: vec![0; learned.entries.len()],
            unlinked: learned.keys.each_ref().map(|keys| vec![0; keys.len()]),
            jumps: [[0; JUMPS]; 2],
        }
    }

    fn values(&mut self) -> impl Iterator<Item = &mut u64> {
        self.links.iter_mut().chain(self.unlinked.iter_mut().flatten()).chain(self.jumps.iter_mut().flatten())
    }
}

pub fn fit(mut pairs: Vec<Pair>, step: &Step<'_>) -> Result<Table> {
    let keys = [0, 1].map(|side| {
        let mut counts: IndexMap<u32, u32, FxBuildHasher> = IndexMap::default();
        pairs.iter().flat_map(|pair| &pair[side]).for_each(|&key| *counts.entry(key).or_default() += 1);
        counts.sort_by(|_, a, _, b| b.cmp(a));
        pairs
            .iter_mut()
            .flat_map(|pair| &mut pair[side])
            .for_each(|word| *word = counts.get_index_of(word).expect("it was counted") as u32);
        Vec::from_iter(counts.into_keys())
    });
    let mut table = Table::new(first_guess(&pairs, keys));
    for uses_jumps in (0..PASSES).map(|pass| pass >= MODEL_1_PASSES) {
        let counts = expect(&table, &pairs, uses_jumps, step)?;
        table = Table::new(maximise(table.learned, &counts, uses_jumps));
    }
    Ok(table)
}

/// Takes the words that keep each other company as candidates, one word of the first side at a time, so
/// that the many pairs which met by chance are never stored.
fn first_guess(pairs: &[Pair], keys: [Vec<u32>; 2]) -> Learned {
    let mut places = vec![Vec::new(); keys[0].len()];
    let mut totals = keys.each_ref().map(|keys| vec![0.0f32; keys.len()]);
    for (index, pair) in (0u32..).zip(pairs) {
        (0u32..).zip(&pair[0]).for_each(|(position, &word)| places[word as usize].push((index, position)));
        totals
            .iter_mut()
            .zip(pair)
            .for_each(|(totals, words)| words.iter().for_each(|&word| totals[word as usize] += 1.0));
    }

    let row = |company: &mut Vec<f32>, (word, places): (usize, &Vec<(u32, u32)>)| {
        let (mut met, mut weights) = (Vec::new(), Vec::new());
        for &(index, position) in places {
            let [first, second] = &pairs[index as usize];
            let (here, scale) =
                ((position as f32 + 0.5) / first.len() as f32, 2.0 / (first.len() + second.len()) as f32);
            let stride = (second.len() as f32).recip();
            weights.clear();
            weights.extend(
                (0..second.len() as i32).map(|at| scale * diagonal(here, (at as f32 + 0.5) * stride)),
            );
            for (&other, weight) in second.iter().zip(&weights) {
                if company[other as usize] == 0.0 {
                    met.push(other);
                }
                company[other as usize] += weight;
            }
        }
        let entry = |other: u32| {
            let count = std::mem::take(&mut company[other as usize]);
            let shares = [count / totals[1][other as usize], count / totals[0][word]];
            let is_alike = keys[0][word] == keys[1][other as usize];
            (shares[0].max(shares[1]) > CANDIDATE_SHARE || is_alike).then_some(([word as u32, other], shares))
        };
        met.into_iter().filter_map(entry).collect::<Vec<_>>()
    };
    let entries =
        places.par_iter().enumerate().map_init(|| vec![0.0; keys[1].len()], row).flatten_iter().collect();
    let unlinked = totals.map(|totals| {
        let sum: f32 = totals.iter().sum();
        totals.iter().map(|total| UNLINKED * total / sum).collect()
    });
    Learned { keys, unlinked, entries, jumps: [first_jumps(); 2] }
}

fn expect(table: &Table, pairs: &[Pair], uses_jumps: bool, step: &Step<'_>) -> Result<Counts> {
    let count_block = |mut counts: Counts, block: &[Pair]| {
        let (mut workspace, mut jumps) = (Workspace::default(), [[0.0; JUMPS]; 2]);
        for (index, pair) in block.iter().enumerate() {
            table.infer(
                [&pair[0], &pair[1]],
                uses_jumps,
                index.is_multiple_of(JUMP_STRIDE).then_some(&mut jumps),
                &mut workspace,
            );
            workspace.for_each_cell(NEGLIGIBLE, |_, entry, agreement| {
                if entry != ABSENT {
                    counts.links[entry as usize] += (agreement * UNIT) as u64;
                }
            });
            for ((counts, words), trellis) in counts.unlinked.iter_mut().zip(pair).zip(&workspace.trellises) {
                words
                    .iter()
                    .zip(&trellis.unlinked)
                    .for_each(|(&word, posterior)| counts[word as usize] += (posterior * UNIT) as u64);
            }
        }
        counts
            .jumps
            .iter_mut()
            .flatten()
            .zip(jumps.as_flattened())
            .for_each(|(count, jumps)| *count += (jumps * UNIT) as u64);
        step.advance(block.len() as u64).map(|()| counts)
    };
    // Few and large shares, because each holds a full set of counts.
    let share = pairs.len().div_ceil(BLOCK * 4 * rayon::current_num_threads());
    let shares =
        pairs.par_chunks(BLOCK).with_min_len(share).try_fold(|| Counts::new(&table.learned), count_block);
    let add = |mut sum: Counts, mut more: Counts| {
        sum.values().zip(more.values()).for_each(|(sum, more)| *sum += *more);
        Ok(sum)
    };
    shares.try_reduce_with(add).unwrap_or_else(|| Ok(Counts::new(&table.learned)))
}

fn maximise(mut learned: Learned, counts: &Counts, used_jumps: bool) -> Learned {
    let keys = &learned.keys;
    let count = |[first, second]: [u32; 2], count: u64| {
        count as f32 / UNIT
            + if keys[0][first as usize] == keys[1][second as usize] { SAME_SPELLING } else { 0.0 }
    };
    let mut totals = keys.each_ref().map(|keys| vec![RESERVE; keys.len()]);
    for ((words, _), &links) in learned.entries.iter().zip(&counts.links) {
        totals
            .iter_mut()
            .zip(words)
            .for_each(|(totals, &word)| totals[word as usize] += count(*words, links));
    }
    // Before word order helps, counts are spread thin, and the prior would wipe out the rare words'.
    let discount = if used_jumps { DISCOUNT } else { 0.0 };
    let entry = |((words, _), &links): (&([u32; 2], [f32; 2]), &u64)| {
        let count = Some(count(*words, links)).filter(|&count| count > 0.0)?;
        let kept = count * (count + 0.02) / (count + 0.02 + discount);
        let probabilities = [1, 0].map(|given| (kept / totals[given][words[given] as usize]).max(FLOOR));
        (probabilities[0].max(probabilities[1]) > 100.0 * FLOOR).then_some((*words, probabilities))
    };
    learned.entries = learned.entries.iter().zip(&counts.links).filter_map(entry).collect();
    for side in 0..2 {
        let total = counts.unlinked[side].iter().sum::<u64>().max(1) as f32;
        learned.unlinked[side] =
            counts.unlinked[side].iter().map(|&count| UNLINKED * (count as f32 / total).max(FLOOR)).collect();
        if used_jumps {
            learned.jumps[side] = counts.jumps[side].map(|count| count as f32 / UNIT + 1.0);
        }
    }
    learned
}
