use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use super::{one_decimal, percent};
use crate::text::is_letter;
use crate::train::PairList;
use crate::{GroupedTokenizer, Result, Tokenize};

/// How well groups agree with a bilingual dictionary, in percent.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct GroupScore {
    /// Of the source and target words that share a group, the share that the dictionary lists.
    pub precision: f64,
    /// `found` of `groupable`.
    pub recall: f64,
    /// Their harmonic mean.
    pub f1: f64,
    /// The source words grouped with a listed translation.
    pub found: usize,
    /// The source words with a listed translation in the vocabulary.
    pub groupable: usize,
}

/// Scores the word tokens, without case. Entries with one word on both sides are left out.
pub fn score_groups(tokenizer: &GroupedTokenizer, dictionary: impl AsRef<Path>) -> Result<GroupScore> {
    let mut translations: FxHashMap<String, FxHashSet<String>> = FxHashMap::default();
    for [source, target] in PairList::read(dictionary.as_ref())?
        .entries
        .iter()
        .map(|entry| entry.each_ref().map(|word| word.to_lowercase()))
    {
        if source != target {
            translations.entry(source).or_default().insert(target);
        }
    }
    let is_cobpe = tokenizer.tokenizer().modifiers().is_some();
    let word = |&id: &u32| {
        let text = tokenizer.unit_text(id)?;
        let letters = if is_cobpe { text } else { text.strip_prefix(' ').or(text.strip_suffix(' '))? };
        let is_word = !letters.is_empty()
            && letters.chars().all(is_letter)
            && !letters.contains(['\u{200C}', '\u{200D}']);
        is_word.then(|| letters.to_lowercase())
    };
    let groups: Vec<Vec<String>> = tokenizer
        .grouping()
        .groups()
        .iter()
        .map(|members| members.iter().filter_map(word).collect())
        .collect();
    let (targets, words): (FxHashSet<&String>, FxHashSet<&String>) =
        (translations.values().flatten().collect(), groups.iter().flatten().collect());
    let together =
        groups.iter().flat_map(|group| group.iter().flat_map(move |a| group.iter().map(move |b| (a, b))));
    let pairs: FxHashSet<_> =
        together.filter(|&(a, b)| a != b && translations.contains_key(a) && targets.contains(b)).collect();
    let right: Vec<&String> =
        pairs.iter().filter(|&&(a, b)| translations[a].contains(b)).map(|&(a, _)| a).collect();
    let groupable = words
        .iter()
        .filter(|&&word| {
            translations.get(word).is_some_and(|listed| listed.iter().any(|other| words.contains(other)))
        })
        .count();
    let found = right.iter().collect::<FxHashSet<_>>().len();
    let (precision, recall) = (percent(right.len(), pairs.len()), percent(found, groupable));
    let f1 = if found > 0 { 2.0 * precision * recall / (precision + recall) } else { 0.0 };
    Ok(GroupScore {
        precision: one_decimal(precision),
        recall: one_decimal(recall),
        f1: one_decimal(f1),
        found,
        groupable,
    })
}
