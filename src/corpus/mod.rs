//! Files in, rows of sentences tagged with their languages out.
//!
//! Bytes pass through `input` (decompression), `decode` and `lines` (text), one of `formats`
//! (records), `layout` (which fields are the sentences) and [`Reader`] (checks and the report).

mod decode;
mod documents;
mod formats;
mod input;
mod language;
mod layout;
pub mod limits;
mod lines;
mod reader;
mod slip;
mod source;
mod spool;
mod store;

pub use documents::Documents;
pub(crate) use input::Input;
pub(crate) use language::normalized as normalized_language;
pub(crate) use lines::Lines;
pub use reader::{Reader, Report};
pub use source::{Format, ReadOptions, Source};
pub(crate) use spool::Spool;
pub(crate) use store::{Chunk, Part, has_text};
pub use store::{Corpus, PairWriter};
