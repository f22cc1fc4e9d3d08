//! The forward pass on Candle's tensors, for GPUs and for half precision.

use anyhow::Result;
use candle_core::{DType, Device, Tensor};

use crate::aligners::config::Precision;
use crate::aligners::encoder::{
    Access, Affine, Block, Embeddings, EncoderModel, Network, Ops, Padding, Rotation, Scope, Shape, forward,
};

pub struct TensorNetwork {
    embeddings: Embeddings,
    blocks: Vec<Block<Tensor>>,
    shape: Shape,
    device: Device,
    dtype: DType,
}

impl TensorNetwork {
    pub fn load(model: &EncoderModel, device: Device) -> Result<Self> {
        let dtype = if model.precision == Precision::F16 { DType::F16 } else { DType::F32 };
        let blocks = model.blocks(Access::Read, |values| {
            Ok(Tensor::from_slice(&values, values.shape.clone(), &device)?.to_dtype(dtype)?)
        })?;
        Ok(Self { embeddings: model.embeddings()?, blocks, shape: model.shape, device, dtype })
    }
}

impl Network for TensorNetwork {
    fn forward(&self, sequences: &[&[u32]]) -> Result<Vec<f32>> {
        let (padding, device) = (Padding::new(sequences), &self.device);
        let (pieces, length) = (padding.gather.len(), padding.length);
        let input =
            Tensor::from_vec(self.embeddings.look_up(sequences)?, (pieces, self.shape.width), device)?;
        let mask: Vec<f32> = padding.mask.iter().map(|&real| if real == 1 { 0.0 } else { HIDDEN }).collect();
        let mut pass = ForwardPass {
            shape: self.shape,
            spread: Tensor::new(padding.spread.as_slice(), device)?,
            gather: Tensor::new(padding.gather.as_slice(), device)?,
            mask: Tensor::from_vec(mask, (padding.batch, 1, 1, length), device)?,
            padding,
        };
        let output = forward(&mut pass, &self.blocks, input.to_dtype(self.dtype)?)?;
        Ok(output.to_dtype(DType::F32)?.flatten_all()?.to_vec1()?)
    }
}

/// The additive attention mask's value for a position that must not be attended to.
const HIDDEN: f32 = -1e4;

struct ForwardPass {
    shape: Shape,
    padding: Padding,
    spread: Tensor,
    gather: Tensor,
    mask: Tensor,
}

fn linear(input: &Tensor, map: &Affine<Tensor>) -> candle_core::Result<Tensor> {
    input.matmul(&map.weight.t()?)?.broadcast_add(&map.bias)
}

impl ForwardPass {
    fn rotated(&self, values: Tensor, scope: Scope) -> Result<Tensor> {
        let Some(base) = scope.rotary_base else { return Ok(values) };
        let (device, dtype) = (values.device(), values.dtype());
        let Rotation { speeds, partners } = Rotation::new(base, self.shape.width, self.shape.heads);
        let angles = Tensor::new(self.padding.places(), device)?
            .unsqueeze(1)?
            .broadcast_mul(&Tensor::new(speeds, device)?)?;
        let partners = values.index_select(&Tensor::new(partners, device)?, 1)?;
        Ok(((&values * angles.cos()?.to_dtype(dtype)?)? + (partners * angles.sin()?.to_dtype(dtype)?)?)?)
    }

    /// Pads the packed pieces and reshapes them to `[batch, heads, length, head size]`.
    fn by_head(&self, packed: &Tensor) -> Result<Tensor> {
        let (Shape { width, heads, .. }, Padding { batch, length, .. }) = (self.shape, &self.padding);
        let padded =
            packed.index_select(&self.spread, 0)?.reshape((*batch, *length, heads, width / heads))?;
        Ok(padded.transpose(1, 2)?.contiguous()?)
    }
}

impl Ops for ForwardPass {
    type Weight = Tensor;
    type Value = Tensor;

    fn norm(&mut self, input: &Tensor, norm: &Affine<Tensor>) -> Result<Tensor> {
        Ok(candle_nn::ops::layer_norm(input, &norm.weight, &norm.bias, self.shape.epsilon)?)
    }

    fn attend(
        &mut self,
        input: &Tensor,
        [query, key, value]: &[Affine<Tensor>; 3],
        scope: Scope,
    ) -> Result<Tensor> {
        let (Shape { width, heads, .. }, length) = (self.shape, self.padding.length);
        let query = self.by_head(&self.rotated(linear(input, query)?, scope)?)?;
        let key = self.by_head(&self.rotated(linear(input, key)?, scope)?)?;
        let value = self.by_head(&linear(input, value)?)?;

        let scores = (query / ((width / heads) as f64).sqrt())?.matmul(&key.t()?)?;
        let mut scores = scores.to_dtype(DType::F32)?.broadcast_add(&self.mask)?;
        if let Some(reach) = scope.reach {
            let too_far = Tensor::from_vec(self.padding.distances(), (length, length), input.device())?
                .gt(reach as f32)?;
            scores = scores.broadcast_add(&(too_far.to_dtype(DType::F32)? * f64::from(HIDDEN))?)?;
        }
        let context = candle_nn::ops::softmax_last_dim(&scores)?.to_dtype(input.dtype())?.matmul(&value)?;
        Ok(context.transpose(1, 2)?.reshape(((), width))?.index_select(&self.gather, 0)?)
    }

    fn linear_gelu(&mut self, input: &Tensor, map: &Affine<Tensor>) -> Result<Tensor> {
        Ok(linear(input, map)?.gelu_erf()?)
    }

    fn linear_times(&mut self, input: &Tensor, map: &Affine<Tensor>, factor: Tensor) -> Result<Tensor> {
        Ok((linear(input, map)? * factor)?)
    }

    fn linear_add_norm(
        &mut self,
        input: Tensor,
        map: &Affine<Tensor>,
        residual: Tensor,
        norm: Option<&Affine<Tensor>>,
    ) -> Result<Tensor> {
        let sum = (linear(&input, map)? + residual)?;
        match norm {
            Some(norm) => self.norm(&sum, norm),
            None => Ok(sum),
        }
    }
}
