//! Reads the files of a transformers or sentence-transformers checkpoint. The neural aligners and `adapt` share it.

mod modules;
#[cfg(feature = "neural")]
mod pickle;
pub(crate) mod tensors;

pub use modules::{Activation, Dense, Layer, Pooling, SentenceModules};
