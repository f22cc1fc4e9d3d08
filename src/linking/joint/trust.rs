//! Estimates how far to trust an external aligner in one language pair, without gold links.
//!
//! The test items are word pairs that the statistical aligner links consistently. With n such items, of which the
//! external aligner finds f,
//!
//! ```text
//! recall = (f + 5 p) / (n + 5)        trust = clamp((recall − 0.55) / (0.70 − 0.55), 0, 1)
//! ```
//!
//! The prior p decides if the corpus is too small to have such items. For a model it rises from 0 to 1 with the share of
//! words whose best match in their translation is closer than that in another sentence, from 55% to 70%. Random weights
//! give 50%.

use std::collections::BTreeMap;

use kintok_base::error::Result;
use kintok_base::text::{bare, is_accent, push_plain};
use serde::{Deserialize, Serialize};

use super::damping::{Damping, Differences};
use super::{AlignmentPrior, ExternalAligner, ExternalOutput, Probe, languages_of};
use crate::linking::embedding::vectors::{self, Vectors};
use crate::linking::{LinkRule, StatisticalLinker};
use crate::traits::{Batch, Link, Pair, Sentence};

/// A word pair is a test item if it is linked in this many sentence pairs and reaches `SURE_DICE`. A link in a
/// single sentence pair may be due to word order alone.
const SURE_PAIRS: usize = 3;
const SURE_DICE: f32 = 0.4;
/// Word pairs that share a prefix of this length are not test items. They may be names or loanwords, which any
/// model can match without knowing the language.
const SAME_START: usize = 3;
/// Trust is 0 up to this recall, and rises linearly to 1 at `RECALL_FOR_FULL_TRUST`.
const RECALL_FOR_NO_TRUST: f32 = 0.55;
const RECALL_FOR_FULL_TRUST: f32 = 0.7;
/// Pseudo-counts of correct answers, so that an aligner is trusted if the corpus is too small to test it.
const PRIOR_CORRECT: f32 = 5.0;
/// At most this many tokens of a sentence count towards the prior.
const MOST_COMPARED: usize = 30;
/// The confidence above which a link is used to fit the [`Damping`].
const SURE_LINK: f32 = 0.7;

/// What was estimated about one external aligner in one language pair.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Calibration {
    /// The indices of the two languages, in ascending order.
    pub languages: [usize; 2],
    /// The aligner's weight in the prior, from 0 to 1.
    pub trust: f32,
    /// The number of test items. `found` is the share of them that the aligner links.
    pub examined: usize,
    pub found: f32,
    pub(super) damping: Damping,
}

impl Calibration {
    /// The calibration for `languages`. An aligner that was never tested on them is fully trusted.
    pub(super) fn among(calibrations: &[Self], languages: [usize; 2]) -> &Self {
        static UNTESTED: Calibration =
            Calibration { languages: [0; 2], trust: 1.0, examined: 0, found: 0.0, damping: Damping::NONE };
        calibrations.iter().find(|calibration| calibration.languages == languages).unwrap_or(&UNTESTED)
    }
}

/// For one word pair: its statistical links, the sentence pairs that they are in, and how many of those links the
/// external aligner has too.
#[derive(Default)]
struct Tally {
    links: f32,
    pairs: Vec<u64>,
    found: f32,
}

/// The statistics from which trust is estimated for one language pair. The language with the lower index is
/// first.
#[derive(Default)]
struct TrustEstimator {
    occurrences: [BTreeMap<String, f32>; 2],
    tallies: BTreeMap<[String; 2], Tally>,
    differences: Differences,
    /// The number of words that were compared with another sentence, and how many preferred their translation.
    preferences: [f32; 2],
}

/// Each token in lower case, without accents or punctuation. A token with no letter becomes an empty string.
fn plain_words(Sentence { text, tokens, .. }: &Sentence<'_>) -> Vec<String> {
    let words = tokens.iter().map(|token| {
        let mut plain = String::new();
        let word = text.get(token.span.clone()).filter(|word| word.contains(char::is_alphabetic));
        push_plain(bare(word.unwrap_or_default()), is_accent, &mut plain);
        plain
    });
    words.collect()
}

fn is_test_item([first, second]: &[String; 2]) -> bool {
    let start_alike = first.chars().take(SAME_START).eq(second.chars().take(SAME_START));
    !first.is_empty() && !second.is_empty() && !start_alike
}

impl TrustEstimator {
    fn add(&mut self, batch: &Batch<'_>, pair: &Pair, by_corpus: &[Link], by_external: &[Link]) {
        let sentences = batch.sides(pair);
        let order = if sentences[0].language > sentences[1].language { [1, 0] } else { [0, 1] };
        let words = sentences.map(plain_words);
        for (occurrences, side) in self.occurrences.iter_mut().zip(order) {
            for word in &words[side] {
                *occurrences.entry(word.clone()).or_default() += 1.0;
            }
        }
        let ends = |link: &Link| [link.first, link.second];
        for link in by_corpus.iter().map(ends) {
            let tally = self.tallies.entry(order.map(|side| words[side][link[side]].clone())).or_default();
            tally.links += 1.0;
            tally.found += f32::from(by_external.iter().any(|other| ends(other) == link));
            if tally.pairs.last() != Some(&pair.number) {
                tally.pairs.push(pair.number);
            }
        }
    }

    /// Compares each word of `sentence` with its `translation` and with an `other` sentence of that language.
    fn add_preferences(
        &mut self,
        sentence: (&Vectors, usize),
        translation: (&Vectors, usize),
        other: (&Vectors, usize),
    ) {
        // The longer sentence is cut, since it would have the closer match by chance.
        let spans = [0..sentence.1.min(MOST_COMPARED), 0..translation.1.min(other.1).min(MOST_COMPARED)];
        let [own, others] =
            [translation.0, other.0].map(|vectors| vectors::cosines(sentence.0, vectors, &spans));
        let best = |cosines: &[f32]| cosines.iter().copied().fold(f32::MIN, f32::max);
        for (own, others) in own.chunks(spans[1].len().max(1)).zip(others.chunks(spans[1].len().max(1))) {
            self.preferences[0] += 1.0;
            self.preferences[1] += f32::from(best(own) >= best(others));
        }
    }

    fn finish(self, languages: [usize; 2]) -> Calibration {
        let sure = self.tallies.iter().filter(|(words, tally)| {
            let occurrences = self.occurrences[0][&words[0]] + self.occurrences[1][&words[1]];
            is_test_item(words)
                && tally.pairs.len() >= SURE_PAIRS
                && 2.0 * tally.links >= SURE_DICE * occurrences
        });
        // Average over word pairs and not over links, or frequent words such as `and` would dominate.
        let shares = Vec::from_iter(sure.map(|(_, tally)| tally.found / tally.links));
        let (found, examined) = (shares.iter().fold(0.0, |sum, share| sum + share), shares.len());
        let rising = |share: f32| {
            ((share - RECALL_FOR_NO_TRUST) / (RECALL_FOR_FULL_TRUST - RECALL_FOR_NO_TRUST)).clamp(0.0, 1.0)
        };
        let prior = rising((self.preferences[1] + PRIOR_CORRECT) / (self.preferences[0] + PRIOR_CORRECT));
        let trust = rising((found + PRIOR_CORRECT * prior) / (examined as f32 + PRIOR_CORRECT));
        let damping = if trust > 0.0 { self.differences.damping() } else { Damping::NONE };
        Calibration { languages, trust, examined, found: found / examined.max(1) as f32, damping }
    }
}

/// Estimates the trust and the damping of `external` in each language pair of `probe`.
pub(crate) fn calibrate(
    external: &ExternalAligner,
    statistical: &StatisticalLinker,
    probe: &Probe,
) -> Result<Vec<Calibration>> {
    let mut estimators = BTreeMap::<[usize; 2], TrustEstimator>::new();
    for batch in &Vec::from_iter(probe.batches()) {
        let output = external.run(batch, true)?;
        for (pair, by_corpus) in batch.pairs.iter().zip(statistical.link_all(batch, None).links) {
            let by_external = match &output {
                ExternalOutput::Links(links) => links[&pair.number].clone(),
                ExternalOutput::Vectors(embedded) => {
                    let [first, second] = pair.sides.map(|side| embedded.of(side));
                    vectors::link(first, second, LinkRule::Cosine, 0.0)
                }
            };
            estimators.entry(languages_of(batch, pair)).or_default().add(
                batch,
                pair,
                &by_corpus,
                &by_external,
            );
        }

        if let ExternalOutput::Vectors(embedded) = &output {
            let side = |side: usize| (embedded.of(side), batch.sentences[side].tokens.len());
            for [pair, next] in batch
                .pairs
                .array_windows()
                .filter(|[pair, next]| languages_of(batch, pair) == languages_of(batch, next))
            {
                let estimator = estimators.entry(languages_of(batch, pair)).or_default();
                estimator.add_preferences(side(pair.sides[0]), side(pair.sides[1]), side(next.sides[1]));
            }
        }

        // Damping is fitted only for word links. Groups sum many links, so it would not repay its time there.
        if let (ExternalAligner::Vectors(model), ExternalOutput::Vectors(embedded)) = (external, &output)
            && model.links_pieces()
        {
            let jointly =
                statistical.link_all(batch, Some(&AlignmentPrior { batch, output: vec![(&output, &[])] }));
            for (pair, links) in batch.pairs.iter().zip(jointly.links) {
                let estimator = estimators.entry(languages_of(batch, pair)).or_default();
                for link in links.iter().filter(|link| link.confidence > SURE_LINK) {
                    estimator.differences.add(pair.sides.map(|side| embedded.of(side)), link);
                }
            }
        }
    }
    Ok(estimators.into_iter().map(|(languages, estimator)| estimator.finish(languages)).collect())
}
