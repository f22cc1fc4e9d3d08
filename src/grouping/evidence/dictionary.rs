//! Dictionaries as evidence. An entry counts as `min_link_count` links, the fewest that can form a group, so the
//! corpus can outweigh it.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::languages::main_languages;
use crate::grouping::Limits;
use crate::grouping::counts::{LinkCounts, Role, WordList};
use crate::traits::Tokenize;

pub fn add(counts: &mut Cow<'_, LinkCounts>, tokenizer: &dyn Tokenize, config: &Limits) {
    for list in counts.knowledge.dictionaries.clone() {
        let counts = counts.to_mut();
        let languages = match &list.languages {
            Some(names) => names.each_ref().map(|name| counts.language_index(name)),
            None => guess_languages(counts, tokenizer.unit_count(), &list),
        };
        let section = counts.sections.entry(languages).or_default();
        for entry in list.entries {
            section.add_linked(entry.map(Role::whole), config.min_link_count);
        }
    }
}

/// For each side of a dictionary, the main language of most of its tokens.
fn guess_languages(counts: &mut LinkCounts, units: usize, list: &WordList) -> [usize; 2] {
    let languages = main_languages(counts, units);
    [0, 1].map(|side| {
        let mut votes = BTreeMap::new();
        for language in list.entries.iter().filter_map(|entry| languages[entry[side] as usize]) {
            *votes.entry(language).or_insert(0) += 1;
        }
        match votes.into_iter().max_by_key(|&(language, votes)| (votes, Reverse(language))) {
            Some((language, _)) => language,
            None => counts.language_index(&format!("und-dictionary-{}", side + 1)),
        }
    })
}
