//! A whole model that a user saved as TorchScript.

use anyhow::{Context, Result, bail};
use tch::{CModule, IValue, Tensor};

use super::{enter, values};
use crate::aligners::encoder::{EncoderModel, Network, Padding, Shape};

/// A whole model that takes `input_ids` and `attention_mask`.
pub struct Script {
    module: CModule,
    device: tch::Device,
    shape: Shape,
    layer: usize,
}

impl Script {
    pub fn load(model: &EncoderModel, device: tch::Device) -> Result<Self> {
        let module = CModule::load_on_device(&model.weights_path, device);
        let mut module = module.context("it is no TorchScript file; save it with torch.jit.save")?;
        module.f_set_eval()?;
        let script = Self { module, device, shape: model.shape, layer: model.layer };
        // Run the model once, so that a file without the requested layer fails before linking starts.
        script.forward(&[&[0, 0]])?;
        Ok(script)
    }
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
                "the file does not give layer {layer}; set `layer` to {depth}, or export it with output_hidden_states=True"
            ),
        };
        Ok(padding.pack(&values(state)?))
    }
}
