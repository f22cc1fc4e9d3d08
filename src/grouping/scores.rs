//! From counts of tokens to scores of words, within each language pair.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::counts::{LinkCounts, Role, add_to};
use crate::traits::Tokenize;

/// A token counts as a word if at least this share of its occurrences are whole words.
const WHOLE_SHARE: f64 = 0.1;

/// Tokens pooled into words. A word is named by the role of its most frequent token, and a token's other
/// role stays apart under its own number, where it still competes for links.
pub struct Words {
    /// The role in which each unit is grouped.
    own_role: Vec<Role>,
    /// Each unit's word, as that word's most frequent unit.
    pub heads: Vec<u32>,
    pub occurrences: Vec<u64>,
}

impl Words {
    pub fn new(counts: &LinkCounts, tokenizer: &dyn Tokenize, languages: &[Option<usize>]) -> Self {
        let mut by_role = vec![[0u64; 2]; languages.len()];
        for (role, &count) in
            counts.sections.values().flat_map(|section| section.occurrences.iter().flatten())
        {
            let total = &mut by_role[*role as usize / 2][*role as usize % 2];
            *total = total.saturating_add(count);
        }
        let is_fragment =
            |[whole, fragment]: [u64; 2]| (whole as f64) < WHOLE_SHARE * (whole as f64 + fragment as f64);
        let own_role: Vec<Role> =
            (0..).zip(&by_role).map(|(id, &counts)| id * 2 + u32::from(is_fragment(counts))).collect();
        let occurrences: Vec<u64> =
            by_role.iter().zip(&own_role).map(|(counts, role)| counts[*role as usize % 2]).collect();

        // Whole words pool their cases, and their forms with and without a space.
        let mut order: Vec<u32> = (0..languages.len() as u32).collect();
        let has_space = |id: u32| tokenizer.unit_text(id).is_some_and(|text| text.starts_with(' '));
        order.sort_by_key(|&id| Reverse((has_space(id), occurrences[id as usize])));
        let (mut heads, mut seen) = (vec![0; order.len()], FxHashMap::default());
        for id in order {
            let index = id as usize;
            let word = tokenizer
                .unit_text(id)
                .map(str::trim)
                .filter(|text| !text.is_empty() && own_role[index].is_multiple_of(2));
            let key =
                word.map(|text| (text.to_lowercase(), languages[index], index < tokenizer.vocab_size()));
            heads[index] = key.map_or(id, |key| *seen.entry(key).or_insert(id));
        }
        Self { own_role, heads, occurrences }
    }

    fn of(&self, role: Role) -> Role {
        let id = role as usize / 2;
        if self.own_role[id] == role { self.own_role[self.heads[id] as usize] } else { role }
    }

    /// The token that can be grouped for `word`, if there is one.
    pub fn token(&self, word: Role) -> Option<u32> {
        (self.own_role[word as usize / 2] == word).then_some(word / 2)
    }
}

/// Two linked words in one language pair.
pub struct Scored {
    pub words: [Role; 2],
    pub languages: [usize; 2],
    pub links: u64,
    pub score: f64,
    /// Each word's best score in this language pair.
    pub best: [f64; 2],
}

/// Every linked pair of words, the best first.
pub fn score(counts: &LinkCounts, words: &Words) -> Vec<Scored> {
    type Pooled = ([FxHashMap<Role, u64>; 2], FxHashMap<[Role; 2], u64>);
    let mut pooled: BTreeMap<[usize; 2], Pooled> = BTreeMap::new();
    for (&[first, second], section) in &counts.sections {
        let (occurrences, links) = pooled.entry([first.min(second), first.max(second)]).or_default();
        let flip = usize::from(first > second);
        for (side, own) in section.occurrences.iter().enumerate() {
            // With one language on both sides, a word's occurrences on either count.
            for target in (0..2).filter(|&target| target == side ^ flip || first == second) {
                own.iter()
                    .for_each(|(&role, &count)| add_to(&mut occurrences[target], words.of(role), count));
            }
        }
        section.links.iter().for_each(|(roles, &count)| {
            add_to(links, [words.of(roles[flip]), words.of(roles[1 - flip])], count)
        });
    }

    let mut scored = Vec::new();
    for (languages, (occurrences, links)) in pooled {
        let counts_of = |words: [Role; 2]| {
            [0, 1].map(|side| occurrences[side].get(&words[side]).map_or(0.0, |&count| count as f64))
        };
        let dice =
            |words: [Role; 2], links: u64| 2.0 * links as f64 / counts_of(words).iter().sum::<f64>().max(1.0);
        let mut best: [FxHashMap<Role, f64>; 2] = Default::default();
        for (&words, &links) in &links {
            for (best, word) in best.iter_mut().zip(words) {
                let best = best.entry(word).or_default();
                *best = best.max(dice(words, links));
            }
        }
        scored.extend(links.into_iter().filter(|&(_, links)| links > 0).map(|(words, links)| Scored {
            words,
            languages,
            links,
            score: dice(words, links),
            best: [0, 1].map(|side| best[side][&words[side]]),
        }));
    }
    scored.sort_unstable_by(|a, b| {
        b.score.total_cmp(&a.score).then((b.links, a.words, a.languages).cmp(&(
            a.links,
            b.words,
            b.languages,
        )))
    });
    scored
}
