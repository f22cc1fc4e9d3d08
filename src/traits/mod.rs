//! The seams: [`Aligner`] with its [`Backend`], [`Linker`] and [`Tokenize`].

mod aligner;
mod backend;
mod linker;
mod tokenize;

pub(crate) use aligner::encode_checked;
pub use aligner::{Aligner, BatchLimits, Encoding};
pub use backend::{Backend, Device};
pub use linker::{Batch, Glossary, Link, Linked, Linker, Pair, Prior, Sample, Sentence};
pub use tokenize::{Token, Tokenize};
