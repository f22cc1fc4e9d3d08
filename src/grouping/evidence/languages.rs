//! Which language a token belongs to.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::grouping::counts::{LinkCounts, add_to};

/// Each unit's main language: the one that maximises count / √(tokens in that language). Raw counts would give
/// every shared token to the largest language, and relative frequencies to the smallest.
pub fn main_languages(counts: &LinkCounts, units: usize) -> Vec<Option<usize>> {
    let mut uses: BTreeMap<usize, FxHashMap<u32, u64>> = BTreeMap::new();
    for (languages, section) in &counts.sections {
        for (&language, occurrences) in languages.iter().zip(&section.occurrences) {
            let uses = uses.entry(language).or_default();
            for (role, &count) in occurrences {
                add_to(uses, role.token(), count);
            }
        }
    }
    let (mut languages, mut claims) = (vec![None; units], vec![0.0; units]);
    for (language, uses) in uses {
        let scale = (uses.values().map(|&count| u128::from(count)).sum::<u128>() as f64).sqrt();
        for (id, count) in uses {
            let claim = count as f64 / scale;
            if claim > claims[id as usize] {
                claims[id as usize] = claim;
                languages[id as usize] = Some(language);
            }
        }
    }
    languages
}
