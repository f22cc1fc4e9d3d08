//! The libtorch backend: Hub weights, or a user's TorchScript file.

mod blocks;
mod script;

use anyhow::Result;
use kintok_base::progress::Progress;
use serde::{Deserialize, Serialize};
use tch::{Kind, Tensor};

use super::Device;
use super::config::AlignerConfig;
use super::encoder::{EncoderModel, NeuralAligner};
use crate::traits::{Aligner, Backend};

#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct TorchBackend(AlignerConfig);

#[typetag::serde(name = "libtorch")]
impl Backend for TorchBackend {
    fn build(&self, progress: &Progress) -> Result<Box<dyn Aligner>> {
        let model = EncoderModel::find(&self.0.model_settings()?, Some("pt"), progress)?;
        let device = match model.device {
            Device::Cuda(number) => tch::Device::Cuda(number),
            Device::Metal => tch::Device::Mps,
            Device::Auto | Device::Cpu => tch::Device::Cpu,
        };
        NeuralAligner::load(&model, "libtorch", || {
            if model.is_exported {
                return Ok(Box::new(script::Script::load(&model, device)?));
            }
            Ok(Box::new(blocks::Blocks::load(&model, device)?))
        })
    }

    fn devices(&self) -> Result<Vec<Device>> {
        let gpus = (0..tch::Cuda::device_count() as usize).map(Device::Cuda);
        Ok(gpus.chain(tch::utils::has_mps().then_some(Device::Metal)).chain([Device::Cpu]).collect())
    }
}

/// Batches run side by side, one on each core, so libtorch must not start threads of its own.
fn enter() -> tch::NoGradGuard {
    tch::set_num_threads(1);
    tch::no_grad_guard()
}

fn values(tensor: &Tensor) -> Result<Vec<f32>> {
    Ok(Vec::try_from(tensor.f_to_device(tch::Device::Cpu)?.f_to_kind(Kind::Float)?.f_reshape(-1)?)?)
}
