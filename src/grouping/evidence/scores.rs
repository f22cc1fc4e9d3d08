//! Dice scores: `2 * links / (occurrences(a) + occurrences(b))`, which is 1 for two that never occur apart.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::words::WordPool;
use crate::grouping::counts::{LinkCounts, Role, Section, add_to};

/// Two linked words in one language pair.
pub struct WordPair {
    pub words: [Role; 2],
    pub languages: [usize; 2],
    pub links: u64,
    pub score: f64,
    /// The highest score that each of the two words has with any word in this language pair.
    pub best: [f64; 2],
}

/// Two linked tokens, with their counts summed over roles and languages.
pub struct TokenPair {
    pub ends: [u32; 2],
    pub links: u64,
    pub score: f64,
}

fn dice(links: u64, occurrences: [Option<&u64>; 2]) -> f64 {
    let both: f64 = occurrences.into_iter().flatten().map(|&count| count as f64).sum();
    2.0 * links as f64 / both.max(1.0)
}

/// Sums the counts by word, and over both orders of each language pair. The lower language index comes first.
fn pooled(counts: &LinkCounts, words: &WordPool) -> BTreeMap<[usize; 2], Section> {
    let mut pooled: BTreeMap<[usize; 2], Section> = BTreeMap::new();
    for (&[first, second], section) in &counts.sections {
        let into = pooled.entry([first.min(second), first.max(second)]).or_default();
        let sides = if first > second { [1, 0] } else { [0, 1] };
        for (target, side) in sides.into_iter().enumerate() {
            for (&role, &count) in &section.occurrences[side] {
                add_to(&mut into.occurrences[target], words.of(role), count);
                // If both sides have the same language, a word's occurrences on either side count for both.
                if first == second {
                    add_to(&mut into.occurrences[1 - target], words.of(role), count);
                }
            }
        }
        for (roles, &count) in &section.links {
            add_to(&mut into.links, sides.map(|side| words.of(roles[side])), count);
        }
    }
    pooled
}

fn score_section(languages: [usize; 2], section: &Section) -> Vec<WordPair> {
    let (mut pairs, mut best) = (Vec::new(), [FxHashMap::<Role, f64>::default(), FxHashMap::default()]);
    for (&words, &links) in section.links.iter().filter(|&(_, &links)| links > 0) {
        let score = dice(links, [0, 1].map(|side| section.occurrences[side].get(&words[side])));
        pairs.push(WordPair { words, languages, links, score, best: [0.0; 2] });
        for (best, word) in best.iter_mut().zip(words) {
            let so_far = best.entry(word).or_default();
            *so_far = so_far.max(score);
        }
    }
    for pair in &mut pairs {
        pair.best = [0, 1].map(|side| best[side][&pair.words[side]]);
    }
    pairs
}

/// Every linked pair of words, scored within its language pair, the best first.
pub fn word_pairs(counts: &LinkCounts, words: &WordPool) -> Vec<WordPair> {
    let sections = pooled(counts, words);
    let mut pairs: Vec<WordPair> =
        sections.iter().flat_map(|(&languages, section)| score_section(languages, section)).collect();
    // Non-negative floats sort in the same order as their bit patterns.
    pairs.sort_unstable_by_key(|pair| {
        (Reverse(pair.score.to_bits()), Reverse(pair.links), pair.words, pair.languages)
    });
    pairs
}

/// Every linked pair of tokens, scored over all languages at once, the best first.
pub fn token_pairs(counts: &LinkCounts) -> Vec<TokenPair> {
    let (mut occurrences, mut linked) = (FxHashMap::default(), FxHashMap::default());
    for section in counts.sections.values() {
        for (role, &count) in section.occurrences.iter().flatten() {
            add_to(&mut occurrences, role.token(), count);
        }
        for (roles, &count) in &section.links {
            add_to(&mut linked, roles.map(Role::token), count);
        }
    }
    let mut pairs = Vec::new();
    for (ends, links) in linked {
        pairs.push(TokenPair { ends, links, score: dice(links, ends.map(|id| occurrences.get(&id))) });
    }
    // Ties go to the higher ids, as in grouptok.
    pairs.sort_unstable_by_key(|pair| Reverse((pair.score.to_bits(), pair.ends)));
    pairs
}
