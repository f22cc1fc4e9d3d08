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
//! [`Corpus`] reads files of pairs, [`Trainer`] runs the stages, and [`Aligner`] is the trait to
//! implement for a model of your own.

// Some helpers serve only the command line or a backend.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod align;
pub mod aligners;
#[cfg(feature = "cli")]
pub mod cli;
mod config;
pub mod corpus;
mod error;
pub mod eval;
mod files;
pub mod grouping;
mod hub;
pub mod linking;
#[doc(hidden)]
pub mod memory;
mod output;
pub mod pack;
mod parallel;
mod progress;
mod random;
pub mod registry;
mod report;
mod simd;
mod text;
mod tokenizer;
pub mod train;
pub mod traits;
pub mod vocab;

pub use aligners::{AlignerConfig, MockAligner};
pub use config::{Job, TokenizerConfig};
pub use corpus::{Corpus, ReadOptions, Source};
pub use error::{Error, Result};
pub use grouping::{Grouping, GroupingConfig, LinkCounts, Shard, Sharing};
pub use progress::{Event, Progress};
pub use text::char_spans;
pub use tokenizer::{EncodeOptions, GroupedTokenizer, Snapshot};
pub use train::Trainer;
pub use traits::{Aligner, BatchLimits, Encoding, Linker, Token, Tokenize};
pub use vocab::{Algorithm, RegexTokenizer, Tokenizer};
pub use {anyhow, typetag};
