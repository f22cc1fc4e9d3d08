//! The view of a corpus that vocabulary trainers use. It keeps them independent of the file readers.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::error::Result;
use crate::progress::Progress;
use crate::text::has_text;

/// The part of a corpus that came from one source. Monolingual text has one column and no pairs.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Part {
    /// The source's path.
    pub name: String,
    /// The language of each column, where it is named.
    pub languages: Vec<Option<String>>,
    /// The columns that form each pair of a row.
    pub pairs: Vec<[usize; 2]>,
    /// The aligner's settings that differ for this source.
    pub aligner: Option<Map<String, Value>>,
    /// The number of rows that hold a pair.
    pub rows: u64,
    /// The bytes of each column.
    pub bytes: Vec<u64>,
}

impl Part {
    /// Whether it is a source of pairs, and not of documents.
    pub fn has_pairs(&self) -> bool {
        !self.pairs.is_empty()
    }

    /// Whether these are pairs that name no language, and so may mix several.
    pub fn is_unnamed(&self) -> bool {
        self.languages == [None, None]
    }

    /// Whether some pair of `row` has text on both sides.
    pub fn holds_pair(&self, row: &[impl AsRef<str>]) -> bool {
        self.pairs.iter().any(|pair| pair.iter().all(|&side| has_text(row[side].as_ref())))
    }
}

/// A callback that takes the index of a part and one row of its texts.
pub type RowVisitor<'a> = &'a mut dyn FnMut(usize, &[String]) -> Result<()>;

/// Rows of text that can be iterated over several times.
pub trait Texts: Sync {
    /// One part for each source.
    fn parts(&self) -> &[Part];

    /// The number of blocks that the rows are kept in.
    fn block_count(&self) -> usize;

    /// Visits the documents of one block, and those of its rows that hold a pair. Several threads may call this
    /// at once.
    fn visit_block(&self, index: usize, visit: RowVisitor<'_>) -> Result<()>;

    /// Visits the rows of all blocks, in order.
    fn for_each_row(&self, progress: &Progress, visit: RowVisitor<'_>) -> Result<()> {
        let step = progress.step("scanning the text", "chunks", Some(self.block_count() as u64));
        (0..self.block_count())
            .try_for_each(|index| self.visit_block(index, visit).and_then(|()| step.advance(1)))
    }
}

impl dyn Texts + '_ {
    /// Visits each text of each row, with its part and column.
    pub fn for_each_text(
        &self,
        progress: &Progress,
        mut visit: impl FnMut(usize, usize, &str) -> Result<()>,
    ) -> Result<()> {
        self.for_each_row(progress, &mut |part, row| {
            row.iter().enumerate().try_for_each(|(column, text)| visit(part, column, text))
        })
    }
}

/// A text in memory, each line of which is a document.
pub struct PlainLines<'a>(&'a str, Part);

impl<'a> PlainLines<'a> {
    /// The lines of `text`, whose language is not named.
    pub fn new(text: &'a str) -> Self {
        let bytes = text.lines().map(|line| line.len() as u64).sum();
        Self(text, Part { languages: vec![None], bytes: vec![bytes], ..Part::default() })
    }
}

impl Texts for PlainLines<'_> {
    fn parts(&self) -> &[Part] {
        std::slice::from_ref(&self.1)
    }

    fn block_count(&self) -> usize {
        1
    }

    fn visit_block(&self, _: usize, visit: RowVisitor<'_>) -> Result<()> {
        self.0.lines().try_for_each(|line| visit(0, &[line.to_owned()]))
    }
}
