//! The traits that users can implement: [`Aligner`] with its [`Backend`], [`PairLinker`], [`Linker`] and
//! [`Tokenize`].

mod aligner;
mod backend;
mod checked;
mod linker;
mod pair_linker;
pub mod runtime;
mod tokenize;

pub use aligner::{Aligner, BatchLimits, Encoding};
pub use backend::{Backend, Device};
pub(crate) use checked::{encode_checked, link_pairs_checked};
pub use kintok_vocab::Token;
pub use linker::{Batch, Glossary, Linked, Linker, Pair, Sample, Sentence};
pub use pair_linker::{Link, PairLinker, Side, TokenPair};
pub use tokenize::Tokenize;
