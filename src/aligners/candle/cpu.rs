//! The forward pass on a CPU, in f32.
//!
//! It calls Candle's matrix product (`gemm`) directly, because a Candle tensor must own its values and
//! these stay mapped. GELU, softmax and layer norm are vectorised and fused. Each batch has one core to
//! itself, so no thread waits for another.

use anyhow::Result;

use crate::aligners::encoder::{
    Access, Affine, Embeddings, Layer, Model, Network, Ops, Shape, Tensor, forward,
};
use crate::simd::{gelu, layer_norm, softmax, widest};

pub struct CpuNetwork {
    embeddings: Embeddings,
    layers: Vec<Layer<Tensor>>,
    shape: Shape,
}

impl CpuNetwork {
    pub fn load(model: &Model) -> Result<Self> {
        Ok(Self {
            embeddings: model.embeddings()?,
            layers: model.layers(Access::Map, Ok)?,
            shape: model.shape,
        })
    }
}

impl Network for CpuNetwork {
    fn forward(&self, sequences: &[&[u32]]) -> Result<Vec<f32>> {
        forward(
            &mut Pass { shape: self.shape, sequences, spare: Vec::new() },
            &self.layers,
            self.embeddings.look_up(sequences)?,
        )
    }
}

/// Values, and the steps from one row and from one column to the next.
type Matrix<'a> = (&'a [f32], [usize; 2]);

/// Adds `scale * left * right` to `out`, whose rows lie `out_step` apart.
#[allow(unsafe_code)]
fn add_product(
    out: &mut [f32],
    out_step: usize,
    [rows, inner, columns]: [usize; 3],
    left: Matrix,
    right: Matrix,
    scale: f32,
) {
    let fits = |(values, steps): Matrix, rows: usize, columns: usize| {
        (rows - 1) * steps[0] + (columns - 1) * steps[1] < values.len()
    };
    assert!(
        fits((out, [out_step, 1]), rows, columns) && fits(left, rows, inner) && fits(right, inner, columns)
    );
    let [left_row, left_column, right_row, right_column] =
        [left.1[0], left.1[1], right.1[0], right.1[1]].map(|step| step as isize);
    // SAFETY: `gemm` takes raw pointers, and the assertion shows that every element lies in its slice.
    #[rustfmt::skip]
    unsafe {
        gemm::gemm(
            rows, columns, inner,
            out.as_mut_ptr(), 1, out_step as isize, true,
            left.0.as_ptr(), left_column, left_row,
            right.0.as_ptr(), right_column, right_row,
            1.0, scale, false, false, false, gemm::Parallelism::None,
        );
    };
}

struct Pass<'a> {
    shape: Shape,
    sequences: &'a [&'a [u32]],
    /// Buffers to use again, since fresh ones cost a page fault for every 4 KiB.
    spare: Vec<Vec<f32>>,
}

fn add_linear(out: &mut [f32], input: &[f32], weight: &Tensor) {
    let (outputs, inputs) = (weight.shape[0], weight.shape[1]);
    add_product(
        out,
        outputs,
        [input.len() / inputs, inputs, outputs],
        (input, [inputs, 1]),
        (weight, [1, inputs]),
        1.0,
    );
}

impl Pass<'_> {
    fn buffer(&mut self) -> Vec<f32> {
        let mut buffer = self.spare.pop().unwrap_or_default();
        buffer.clear();
        buffer
    }

    fn linear(&mut self, input: &[f32], map: &Affine<Tensor>) -> Vec<f32> {
        let mut out = self.buffer();
        (0..input.len() / map.weight.shape[1]).for_each(|_| out.extend_from_slice(&map.bias));
        add_linear(&mut out, input, &map.weight);
        out
    }
}

impl Ops for Pass<'_> {
    type Weight = Tensor;
    type Value = Vec<f32>;

    fn attend(&mut self, input: &Vec<f32>, maps: &[Affine<Tensor>; 3]) -> Result<Vec<f32>> {
        let [query, key, value] = maps.each_ref().map(|map| self.linear(input, map));
        let (width, size) = (self.shape.width, self.shape.width / self.shape.heads);
        let (mut context, mut scores, mut start) = (self.buffer(), Vec::new(), 0);
        context.resize(input.len(), 0.0);
        for length in self.sequences.iter().map(|ids| ids.len()) {
            // Rows are padded to whole vectors, with scores that come to nothing.
            let step = length.next_multiple_of(16);
            for at in (start..start + width).step_by(size) {
                scores.clear();
                scores.resize(length * step, 0.0);
                scores.chunks_mut(step).for_each(|row| row[length..].fill(-1e30));
                add_product(
                    &mut scores,
                    step,
                    [length, size, length],
                    (&query[at..], [width, 1]),
                    (&key[at..], [1, width]),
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
                    &mut context[at..],
                    width,
                    [length, length, size],
                    (&scores, [step, 1]),
                    (&value[at..], [width, 1]),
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

    fn linear_add_norm(
        &mut self,
        input: Vec<f32>,
        map: &Affine<Tensor>,
        mut residual: Vec<f32>,
        norm: &Affine<Tensor>,
    ) -> Result<Vec<f32>> {
        add_linear(&mut residual, &input, &map.weight);
        widest(
            #[inline(always)]
            || {
                for row in residual.chunks_mut(self.shape.width) {
                    row.iter_mut().zip(&*map.bias).for_each(|(value, bias)| *value += bias);
                    layer_norm(row, &norm.weight, &norm.bias, self.shape.epsilon);
                }
            },
        );
        self.spare.push(input);
        Ok(residual)
    }
}
