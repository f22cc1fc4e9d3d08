//! Files in, rows of text out. Pairs, documents, word lists and labelled texts are views of those rows.
//!
//! Bytes pass through `input` (decompression), `decode` and `lines` (text), one of `formats` (records),
//! `layout` (which fields are wanted) and `rows` (shards, broken records and the report).
//!
//! ```
//! use kintok_corpus::Corpus;
//!
//! let corpus = Corpus::from_pairs([("the king", "le roi"), ("no translation", "")])?;
//! assert_eq!(corpus.rows(), 1);
//! # Ok::<(), kintok_base::error::Error>(())
//! ```

mod decode;
mod documents;
mod formats;
pub mod hub;
mod input;
mod labelled;
pub mod language;
mod layout;
pub mod limits;
mod lines;
mod pair_list;
mod paragraphs;
mod reader;
mod record;
mod rows;
mod slip;
mod source;
mod spool;
mod store;

pub use decode::Text;
pub use documents::Documents;
pub use input::Input;
pub use labelled::{LabelledText, LabelledTexts};
pub use lines::Lines;
pub use pair_list::{Entry, LEXICON_COLUMNS, PairList};
pub use paragraphs::{Paragraph, document_files, read_paragraphs};
pub use reader::Reader;
pub use rows::Report;
pub use slip::SlipDetector;
pub use source::{Format, ReadOptions, Source};
pub use spool::Spool;
pub use store::{Chunk, Corpus, PairWriter};

/// What a source is read as.
#[derive(Clone, Copy, PartialEq)]
enum View {
    Pairs,
    Documents,
    Words,
    Labelled,
}

impl View {
    /// The table that a source of this kind may be, whose layout then needs no guessing.
    fn known_table(self) -> Option<&'static layout::KnownTable> {
        (self == Self::Words).then_some(&pair_list::LEXICON)
    }
}
