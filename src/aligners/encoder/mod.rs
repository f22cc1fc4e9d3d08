//! Everything that the neural backends share: finding a model, loading its weights and tokenizer, and splitting
//! texts into windows and batches.
#![cfg_attr(not(all(feature = "candle", feature = "onnx")), allow(dead_code, unused_imports))]

mod architecture;
pub mod families;
mod layers;
mod model;
mod padding;
mod pieces;
pub mod tiny;
mod weights;

use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, ensure};

use super::Device;
use super::config::Precision;
use crate::traits::{Aligner, BatchLimits, Encoding};
use pieces::Pieces;

pub use architecture::Shape;
pub use layers::{Affine, Block, Mix, Ops, Rotation, Scope, forward};
pub use model::{Embeddings, EncoderModel};
pub use padding::Padding;
pub use weights::{Access, Tensor};

/// The number of pieces in one forward pass. A CPU is fastest when they fit its cache, and a GPU with many more.
const CPU_BATCH: usize = 1024;
const GPU_BATCH: usize = 16_384;

/// A backend's forward pass.
pub trait Network: Send + Sync {
    /// The vectors of all the sequences' pieces, one after another, with no padding.
    fn forward(&self, sequences: &[&[u32]]) -> Result<Vec<f32>>;

    /// The most pieces in one pass on a CPU.
    fn cpu_batch(&self) -> usize {
        CPU_BATCH
    }
}

/// An [`Aligner`] over any [`Network`].
pub struct NeuralAligner {
    pieces: Pieces,
    network: Box<dyn Network>,
    name: String,
    stamp: String,
    on_cpu: bool,
    is_half: bool,
    /// The current batch size in pieces. It is halved for the rest of the run if a batch runs out of memory.
    batch_pieces: AtomicUsize,
}

impl NeuralAligner {
    /// Loads the tokenizer while `network` loads the weights on another thread.
    pub fn load(
        model: &EncoderModel,
        backend: &str,
        network: impl FnOnce() -> Result<Box<dyn Network>>,
    ) -> Result<Box<dyn Aligner>> {
        ensure!(
            model.precision != Precision::Int8 || (backend == "onnx" && model.device == Device::Cpu),
            "int8 needs the `backend` onnx and the `device` cpu"
        );
        let (pieces, network) = std::thread::scope(|scope| {
            let pieces = scope.spawn(|| Pieces::load(model));
            let network = network();
            (pieces.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), network)
        });
        let EncoderModel { name, layer, device, precision, .. } = model;
        let (network, on_cpu) = (network?, *device == Device::Cpu);
        Ok(Box::new(Self {
            pieces: pieces?,
            name: format!("{name}, layer {layer}, {backend} on {device}, {precision}"),
            stamp: format!("{} {} {}", model.stamp()?, model.max_length, model.keeps_blank_pieces),
            on_cpu,
            is_half: *precision == Precision::F16,
            batch_pieces: AtomicUsize::new(if on_cpu { network.cpu_batch() } else { GPU_BATCH }),
            network,
        }))
    }
}

fn is_out_of_memory(error: &anyhow::Error) -> bool {
    let message = format!("{error:#}").to_lowercase().replace('_', " ");
    ["out of memory", "failed to allocate", "alloc failed"].iter().any(|sign| message.contains(sign))
}

/// Runs `sequences`, which come longest first, in batches of at most `limit` padded pieces.
fn run_batches(network: &dyn Network, mut sequences: &[&[u32]], limit: &AtomicUsize) -> Result<Vec<f32>> {
    let mut vectors = Vec::new();
    while let Some(longest) = sequences.first() {
        let most = (limit.load(Ordering::Relaxed) / longest.len()).max(1);
        // Make the batches equal in size, so that the last is not small and inefficient.
        let count = sequences.len().div_ceil(sequences.len().div_ceil(most));
        match network.forward(&sequences[..count]) {
            Ok(mut batch) => {
                vectors.append(&mut batch);
                sequences = &sequences[count..];
            }
            Err(error) if count > 1 && is_out_of_memory(&error) => {
                _ = limit.fetch_min(count / 2 * longest.len(), Ordering::Relaxed)
            }
            Err(error) => return Err(error),
        }
    }
    Ok(vectors)
}

impl Aligner for NeuralAligner {
    fn encode(&self, texts: &[&str]) -> Result<Encoding> {
        let mut windows = Vec::new();
        for (row, text) in texts.iter().enumerate() {
            windows.extend(self.pieces.windows(text)?.into_iter().map(|window| (row, window)));
        }
        windows.sort_by_key(|(_, window)| std::cmp::Reverse(window.ids.len()));
        let sequences: Vec<&[u32]> = windows.iter().map(|(_, window)| window.ids.as_slice()).collect();
        let vectors = run_batches(self.network.as_ref(), &sequences, &self.batch_pieces)?;
        ensure!(
            !self.is_half || vectors.iter().all(|value| value.is_finite()),
            "its numbers overflow in f16; set `precision` f32"
        );
        let mut rows = vec![Vec::new(); texts.len()];
        let mut each = vectors.chunks(self.pieces.dim);
        let count: usize = sequences.iter().map(|ids| ids.len()).sum();
        ensure!(
            vectors.len() == count * self.pieces.dim,
            "wrong shape: {} values for {count} pieces of {}",
            vectors.len(),
            self.pieces.dim
        );
        for (row, window) in &windows {
            rows[*row].extend(window.spans.iter().cloned().zip(&mut each));
        }
        Ok(Encoding::from_pieces(texts, self.pieces.dim, rows)?)
    }

    fn name(&self) -> String {
        self.name.clone()
    }

    fn fingerprint(&self) -> String {
        format!("{} {}", self.name, self.stamp)
    }

    fn batch_limits(&self) -> BatchLimits {
        BatchLimits {
            texts: usize::MAX,
            tokens: 2 * if self.on_cpu { self.network.cpu_batch() } else { GPU_BATCH },
            // A GPU is filled by one batch, and a second would only compete for its memory.
            concurrent: self.on_cpu,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Small;

    impl Network for Small {
        fn forward(&self, sequences: &[&[u32]]) -> Result<Vec<f32>> {
            ensure!(sequences.concat().len() <= 4, "CUDA_ERROR_OUT_OF_MEMORY");
            Ok(sequences.concat().iter().map(|&id| id as f32).collect())
        }
    }

    #[test]
    fn running_out_of_memory_halves_the_batch_and_loses_nothing() {
        let limit = AtomicUsize::new(100);
        let vectors = run_batches(&Small, &[&[1, 2], &[3, 4], &[5, 6], &[7], &[8]], &limit).unwrap();
        assert_eq!(vectors, [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]);
        assert_eq!(limit.into_inner(), 4);
        assert!(run_batches(&Small, &[&[1, 2, 3, 4, 5]], &AtomicUsize::new(100)).is_err());
    }
}
