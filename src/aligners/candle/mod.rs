//! The Candle backend, which needs nothing outside the binary.

mod cpu;
mod product;
mod tensors;

use anyhow::Result;
use kintok_base::progress::Progress;
use serde::{Deserialize, Serialize};

use super::Device;
use super::config::{AlignerConfig, Precision};
use super::encoder::{Encoder, Model};
use crate::traits::{Aligner, Backend};

#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct CandleBackend(AlignerConfig);

fn open(device: Device) -> candle_core::Result<candle_core::Device> {
    match device {
        Device::Cuda(number) => candle_core::Device::new_cuda(number),
        Device::Metal => candle_core::Device::new_metal(0),
        Device::Auto | Device::Cpu => Ok(candle_core::Device::Cpu),
    }
}

#[typetag::serde(name = "candle")]
impl Backend for CandleBackend {
    fn build(&self, progress: &Progress) -> Result<Box<dyn Aligner>> {
        let model = Model::find(&self.0.model_settings()?, None, progress)?;
        Encoder::load(&model, "candle", || match (model.device, model.precision) {
            (Device::Cpu, Precision::F32) => Ok(Box::new(cpu::CpuNetwork::load(&model)?)),
            _ => Ok(Box::new(tensors::TensorNetwork::load(&model, open(model.device)?)?)),
        })
    }

    fn devices(&self) -> Result<Vec<Device>> {
        let gpus = (0..).map(Device::Cuda).take_while(|&device| open(device).is_ok());
        Ok(gpus.chain(open(Device::Metal).ok().map(|_| Device::Metal)).chain([Device::Cpu]).collect())
    }
}
