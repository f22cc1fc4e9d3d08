//! From a text's hidden states to its embedding: pooling, and the layers that follow it.

use crate::checkpoint::{Activation, Dense, Layer, Pooling, SentenceModules};
use crate::simd::{dot, normalise};

fn pooled(mode: Pooling, states: &[f32], width: usize, skipped: usize) -> Vec<f32> {
    let rows = || states.chunks(width).enumerate().skip(skipped);
    let weighted_sum = |weight: &dyn Fn(usize) -> f32| {
        let mut sum = vec![0.0; width];
        for (position, row) in rows() {
            let weight = weight(position);
            sum.iter_mut().zip(row).for_each(|(sum, value)| *sum += weight * value);
        }
        sum
    };
    let count = rows().count() as f32;
    match mode {
        _ if states.is_empty() => vec![0.0; width],
        Pooling::Cls => states[..width].to_vec(),
        Pooling::LastToken => states[states.len() - width..].to_vec(),
        Pooling::Max => (0..width).map(|at| rows().map(|(_, row)| row[at]).fold(-1e9, f32::max)).collect(),
        Pooling::Mean => weighted_sum(&|_| count.recip()),
        Pooling::MeanSqrtLength => weighted_sum(&|_| count.sqrt().recip()),
        Pooling::WeightedMean => {
            let total: f32 = rows().map(|(position, _)| position as f32 + 1.0).sum();
            weighted_sum(&|position| (position as f32 + 1.0) / total)
        }
    }
}

fn apply(Dense { weight, bias, activation }: &Dense, input: &[f32]) -> Vec<f32> {
    let sums = weight.chunks(input.len()).zip(bias).map(|(row, bias)| dot(row, input) + bias);
    sums.map(|sum| match activation {
        Activation::Identity => sum,
        Activation::Tanh => sum.tanh(),
        Activation::Relu => sum.max(0.0),
    })
    .collect()
}

/// The unit-length embedding of a text with these `states`. Its first `skipped` tokens are not pooled.
pub fn embedding(modules: &SentenceModules, states: &[f32], width: usize, skipped: usize) -> Vec<f32> {
    let mut vector =
        Vec::from_iter(modules.pooling.iter().flat_map(|&mode| pooled(mode, states, width, skipped)));
    for layer in &modules.layers {
        match layer {
            Layer::Dense(dense) => vector = apply(dense, &vector),
            Layer::Normalize => normalise(&mut vector),
        }
    }
    normalise(&mut vector);
    vector
}
