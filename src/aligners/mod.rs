//! The built-in aligners, their configuration, and the checks that every aligner should pass.

#[cfg(feature = "candle")]
mod candle;
pub(crate) mod config;
pub mod conformance;
#[cfg(feature = "neural")]
mod encoder;
#[cfg(feature = "libtorch")]
mod libtorch;
mod mock;
#[cfg(not(feature = "candle"))]
mod no_native;
#[cfg(feature = "onnx")]
mod onnx;
mod options;
pub mod plugin;

pub use crate::traits::Device;
#[cfg(feature = "candle")]
pub(crate) use candle::NativeEncoder;
pub(crate) use config::VectorSettings;
pub use config::{AlignerConfig, Precision};
#[cfg(feature = "neural")]
pub use encoder::{families::Family, tiny::write_tiny_model};
pub use mock::MockAligner;
#[cfg(not(feature = "candle"))]
pub(crate) use no_native::NativeEncoder;
#[cfg(feature = "onnx")]
pub use onnx::export_onnx;
pub use options::BackendOptions;

/// The model used where a neural one is wanted and none is named.
pub const DEFAULT_MODEL: &str = "aneuraz/awesome-align-with-co";
/// A small multilingual model that makes good groups.
pub const SMALL_MODEL: &str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2";
