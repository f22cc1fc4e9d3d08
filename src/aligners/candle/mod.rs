//! The Candle backend, which needs nothing outside the binary.

mod cpu;
mod gradient;
mod native;
mod product;
mod tensors;

use anyhow::Result;
use kintok_base::progress::Progress;
use serde::{Deserialize, Serialize};

use super::Device;
use super::config::{AlignerConfig, Precision};
use super::encoder::{EncoderModel, NeuralAligner};
use crate::traits::{Aligner, Backend};

pub use native::NativeEncoder;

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
        let model = EncoderModel::find(&self.0.model_settings()?, None, progress)?;
        if model.device == Device::Cpu && model.precision == Precision::F16 {
            let message = "on a CPU, Candle is many times slower in f16 than in f32; leave out `precision`";
            return Err(kintok_base::error::Error::Config(message.into()).into());
        }
        NeuralAligner::load(&model, "candle", || match model.device {
            Device::Cpu => Ok(Box::new(cpu::CpuNetwork::load(&model)?)),
            _ => Ok(Box::new(tensors::TensorNetwork::load(&model, open(model.device)?)?)),
        })
    }

    fn devices(&self) -> Result<Vec<Device>> {
        let gpus = (0..).map(Device::Cuda).take_while(|&device| open(device).is_ok());
        Ok(gpus.chain(open(Device::Metal).ok().map(|_| Device::Metal)).chain([Device::Cpu]).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::aligners::conformance::tolerance;
    use crate::aligners::{Family, write_tiny_model};
    use crate::simd::dot;

    #[test]
    fn the_network_for_gpus_agrees_with_that_for_cpus() {
        for family in [Family::Bert, Family::XlmRoberta, Family::DistilBert, Family::ModernBert] {
            let folder = tempfile::tempdir().unwrap();
            write_tiny_model(folder.path(), family).unwrap();
            let mut config = AlignerConfig::new(folder.path().to_str().unwrap());
            (config.layer, config.device) = (Some(3), Some(Device::Cpu));
            let texts = ["the king", "the house of the old king."];
            let wanted =
                CandleBackend(config.clone()).build(&Progress::default()).unwrap().encode(&texts).unwrap();

            for precision in [Precision::F32, Precision::F16] {
                config.precision = Some(precision);
                let model = EncoderModel::find(&config.model_settings().unwrap(), None, &Progress::default())
                    .unwrap();
                let encoder = NeuralAligner::load(&model, "candle", || {
                    Ok(Box::new(tensors::TensorNetwork::load(&model, candle_core::Device::Cpu)?))
                });
                let found = encoder.unwrap().encode(&texts).unwrap();
                for ((_, a), (_, b)) in (0..2).flat_map(|row| found.pieces(row).zip(wanted.pieces(row))) {
                    assert!(
                        dot(a, b) / (dot(a, a) * dot(b, b)).sqrt() >= tolerance(precision),
                        "{family:?} in {precision}"
                    );
                }
            }
        }
    }
}
