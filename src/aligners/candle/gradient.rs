//! Backpropagation through a frozen encoder, down to its word embeddings.
//!
//! `adapt` fits a few embeddings on a few short sentences, which is not worth a dependency on PyTorch. No weight
//! gets a gradient, so each block only has to turn the gradient of its output into that of its input. Attention is
//! written as plain loops, since the sequences are short.

use super::cpu::{add_linear, rotate};
use super::product::{Matrix, add_product};
use crate::aligners::encoder::{Affine, Block, Mix, Scope, Shape, Tensor};
use crate::simd::{dot, exp, gelu, layer_norm, softmax, sum, widest};

/// Turns the gradient of an operation's output into the gradient of its input.
pub type Backward<'a> = Box<dyn FnOnce(Vec<f32>) -> Vec<f32> + 'a>;

fn linear(input: &[f32], map: &Affine<Tensor>) -> Vec<f32> {
    let mut out = map.bias.repeat(input.len() / map.weight.shape[1]);
    add_linear(&mut out, input, &map.weight);
    out
}

/// The gradient of the input of linear `maps` that all read it, from the `gradients` of their outputs.
fn linear_backward(gradients: &[Vec<f32>], maps: &[Affine<Tensor>]) -> Vec<f32> {
    let (outputs, inputs) = (maps[0].weight.shape[0], maps[0].weight.shape[1]);
    let rows = gradients[0].len() / outputs;
    let mut out = vec![0.0; rows * inputs];
    for (gradient, map) in gradients.iter().zip(maps) {
        let (left, right) = (Matrix::rows(gradient, outputs), Matrix::rows(&map.weight, inputs));
        add_product(&mut out, inputs, [rows, outputs, inputs], left, right, 1.0);
    }
    out
}

#[inline(always)]
fn add_scaled(out: &mut [f32], scale: f32, values: &[f32]) {
    out.iter_mut().zip(values).for_each(|(out, value)| *out += scale * value);
}

fn times(left: &[f32], right: impl Iterator<Item = f32>) -> Vec<f32> {
    left.iter().zip(right).map(|(left, right)| left * right).collect()
}

/// Φ(x) + x φ(x), where Φ(x) = gelu(x) / x.
#[inline(always)]
fn gelu_slope(x: f32) -> f32 {
    const DENSITY_AT_ZERO: f32 = 0.398_942_3;
    let cumulative = if x.abs() < 1e-4 { 0.5 } else { gelu(x) / x };
    cumulative + x * DENSITY_AT_ZERO * exp(-0.5 * x * x)
}

fn mapped(values: &[f32], function: impl Fn(f32) -> f32) -> Vec<f32> {
    let mut out = values.to_vec();
    widest(
        #[inline(always)]
        || out.iter_mut().for_each(|value| *value = function(*value)),
    );
    out
}

/// Layer normalisation, if there is a `norm`. With y = (x − mean) / σ and g = weight ∘ gradient, the gradient of x
/// is (g − mean(g) − y mean(g ∘ y)) / σ.
pub fn normalised<'a>(
    input: Vec<f32>,
    norm: Option<&'a Affine<Tensor>>,
    shape: Shape,
) -> (Vec<f32>, Backward<'a>) {
    let Some(norm) = norm else { return (input, Box::new(|gradient| gradient)) };
    let mut output = input.clone();
    output.chunks_mut(shape.width).for_each(|row| layer_norm(row, &norm.weight, &norm.bias, shape.epsilon));
    let backward = move |mut gradient: Vec<f32>| {
        let width = shape.width as f32;
        for (gradient, row) in gradient.chunks_mut(shape.width).zip(input.chunks(shape.width)) {
            let mean = sum(row) / width;
            let centred = Vec::from_iter(row.iter().map(|value| value - mean));
            let variance = dot(&centred, &centred) / width + shape.epsilon;
            let scaled = times(gradient, norm.weight.iter().copied());
            let (offset, along) = (sum(&scaled) / width, dot(&scaled, &centred) / width / variance);
            for ((gradient, scaled), centred) in gradient.iter_mut().zip(scaled).zip(centred) {
                *gradient = (scaled - offset - centred * along) / variance.sqrt();
            }
        }
        gradient
    };
    (output, Box::new(backward))
}

/// One query of one head: where its values start, and where those of the keys that it attends to do.
struct Query {
    at: usize,
    keys: std::iter::StepBy<std::ops::Range<usize>>,
}

fn queries(sequences: &[&[u32]], shape: Shape, reach: Option<usize>) -> Vec<Query> {
    let (mut all, mut first, width) = (Vec::new(), 0, shape.width);
    for length in sequences.iter().map(|ids| ids.len()) {
        let reach = reach.unwrap_or(length);
        for head in (0..width).step_by(width / shape.heads) {
            let at = |place: usize| (first + place) * width + head;
            all.extend((0..length).map(|place| Query {
                at: at(place),
                keys: (at(place.saturating_sub(reach))..at(length.min(place + reach + 1))).step_by(width),
            }));
        }
        first += length;
    }
    all
}

fn attention<'a>(
    input: &[f32],
    maps: &'a [Affine<Tensor>; 3],
    scope: Scope,
    sequences: &'a [&'a [u32]],
    shape: Shape,
) -> (Vec<f32>, Backward<'a>) {
    let [mut query, mut key, value] = maps.each_ref().map(|map| linear(input, map));
    if let Some(base) = scope.rotary_base {
        rotate(shape, sequences, base, 1.0, [&mut query, &mut key]);
    }
    let size = shape.width / shape.heads;
    let (scale, all) = ((size as f32).sqrt().recip(), queries(sequences, shape, scope.reach));
    let (mut context, mut probabilities) = (vec![0.0; input.len()], Vec::new());
    widest(
        #[inline(always)]
        || {
            for Query { at, keys } in &all {
                let start = probabilities.len();
                for other in keys.clone() {
                    probabilities.push(scale * dot(&query[*at..][..size], &key[other..][..size]));
                }
                softmax(&mut probabilities[start..]);
                for (other, &probability) in keys.clone().zip(&probabilities[start..]) {
                    add_scaled(&mut context[*at..][..size], probability, &value[other..][..size]);
                }
            }
        },
    );

    let output = context.clone();
    let backward = move |gradient: Vec<f32>| {
        let [mut of_query, mut of_key, mut of_value] = [(); 3].map(|()| vec![0.0; gradient.len()]);
        let mut probabilities = probabilities.into_iter();
        widest(
            #[inline(always)]
            || {
                for Query { at, keys } in all {
                    let gradient = &gradient[at..][..size];
                    // Through the softmax, a score's gradient is p (dp − Σ p dp), and that sum is gradient · output.
                    let mean = dot(gradient, &output[at..][..size]);
                    for (other, probability) in keys.zip(&mut probabilities) {
                        let of_score = scale * probability * (dot(gradient, &value[other..][..size]) - mean);
                        add_scaled(&mut of_value[other..][..size], probability, gradient);
                        add_scaled(&mut of_query[at..][..size], of_score, &key[other..][..size]);
                        add_scaled(&mut of_key[other..][..size], of_score, &query[at..][..size]);
                    }
                }
            },
        );
        if let Some(base) = scope.rotary_base {
            rotate(shape, sequences, base, -1.0, [&mut of_query, &mut of_key]);
        }
        linear_backward(&[of_query, of_key, of_value], maps)
    };
    (context, Box::new(backward))
}

fn mixed<'a>(
    input: &[f32],
    mix: &'a Mix<Tensor>,
    sequences: &'a [&'a [u32]],
    shape: Shape,
) -> (Vec<f32>, Backward<'a>) {
    match mix {
        Mix::Attention(maps, scope) => attention(input, maps, *scope, sequences, shape),
        Mix::Gelu(map) => {
            let inner = linear(input, map);
            let output = mapped(&inner, gelu);
            let backward = move |gradient: Vec<f32>| {
                let of_inner = times(&gradient, mapped(&inner, gelu_slope).into_iter());
                linear_backward(&[of_inner], std::slice::from_ref(map))
            };
            (output, Box::new(backward))
        }
        Mix::GatedGelu(maps) => {
            let [inner, gate] = maps.each_ref().map(|map| linear(input, map));
            let activated = mapped(&inner, gelu);
            let output = times(&gate, activated.iter().copied());
            let backward = move |gradient: Vec<f32>| {
                let of_activated = times(&gradient, gate.into_iter());
                let of_inner = times(&of_activated, mapped(&inner, gelu_slope).into_iter());
                linear_backward(&[of_inner, times(&gradient, activated.into_iter())], maps)
            };
            (output, Box::new(backward))
        }
    }
}

/// Runs one block, and returns its output with its backward pass.
pub fn run_block<'a>(
    hidden: Vec<f32>,
    block: &'a Block<Tensor>,
    sequences: &'a [&'a [u32]],
    shape: Shape,
) -> (Vec<f32>, Backward<'a>) {
    let (input, through_first_norm) = normalised(hidden.clone(), block.norm_before.as_ref(), shape);
    let (inner, through_mix) = mixed(&input, &block.mix, sequences, shape);
    let mut with_residual = linear(&inner, &block.out);
    add_scaled(&mut with_residual, 1.0, &hidden);
    let (output, through_last_norm) = normalised(with_residual, block.norm_after.as_ref(), shape);

    let backward = move |gradient: Vec<f32>| {
        let of_sum = [through_last_norm(gradient)];
        let mut of_input =
            through_first_norm(through_mix(linear_backward(&of_sum, std::slice::from_ref(&block.out))));
        add_scaled(&mut of_input, 1.0, &of_sum[0]);
        of_input
    };
    (output, Box::new(backward))
}
