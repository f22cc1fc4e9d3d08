//! What the links say about each new token, and about each stretch of each word.

use indexmap::IndexMap;
use kintok_base::text::trimmed;
use kintok_vocab::Tokenizer;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::letters::{Folding, START, letter_runs};
use super::links::LinkedPair;

/// A stretch of a word that was linked to one of the model's tokens.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Stretch {
    /// Bytes of the folded word.
    pub start: u32,
    pub end: u32,
    pub old: u32,
}

#[derive(Default)]
pub struct Word {
    pub occurrences: u32,
    pub links: FxHashMap<Stretch, f32>,
}

pub struct Evidence {
    folding: Folding,
    /// For each token on the new side, the summed confidence of its links to each old token.
    pub tokens: Vec<FxHashMap<u32, f32>>,
    /// Each word of the new side, folded and with [`START`] before it.
    pub words: IndexMap<String, Word, FxBuildHasher>,
    /// How often each token occurs on the old side, and on the new.
    pub occurrences: [Vec<u32>; 2],
}

impl Evidence {
    pub fn new(vocabulary: &Tokenizer, old_size: usize) -> Self {
        let size = vocabulary.vocab_size().max(old_size);
        Self {
            folding: Folding::of(vocabulary),
            tokens: vec![FxHashMap::default(); size],
            words: IndexMap::default(),
            occurrences: [vec![0; size], vec![0; size]],
        }
    }

    pub fn add<'a>(&mut self, pairs: impl Iterator<Item = &'a LinkedPair<'a>>) {
        for pair in pairs {
            let fine = pair.fine();
            for (counts, tokens) in self.occurrences.iter_mut().zip([&pair.old, &fine.tokens]) {
                for token in tokens {
                    counts[token.id as usize] += 1;
                }
            }
            for link in &fine.links {
                let own = &mut self.tokens[fine.tokens[link.second].id as usize];
                *own.entry(pair.old[link.first].id).or_default() += link.confidence;
            }
            self.add_words(pair);
        }
    }

    fn add_words(&mut self, pair: &LinkedPair<'_>) {
        let text = pair.text;
        let runs = Vec::from_iter(letter_runs(text));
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

        for cut in &pair.cuts {
            for link in &cut.links {
                let span = trimmed(text, &cut.tokens[link.second].span);
                let place = runs.partition_point(|run| run.end <= span.start);
                let Some(run) = runs.get(place).filter(|run| run.start < span.end) else { continue };
                let [start, end] = [span.start.max(run.start), span.end.min(run.end)].map(|at| {
                    folded.clear();
                    self.folding.push(&text[run.start..at], &mut folded);
                    // A stretch at the start takes in the mark before the word.
                    if at == run.start { 0 } else { 1 + folded.len() as u32 }
                });
                let stretch = Stretch { start, end, old: pair.old[link.first].id };
                *self.words[indices[place]].links.entry(stretch).or_default() +=
                    link.confidence / pair.cuts.len() as f32;
            }
        }
    }

    /// A token as a part of a folded word.
    pub fn spelling(&self, token: &str) -> String {
        let mut folded = String::from_iter(token.starts_with(' ').then_some(START));
        self.folding.push(token.trim(), &mut folded);
        folded
    }
}
