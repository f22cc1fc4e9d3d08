//! The three seams: [`Aligner`], [`Linker`] and [`Tokenize`].

mod aligner;
mod linker;
mod tokenize;

pub(crate) use aligner::encode_checked;
pub use aligner::{Aligner, BatchLimits, Encoding};
pub use linker::{Batch, Link, Linked, Linker, Pair, Sentence};
pub use tokenize::{Token, Tokenize};
