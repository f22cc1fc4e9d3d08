//! Evaluates the initial embeddings by cross-lingual retrieval on held-out pairs.
//!
//! No model is run for this. A sentence is represented by the sum of its centred token embeddings, each weighted by
//! its smooth inverse frequency a / (a + p(t)). That takes a moment, and works for a model of any kind.

use kintok_base::error::{Error, Result};
use kintok_base::text::{is_letter, trimmed};
use kintok_vocab::Tokenizer;
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::align::AlignedData;
use super::counts::AlignmentCounts;
use super::embeddings::Embeddings;
use super::init::{EmbeddingInitializer, EmbeddingInits};
use super::model::Pretrained;
use super::report::HeldOut;
use super::train::Training;

/// With fewer held-out pairs than this, nothing is reported.
const FEWEST_TESTED: usize = 10;
/// The a of the smooth inverse frequency: a token of this relative frequency gets half weight.
const COMMON: f32 = 1e-3;

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn percent(part: f64, whole: usize) -> f64 {
    (1000.0 * part / whole.max(1) as f64).round() / 10.0
}

/// The share of `sentences` whose nearest neighbour among `translations` has the same index.
fn retrieval_accuracy(sentences: &[Vec<f32>], translations: &[Vec<f32>]) -> f64 {
    let hits = sentences.par_iter().zip(translations).filter(|(sentence, translation)| {
        let score = dot(sentence, translation);
        score > 0.0 && translations.iter().all(|other| dot(sentence, other) <= score)
    });
    percent(hits.count() as f64, sentences.len())
}

/// Represents sentences as unit-length weighted sums of their token embeddings.
struct BagOfEmbeddings<'a> {
    occurrences: &'a [u32],
    original: &'a Embeddings,
    source_embeddings: &'a Embeddings,
    inits: &'a EmbeddingInits,
}

impl BagOfEmbeddings<'_> {
    fn vectors(&self, sentences: &[Vec<u32>]) -> Vec<Vec<f32>> {
        let total = self.occurrences.iter().map(|&count| count as f32).sum::<f32>().max(1.0);
        sentences.par_iter().map(|ids| self.vector(ids, total)).collect()
    }

    fn vector(&self, ids: &[u32], total: f32) -> Vec<f32> {
        let mut sum = vec![0.0; self.source_embeddings.centre.len()];
        for &id in ids {
            let initialised = self
                .inits
                .get(&id)
                .map(|init| init.embedding(self.source_embeddings, || self.original.get(id)));
            let row = initialised.as_deref().unwrap_or_else(|| self.original.get(id));
            let weight = COMMON / (COMMON + self.occurrences[id as usize] as f32 / total);
            for ((sum, value), centre) in sum.iter_mut().zip(row).zip(&self.source_embeddings.centre) {
                *sum += weight * (value - centre);
            }
        }
        let length = dot(&sum, &sum).sqrt().max(f32::MIN_POSITIVE);
        sum.into_iter().map(|value| value / length).collect()
    }
}

impl HeldOut {
    pub(super) fn measure(
        aligned: &AlignedData<'_>,
        initializer: &EmbeddingInitializer<'_>,
        counts: &AlignmentCounts,
        model: &Pretrained,
    ) -> Result<Option<Self>> {
        let pairs = Vec::from_iter(aligned.held_out());
        if pairs.len() < FEWEST_TESTED {
            return Ok(None);
        }
        let encode = |tokenizer: &Tokenizer, is_old: bool| -> Result<Vec<Vec<u32>>> {
            pairs
                .par_iter()
                .map(|pair| {
                    tokenizer.encode_ordinary(if is_old { pair.source_text } else { pair.target_text })
                })
                .collect()
        };
        let [old_before, new_before] =
            [encode(model.tokenizer.tokenizer(), true)?, encode(model.tokenizer.tokenizer(), false)?];
        let [old_after, new_after] =
            [encode(initializer.vocabulary, true)?, encode(initializer.vocabulary, false)?];
        let used: FxHashSet<u32> = old_after.iter().chain(&new_after).flatten().copied().collect();
        let inits = &initializer.initialise(counts, |id| used.contains(&id));
        let all = [&old_before, &new_before, &old_after, &new_after];
        let original = &model.weights.input_matrix().read(all.into_iter().flatten().flatten().copied())?;

        let untouched = BagOfEmbeddings {
            occurrences: &counts.occurrences[0],
            original,
            source_embeddings: initializer.embeddings,
            inits: &EmbeddingInits::new(),
        };
        let translations = untouched.vectors(&old_before);
        let old_language = BagOfEmbeddings { inits, ..untouched }.vectors(&old_after);
        let new_language =
            BagOfEmbeddings { inits, occurrences: &counts.occurrences[1], ..untouched }.vectors(&new_after);

        let mut letters = [0, 0];
        for pair in &pairs {
            for token in &pair.fine().tokens {
                let count = pair.target_text[trimmed(pair.target_text, &token.span)]
                    .chars()
                    .filter(|&letter| is_letter(letter))
                    .count();
                letters[usize::from(!counts.tokens[token.id as usize].is_empty())] += count;
            }
        }
        let cosines =
            translations.iter().zip(&old_language).map(|(before, after)| f64::from(dot(before, after)));
        Ok(Some(Self {
            pairs: pairs.len(),
            found_before: retrieval_accuracy(&untouched.vectors(&new_before), &translations),
            found_after: retrieval_accuracy(&new_language, &translations),
            found_by_model: None,
            linked_text: percent(letters[1] as f64, letters[0] + letters[1]),
            old_language_kept: percent(cosines.sum(), pairs.len()),
        }))
    }
}

/// Retrieval accuracy on the held-out pairs with the whole staged model, against the original's source embeddings.
pub fn retrieval_by_model(training: &Training<'_>, aligned: &AlignedData<'_>) -> Result<f64> {
    let [original, adapted] = training.checkpoints();
    let ids = |tokens: &[kintok_vocab::Token]| Vec::from_iter(tokens.iter().map(|token| token.id));
    let (source, target): (Vec<_>, Vec<_>) =
        aligned.held_out().map(|pair| (ids(&pair.source), ids(&pair.fine().tokens))).unzip();
    let embed = |model, sentences: &[Vec<u32>]| -> Result<Vec<Vec<f32>>> {
        let values = training.runtime.embed(model, sentences).map_err(Error::Caller)?;
        Ok(values.chunks(values.len() / sentences.len()).map(<[f32]>::to_vec).collect())
    };
    Ok(retrieval_accuracy(&embed(&adapted, &target)?, &embed(&original, &source)?))
}
