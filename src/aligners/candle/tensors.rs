//! The forward pass on Candle's tensors, for GPUs and for half precision.

use anyhow::Result;
use candle_core::{DType, Device, Tensor};

use crate::aligners::Precision;
use crate::aligners::encoder::{
    Access, Affine, Embeddings, Layer, Model, Network, Ops, Padding, Shape, forward,
};

pub struct TensorNetwork {
    embeddings: Embeddings,
    layers: Vec<Layer<Tensor>>,
    shape: Shape,
    device: Device,
    dtype: DType,
}

impl TensorNetwork {
    pub fn load(model: &Model, device: Device) -> Result<Self> {
        let dtype = if model.precision == Precision::F16 { DType::F16 } else { DType::F32 };
        let layers = model.layers(Access::Read, |values| {
            Ok(Tensor::from_slice(&values, values.shape.clone(), &device)?.to_dtype(dtype)?)
        })?;
        Ok(Self { embeddings: model.embeddings()?, layers, shape: model.shape, device, dtype })
    }
}

impl Network for TensorNetwork {
    fn forward(&self, sequences: &[&[u32]]) -> Result<Vec<f32>> {
        let Padding { batch, length, spread, mask, gather } = Padding::new(sequences);
        let input = Tensor::from_vec(
            self.embeddings.look_up(sequences)?,
            (gather.len(), self.shape.width),
            &self.device,
        )?;
        let mask: Vec<f32> = mask.iter().map(|&real| if real == 1 { 0.0 } else { -1e4 }).collect();
        let mut pass = Pass {
            shape: self.shape,
            spread: Tensor::new(spread, &self.device)?,
            gather: Tensor::new(gather, &self.device)?,
            mask: Tensor::from_vec(mask, (batch, 1, 1, length), &self.device)?,
        };
        Ok(forward(&mut pass, &self.layers, input.to_dtype(self.dtype)?)?
            .to_dtype(DType::F32)?
            .flatten_all()?
            .to_vec1()?)
    }
}

struct Pass {
    shape: Shape,
    spread: Tensor,
    gather: Tensor,
    mask: Tensor,
}

fn linear(input: &Tensor, map: &Affine<Tensor>) -> candle_core::Result<Tensor> {
    input.matmul(&map.weight.t()?)?.broadcast_add(&map.bias)
}

impl Ops for Pass {
    type Weight = Tensor;
    type Value = Tensor;

    fn attend(&mut self, input: &Tensor, maps: &[Affine<Tensor>; 3]) -> Result<Tensor> {
        let (Shape { width, heads, .. }, (batch, _, _, length)) = (self.shape, self.mask.dims4()?);
        let by_head = |map| {
            linear(input, map)?
                .index_select(&self.spread, 0)?
                .reshape((batch, length, heads, width / heads))?
                .transpose(1, 2)?
                .contiguous()
        };
        let [query, key, value] = maps.each_ref().map(by_head);
        let scores = (query? / ((width / heads) as f64).sqrt())?
            .matmul(&key?.t()?)?
            .to_dtype(DType::F32)?
            .broadcast_add(&self.mask)?;
        let context = candle_nn::ops::softmax_last_dim(&scores)?.to_dtype(input.dtype())?.matmul(&value?)?;
        Ok(context.transpose(1, 2)?.reshape((batch * length, width))?.index_select(&self.gather, 0)?)
    }

    fn linear_gelu(&mut self, input: &Tensor, map: &Affine<Tensor>) -> Result<Tensor> {
        Ok(linear(input, map)?.gelu_erf()?)
    }

    fn linear_add_norm(
        &mut self,
        input: Tensor,
        map: &Affine<Tensor>,
        residual: Tensor,
        norm: &Affine<Tensor>,
    ) -> Result<Tensor> {
        Ok(candle_nn::ops::layer_norm(
            &(linear(&input, map)? + residual)?,
            &norm.weight,
            &norm.bias,
            self.shape.epsilon,
        )?)
    }
}
