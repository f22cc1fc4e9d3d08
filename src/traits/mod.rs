//! The seams: [`Aligner`] with its [`Backend`], [`Linker`] and [`Tokenize`].

mod aligner;
mod backend;
mod checked;
mod linker;
mod tokenize;

pub use aligner::{Aligner, BatchLimits, Encoding};
pub use backend::{Backend, Device};
pub(crate) use checked::encode_checked;
pub use kintok_vocab::Token;
pub use linker::{Batch, Glossary, Link, Linked, Linker, Pair, Prior, Sample, Sentence};
pub use tokenize::Tokenize;
