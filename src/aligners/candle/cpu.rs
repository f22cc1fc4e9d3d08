//! The encoder's forward pass on a CPU, in f32.
//!
//! It calls `gemm`, Candle's matrix product, directly, because a Candle tensor must own its data and these
//! weights stay memory-mapped. GELU, softmax and layer norm are vectorised and fused. Each batch runs on a single
//! core, so threads never wait for each other.

use anyhow::Result;

use super::product::{Matrix, add_product};
use crate::aligners::encoder::{
    Access, Affine, Block, Embeddings, EncoderModel, Network, Ops, Rotation, Scope, Shape, Tensor, forward,
};
use crate::simd::{gelu, layer_norm, softmax, widest};

pub struct CpuNetwork {
    pub embeddings: Embeddings,
    pub blocks: Vec<Block<Tensor>>,
    pub shape: Shape,
}

impl CpuNetwork {
    pub fn load(model: &EncoderModel) -> Result<Self> {
        Ok(Self {
            embeddings: model.embeddings()?,
            blocks: model.blocks(Access::Map, Ok)?,
            shape: model.shape,
        })
    }

    /// Runs the blocks on the output of the embedding layer.
    pub fn run(&self, sequences: &[&[u32]], embedded: Vec<f32>) -> Result<Vec<f32>> {
        forward(&mut ForwardPass { shape: self.shape, sequences, spare: Vec::new() }, &self.blocks, embedded)
    }
}

impl Network for CpuNetwork {
    fn forward(&self, sequences: &[&[u32]]) -> Result<Vec<f32>> {
        self.run(sequences, self.embeddings.look_up(sequences)?)
    }
}

struct ForwardPass<'a> {
    shape: Shape,
    sequences: &'a [&'a [u32]],
    /// A pool of buffers for reuse, since a fresh one costs a page fault for every 4 KiB.
    spare: Vec<Vec<f32>>,
}

pub fn add_linear(out: &mut [f32], input: &[f32], weight: &Tensor) {
    let (outputs, inputs) = (weight.shape[0], weight.shape[1]);
    let sizes = [input.len() / inputs, inputs, outputs];
    add_product(
        out,
        outputs,
        sizes,
        Matrix::rows(input, inputs),
        Matrix::rows(weight, inputs).transposed(),
        1.0,
    );
}

/// Initialises `scores` with the additive attention mask, in rows of `step` values.
fn start_scores(scores: &mut Vec<f32>, length: usize, step: usize, reach: Option<usize>) {
    scores.clear();
    scores.resize(length * step, -1e30);
    let reach = reach.unwrap_or(length);
    for (place, row) in scores.chunks_mut(step).enumerate() {
        row[place.saturating_sub(reach)..length.min(place + reach + 1)].fill(0.0);
    }
}

impl ForwardPass<'_> {
    fn buffer(&mut self) -> Vec<f32> {
        let mut buffer = self.spare.pop().unwrap_or_default();
        buffer.clear();
        buffer
    }

    fn linear(&mut self, input: &[f32], map: &Affine<Tensor>) -> Vec<f32> {
        let mut out = self.buffer();
        for _ in 0..input.len() / map.weight.shape[1] {
            out.extend_from_slice(&map.bias);
        }
        add_linear(&mut out, input, &map.weight);
        out
    }
}

/// Applies the rotary embedding to queries and keys. A `direction` of −1 undoes it.
pub fn rotate(shape: Shape, sequences: &[&[u32]], base: f32, direction: f32, mut both: [&mut Vec<f32>; 2]) {
    // The rotary embedding is the same for every head, so it is computed for one.
    let size = shape.width / shape.heads;
    let speeds = Rotation::new(base, size, 1).speeds.split_off(size / 2);
    let places = sequences.iter().flat_map(|ids| 0..ids.len());
    for (piece, place) in places.enumerate() {
        let turns: Vec<(f32, f32)> =
            speeds.iter().map(|speed| (direction * place as f32 * speed).sin_cos()).collect();
        let rows = both.iter_mut().map(|values| &mut values[piece * shape.width..][..shape.width]);
        for head in rows.flat_map(|row| row.chunks_mut(size)) {
            for (index, (sin, cos)) in turns.iter().enumerate() {
                let (first, second) = (head[index], head[index + size / 2]);
                head[index] = first * cos - second * sin;
                head[index + size / 2] = second * cos + first * sin;
            }
        }
    }
}

impl Ops for ForwardPass<'_> {
    type Weight = Tensor;
    type Value = Vec<f32>;

    fn norm(&mut self, input: &Vec<f32>, norm: &Affine<Tensor>) -> Result<Vec<f32>> {
        let mut out = self.buffer();
        out.extend_from_slice(input);
        for row in out.chunks_mut(self.shape.width) {
            layer_norm(row, &norm.weight, &norm.bias, self.shape.epsilon);
        }
        Ok(out)
    }

    fn attend(&mut self, input: &Vec<f32>, maps: &[Affine<Tensor>; 3], scope: Scope) -> Result<Vec<f32>> {
        let [mut query, mut key, value] = maps.each_ref().map(|map| self.linear(input, map));
        if let Some(base) = scope.rotary_base {
            rotate(self.shape, self.sequences, base, 1.0, [&mut query, &mut key]);
        }
        let (width, size) = (self.shape.width, self.shape.width / self.shape.heads);
        let (mut context, mut scores, mut start) = (self.buffer(), Vec::new(), 0);
        context.resize(input.len(), 0.0);
        for length in self.sequences.iter().map(|ids| ids.len()) {
            // Rows are padded to a multiple of the SIMD width.
            let step = length.next_multiple_of(16);
            for head in (start..start + width).step_by(size) {
                let [queries, keys, values] =
                    [&query, &key, &value].map(|all| Matrix::rows(&all[head..], width));
                start_scores(&mut scores, length, step, scope.reach);
                add_product(
                    &mut scores,
                    step,
                    [length, size, length],
                    queries,
                    keys.transposed(),
                    (size as f32).sqrt().recip(),
                );
                widest(
                    #[inline(always)]
                    || {
                        for row in scores.chunks_mut(step) {
                            softmax(row);
                        }
                    },
                );
                add_product(
                    &mut context[head..],
                    width,
                    [length, length, size],
                    Matrix::rows(&scores, step),
                    values,
                    1.0,
                );
            }
            start += length * width;
        }
        self.spare.extend([query, key, value]);
        Ok(context)
    }

    fn linear_gelu(&mut self, input: &Vec<f32>, map: &Affine<Tensor>) -> Result<Vec<f32>> {
        let mut out = self.linear(input, map);
        widest(
            #[inline(always)]
            || {
                for value in &mut out {
                    *value = gelu(*value);
                }
            },
        );
        Ok(out)
    }

    fn linear_times(&mut self, input: &Vec<f32>, map: &Affine<Tensor>, factor: Vec<f32>) -> Result<Vec<f32>> {
        let mut out = self.linear(input, map);
        for (value, factor) in out.iter_mut().zip(&factor) {
            *value *= factor;
        }
        self.spare.push(factor);
        Ok(out)
    }

    fn linear_add_norm(
        &mut self,
        input: Vec<f32>,
        map: &Affine<Tensor>,
        mut residual: Vec<f32>,
        norm: Option<&Affine<Tensor>>,
    ) -> Result<Vec<f32>> {
        add_linear(&mut residual, &input, &map.weight);
        widest(
            #[inline(always)]
            || {
                for row in residual.chunks_mut(self.shape.width) {
                    for (value, bias) in row.iter_mut().zip(&*map.bias) {
                        *value += bias;
                    }
                    if let Some(norm) = norm {
                        layer_norm(row, &norm.weight, &norm.bias, self.shape.epsilon);
                    }
                }
            },
        );
        self.spare.push(input);
        Ok(residual)
    }
}
