//! `adaptation-state.json`: what a later run of `adapt`, and `eval model` and `suggest`, need to know of this one.
//!
//! It has the counts of words and links, but no sentence. Of the words that have no token, it leaves out the rare
//! names, since a published model must not reveal who was in its training data.

use std::collections::BTreeSet;

use kintok_base::error::Result;
use kintok_base::files;
use kintok_base::folder::Folder;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::counts::AlignmentCounts;
use super::data::{Origin, ParallelData};
use super::extension::Extension;
use super::gating::{KEPT, PUBLIC_COUNT};
use super::glossary::{Glossary, GlossaryEntry};
use super::words::{Folding, lower_case};

pub const STATE_FILE: &str = "adaptation-state.json";
const FORMAT_VERSION: u32 = 1;

/// A 48-bit hash of a sentence, which JSON holds exactly.
pub fn sentence_hash(text: &str) -> u64 {
    xxh3_64(text.trim().as_bytes()) >> 16
}

#[derive(Default, Serialize, Deserialize)]
pub struct AdaptationState {
    format_version: u32,
    /// The source language comes first.
    pub languages: Vec<String>,
    /// The number of distinct pairs and dictionary entries in each language.
    pub pairs: Vec<usize>,
    /// The hash of each target sentence that was learned from.
    pub sentences: BTreeSet<u64>,
    /// The same for the source sentences.
    source_sentences: BTreeSet<u64>,
    pub glossary: Vec<GlossaryEntry>,
    /// The embedding that the model ignores. It is empty without a gate.
    pub neutral: Vec<f32>,
    /// Whether the embeddings were trained, and so differ from what the counts give.
    pub is_trained: bool,
    pub counts: AlignmentCounts,
}

impl AdaptationState {
    /// The state of the model in `folder`, which is empty if the model was not adapted.
    pub fn read(folder: &dyn Folder, folding: Folding) -> Result<Self> {
        let Some(path) = folder.optional(STATE_FILE)? else { return Ok(Self::default()) };
        let mut state: Self = files::read_versioned(&path, FORMAT_VERSION)?;
        let languages = state.languages.len();
        if state.counts.totals.len() > languages
            || state.counts.forms.values().any(|form| form.language >= state.counts.totals.len())
        {
            return Err(files::damaged(&path, "a word is in a language that it does not list"));
        }
        state.counts.index_words(folding);
        Ok(state)
    }

    /// Whether `text` is a side of a pair that was learned from.
    pub fn has_learned_from(&self, text: &str) -> bool {
        [&self.sentences, &self.source_sentences].iter().any(|hashes| hashes.contains(&sentence_hash(text)))
    }

    /// This state after a run on `data`, which gave `counts` and `extension`.
    pub fn updated(
        &self,
        data: &ParallelData,
        counts: AlignmentCounts,
        glossary: &Glossary,
        extension: &Extension,
        is_trained: bool,
    ) -> Self {
        let (mut pairs, mut sentences, mut seen) =
            (self.pairs.clone(), self.sentences.clone(), rustc_hash::FxHashSet::default());
        pairs.resize(data.languages.len(), 0);
        for block in data.given() {
            pairs[block.languages[1]] += block.pairs.iter().filter(|pair| seen.insert(*pair)).count();
        }
        let blocks = data.training.iter().chain(&data.held_out).filter(|block| block.origin == Origin::Given);
        let mut source_sentences = self.source_sentences.clone();
        for [source, target] in blocks.flat_map(|block| &block.pairs) {
            source_sentences.insert(sentence_hash(source));
            sentences.insert(sentence_hash(target));
        }
        Self {
            format_version: FORMAT_VERSION,
            languages: data.languages.clone(),
            pairs,
            sentences,
            source_sentences,
            glossary: glossary.entries.clone(),
            neutral: extension.neutral.clone(),
            is_trained: is_trained || self.is_trained,
            counts,
        }
    }

    pub fn into_json(mut self) -> String {
        let AlignmentCounts { forms, words, source_words, prefixes, .. } = &mut self.counts;
        forms.retain(|_, form| !form.is_copied() || form.count >= PUBLIC_COUNT);
        let mut is_used = vec![false; words.len()];
        forms.values().for_each(|form| is_used[form.word] = true);
        let mut is_used = is_used.into_iter();
        words.retain(|_, _| is_used.next() == Some(true));
        let target_words: rustc_hash::FxHashSet<_> =
            forms.keys().map(|form| lower_case(form).into_owned()).collect();
        source_words.retain(|word, count| *count >= KEPT || target_words.contains(word));
        prefixes.retain(|_, [target, _]| *target > 0);

        let weights = forms.values_mut().flat_map(|form| form.links.0.iter_mut().map(|link| &mut link.1));
        for weight in
            weights.chain(words.values_mut().flat_map(|word| word.links.0.iter_mut().map(|link| &mut link.1)))
        {
            *weight = (*weight * 1000.0).round() / 1000.0;
        }
        files::to_json(&self)
    }
}
