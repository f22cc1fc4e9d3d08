//! A whole encoder on the CPU, for the jobs that run a pretrained model itself and not as an aligner.

use std::path::Path;

use anyhow::Result;
use kintok_base::progress::Progress;

use super::cpu::CpuNetwork;
use super::gradient::{normalised, run_block};
use crate::aligners::AlignerConfig;
use crate::aligners::encoder::EncoderModel;
use crate::traits::runtime::EmbeddingOverrides;

pub struct NativeEncoder(CpuNetwork);

impl NativeEncoder {
    /// Fails if the model in `folder` is not of a family that kintok runs.
    pub fn load(folder: &Path) -> Result<Self> {
        let settings = AlignerConfig::new(folder.to_string_lossy()).model_settings()?;
        let mut model = EncoderModel::find(&settings, None, &Progress::default())?;
        (model.layer, model.max_length) = (model.shape.depth, model.shape.longest);
        Ok(Self(CpuNetwork::load(&model)?))
    }

    pub fn width(&self) -> usize {
        self.0.shape.width
    }

    /// The most tokens in a sequence.
    pub fn longest(&self) -> usize {
        self.0.shape.longest
    }

    /// The last hidden states of all the sequences' tokens, one after another.
    pub fn hidden_states(&self, sequences: &[&[u32]], overrides: &EmbeddingOverrides) -> Result<Vec<f32>> {
        self.0.run(sequences, self.0.embeddings.look_up_with(sequences, overrides)?)
    }

    /// The gradient of a loss with respect to each token's word embedding. `loss_gradient` gets the last hidden
    /// states, and returns the gradient with respect to those.
    pub fn gradient(
        &self,
        sequences: &[&[u32]],
        overrides: &EmbeddingOverrides,
        loss_gradient: impl FnOnce(&[f32]) -> Vec<f32>,
    ) -> Result<Vec<f32>> {
        let CpuNetwork { embeddings, blocks, shape } = &self.0;
        let (mut hidden, backward) =
            normalised(embeddings.sums(sequences, overrides)?, Some(&embeddings.norm), *shape);
        let mut tape = vec![backward];
        for block in blocks {
            let (output, backward) = run_block(hidden, block, sequences, *shape);
            hidden = output;
            tape.push(backward);
        }
        Ok(tape.into_iter().rev().fold(loss_gradient(&hidden), |gradient, backward| backward(gradient)))
    }
}

#[cfg(test)]
mod tests {
    use kintok_base::random::Random;

    use super::*;
    use crate::aligners::{Family, write_tiny_model};
    use crate::simd::dot;

    #[test]
    fn the_gradient_agrees_with_finite_differences() {
        for family in [Family::Bert, Family::XlmRoberta, Family::DistilBert, Family::ModernBert] {
            let folder = tempfile::tempdir().unwrap();
            write_tiny_model(folder.path(), family).unwrap();
            let encoder = NativeEncoder::load(folder.path()).unwrap();
            let (width, mut random) = (encoder.width(), Random::new(3));
            let mut draw = |count: usize| Vec::from_iter((0..count).map(|_| random.unit() as f32 - 0.5));
            let sequences: [&[u32]; 2] = [&[5, 6], &[7, 8, 9999, 5, 6, 7, 8]];
            let (embedding, weights) = (draw(width), draw(9 * width));

            let gradient = encoder
                .gradient(&sequences, &[(9999, embedding.clone())].into(), |_| weights.clone())
                .unwrap();
            let gradient = &gradient[4 * width..][..width];
            let length = dot(gradient, gradient).sqrt();
            let loss = |step: f32| {
                let moved =
                    embedding.iter().zip(gradient).map(|(value, slope)| value + step * slope / length);
                dot(&encoder.hidden_states(&sequences, &[(9999, moved.collect())].into()).unwrap(), &weights)
            };
            let slope = (loss(0.01) - loss(-0.01)) / 0.02;
            assert!((slope / length - 1.0).abs() < 0.01, "{family:?}: {slope} against {length}");
        }
    }
}
