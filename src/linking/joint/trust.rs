//! How far an adviser knows a language pair. It is examined on the translations that the corpus is sure of.

use std::collections::BTreeMap;

use kintok_base::error::Result;
use kintok_base::text::{bare, is_accent, push_plain};
use serde::{Deserialize, Serialize};

use super::damping::{Damping, Differences};
use super::{Advice, Adviser, Council, Probe, languages_of};
use crate::linking::embedding::vectors;
use crate::linking::{LinkRule, StatisticalLinker};
use crate::traits::{Batch, Link, Pair, Sentence};

/// Two words surely translate each other if they are linked in so many pairs, with this Dice score. One pair's
/// links may owe all to word order.
const SURE_PAIRS: usize = 3;
const SURE_DICE: f32 = 0.4;
/// Words that start with so many of the same letters may be one name or loan, which any model can match.
const SAME_START: usize = 3;
/// An adviser that finds this share of those translations has no say, and one that finds that share has all of it.
const IGNORANT: f32 = 0.55;
const KNOWING: f32 = 0.7;
/// It starts with so many right answers, so that it is believed where the corpus is too small to examine it.
const BENEFIT_OF_DOUBT: f32 = 5.0;
/// A link this sure is one that a damping is fitted to.
const SURE_LINK: f32 = 0.7;

/// What was learned about one adviser in one language pair.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Weight {
    /// The lower first.
    pub languages: [usize; 2],
    /// From 0 to 1.
    pub trust: f32,
    /// How many sure translations it was examined on, and the share that it found.
    pub examined: usize,
    pub found: f32,
    pub(super) damping: Damping,
}

impl Weight {
    /// An adviser that was never examined in these `languages` is believed.
    pub(super) fn among(weights: &[Self], languages: [usize; 2]) -> &Self {
        static UNEXAMINED: Weight =
            Weight { languages: [0; 2], trust: 1.0, examined: 0, found: 0.0, damping: Damping::NONE };
        weights.iter().find(|weight| weight.languages == languages).unwrap_or(&UNEXAMINED)
    }
}

/// How often two words were linked by the corpus, in how many pairs, and how often by the adviser too.
#[derive(Default)]
struct Tally {
    links: f32,
    pairs: Vec<u64>,
    found: f32,
}

/// The examination in one language pair, whose lower language comes first.
#[derive(Default)]
struct Exam {
    occurrences: [BTreeMap<String, f32>; 2],
    tallies: BTreeMap<[String; 2], Tally>,
    differences: Differences,
}

/// Each token as a plain word. One without letters is empty.
fn plain_words(Sentence { text, tokens, .. }: &Sentence<'_>) -> Vec<String> {
    let words = tokens.iter().map(|token| {
        let mut plain = String::new();
        let word = text.get(token.span.clone()).filter(|word| word.contains(char::is_alphabetic));
        push_plain(bare(word.unwrap_or_default()), is_accent, &mut plain);
        plain
    });
    words.collect()
}

fn is_fair_question([first, second]: &[String; 2]) -> bool {
    let start_alike = first.chars().take(SAME_START).eq(second.chars().take(SAME_START));
    !first.is_empty() && !second.is_empty() && !start_alike
}

impl Exam {
    fn add(&mut self, batch: &Batch<'_>, pair: &Pair, by_corpus: &[Link], by_adviser: &[Link]) {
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
            tally.found += f32::from(by_adviser.iter().any(|own| ends(own) == link));
            if tally.pairs.last() != Some(&pair.number) {
                tally.pairs.push(pair.number);
            }
        }
    }

    fn grade(self, languages: [usize; 2]) -> Weight {
        let sure = self.tallies.iter().filter(|(words, tally)| {
            let occurrences = self.occurrences[0][&words[0]] + self.occurrences[1][&words[1]];
            is_fair_question(words)
                && tally.pairs.len() >= SURE_PAIRS
                && 2.0 * tally.links >= SURE_DICE * occurrences
        });
        // Each translation counts once, or `and` would decide.
        let shares = Vec::from_iter(sure.map(|(_, tally)| tally.found / tally.links));
        let (found, examined) = (shares.iter().fold(0.0, |sum, share| sum + share), shares.len());
        let grade = (found + BENEFIT_OF_DOUBT) / (examined as f32 + BENEFIT_OF_DOUBT);
        let trust = ((grade - IGNORANT) / (KNOWING - IGNORANT)).clamp(0.0, 1.0);
        let damping = if trust > 0.0 { self.differences.damping() } else { Damping::NONE };
        Weight { languages, trust, examined, found: found / examined.max(1) as f32, damping }
    }
}

/// The weight of `adviser` in each language pair of `probe`.
pub(crate) fn weigh(
    adviser: &Adviser,
    statistical: &StatisticalLinker,
    probe: &Probe,
) -> Result<Vec<Weight>> {
    let mut exams = BTreeMap::<[usize; 2], Exam>::new();
    for batch in &Vec::from_iter(probe.batches()) {
        let advice = adviser.advise(batch, true)?;
        for (pair, by_corpus) in batch.pairs.iter().zip(statistical.link_all(batch, None).links) {
            let by_adviser = match &advice {
                Advice::Links(links) => links[&pair.number].clone(),
                Advice::Vectors(embedded) => {
                    let [first, second] = pair.sides.map(|side| embedded.of(side));
                    vectors::link(first, second, LinkRule::Cosine, 0.0)
                }
            };
            exams.entry(languages_of(batch, pair)).or_default().add(batch, pair, &by_corpus, &by_adviser);
        }

        // Groups come from many links, so only single word links are worth a damping's time.
        if let (Adviser::Vectors(model), Advice::Vectors(embedded)) = (adviser, &advice)
            && model.links_pieces()
        {
            let jointly = statistical.link_all(batch, Some(&Council { batch, advice: vec![(&advice, &[])] }));
            for (pair, links) in batch.pairs.iter().zip(jointly.links) {
                let exam = exams.entry(languages_of(batch, pair)).or_default();
                for link in links.iter().filter(|link| link.confidence > SURE_LINK) {
                    exam.differences.add(pair.sides.map(|side| embedded.of(side)), link);
                }
            }
        }
    }
    Ok(exams.into_iter().map(|(languages, exam)| exam.grade(languages)).collect())
}
