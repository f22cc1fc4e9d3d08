//! Sentence pairs in, token links out: by embeddings, by statistics, by both, by another aligner, or from a file.

mod batching;
mod embedding;
mod imported;
mod joint;
mod languages;
mod outside;
mod sample;
mod statistical;

use std::ops::Range;

pub(crate) use batching::{
    Batched, Batcher, check_pairs, link_checked, tokenize_rows, warn_of_long_pairs, wave_size,
};
pub use embedding::EmbeddingLinker;
pub(crate) use embedding::KeptVectors;
pub(crate) use imported::{ImportedLinker, WordLink};
pub(crate) use joint::{Adviser, JointLinker, Probe, Weight, weigh};
pub(crate) use languages::Languages;
pub use outside::PairLinking;
pub(crate) use sample::{CorpusSample, Dictionary, FIT_BYTES};
pub(crate) use statistical::Asked;
pub use statistical::StatisticalLinker;

pub use crate::aligners::config::{LinkRule, Symmetrize};

/// A pair with a longer side teaches the vocabulary but is not linked, and the run says so.
pub const MAX_LINKED_BYTES: usize = 64 << 10;
/// The same limit in tokens.
pub const MAX_LINKED_TOKENS: usize = 8192;

/// Cuts a pair of these `lengths` along its diagonal into stretches of at most `longest`. Linking those one by
/// one keeps the work linear.
fn stretches(lengths: [usize; 2], longest: usize) -> impl Iterator<Item = [Range<usize>; 2]> {
    let count = lengths[0].max(lengths[1]).div_ceil(longest);
    let all = (0..count)
        .map(move |index| lengths.map(|length| length * index / count..length * (index + 1) / count));
    all.filter(|[first, second]| !first.is_empty() && !second.is_empty())
}
