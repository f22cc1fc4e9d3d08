//! Saying how it went, on pairs that were held back.
//!
//! No model is run for this. A sentence stands as the weighted sum of its tokens' rows, which takes a moment and
//! works for a model of any kind.

use kintok_base::error::Result;
use kintok_base::progress::Progress;
use kintok_base::text::{is_letter, trimmed};
use kintok_vocab::Tokenizer;
use rayon::prelude::*;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::evidence::Evidence;
use super::lessons::Lessons;
use super::links::LinkedLessons;
use super::model::{Kind, Model};
use super::recipe::{Recipes, Teacher};
use super::weights::Rows;
use crate::tokenizer::GroupedTokenizer;

/// Fewer pairs than this say nothing.
const FEWEST_TESTED: usize = 10;
/// Fewer pairs and entries than this give most words no link.
const FEWEST_OF_USE: usize = 1000;
/// A token of this frequency counts half in its sentence, and commoner ones less.
const COMMON: f32 = 1e-3;

/// What a run did. It is also saved as `adaptation.json`.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Adapted {
    /// What the model was taken for.
    pub kind: Kind,
    /// The number of new tokens.
    pub added: usize,
    /// The number of old tokens whose rows moved towards their meaning in the new language.
    pub moved: usize,
    /// The number of tokens in all.
    pub vocab_size: usize,
    /// The steps that the new rows were trained for.
    pub steps: u32,
    /// How well the rows work, if there were enough pairs to tell.
    pub held_back: Option<HeldBack>,
    /// For a model that predicts tokens: what changed for the new text and for the old.
    pub changes: Vec<Change>,
    /// The model's files that would have been stale.
    pub left_out: Vec<String>,
}

/// Figures in percent, on pairs that the tokens and rows had not learned from.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct HeldBack {
    /// The number of those pairs.
    pub pairs: usize,
    /// How often a sentence is nearest to its translation among them, by the old rows.
    pub found_before: f64,
    /// The same by the new rows.
    pub found_after: f64,
    /// The same by the whole model, before and after `steps`, if there were any.
    pub found_by_model: Option<[f64; 2]>,
    /// The share of the new side's letters that are in tokens which were linked.
    pub linked_text: f64,
    /// The mean cosine between a sentence of the old language before and after.
    pub old_language_kept: f64,
}

/// One text under the old model and the adapted one. The head was not fitted on it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the names say it")]
pub struct Change {
    pub text: String,
    pub tokens_before: u64,
    pub tokens_after: u64,
    pub bits_per_byte_before: f64,
    pub bits_per_byte_after: f64,
}

impl Adapted {
    pub(super) fn new(
        kind: Kind,
        tokenizer: &GroupedTokenizer,
        recipes: &Recipes,
        held_back: Option<HeldBack>,
        steps: u32,
        left_out: Vec<String>,
    ) -> Self {
        let moved = recipes.values().filter(|recipe| recipe.kept > 0.0).count();
        Self {
            kind,
            added: recipes.len() - moved,
            moved,
            vocab_size: tokenizer.vocab_size(),
            steps,
            held_back,
            changes: Vec::new(),
            left_out,
        }
    }
}

pub(super) fn warn_of_few_pairs(lessons: &Lessons, progress: &Progress) {
    let count = lessons.pairs();
    match count {
        0 => {
            progress.note("without `pairs`, the new rows start from their spelling, which teaches no meaning")
        }
        1..FEWEST_OF_USE => progress.warn(format!(
            "{count} pairs are too few to be of much use; give a few thousand, or add a `dictionary`"
        )),
        _ => {}
    }
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn percent(part: f64, whole: usize) -> f64 {
    (1000.0 * part / whole.max(1) as f64).round() / 10.0
}

/// How often each of `sentences` is nearest to the translation at its own place.
fn found(sentences: &[Vec<f32>], translations: &[Vec<f32>]) -> f64 {
    let hits = sentences.par_iter().zip(translations).filter(|(sentence, own)| {
        let score = dot(sentence, own);
        score > 0.0 && translations.iter().all(|other| dot(sentence, other) <= score)
    });
    percent(hits.count() as f64, sentences.len())
}

/// Turns the sentences of one side into vectors of length 1.
struct Summing<'a> {
    occurrences: &'a [u32],
    old_rows: &'a Rows,
    meanings: &'a Rows,
    recipes: &'a Recipes,
}

impl Summing<'_> {
    fn vectors(&self, sentences: &[Vec<u32>]) -> Vec<Vec<f32>> {
        let total = self.occurrences.iter().map(|&count| count as f32).sum::<f32>().max(1.0);
        sentences.par_iter().map(|ids| self.vector(ids, total)).collect()
    }

    fn vector(&self, ids: &[u32], total: f32) -> Vec<f32> {
        let mut sum = vec![0.0; self.meanings.centre.len()];
        for &id in ids {
            let new_row =
                self.recipes.get(&id).map(|recipe| recipe.row(self.meanings, || self.old_rows.get(id)));
            let row = new_row.as_deref().unwrap_or_else(|| self.old_rows.get(id));
            let weight = COMMON / (COMMON + self.occurrences[id as usize] as f32 / total);
            for ((sum, value), centre) in sum.iter_mut().zip(row).zip(&self.meanings.centre) {
                *sum += weight * (value - centre);
            }
        }
        let length = dot(&sum, &sum).sqrt().max(f32::MIN_POSITIVE);
        sum.into_iter().map(|value| value / length).collect()
    }
}

impl HeldBack {
    pub(super) fn measure(
        linked: &LinkedLessons<'_>,
        teacher: &Teacher<'_>,
        evidence: &Evidence,
        model: &Model,
    ) -> Result<Option<Self>> {
        let pairs = Vec::from_iter(linked.held_back());
        if pairs.len() < FEWEST_TESTED {
            return Ok(None);
        }
        let encode = |tokenizer: &Tokenizer, is_old: bool| -> Result<Vec<Vec<u32>>> {
            pairs
                .par_iter()
                .map(|pair| tokenizer.encode_ordinary(if is_old { pair.old_text } else { pair.text }))
                .collect()
        };
        let [old_before, new_before] =
            [encode(model.tokenizer.tokenizer(), true)?, encode(model.tokenizer.tokenizer(), false)?];
        let [old_after, new_after] = [encode(teacher.vocabulary, true)?, encode(teacher.vocabulary, false)?];
        let used: FxHashSet<u32> = old_after.iter().chain(&new_after).flatten().copied().collect();
        let recipes = &teacher.recipes(evidence, |id| used.contains(&id));
        let all = [&old_before, &new_before, &old_after, &new_after];
        let old_rows = &model.weights.input_table().read(all.into_iter().flatten().flatten().copied())?;

        let untouched = Summing {
            occurrences: &evidence.occurrences[0],
            old_rows,
            meanings: teacher.rows,
            recipes: &Recipes::new(),
        };
        let translations = untouched.vectors(&old_before);
        let old_language = Summing { recipes, ..untouched }.vectors(&old_after);
        let new_language =
            Summing { recipes, occurrences: &evidence.occurrences[1], ..untouched }.vectors(&new_after);

        let mut letters = [0, 0];
        for pair in &pairs {
            for token in &pair.fine().tokens {
                let count = pair.text[trimmed(pair.text, &token.span)]
                    .chars()
                    .filter(|&letter| is_letter(letter))
                    .count();
                letters[usize::from(!evidence.tokens[token.id as usize].is_empty())] += count;
            }
        }
        let cosines =
            translations.iter().zip(&old_language).map(|(before, after)| f64::from(dot(before, after)));
        Ok(Some(Self {
            pairs: pairs.len(),
            found_before: found(&untouched.vectors(&new_before), &translations),
            found_after: found(&new_language, &translations),
            found_by_model: None,
            linked_text: percent(letters[1] as f64, letters[0] + letters[1]),
            old_language_kept: percent(cosines.sum(), pairs.len()),
        }))
    }
}
