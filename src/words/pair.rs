//! A sentence pair with its word links and its score.

use std::collections::HashSet;
use std::ops::Range;

use super::spelling::Casing;
use crate::traits::Link;
use kintok_base::text::{bare, char_spans};

/// The slope and midpoint of the logistic function that maps the log-likelihood ratio to a score.
const STEEPNESS: f32 = 4.0;
const MIDDLE: f32 = -0.4;

/// A pair of sentences, and the links between their words.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct AlignedPair {
    /// The two sentences.
    pub texts: [String; 2],
    /// The byte range of each word in each sentence.
    pub spans: [Vec<Range<usize>>; 2],
    /// The links, by words counted from 0.
    pub links: Vec<Link>,
    /// From 0 to 1: high for a translation, and low for two unrelated sentences or an untranslated copy.
    pub score: f32,
    /// Whether the score is below `min_score`.
    pub is_dropped: bool,
    pub(crate) languages: [usize; 2],
}

impl AlignedPair {
    pub(super) fn unlinked(texts: [String; 2], languages: [usize; 2]) -> Self {
        Self { texts, spans: Default::default(), links: Vec::new(), score: 0.0, is_dropped: false, languages }
    }

    /// The words of each sentence.
    pub fn words(&self) -> [Vec<&str>; 2] {
        [0, 1].map(|side| self.spans[side].iter().map(|span| &self.texts[side][span.clone()]).collect())
    }

    /// The character range of each word in each sentence.
    pub fn offsets(&self) -> [Vec<Range<usize>>; 2] {
        [0, 1].map(|side| char_spans(&self.texts[side], self.spans[side].iter().cloned()))
    }

    /// Whether each side has a word.
    pub fn has_both_sides(&self) -> bool {
        self.spans.iter().all(|words| !words.is_empty())
    }

    pub(crate) fn swap_sides(&mut self) {
        self.texts.reverse();
        self.spans.reverse();
        self.languages.reverse();
        for link in &mut self.links {
            (link.first, link.second) = (link.second, link.first);
        }
    }

    /// The share of words that occur on both sides, in whichever side has the lower share.
    fn copied_share(&self) -> f32 {
        let words = self.words().map(|words| {
            HashSet::<String>::from_iter(
                words
                    .into_iter()
                    .filter(|word| word.contains(char::is_alphabetic))
                    .map(|word| Casing::default().fold(bare(word))),
            )
        });
        words[0].intersection(&words[1]).count() as f32 / words[0].len().max(words[1].len()).max(1) as f32
    }

    /// Computes the score from the linker's log-likelihood ratio, or else from the links' coverage and
    /// confidence.
    pub(super) fn judge(&self, evidence: Option<f32>) -> f32 {
        let linked = 2.0 * self.links.iter().map(|link| link.confidence).sum::<f32>()
            / (self.spans[0].len() + self.spans[1].len()).max(1) as f32;
        let belief = evidence
            .map_or(linked.min(1.0), |evidence| 1.0 / (1.0 + (STEEPNESS * (MIDDLE - evidence)).exp()));
        // An untranslated copy aligns perfectly, so it is penalised. The cube makes a few shared names cost
        // little.
        belief * (1.0 - self.copied_share().powi(3))
    }
}
