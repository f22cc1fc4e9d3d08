//! Counts word links for the translation table: in the documents' sure pairs, and in whatever else the run has.

use std::path::Path;

use kintok_base::error::Result;
use kintok_base::texts::Part;
use kintok_corpus::{Corpus, PairList};
use rustc_hash::FxHashMap;

use super::vocabulary::Vocabulary;
use crate::aligners::AlignerConfig;
use crate::context::Context;
use crate::words::{AlignedPair, ScoreOptions, Segmenter, WordAligner};

/// The word aligner is fitted on at most this many words, from all over the text. More hardly changes the alignment.
pub const MOST_WORDS: usize = 300_000;
/// A word list's entry, or a saved aligner's link, counts as this many links, so that it outlasts the table's discount.
const KNOWN_LINKS: u32 = 3;
/// A saved aligner's links are taken from the pairs to which it gives this score, if they have this confidence.
const LEAST_SAVED_SCORE: f32 = 0.5;

/// The word ids of both sides of a pair.
pub type WordPair<'a> = [&'a [u32]; 2];

#[derive(Clone, Default)]
pub struct LinkCounts {
    pub between: FxHashMap<[u32; 2], f32>,
    /// For each language, the occurrences of each word in the pairs that were linked.
    pub occurrences: [Vec<u32>; 2],
}

/// What links the words: the statistical aligner, or that together with a plugin that gives links.
pub struct WordLinker {
    pub config: AlignerConfig,
    pub context: Context,
    pub languages: [Option<String>; 2],
}

impl WordLinker {
    /// Visits each of `pairs` with its links, by an aligner that is fitted on them or else `saved`.
    fn link(
        &self,
        pairs: &[WordPair<'_>],
        vocabulary: &Vocabulary,
        saved: Option<&Path>,
        mut visit: impl FnMut(WordPair<'_>, AlignedPair),
    ) -> Result<()> {
        let mut corpus = Corpus::default();
        let mut writer = corpus.writer(Part {
            name: "the documents".into(),
            languages: self.languages.to_vec(),
            pairs: vec![[0, 1]],
            ..Part::default()
        });
        for pair in pairs {
            let texts = pair.map(|words| {
                Vec::from_iter(words.iter().map(|&word| vocabulary.words[word as usize].as_str())).join(" ")
            });
            writer.push_row(texts.into())?;
        }
        writer.finish()?;
        if corpus.rows() == 0 {
            return Ok(());
        }
        let scoring = ScoreOptions { words: Some(Segmenter::Whitespace), min_score: None };
        let mut aligner = WordAligner::new(self.config.clone(), scoring, &self.context)?;
        match saved {
            Some(path) => aligner.load(path, &corpus)?,
            None => aligner.fit(&corpus, &[])?,
        }
        let mut pairs = pairs.iter();
        aligner.for_each(&corpus, |aligned| {
            pairs.next().into_iter().zip([aligned]).for_each(|(pair, aligned)| visit(*pair, aligned));
            Result::<()>::Ok(())
        })
    }
}

impl LinkCounts {
    fn add_link(&mut self, words: [u32; 2], count: f32) {
        *self.between.entry(words).or_default() += count;
    }

    fn add_occurrence(&mut self, side: usize, word: u32, count: u32) {
        let counts = &mut self.occurrences[side];
        counts.resize(counts.len().max(word as usize + 1), 0);
        counts[word as usize] += count;
    }

    fn add_known(&mut self, words: [u32; 2]) {
        self.add_link(words, KNOWN_LINKS as f32);
        (0..2).for_each(|side| self.add_occurrence(side, words[side], KNOWN_LINKS));
    }

    /// Adds the links of an aligner that is fitted on `pairs`.
    pub fn add_fitted(
        &mut self,
        pairs: &[WordPair<'_>],
        linker: &WordLinker,
        vocabulary: &Vocabulary,
    ) -> Result<()> {
        linker.link(pairs, vocabulary, None, |pair, aligned| {
            aligned
                .links
                .iter()
                .for_each(|link| self.add_link([pair[0][link.first], pair[1][link.second]], 1.0));
            (0..2).for_each(|side| pair[side].iter().for_each(|&word| self.add_occurrence(side, word, 1)));
        })
    }

    /// Adds the links of a saved aligner in those of the `candidates` that it takes for translations. It was fitted on
    /// other text, so it cannot be confirming a pair by that pair itself.
    pub fn add_saved(
        &mut self,
        candidates: &[WordPair<'_>],
        path: &Path,
        linker: &WordLinker,
        vocabulary: &Vocabulary,
    ) -> Result<()> {
        linker.link(candidates, vocabulary, Some(path), |pair, aligned| {
            let sure =
                aligned.links.iter().filter(|link| link.confidence.min(aligned.score) >= LEAST_SAVED_SCORE);
            sure.for_each(|link| self.add_known([pair[0][link.first], pair[1][link.second]]));
        })
    }

    /// Adds the entries of a word list, in whichever order of its columns the documents have more of its words.
    pub fn add_list(&mut self, list: &PairList, vocabulary: &mut Vocabulary) {
        let mut entries = Vec::from_iter(
            list.entries
                .iter()
                .map(|entry| entry.words.each_ref().map(|text| vocabulary.uncounted_words(text))),
        );
        orient(&mut entries, vocabulary);
        for [first, second] in entries.iter().filter(|[first, second]| first.len() * second.len() <= 4) {
            first.iter().for_each(|&a| second.iter().for_each(|&b| self.add_known([a, b])));
        }
    }
}

/// Swaps the sides of all `pairs` if the documents then have more of their words.
pub fn orient(pairs: &mut [[Vec<u32>; 2]], vocabulary: &Vocabulary) {
    let known = |column: usize, side: usize| {
        pairs
            .iter()
            .flat_map(|pair| &pair[column])
            .filter(|&&word| vocabulary.word_counts[side][word as usize] > 0)
            .count()
    };
    if known(0, 1) + known(1, 0) > known(0, 0) + known(1, 1) {
        pairs.iter_mut().for_each(|pair| pair.reverse());
    }
}
