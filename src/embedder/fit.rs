//! Fits single embeddings by gradient descent through the frozen model.
//!
//! Each example is a sequence with the embedding in it, and a sequence whose output it should reproduce. The loss is
//! 1 − cos between the parts of their last hidden states that the model's task reads.

use std::ops::Range;

use kintok_base::error::{Error, Result};
use kintok_base::random::Random;
use rayon::prelude::*;

use super::{Embedder, Engine};
use crate::aligners::NativeEncoder;
use crate::checkpoint::Pooling;
use crate::simd::{dot, normalise};
use crate::traits::runtime::{EmbeddingOverrides, ModelKind};

/// Adam's first learning rate, relative to the root mean square of the embedding. It decays linearly.
const RATE: f32 = 0.2;
/// The neutral embedding is fitted in this many steps, each on a few short sentences.
const NEUTRAL_STEPS: usize = 8;
const NEUTRAL_BATCH: usize = 4;
const NEUTRAL_LENGTH: usize = 20;
/// The number of neutral tokens before a real one is drawn from this list.
const INSERTIONS: [usize; 6] = [0, 0, 0, 1, 2, 3];
/// Stands for the neutral token, which has no id of its own.
const NEUTRAL_ID: u32 = u32::MAX;
/// A glossary's token stops moving once its cosine with the translation reaches this. The nearer it stays to the mean
/// of the translation's tokens, the more it behaves like them inside a sentence.
const CLOSE_ENOUGH: f32 = 0.92;
const MATCHING_STEPS: usize = 30;
const MATCHING_BATCH: usize = 32;

struct Example {
    ids: Vec<u32>,
    /// Ranges of positions, each with the unit vector that the mean of its states should have.
    targets: Vec<(Range<usize>, Vec<f32>)>,
}

fn sum_of_rows(states: &[f32], positions: &Range<usize>, width: usize) -> Vec<f32> {
    let mut sum = vec![0.0; width];
    for row in states[positions.start * width..positions.end * width].chunks(width) {
        sum.iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
    }
    sum
}

/// The gradient of the examples' loss with respect to their `states`. A target that is matched to a cosine of
/// `enough` contributes nothing.
fn loss_gradient(examples: &[Example], states: &[f32], width: usize, enough: f32) -> Vec<f32> {
    let (mut gradient, mut first) = (vec![0.0; states.len()], 0);
    for Example { ids, targets } in examples {
        for (positions, target) in targets {
            let positions = first + positions.start..first + positions.end;
            let sum = sum_of_rows(states, &positions, width);
            let length = dot(&sum, &sum).sqrt().max(f32::MIN_POSITIVE);
            let cosine = dot(&sum, target) / length;
            if cosine >= enough {
                continue;
            }
            for row in gradient[positions.start * width..positions.end * width].chunks_mut(width) {
                for ((slope, sum), target) in row.iter_mut().zip(&sum).zip(target) {
                    *slope += (cosine * sum / length - target) / length;
                }
            }
        }
        first += ids.len();
    }
    gradient
}

/// Moves `embeddings` by one step of Adam for each of `batches`.
fn descend(
    encoder: &NativeEncoder,
    embeddings: &mut EmbeddingOverrides,
    batches: &[&[Example]],
    enough: f32,
) -> Result<()> {
    const DECAYS: [f32; 2] = [0.9, 0.999];
    let width = encoder.width();
    let mut moments = vec![vec![[0.0_f32; 2]; width]; embeddings.len()];
    let scales =
        Vec::from_iter(embeddings.values().map(|values| (dot(values, values) / width as f32).sqrt()));
    for (step, batch) in batches.iter().enumerate() {
        let sequences = Vec::from_iter(batch.iter().map(|example| example.ids.as_slice()));
        let by_token =
            encoder.gradient(&sequences, embeddings, |states| loss_gradient(batch, states, width, enough));
        let (by_token, ids) = (by_token.map_err(Error::Caller)?, sequences.concat());
        if by_token.iter().all(|&slope| slope == 0.0) {
            break;
        }
        let rate = RATE * (1.0 - step as f32 / batches.len() as f32);
        let corrections = DECAYS.map(|decay| 1.0 - decay.powi(step as i32 + 1));
        for (((id, embedding), moments), scale) in embeddings.iter_mut().zip(&mut moments).zip(&scales) {
            let rows = Vec::from_iter(
                by_token.chunks(width).zip(&ids).filter(|(_, other)| *other == id).map(|(row, _)| row),
            );
            if rows.iter().copied().flatten().all(|&slope| slope == 0.0) {
                continue;
            }
            for (at, (value, [mean, square])) in embedding.iter_mut().zip(moments).enumerate() {
                let slope: f32 = rows.iter().map(|row| row[at]).sum();
                *mean += (1.0 - DECAYS[0]) * (slope - *mean);
                *square += (1.0 - DECAYS[1]) * (slope * slope - *square);
                *value -=
                    rate * scale * (*mean / corrections[0]) / ((*square / corrections[1]).sqrt() + 1e-12);
            }
        }
    }
    Ok(())
}

impl Embedder<'_> {
    /// Examples in which each changed sentence should give the output of its original. `places` has, for each token
    /// of the original, its position in the changed one, and may be empty.
    fn examples(
        &self,
        encoder: &NativeEncoder,
        changes: &[(&[u32], Vec<u32>, Vec<usize>)],
    ) -> Result<Vec<Example>> {
        let originals = Vec::from_iter(changes.iter().map(|(original, ..)| self.sequence(original)));
        let sequences = Vec::from_iter(originals.iter().map(Vec::as_slice));
        let states = encoder.hidden_states(&sequences, &EmbeddingOverrides::new()).map_err(Error::Caller)?;
        let (width, start, mut rest) = (encoder.width(), self.template[0].len(), states.as_slice());
        let reads_first =
            self.model.kind == ModelKind::Classifier || self.model.modules.pooling == [Pooling::Cls];

        let examples = changes.iter().zip(&originals).map(|((_, changed, places), original)| {
            let (ids, states) =
                (self.sequence(changed), rest.split_off(..original.len() * width).unwrap_or_default());
            let ranges = if self.model.kind == ModelKind::Tagger && !places.is_empty() {
                let places = places.iter().enumerate().filter(|&(_, place)| start + place < ids.len());
                places.map(|(old, new)| [old, *new].map(|at| start + at..start + at + 1)).collect()
            } else if reads_first {
                vec![[0..1, 0..1]]
            } else {
                vec![[0..original.len(), 0..ids.len()]]
            };
            let targets = ranges.into_iter().map(|[old, new]| {
                let mut target = sum_of_rows(states, &old, width);
                normalise(&mut target);
                (new, target)
            });
            Example { targets: targets.collect(), ids }
        });
        Ok(examples.collect())
    }

    /// An embedding that the model ignores: tokens with it can be inserted anywhere in the source `sentences` with
    /// little effect. The fit begins at `start`, which is returned as it is for a model that kintok cannot run itself.
    pub fn neutral_embedding(&self, start: Vec<f32>, sentences: &[Vec<u32>]) -> Result<Vec<f32>> {
        let (Engine::Native(encoder), false) = (&self.engine, sentences.is_empty()) else { return Ok(start) };
        let mut random = Random::new(0);
        let changes = Vec::from_iter((0..NEUTRAL_STEPS * NEUTRAL_BATCH).map(|_| {
            let sentence = &sentences[random.bits() as usize % sentences.len()];
            let original = &sentence[..sentence.len().min(NEUTRAL_LENGTH).min(self.longest / 2)];
            let (mut changed, mut places) = (Vec::new(), Vec::new());
            for &id in original {
                changed.resize(
                    changed.len() + INSERTIONS[random.bits() as usize % INSERTIONS.len()],
                    NEUTRAL_ID,
                );
                places.push(changed.len());
                changed.push(id);
            }
            (original, changed, places)
        }));
        let examples = self.examples(encoder, &changes)?;
        let mut embeddings = EmbeddingOverrides::from([(NEUTRAL_ID, start)]);
        descend(encoder, &mut embeddings, &Vec::from_iter(examples.chunks(NEUTRAL_BATCH)), 1.0)?;
        Ok(embeddings.into_values().flatten().collect())
    }

    /// Moves the embedding of each token in `translations` until the token alone means what its translation does.
    pub fn match_translations(
        &self,
        embeddings: &mut EmbeddingOverrides,
        translations: &[(u32, &[u32])],
    ) -> Result<()> {
        let Engine::Native(encoder) = &self.engine else { return Ok(()) };
        let fitted = translations.par_chunks(MATCHING_BATCH).map(|batch| {
            let changes =
                Vec::from_iter(batch.iter().map(|&(id, translation)| (translation, vec![id], Vec::new())));
            let examples = self.examples(encoder, &changes)?;
            let mut fitted =
                EmbeddingOverrides::from_iter(batch.iter().map(|(id, _)| (*id, embeddings[id].clone())));
            descend(encoder, &mut fitted, &[examples.as_slice(); MATCHING_STEPS], CLOSE_ENOUGH)
                .map(|()| fitted)
        });
        let fitted = fitted.collect::<Result<Vec<_>>>()?;
        embeddings.extend(fitted.into_iter().flatten());
        Ok(())
    }
}
