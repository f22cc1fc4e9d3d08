//! Expected link counts between source tokens and each target token, and each span of each target word.

use indexmap::IndexMap;
use kintok_base::text::trimmed;
use kintok_vocab::Tokenizer;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::align::AlignedTokens;
use super::ngrams::{Folding, START};
use crate::segmenter::alphabetic_words;

/// A span of a target word, and a source token that it was linked to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct SpanLink {
    /// The span's byte offsets in the folded word.
    pub start: u32,
    pub end: u32,
    pub source: u32,
}

#[derive(Default)]
pub struct Word {
    pub occurrences: u32,
    pub links: FxHashMap<SpanLink, f32>,
}

pub struct AlignmentCounts {
    folding: Folding,
    /// For each target token, the summed confidence of its links to each source token.
    pub tokens: Vec<FxHashMap<u32, f32>>,
    /// Each target word, case-folded and with [`START`] before it.
    pub words: IndexMap<String, Word, FxBuildHasher>,
    /// How often each token occurs on the source side, and on the target side.
    pub occurrences: [Vec<u32>; 2],
}

impl AlignmentCounts {
    pub fn new(vocabulary: &Tokenizer, source_size: usize) -> Self {
        let size = vocabulary.vocab_size().max(source_size);
        Self {
            folding: Folding::of(vocabulary),
            tokens: vec![FxHashMap::default(); size],
            words: IndexMap::default(),
            occurrences: [vec![0; size], vec![0; size]],
        }
    }

    pub fn add<'a>(&mut self, pairs: impl Iterator<Item = &'a AlignedTokens<'a>>) {
        for pair in pairs {
            let fine = pair.fine();
            for (counts, tokens) in self.occurrences.iter_mut().zip([&pair.source, &fine.tokens]) {
                for token in tokens {
                    counts[token.id as usize] += 1;
                }
            }
            for link in &fine.links {
                let linked = &mut self.tokens[fine.tokens[link.second].id as usize];
                *linked.entry(pair.source[link.first].id).or_default() += link.confidence;
            }
            self.add_words(pair);
        }
    }

    fn add_words(&mut self, pair: &AlignedTokens<'_>) {
        let text = pair.target_text;
        let runs = alphabetic_words(text);
        let mut folded = String::new();
        let mut indices = Vec::new();
        for run in &runs {
            folded.clear();
            folded.push(START);
            self.folding.push(&text[run.clone()], &mut folded);
            let index = self
                .words
                .get_index_of(&folded)
                .unwrap_or_else(|| self.words.insert_full(folded.clone(), Word::default()).0);
            self.words[index].occurrences += 1;
            indices.push(index);
        }

        for segmentation in &pair.segmentations {
            for link in &segmentation.links {
                let span = trimmed(text, &segmentation.tokens[link.second].span);
                let place = runs.partition_point(|run| run.end <= span.start);
                let Some(run) = runs.get(place).filter(|run| run.start < span.end) else { continue };
                let [start, end] = [span.start.max(run.start), span.end.min(run.end)].map(|at| {
                    folded.clear();
                    self.folding.push(&text[run.start..at], &mut folded);
                    // A span at the start of the word includes the [`START`] mark.
                    if at == run.start { 0 } else { 1 + folded.len() as u32 }
                });
                let span_link = SpanLink { start, end, source: pair.source[link.first].id };
                *self.words[indices[place]].links.entry(span_link).or_default() +=
                    link.confidence / pair.segmentations.len() as f32;
            }
        }
    }

    /// A token's text in the notation of [`words`](Self::words).
    pub fn spelling(&self, token: &str) -> String {
        let mut folded = String::from_iter(token.starts_with(' ').then_some(START));
        self.folding.push(token.trim(), &mut folded);
        folded
    }
}
