//! The forward pass on libtorch's tensors.

use anyhow::Result;
use tch::{Kind, Tensor};

use super::{enter, values};
use crate::aligners::config::Precision;
use crate::aligners::encoder::{
    Access, Affine, Block, Embeddings, EncoderModel, Network, Ops, Padding, Rotation, Scope, Shape, forward,
};

struct Weight(Tensor);

#[allow(unsafe_code)]
// SAFETY: libtorch lets threads share a tensor that none of them writes, and weights are only read.
unsafe impl Sync for Weight {}

pub struct Blocks {
    embeddings: Embeddings,
    blocks: Vec<Block<Weight>>,
    shape: Shape,
    device: tch::Device,
    kind: Kind,
}

fn send<T: tch::kind::Element>(values: &[T], shape: &[i64], device: tch::Device) -> Result<Tensor> {
    Ok(Tensor::f_from_slice(values)?.f_view(shape)?.f_to_device(device)?)
}

impl Blocks {
    pub fn load(model: &EncoderModel, device: tch::Device) -> Result<Self> {
        let kind = if model.precision == Precision::F16 { Kind::Half } else { Kind::Float };
        let blocks = model.blocks(Access::Read, |values| {
            let shape: Vec<i64> = values.shape.iter().map(|&size| size as i64).collect();
            Ok(Weight(send(&values, &shape, device)?.f_to_kind(kind)?))
        })?;
        Ok(Self { embeddings: model.embeddings()?, blocks, shape: model.shape, device, kind })
    }
}

impl Network for Blocks {
    fn forward(&self, sequences: &[&[u32]]) -> Result<Vec<f32>> {
        let (_guard, padding, device) = (enter(), Padding::new(sequences), self.device);
        let mut pass = ForwardPass {
            shape: self.shape,
            spread: send(&padding.spread, &[-1], device)?,
            gather: send(&padding.gather, &[-1], device)?,
            mask: send(&padding.mask, &[padding.batch as i64, 1, 1, -1], device)?.f_to_kind(Kind::Bool)?,
            padding,
        };
        let input = send(&self.embeddings.look_up(sequences)?, &[-1, self.shape.width as i64], device)?;
        values(&forward(&mut pass, &self.blocks, input.f_to_kind(self.kind)?)?)
    }

    /// libtorch's buffers are large, so a smaller batch trades a little speed to keep mBERT within 1 GB.
    fn cpu_batch(&self) -> usize {
        384
    }
}

struct ForwardPass {
    shape: Shape,
    padding: Padding,
    spread: Tensor,
    gather: Tensor,
    mask: Tensor,
}

fn linear(input: &Tensor, map: &Affine<Weight>) -> Result<Tensor> {
    Ok(input.f_linear(&map.weight.0, Some(&map.bias.0))?)
}

impl ForwardPass {
    fn rotated(&self, values: Tensor, scope: Scope) -> Result<Tensor> {
        let Some(base) = scope.rotary_base else { return Ok(values) };
        let (device, kind) = (values.device(), values.kind());
        let Rotation { speeds, partners } = Rotation::new(base, self.shape.width, self.shape.heads);
        let angles = send(&self.padding.places(), &[-1, 1], device)?.f_mul(&send(&speeds, &[-1], device)?)?;
        let turned = values
            .f_index_select(1, &send(&partners, &[-1], device)?)?
            .f_mul(&angles.f_sin()?.f_to_kind(kind)?)?;
        Ok(values.f_mul(&angles.f_cos()?.f_to_kind(kind)?)?.f_add(&turned)?)
    }

    /// Pads the packed pieces and reshapes them to `[batch, heads, length, head size]`.
    fn by_head(&self, packed: &Tensor) -> Result<Tensor> {
        let (width, heads) = (self.shape.width as i64, self.shape.heads as i64);
        let padded = packed.f_index_select(0, &self.spread)?.f_view([
            self.padding.batch as i64,
            -1,
            heads,
            width / heads,
        ])?;
        Ok(padded.f_transpose(1, 2)?)
    }

    /// The boolean attention mask.
    fn mask(&self, scope: Scope) -> Result<Tensor> {
        let Some(reach) = scope.reach else { return Ok(self.mask.shallow_clone()) };
        let distances =
            send(&self.padding.distances(), &[self.padding.length as i64, -1], self.mask.device())?;
        // Padding attends to itself, since a fully masked row would give NaN.
        Ok(self.mask.f_logical_and(&distances.f_le(reach as f64)?)?.f_logical_or(&distances.f_eq(0.0)?)?)
    }
}

impl Ops for ForwardPass {
    type Weight = Weight;
    type Value = Tensor;

    fn norm(&mut self, input: &Tensor, Affine { weight, bias }: &Affine<Weight>) -> Result<Tensor> {
        Ok(input.f_layer_norm(
            [self.shape.width as i64],
            Some(&weight.0),
            Some(&bias.0),
            self.shape.epsilon.into(),
            false,
        )?)
    }

    fn attend(
        &mut self,
        input: &Tensor,
        [query, key, value]: &[Affine<Weight>; 3],
        scope: Scope,
    ) -> Result<Tensor> {
        let query = self.by_head(&self.rotated(linear(input, query)?, scope)?)?;
        let key = self.by_head(&self.rotated(linear(input, key)?, scope)?)?;
        let (value, mask) = (self.by_head(&linear(input, value)?)?, self.mask(scope)?);
        let context = Tensor::f_scaled_dot_product_attention(
            &query,
            &key,
            &value,
            Some(&mask),
            0.0,
            false,
            None,
            false,
        )?;
        Ok(context
            .f_transpose(1, 2)?
            .f_reshape([-1, self.shape.width as i64])?
            .f_index_select(0, &self.gather)?)
    }

    fn linear_gelu(&mut self, input: &Tensor, map: &Affine<Weight>) -> Result<Tensor> {
        Ok(linear(input, map)?.f_gelu_("none")?)
    }

    fn linear_times(&mut self, input: &Tensor, map: &Affine<Weight>, factor: Tensor) -> Result<Tensor> {
        Ok(linear(input, map)?.f_mul_(&factor)?)
    }

    fn linear_add_norm(
        &mut self,
        input: Tensor,
        map: &Affine<Weight>,
        residual: Tensor,
        norm: Option<&Affine<Weight>>,
    ) -> Result<Tensor> {
        let sum = linear(&input, map)?.f_add_(&residual)?;
        match norm {
            Some(norm) => self.norm(&sum, norm),
            None => Ok(sum),
        }
    }
}
