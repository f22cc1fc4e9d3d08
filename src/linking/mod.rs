//! Sentence pairs in, token links out: by embeddings, by statistics or from a file.

mod embedding;
mod imported;
mod languages;
mod statistical;

pub use embedding::{EmbeddingLinker, LinkRule};
pub(crate) use imported::{ImportedLinker, parse_link};
pub(crate) use languages::Languages;
pub use statistical::StatisticalLinker;
pub(crate) use statistical::{Sample, word_keys};

/// A pair with a longer side teaches the vocabulary but is not linked, and the run says so.
pub const MAX_LINKED_BYTES: usize = 64 << 10;
/// The same limit in tokens.
pub const MAX_LINKED_TOKENS: usize = 8192;
