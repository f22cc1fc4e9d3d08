//! Initialises a translation table from co-occurrence counts, weighted towards the diagonal.

use indexmap::IndexMap;
use rayon::prelude::*;
use rustc_hash::FxBuildHasher;

use super::estimate::NULL_PRIOR;
use super::fit::{Examples, Pair};
use super::hmm::{diagonal, first_jumps};
use super::table::{Entry, Learned};
use crate::simd::widest;

/// A word pair gets an entry if its co-occurrence count is above this share of either word's frequency.
const CANDIDATE_SHARE: f32 = 0.004;

/// Where a word of the first side occurs.
#[derive(Clone, Copy)]
struct Place {
    pair: u32,
    position: u32,
}

/// One side's words in one view, numbered by falling frequency.
struct Numbering {
    /// Each word's key, indexed by its frequency rank.
    keys: Vec<u32>,
    counts: Vec<f32>,
    /// The frequency rank of each word in [`Examples::words`].
    numbers: Vec<u32>,
}

impl Numbering {
    fn new(examples: &Examples, side: usize, view: usize) -> Self {
        let words = &examples.words[side];
        let mut counts: IndexMap<u32, u32, FxBuildHasher> = IndexMap::default();
        for (word, count) in words {
            *counts.entry(word.keys[view]).or_default() += count;
        }
        counts.sort_by(|_, a, _, b| b.cmp(a));
        let number = |key| counts.get_index_of(&key).expect("it was counted") as u32;
        Self {
            numbers: words.keys().map(|word| number(word.keys[view])).collect(),
            keys: counts.keys().copied().collect(),
            counts: counts.values().map(|&count| count as f32).collect(),
        }
    }
}

/// Builds the initial table. It handles one word of the first side at a time and prunes at once, so the full
/// co-occurrence matrix is never stored.
pub fn initial_table(examples: &Examples, view: usize) -> Learned {
    let [first, second] = [0, 1].map(|side| Numbering::new(examples, side, view));
    let mut places = Vec::from_iter(first.counts.iter().map(|&count| Vec::with_capacity(count as usize)));
    for (pair, [words, _]) in (0..).zip(&examples.pairs) {
        for (position, &word) in (0..).zip(words) {
            places[first.numbers[word as usize] as usize].push(Place { pair, position });
        }
    }

    // The frequent words come first and take most of the time, so the work is split finely.
    let rows = places.par_iter().enumerate().with_max_len(32).map_init(
        || vec![0.0; second.keys.len()],
        |cooccurrences, (word, places)| {
            let mut entries = Vec::new();
            let met = widest(
                #[inline(always)]
                || add_cooccurrences(&examples.pairs, &second.numbers, places, cooccurrences),
            );
            for other in met.into_iter().map(|other| other as usize) {
                // Taking the count resets the buffer for the next word.
                let count = std::mem::take(&mut cooccurrences[other]);
                if count == 0.0 {
                    continue;
                }
                let shares = [count / second.counts[other], count / first.counts[word]];
                if shares[0].max(shares[1]) > CANDIDATE_SHARE || first.keys[word] == second.keys[other] {
                    entries.push(Entry([word as u32, other as u32], shares));
                }
            }
            entries
        },
    );
    let entries = rows.collect::<Vec<_>>().concat();

    let counts = [first.counts, second.counts];
    let null = counts.each_ref().map(|counts| {
        let sum: f32 = counts.iter().sum();
        counts.iter().map(|count| NULL_PRIOR * count / sum).collect()
    });
    let keys = [first.keys, second.keys];
    Learned { keys, null, entries, jumps: [first_jumps(); 2], counts, links: Vec::new() }
}

/// Adds the diagonal-weighted co-occurrences of the word at `places` to `cooccurrences`. Returns a superset of
/// the words whose counts changed.
#[inline(always)]
fn add_cooccurrences(
    pairs: &[Pair],
    numbers: &[u32],
    places: &[Place],
    cooccurrences: &mut [f32],
) -> Vec<u32> {
    // For a frequent word, scanning the whole vocabulary is faster than listing each co-occurrence.
    let is_common = places.len() * 32 > cooccurrences.len();
    let (mut met, mut weights) = (Vec::new(), Vec::new());
    for place in places {
        let [first, second] = &pairs[place.pair as usize];
        let here = (place.position as f32 + 0.5) / first.len() as f32;
        let (scale, stride) = (2.0 / (first.len() + second.len()) as f32, (second.len() as f32).recip());
        // This loop is kept separate from the scatter below so that it is vectorised.
        weights.resize(second.len().next_multiple_of(8), 0.0);
        for (at, weight) in (0i32..).zip(&mut weights) {
            *weight = scale * diagonal(here, (at as f32 + 0.5) * stride);
        }

        let start = if is_common { 0 } else { met.len() };
        met.truncate(start);
        met.extend(second.iter().map(|&word| numbers[word as usize]));
        for (&other, weight) in met[start..].iter().zip(&weights) {
            cooccurrences[other as usize] += weight;
        }
    }
    if is_common { (0..cooccurrences.len() as u32).collect() } else { met }
}
