//! A translation table between the features of words, and the evidence that it gives for a pair of passages.
//!
//! With c(g, f) links between two features, and n(g) occurrences of g in the pairs that were linked,
//!
//! ```text
//! t(f | g) = (max(c(g, f) − 1, 0) + prior(f, g)) / (n(g) + 1)
//! ```
//!
//! One link is discounted because it may come from the very pair that is being judged, which would then confirm itself.
//! The prior is zero unless f and g are the same name, number or mark, so the first round needs no links at all.

use rustc_hash::FxHashMap;

use super::band::Band;
use super::document::Passage;
use super::evidence::{Evidence, Mutual, reach};
use super::links::LinkCounts;
use super::vocabulary::{VIEWS, Vocabulary};

/// The prior probability that a name, number or mark is kept in a translation.
const KEPT_PROBABILITY: f32 = 0.6;
/// However well a feature is explained by the table, this share of its probability is left for free translations.
const LEAST_UNEXPLAINED: f32 = 0.25;
/// Smaller entries are dropped for speed.
const LEAST_PROBABILITY: f32 = 0.005;
/// An entry this large is good enough for an anchor.
const SURE_PROBABILITY: f32 = 0.15;
/// In a passage's background probabilities, the whole corpus counts as this many words.
const CORPUS_WORDS: f32 = 100.0;
/// Added to the corpus's size, since a word that a tiny text has once is far rarer than its share there.
const UNSEEN_WORDS: f32 = 200.0;

/// The table for explaining one language's features by the other's.
struct Table {
    /// For each given feature g, each f with t(f | g), divided by the number of features of a word.
    entries: Vec<Vec<(u32, f32)>>,
    /// For each f, its probability in the corpus, in two parts: as a translation, and as no translation of any word.
    explained: Vec<f32>,
    unexplained: Vec<f32>,
}

pub struct Lexicon {
    /// The table that explains each side.
    tables: [Table; 2],
    /// For each feature of the first language, its translation if that is sure, and whether a feature is one of those.
    sure: Vec<Option<u32>>,
    is_sure: Vec<bool>,
}

impl Table {
    /// `links` has the counts by [explained, given] feature, and `counts` and `linked` are in that order too.
    fn new(
        links: impl Iterator<Item = ([u32; 2], f32)>,
        counts: [&[f32]; 2],
        linked: &[f32],
        vocabulary: &Vocabulary,
    ) -> Self {
        let totals = counts.map(|counts| {
            (counts.iter().map(|&count| f64::from(count)).sum::<f64>() as f32 / VIEWS as f32) + UNSEEN_WORDS
        });
        let mut entries = vec![Vec::new(); vocabulary.feature_count()];
        for ([feature, given], count) in links {
            let probability = (count - 1.0) / (linked[given as usize] + 1.0) / VIEWS as f32;
            if probability > LEAST_PROBABILITY && counts[0][feature as usize] > 0.0 {
                entries[given as usize].push((feature, probability));
            }
        }
        let mut explained = vec![0.0; entries.len()];
        for (given, entries) in entries.iter_mut().enumerate().filter(|&(given, _)| counts[1][given] > 0.0) {
            if counts[0][given] > 0.0 && vocabulary.is_language_neutral(given) {
                let prior = KEPT_PROBABILITY * (counts[0][given] / counts[1][given]).min(1.0);
                entries.push((given as u32, prior / (linked[given] + 1.0)));
            }
            entries.iter().for_each(|&(feature, probability)| {
                explained[feature as usize] += probability * counts[1][given] / totals[1]
            });
        }
        let unexplained = counts[0].iter().zip(&explained).map(|(count, explained)| {
            (count / totals[0] - explained).max(LEAST_UNEXPLAINED * count / totals[0])
        });
        Self { entries, unexplained: unexplained.collect(), explained }
    }

    fn translations<'a>(
        &'a self,
        words: &'a [u32],
        vocabulary: &'a Vocabulary,
    ) -> impl Iterator<Item = (usize, f32)> + 'a {
        vocabulary
            .features(words)
            .flat_map(|given| &self.entries[given])
            .map(|&(feature, probability)| (feature as usize, probability))
    }

    /// The evidence for `passage` as a translation of `given`, and for each of its sentences the evidence of its topic.
    ///
    /// A word that recurs all over a document says little about which sentence is meant. So the ratios compare with a
    /// random sentence of `given`, and what that explains better than the whole corpus does is returned apart.
    fn evidence(
        &self,
        passage: &Passage<'_>,
        given: &Passage<'_>,
        band: &Band,
        vocabulary: &Vocabulary,
    ) -> (Evidence, Vec<f32>) {
        let tokens = Vec::from_iter(
            vocabulary.features(passage.words_of(0..passage.len)).map(|feature| feature as u32),
        );
        let token_offsets = Vec::from_iter(passage.word_offsets().into_iter().map(|offset| VIEWS * offset));
        let (given_words, mut sums) = (given.words_of(0..given.len), vec![0.0_f32; self.entries.len()]);

        self.translations(given_words, vocabulary)
            .for_each(|(feature, probability)| sums[feature] += probability);
        let (mut scales, mut floors, mut topics) = (Vec::new(), Vec::new(), vec![0.0; passage.len]);
        for (&[start, end], topic) in token_offsets.array_windows().zip(&mut topics) {
            for feature in tokens[start..end].iter().map(|&feature| feature as usize) {
                let (explained, unexplained) = (self.explained[feature], self.unexplained[feature]);
                let background = unexplained
                    + (sums[feature] + CORPUS_WORDS * explained) / (given_words.len() as f32 + CORPUS_WORDS);
                scales.push(1.0 / background);
                floors.push(unexplained / background);
                *topic += (background / (unexplained + explained)).ln();
            }
        }
        self.translations(given_words, vocabulary).for_each(|(feature, _)| sums[feature] = 0.0);

        let evidence = Evidence::new(band, &token_offsets, &floors, &given.word_offsets(), |sentence| {
            let (words, reach) = (given.words_of(sentence..sentence + 1), reach(band, sentence));
            let range = token_offsets[reach.start]..token_offsets[reach.end];
            self.translations(words, vocabulary)
                .for_each(|(feature, probability)| sums[feature] += probability);
            let affinities = tokens[range.clone()]
                .iter()
                .zip(&scales[range])
                .map(|(&feature, scale)| sums[feature as usize] * scale)
                .collect();
            self.translations(words, vocabulary).for_each(|(feature, _)| sums[feature] = 0.0);
            affinities
        });
        (evidence, topics)
    }
}

impl Lexicon {
    pub fn new(links: &LinkCounts, vocabulary: &Vocabulary) -> Self {
        let mut between: FxHashMap<[u32; 2], f32> = FxHashMap::default();
        for (words, count) in &links.between {
            let [first, second] = words.map(|word| vocabulary.features_of[word as usize]);
            first
                .iter()
                .flat_map(|&a| second.map(|b| [a, b]))
                .for_each(|features| *between.entry(features).or_default() += count);
        }
        let counts = vocabulary.word_counts.each_ref().map(|counts| vocabulary.feature_counts(counts));
        let table = |side: usize| {
            let oriented =
                between.iter().map(|(features, &count)| ([features[side], features[1 - side]], count));
            Table::new(
                oriented,
                [&counts[side], &counts[1 - side]],
                &vocabulary.feature_counts(&links.occurrences[1 - side]),
                vocabulary,
            )
        };
        let tables: [Table; 2] = rayon::join(|| table(0), || table(1)).into();

        let best = tables[1]
            .entries
            .iter()
            .map(|entries| entries.iter().max_by(|a, b| a.1.total_cmp(&b.1).then(a.0.cmp(&b.0))));
        let sure = Vec::from_iter(
            best.map(|best| best.filter(|best| best.1 >= SURE_PROBABILITY).map(|best| best.0)),
        );
        let mut is_sure = vec![false; sure.len()];
        sure.iter().flatten().for_each(|&feature| is_sure[feature as usize] = true);
        Self { tables, sure, is_sure }
    }

    /// The second language's feature that surely translates this one of the first.
    pub fn sure_translation(&self, feature: usize) -> Option<usize> {
        self.sure[feature].map(|feature| feature as usize)
    }

    pub fn is_sure_translation(&self, feature: usize) -> bool {
        self.is_sure[feature]
    }

    /// The features that may translate `words` of the first language, each with its probability.
    pub fn translations<'a>(
        &'a self,
        words: &'a [u32],
        vocabulary: &'a Vocabulary,
    ) -> impl Iterator<Item = (usize, f32)> + 'a {
        self.tables[1].translations(words, vocabulary)
    }

    /// The evidence within `band`, and each sentence's evidence that the passages share their topic.
    pub fn evidence(
        &self,
        passages: &[Passage<'_>; 2],
        band: &Band,
        vocabulary: &Vocabulary,
    ) -> (Mutual, [Vec<f32>; 2]) {
        let ((first, first_topics), (second, second_topics)) = rayon::join(
            || self.tables[0].evidence(&passages[0], &passages[1], band, vocabulary),
            || self.tables[1].evidence(&passages[1], &passages[0], &band.transposed(), vocabulary),
        );
        // Each word is counted once for each of its features, in each of two directions.
        let weight = 1.0 / (2 * VIEWS) as f32;
        let topics = [first_topics, second_topics]
            .map(|topics| topics.into_iter().map(|topic| weight * topic).collect());
        (Mutual { directions: [first, second], weight }, topics)
    }
}
