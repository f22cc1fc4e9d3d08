//! Groups against a bilingual dictionary.

use kintok_base::error::{Error, Result};
use kintok_base::progress::Progress;
use kintok_base::text::{composed, is_letter};
use kintok_corpus::{PairList, Source};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use super::{one_decimal, percent};
use crate::tokenizer::GroupedTokenizer;
use crate::traits::Tokenize;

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

/// Each group's whole words, in lower case.
fn words_by_group(tokenizer: &GroupedTokenizer) -> Vec<Vec<String>> {
    let ids = 0..tokenizer.vocab_size() as u32;
    let mut texts = ids.clone().filter_map(|id| tokenizer.unit_text(id));
    // CoBPE and regex tokenizers do not attach spaces to words, so their word tokens have none.
    let marks_words = texts.any(|text| text.trim_matches(' ') != text && text.contains(is_letter))
        && tokenizer.tokenizer().modifiers().is_none();
    let mut groups = vec![Vec::new(); tokenizer.grouping().num_groups()];
    for (id, &group) in ids.clone().zip(tokenizer.grouping().token_group()) {
        let Some(text) = tokenizer.unit_text(id) else { continue };
        let Some(letters) =
            (if marks_words { text.strip_prefix(' ').or(text.strip_suffix(' ')) } else { Some(text) })
        else {
            continue;
        };
        if !letters.is_empty()
            && letters.chars().all(is_letter)
            && !letters.contains(['\u{200C}', '\u{200D}'])
        {
            groups[group as usize].push(composed(letters).to_lowercase());
        }
    }
    groups
}

/// Scores the word tokens, without case. Entries with one word on both sides are left out.
pub fn score_groups(
    tokenizer: &GroupedTokenizer,
    dictionary: &Source,

    progress: &Progress,
) -> Result<GroupScore> {
    let mut translations: FxHashMap<String, FxHashSet<String>> = FxHashMap::default();
    for entry in PairList::read(dictionary, progress)?.entries {
        let [source, target] = entry.words.map(|word| composed(word.trim()).to_lowercase());
        if source != target {
            translations.entry(source).or_default().insert(target);
        }
    }
    if translations.is_empty() {
        return Err(Error::in_file(&dictionary.path, "has no entries to score against; check the file"));
    }
    let groups = words_by_group(tokenizer);
    let targets: FxHashSet<&String> = translations.values().flatten().collect();
    let words: FxHashSet<&String> = groups.iter().flatten().collect();

    // A grouped pair of words is judged only if the dictionary has both, one on each side.
    let mut pairs = FxHashSet::default();
    for group in &groups {
        for source in group.iter().filter(|&word| translations.contains_key(word)) {
            pairs.extend(
                group
                    .iter()
                    .filter(|&word| word != source && targets.contains(word))
                    .map(|target| (source, target)),
            );
        }
    }
    let right: Vec<&String> = pairs
        .iter()
        .filter(|&&(source, target)| translations[source].contains(target))
        .map(|&(source, _)| source)
        .collect();
    let listed = words.iter().filter_map(|&word| translations.get(word));
    let groupable = listed.filter(|listed| listed.iter().any(|target| words.contains(target))).count();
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
