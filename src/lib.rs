//! Multilingual tokenizers whose tokens are grouped with their translations.
//!
//! A grouped tokenizer is an ordinary tokenizer plus a one-to-one map between its ids and
//! (group, member) pairs, in which `" king"` and `" roi"` share a group.
//!
//! ```
//! use kintok::{GroupedTokenizer, MockAligner, TokenizerConfig};
//!
//! let pairs = [("the king sleeps", "le roi dort"), ("a king and a dog", "un roi et un chien")].repeat(5);
//! let tokenizer = GroupedTokenizer::train_with_aligner(pairs, &TokenizerConfig::default(), MockAligner::new())?;
//! assert_eq!(tokenizer.group_of(" king")?, [" king", " roi"]);
//! assert_eq!(tokenizer.decode(&tokenizer.encode("le roi")?)?, "le roi");
//! # Ok::<(), kintok::Error>(())
//! ```
//!
//! [`Corpus`] reads files of pairs, each module of [`jobs`] does what one command does, and [`Aligner`] is the
//! trait to implement for a model of your own. Without the feature `train` the crate only loads, encodes and decodes.

#[cfg(feature = "train")]
pub mod aligners;
#[cfg(feature = "train")]
pub mod checkpoint;
#[cfg(feature = "cli")]
pub mod cli;
#[cfg(feature = "train")]
mod context;
#[cfg(feature = "train")]
pub mod counting;
#[cfg(feature = "train")]
mod embedder;
#[cfg(feature = "train")]
pub mod eval;
pub mod grouping;
#[cfg(feature = "train")]
pub mod jobs;
#[cfg(feature = "train")]
pub mod linking;
#[cfg(feature = "train")]
mod parallel;
#[cfg(feature = "train")]
pub mod registry;
#[cfg(feature = "train")]
mod segmenter;
#[cfg(feature = "train")]
pub mod sentences;
#[cfg(feature = "train")]
mod simd;
mod tokenizer;
#[cfg(feature = "train")]
pub mod traits;
#[cfg(feature = "train")]
pub mod words;

#[cfg(all(doctest, feature = "train"))]
#[doc = include_str!("../docs/rust.md")]
struct Manual;

pub use grouping::Grouping;
pub use kintok_base::error::{Error, Result};
pub use kintok_base::progress::{Event, Progress};
pub use kintok_base::text::char_spans;
pub use kintok_vocab::{self as vocab, Algorithm, RegexTokenizer, Token, Tokenizer};
pub use tokenizer::{EncodeOptions, FolderOptions, GroupedTokenizer, Snapshot};
#[cfg(feature = "train")]
pub use {
    aligners::{AlignerConfig, MockAligner},
    anyhow,
    context::{Cluster, Context},
    grouping::{GroupingConfig, LinkCounts, Shard, Sharing},
    jobs::train::{Job, TokenizerConfig, Trainer},
    kintok_corpus::{self as corpus, Corpus, ReadOptions, Source},
    traits::{Aligner, BatchLimits, Encoding, Linker, Tokenize},
    typetag,
};
