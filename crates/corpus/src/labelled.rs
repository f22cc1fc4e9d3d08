//! A source as texts with labels, such as queries with their answers.

use kintok_base::error::{Error, Result, fail};
use kintok_base::progress::Progress;
use kintok_base::text::has_text;

use crate::record::Row;
use crate::rows::Rows;
use crate::source::{ReadOptions, Source};
use crate::{View, language};

/// One row of a source.
pub struct LabelledText {
    /// The text, without white space at its ends.
    pub text: String,
    /// Its label or answer, likewise.
    pub label: String,
    /// Its language, if a column, the file's name or its folder's gives that.
    pub language: Option<String>,
    /// Its line number.
    pub line: u64,
}

/// The rows of a source that have a text.
pub struct LabelledTexts {
    /// The file's name.
    pub name: String,
    /// Its rows, in order. There is at least one.
    pub rows: Vec<LabelledText>,
}

impl LabelledTexts {
    /// Reads a source with a column of texts and one of labels.
    pub fn read(source: &Source, options: &ReadOptions, progress: &Progress) -> Result<Self> {
        if source.columns.len() == 1 {
            fail!(
                Config,
                "{0}: name the column of the texts and that of their labels, as in {0}:text,label",
                source.path
            );
        }
        Self::read_as(View::Labelled, source, options, progress)
    }

    /// Reads a source of texts alone. Each is its own label.
    pub fn read_unlabelled(source: &Source, options: &ReadOptions, progress: &Progress) -> Result<Self> {
        Self::read_as(View::Documents, source, options, progress)
    }

    fn read_as(view: View, source: &Source, options: &ReadOptions, progress: &Progress) -> Result<Self> {
        let (mut rows, mut read) = (Rows::open(source, view, options, progress)?, Vec::new());
        let file_language = language::of_path(&source.path);
        while let Some(row) = rows.next_row()? {
            let fields = match row {
                Row::Texts(fields) => fields,
                Row::Line(text) => vec![text],
                Row::Skipped(_) => continue,
            };
            let (text, label) = (fields[0].trim(), fields.get(1).unwrap_or(&fields[0]).trim());
            match (text.is_empty(), label.is_empty()) {
                (true, _) => continue,
                (false, true) => _ = rows.broken("the text has no label or answer; add one")?,
                (false, false) => {
                    let named = fields
                        .get(2)
                        .filter(|name| has_text(name))
                        .map(|name| language::normalized(name.trim()));
                    let language = named.or_else(|| file_language.clone());
                    read.push(LabelledText {
                        text: text.to_owned(),
                        label: label.to_owned(),
                        language,
                        line: rows.line,
                    });
                    rows.report.rows += 1;
                }
            }
        }
        rows.finish()?;
        if read.is_empty() {
            return Err(Error::at_line(
                &rows.report.source,
                rows.line.max(1),
                "the file ends without a usable row; check its columns",
            ));
        }
        Ok(Self { name: rows.report.source, rows: read })
    }
}
