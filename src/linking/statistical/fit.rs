//! EM for one language pair. A link counts as the product of the two directions' posteriors, which makes
//! them agree (Liang, Taskar and Klein, 2006).

use indexmap::{IndexMap, IndexSet};
use kintok_base::error::Result;
use kintok_base::progress::Step;
use rayon::prelude::*;
use rustc_hash::FxBuildHasher;

use super::hmm::{JUMPS, diagonal, first_jumps};
use super::model::{Model, Pass, Workspace};
use super::table::{ABSENT, Entry, FLOOR, Learned, Table};
use super::word::Word;

pub const PASSES: [Pass; 4] = [Pass::Model1, Pass::Hmm, Pass::Hmm, Pass::Hmm];
/// Counts are summed as integers in these units, so that the order of addition cannot matter.
const UNIT: f32 = 1_048_576.0;
const NEGLIGIBLE: f32 = 1e-3;
/// Two words become an entry if one has this share of the other's company.
const CANDIDATE_SHARE: f32 = 0.004;
/// The prior probability that a word has no translation.
const UNLINKED: f32 = 0.15;
/// The sparse prior: counts well below this nearly vanish.
const DISCOUNT: f32 = 2.5;
/// Added to each word's total, so that a rare word cannot claim whatever stands near it.
const RESERVE: f32 = 3.0;
/// Added to the count of two words that are spelled alike.
const SAME_SPELLING: f32 = 2.0;
/// Jumps are counted in one pair of this many.
const JUMP_STRIDE: usize = 4;
const BLOCK: usize = 256;

/// The words of two sentences, by number.
type Pair = [Vec<u32>; 2];

/// The pairs of one language pair. Each distinct word is kept once.
#[derive(Default)]
pub struct Examples {
    words: IndexSet<Word, FxBuildHasher>,
    pub pairs: Vec<Pair>,
}

impl Examples {
    pub fn add(&mut self, sides: [&[Word]; 2]) {
        let pair = sides.map(|side| side.iter().map(|&word| self.words.insert_full(word).0 as u32).collect());
        self.pairs.push(pair);
    }

    fn first_table(&self, view: usize) -> Table {
        let keyed = self.pairs.iter().map(|pair| {
            pair.each_ref()
                .map(|side| side.iter().map(|&word| self.words[word as usize].keys[view]).collect())
        });
        let mut pairs: Vec<Pair> = keyed.collect();
        let keys = [0, 1].map(|side| number_words(&mut pairs, side));
        Table::new(first_guess(&pairs, keys))
    }
}

/// Where a word of the first side occurs.
#[derive(Clone, Copy)]
struct Place {
    pair: u32,
    position: u32,
}

/// What one pass expects, in [`UNIT`]s.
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

    fn plus(mut self, mut other: Self) -> Self {
        for (sum, more) in self.values().zip(other.values()) {
            *sum += *more;
        }
        self
    }
}

/// Adds what a block of pairs is expected to hold to the counts of each view.
fn count_block(model: Model<'_>, examples: &Examples, block: &[Pair], pass: Pass, counts: &mut [Counts]) {
    let (mut workspace, mut jumps) = (Workspace::default(), [[0.0; JUMPS]; 2]);
    for (index, pair) in block.iter().enumerate() {
        let words = pair
            .each_ref()
            .map(|side| Vec::from_iter(side.iter().map(|&word| examples.words[word as usize])));
        let jump_counts = index.is_multiple_of(JUMP_STRIDE).then_some(&mut jumps);
        model.infer([&words[0], &words[1]], None, pass, jump_counts, &mut workspace);
        workspace.for_each_cell(NEGLIGIBLE, |[row, column], agreement| {
            for (counts, seen) in counts.iter_mut().zip(&workspace.views) {
                let entry = seen.entries[row * words[1].len() + column];
                if entry != ABSENT {
                    counts.links[entry as usize] += (agreement * UNIT) as u64;
                }
            }
        });
        for (counts, seen) in counts.iter_mut().zip(&workspace.views) {
            for side in 0..2 {
                for (&word, posterior) in seen.words[side].iter().zip(&workspace.trellises[side].unlinked) {
                    counts.unlinked[side][word as usize] += (posterior * UNIT) as u64;
                }
            }
        }
    }
    for (count, expected) in counts[0].jumps.iter_mut().flatten().zip(jumps.as_flattened()) {
        *count += (expected * UNIT) as u64;
    }
}

/// The tables of the first `views` views. All learn from the same links, which all of them decide.
pub fn fit(examples: &Examples, views: usize, step: &Step<'_>) -> Result<Vec<Table>> {
    let mut tables: Vec<Table> = (0..views).map(|view| examples.first_table(view)).collect();
    for pass in PASSES {
        let counts = expect(Model { stems: &tables[0], pieces: &tables[1..] }, examples, pass, step)?;
        tables = tables
            .into_par_iter()
            .zip(counts)
            .map(|(table, counts)| Table::new(maximise(table.learned, &counts, pass)))
            .collect();
    }
    Ok(tables)
}

/// Replaces one side's keys with numbers, the most frequent word first. Returns each number's key.
fn number_words(pairs: &mut [Pair], side: usize) -> Vec<u32> {
    let mut counts: IndexMap<u32, u32, FxBuildHasher> = IndexMap::default();
    for &key in pairs.iter().flat_map(|pair| &pair[side]) {
        *counts.entry(key).or_default() += 1;
    }
    counts.sort_by(|_, a, _, b| b.cmp(a));
    for word in pairs.iter_mut().flat_map(|pair| &mut pair[side]) {
        *word = counts.get_index_of(word).expect("it was counted") as u32;
    }
    counts.into_keys().collect()
}

/// Takes the words that keep each other company as candidates, one word of the first side at a time, so
/// that the many pairs which met by chance are never stored.
fn first_guess(pairs: &[Pair], keys: [Vec<u32>; 2]) -> Learned {
    let mut places = vec![Vec::new(); keys[0].len()];
    let mut totals = keys.each_ref().map(|keys| vec![0.0f32; keys.len()]);
    for (pair, [first, second]) in (0..).zip(pairs) {
        for (position, &word) in (0..).zip(first) {
            places[word as usize].push(Place { pair, position });
            totals[0][word as usize] += 1.0;
        }
        for &word in second {
            totals[1][word as usize] += 1.0;
        }
    }
    let rows = places.par_iter().enumerate().map_init(
        || vec![0.0; keys[1].len()],
        |company, (word, places)| {
            let mut entries = Vec::new();
            for other in add_company(pairs, places, company) {
                // Taking the count leaves `company` all zeros for the next word.
                let count = std::mem::take(&mut company[other as usize]);
                let shares = [count / totals[1][other as usize], count / totals[0][word]];
                if shares[0].max(shares[1]) > CANDIDATE_SHARE || keys[0][word] == keys[1][other as usize] {
                    entries.push(Entry([word as u32, other], shares));
                }
            }
            entries
        },
    );
    let entries = rows.flatten_iter().collect();
    let unlinked = totals.each_ref().map(|totals| {
        let sum: f32 = totals.iter().sum();
        totals.iter().map(|total| UNLINKED * total / sum).collect()
    });
    Learned { keys, unlinked, entries, jumps: [first_jumps(); 2], counts: totals, links: Vec::new() }
}

/// Adds to `company` how near each word of the second side stands to `places`. Returns the words met.
fn add_company(pairs: &[Pair], places: &[Place], company: &mut [f32]) -> Vec<u32> {
    let (mut met, mut weights) = (Vec::new(), Vec::new());
    for place in places {
        let [first, second] = &pairs[place.pair as usize];
        let here = (place.position as f32 + 0.5) / first.len() as f32;
        let (scale, stride) = (2.0 / (first.len() + second.len()) as f32, (second.len() as f32).recip());
        // Apart from the loop below, this one is vectorised.
        weights.clear();
        weights.extend((0..second.len() as i32).map(|at| scale * diagonal(here, (at as f32 + 0.5) * stride)));
        for (&other, weight) in second.iter().zip(&weights) {
            if company[other as usize] == 0.0 {
                met.push(other);
            }
            company[other as usize] += weight;
        }
    }
    met
}

fn expect(model: Model<'_>, examples: &Examples, pass: Pass, step: &Step<'_>) -> Result<Vec<Counts>> {
    let no_counts = || Vec::from_iter(model.tables().map(|table| Counts::new(&table.learned)));
    // Few and large shares, because each holds a full set of counts.
    let share = examples.pairs.len().div_ceil(BLOCK * 4 * rayon::current_num_threads());
    let shares =
        examples.pairs.par_chunks(BLOCK).with_min_len(share).try_fold(no_counts, |mut counts, block| {
            count_block(model, examples, block, pass, &mut counts);
            step.advance(block.len() as u64).map(|()| counts)
        });
    let sum = shares.try_reduce_with(|sum, more| {
        Ok(sum.into_iter().zip(more).map(|(sum, more)| sum.plus(more)).collect())
    });
    sum.unwrap_or_else(|| Ok(no_counts()))
}

fn maximise(mut learned: Learned, counts: &Counts, pass: Pass) -> Learned {
    (learned.entries, learned.links) =
        translation_probabilities(&learned, &counts.links, pass).into_iter().unzip();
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
) -> Vec<(Entry, f32)> {
    let mut totals = keys.each_ref().map(|keys| vec![RESERVE; keys.len()]);
    let mut counts = Vec::with_capacity(links.len());
    for (Entry(words, _), &links) in entries.iter().zip(links) {
        let [first, second] = words.map(|word| word as usize);
        let count = links as f32 / UNIT + if keys[0][first] == keys[1][second] { SAME_SPELLING } else { 0.0 };
        totals[0][first] += count;
        totals[1][second] += count;
        counts.push(count);
    }
    // Before word order helps, counts are spread thin, and the prior would wipe out the rare words'.
    let discount = if pass == Pass::Hmm { DISCOUNT } else { 0.0 };
    let mut kept = Vec::new();
    for ((&Entry(words, _), count), &links) in entries.iter().zip(counts).zip(links) {
        let discounted = count * (count + 0.02) / (count + 0.02 + discount);
        let probabilities =
            [1, 0].map(|given| (discounted / totals[given][words[given] as usize]).max(FLOOR));
        if probabilities[0].max(probabilities[1]) > 100.0 * FLOOR {
            kept.push((Entry(words, probabilities), links as f32 / UNIT));
        }
    }
    kept
}
