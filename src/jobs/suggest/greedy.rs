//! Lazy greedy maximisation of the value V. A sentence's gain only falls as others are chosen, so a stale gain is an
//! upper bound, and only the top of the heap has to be computed again.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashSet;

use super::vocabulary::TextWord;
use super::{saturation, weight};

/// The gain of a longer sentence is scaled down in proportion, since it costs the translator more and aligns worse.
const USUAL_BYTES: f32 = 200.0;

/// Chooses up to `count` of `lines`, whose words are `contents`, and adds a link to each word of a chosen line.
pub fn choose(
    words: &mut [TextWord],
    lines: &[String],
    contents: &[Vec<usize>],
    count: usize,
) -> Vec<String> {
    // The bits of floats that are not negative have the order of their values.
    let gain = |words: &[TextWord], line: usize| {
        let gains = contents[line]
            .iter()
            .map(|&index| &words[index])
            .map(|word| weight(word) * (saturation(word.links + 1.0) - saturation(word.links)));
        (gains.fold(0.0, |sum, gain| sum + gain) * (USUAL_BYTES / lines[line].len() as f32).min(1.0))
            .to_bits()
    };
    let mut seen = FxHashSet::default();
    let distinct = (0..lines.len()).filter(|&line| !contents[line].is_empty() && seen.insert(&lines[line]));
    let mut heap = BinaryHeap::from_iter(distinct.map(|line| (gain(words, line), Reverse(line))));

    let mut chosen = Vec::new();
    while chosen.len() < count
        && let Some((_, Reverse(line))) = heap.pop()
    {
        let fresh = (gain(words, line), Reverse(line));
        if heap.peek().is_some_and(|next| *next > fresh) {
            heap.push(fresh);
            continue;
        }
        contents[line].iter().for_each(|&index| words[index].links += 1.0);
        chosen.push(lines[line].clone());
    }
    chosen
}
