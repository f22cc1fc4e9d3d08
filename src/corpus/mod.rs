//! Files in, rows of text out. Pairs, documents and word lists are three views of those rows.
//!
//! Bytes pass through `input` (decompression), `decode` and `lines` (text), one of `formats` (records),
//! `layout` (which fields are wanted) and `rows` (shards, broken records and the report).

mod decode;
mod documents;
mod formats;
mod input;
mod language;
mod layout;
pub mod limits;
mod lines;
mod pair_list;
mod reader;
mod rows;
mod slip;
mod source;
mod spool;
mod store;

pub(crate) use decode::Text;
pub use documents::Documents;
pub(crate) use input::Input;
pub(crate) use lines::Lines;
pub(crate) use pair_list::{Entry, PairList};
pub use reader::Reader;
pub use rows::Report;
pub use source::{Format, ReadOptions, Source};
pub(crate) use spool::Spool;
pub(crate) use store::{Chunk, Part};
pub use store::{Corpus, PairWriter};

/// What a source is read as.
#[derive(Clone, Copy, PartialEq)]
enum View {
    Pairs,
    Documents,
    Words,
}
