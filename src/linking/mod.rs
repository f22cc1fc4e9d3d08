//! Word alignment: finds the links between the tokens of a sentence pair that translate each other.
//!
//! A linker may use embeddings, corpus statistics, both, a plugin's aligner, or a file of links.

mod batching;
mod embedding;
mod imported;
mod joint;
mod languages;
mod pair_linking;
mod sample;
mod statistical;

use std::ops::Range;

pub(crate) use batching::{
    Batched, Batcher, check_pairs, link_checked, tokenize_rows, warn_of_long_pairs, wave_size,
};
pub use embedding::EmbeddingLinker;
pub(crate) use embedding::KeptVectors;
pub(crate) use imported::{ImportedLinker, WordLink};
pub(crate) use joint::{Calibration, ExternalAligner, JointLinker, Probe, calibrate};
pub(crate) use languages::Languages;
pub use pair_linking::PairLinking;
pub(crate) use sample::{CorpusSample, Dictionary, FIT_BYTES};
pub(crate) use statistical::LinkOptions;
pub use statistical::StatisticalLinker;

pub use crate::aligners::config::{LinkRule, Symmetrize};

/// A pair with a side longer than this is used to train the vocabulary but is not linked. The run warns of it.
pub const MAX_LINKED_BYTES: usize = 64 << 10;
/// A pair with more tokens than this on a side is not linked either.
pub const MAX_LINKED_TOKENS: usize = 8192;

/// Splits a pair with these `lengths` along its diagonal into windows of at most `longest` tokens a side. Linking
/// each window separately keeps the time linear in the length.
fn windows(lengths: [usize; 2], longest: usize) -> impl Iterator<Item = [Range<usize>; 2]> {
    let count = lengths[0].max(lengths[1]).div_ceil(longest);
    let all = (0..count)
        .map(move |index| lengths.map(|length| length * index / count..length * (index + 1) / count));
    all.filter(|[first, second]| !first.is_empty() && !second.is_empty())
}
