//! The libtorch backend: Hub weights, or a user's TorchScript file.

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use tch::{CModule, IValue, Kind, Tensor};

use super::encoder::{
    Access, Affine, Embeddings, Encoder, Layer, Model, Network, Ops, Padding, Shape, forward,
};
use super::{Device, Precision};
use crate::registry::Backend;
use crate::{Aligner, AlignerConfig, Progress};

#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct TorchBackend(AlignerConfig);

#[typetag::serde(name = "libtorch")]
impl Backend for TorchBackend {
    fn build(&self, progress: &Progress) -> Result<Box<dyn Aligner>> {
        let model = Model::find(&self.0, Some("pt"), progress)?;
        let device = match model.device {
            Device::Cuda(number) => tch::Device::Cuda(number),
            Device::Metal => tch::Device::Mps,
            Device::Auto | Device::Cpu => tch::Device::Cpu,
        };
        Encoder::load(&model, "libtorch", || {
            if model.is_exported {
                let mut module = CModule::load_on_device(&model.weights_path, device)
                    .context("it is no TorchScript file; save it with torch.jit.save")?;
                module.f_set_eval()?;
                let script = Script { module, device, shape: model.shape, layer: model.layer };
                script.forward(&[&[0, 0]])?;
                return Ok(Box::new(script));
            }
            let kind = if model.precision == Precision::F16 { Kind::Half } else { Kind::Float };
            let layers = model.layers(Access::Read, |values| {
                let shape: Vec<i64> = values.shape.iter().map(|&size| size as i64).collect();
                Ok(Weight(
                    Tensor::f_from_slice(&values)?
                        .f_view(&shape[..])?
                        .f_to_device(device)?
                        .f_to_kind(kind)?,
                ))
            })?;
            Ok(Box::new(Layers { embeddings: model.embeddings()?, layers, shape: model.shape, device, kind }))
        })
    }

    fn devices(&self) -> Result<Vec<Device>> {
        let gpus = (0..tch::Cuda::device_count() as usize).map(Device::Cuda);
        Ok(gpus.chain(tch::utils::has_mps().then_some(Device::Metal)).chain([Device::Cpu]).collect())
    }
}

struct Weight(Tensor);

#[allow(unsafe_code)]
// SAFETY: libtorch lets threads share a tensor that none of them writes, and weights are only read.
unsafe impl Sync for Weight {}

/// Batches run side by side, one on each core, so libtorch must not start threads of its own.
fn enter() -> tch::NoGradGuard {
    tch::set_num_threads(1);
    tch::no_grad_guard()
}

fn values(tensor: &Tensor) -> Result<Vec<f32>> {
    Ok(Vec::try_from(tensor.f_to_device(tch::Device::Cpu)?.f_to_kind(Kind::Float)?.f_reshape(-1)?)?)
}

struct Layers {
    embeddings: Embeddings,
    layers: Vec<Layer<Weight>>,
    shape: Shape,
    device: tch::Device,
    kind: Kind,
}

impl Network for Layers {
    fn forward(&self, sequences: &[&[u32]]) -> Result<Vec<f32>> {
        let (_guard, padding) = (enter(), Padding::new(sequences));
        let send = |numbers: &[i64]| Tensor::f_from_slice(numbers)?.f_to_device(self.device);
        let mask = send(&padding.mask)?.f_to_kind(Kind::Bool)?.f_view([padding.batch as i64, 1, 1, -1])?;
        let mut pass =
            Pass { shape: self.shape, spread: send(&padding.spread)?, gather: send(&padding.gather)?, mask };
        let input = Tensor::f_from_slice(&self.embeddings.look_up(sequences)?)?
            .f_view([-1, self.shape.width as i64])?;
        values(&forward(&mut pass, &self.layers, input.f_to_device(self.device)?.f_to_kind(self.kind)?)?)
    }

    /// libtorch's buffers are large. This gives up a little speed to keep mBERT within 1 GB.
    fn cpu_batch(&self) -> usize {
        384
    }
}

struct Pass {
    shape: Shape,
    spread: Tensor,
    gather: Tensor,
    mask: Tensor,
}

fn linear(input: &Tensor, map: &Affine<Weight>) -> Result<Tensor, tch::TchError> {
    input.f_linear(&map.weight.0, Some(&map.bias.0))
}

impl Ops for Pass {
    type Weight = Weight;
    type Value = Tensor;

    fn attend(&mut self, input: &Tensor, maps: &[Affine<Weight>; 3]) -> Result<Tensor> {
        let (width, heads, batch) = (self.shape.width as i64, self.shape.heads as i64, self.mask.size()[0]);
        let by_head = |map| {
            linear(input, map)?
                .f_index_select(0, &self.spread)?
                .f_view([batch, -1, heads, width / heads])?
                .f_transpose(1, 2)
        };
        let [query, key, value] = maps.each_ref().map(by_head);
        let context = Tensor::f_scaled_dot_product_attention(
            &query?,
            &key?,
            &value?,
            Some(&self.mask),
            0.0,
            false,
            None,
            false,
        )?;
        Ok(context.f_transpose(1, 2)?.f_reshape([-1, width])?.f_index_select(0, &self.gather)?)
    }

    fn linear_gelu(&mut self, input: &Tensor, map: &Affine<Weight>) -> Result<Tensor> {
        Ok(linear(input, map)?.f_gelu_("none")?)
    }

    fn linear_add_norm(
        &mut self,
        input: Tensor,
        map: &Affine<Weight>,
        residual: Tensor,
        norm: &Affine<Weight>,
    ) -> Result<Tensor> {
        let sum = linear(&input, map)?.f_add_(&residual)?;
        Ok(sum.f_layer_norm(
            [self.shape.width as i64],
            Some(&norm.weight.0),
            Some(&norm.bias.0),
            self.shape.epsilon.into(),
            false,
        )?)
    }
}

/// A whole model that takes `input_ids` and `attention_mask`.
struct Script {
    module: CModule,
    device: tch::Device,
    shape: Shape,
    layer: usize,
}

/// Every `[batch, length, width]` tensor in an output, in order.
fn collect_states(output: IValue, states: &mut Vec<Tensor>) {
    match output {
        IValue::Tensor(tensor) if tensor.dim() == 3 => states.push(tensor),
        IValue::TensorList(tensors) => {
            tensors.into_iter().for_each(|tensor| collect_states(IValue::Tensor(tensor), states))
        }
        IValue::Tuple(items) | IValue::GenericList(items) => {
            items.into_iter().for_each(|item| collect_states(item, states))
        }
        IValue::GenericDict(items) => items.into_iter().for_each(|(_, item)| collect_states(item, states)),
        _ => {}
    }
}

impl Network for Script {
    fn forward(&self, sequences: &[&[u32]]) -> Result<Vec<f32>> {
        let (_guard, padding, mut states) = (enter(), Padding::new(sequences), Vec::new());
        let send = |numbers: &[i64]| {
            Tensor::f_from_slice(numbers)?
                .f_view([padding.batch as i64, -1])?
                .f_to_device(self.device)
                .map(IValue::Tensor)
        };
        let inputs = [send(&padding.ids(sequences, self.shape.pad_id))?, send(&padding.mask)?];
        collect_states(
            self.module.forward_is(&inputs).context("the module must take input_ids and attention_mask")?,
            &mut states,
        );
        let (depth, layer) = (self.shape.depth, self.layer);
        let state = match states.len().checked_sub(depth + 1) {
            Some(first) => &states[first + layer],
            None if layer == depth && !states.is_empty() => &states[0],
            None => bail!(
                "the file does not give layer {layer}; use --layer {depth}, or export it with output_hidden_states=True"
            ),
        };
        Ok(padding.pack(&values(state)?))
    }
}
