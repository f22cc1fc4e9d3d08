//! Plain text with one document per line, and how to distinguish it from a table of documents.

use kintok_base::error::{Error, Result};

use super::{Fields, Opened, Record, Records, delimited};
use crate::lines::Lines;
use crate::source::{Format, Source};
use crate::{View, layout};

pub struct PlainText(pub Lines);

/// The delimiter, if any, with which the first lines parse as a header that names a text column.
fn header_delimiter(head: &str, is_named_as_table: bool, source: &Source) -> Option<char> {
    // Unless the file's extension says that it is a table, only its first line can be a header.
    let lines = head.lines().filter(|line| !line.trim().is_empty()).take(if is_named_as_table {
        layout::TITLE_ROWS
    } else {
        1
    });
    for line in lines.filter(|line| is_named_as_table || !line.contains(' ')) {
        for delimiter in ['\t', ',', ';', '|'].into_iter().filter(|&delimiter| line.contains(delimiter)) {
            if layout::names_text(
                &Vec::from_iter(line.split(delimiter).map(|cell| cell.trim_matches(['"', ' ']).to_owned())),
                &source.columns,
            ) {
                return Some(delimiter);
            }
        }
    }
    None
}

pub fn open(lines: Lines, head: &str, suffix: &str, source: &Source) -> Result<Opened> {
    let is_named_as_table = matches!(suffix, "tsv" | "csv" | "tab");
    let is_one_column = is_named_as_table
        && head
            .lines()
            .next()
            .is_some_and(|line| layout::names_text(&[line.trim_matches('"').to_owned()], &source.columns));
    let by_header = header_delimiter(head, is_named_as_table, source)
        .or(is_one_column.then_some(if suffix == "csv" { ',' } else { '\t' }));
    let delimiter = source.delimiter.or(by_header);
    if delimiter.is_some()
        || source.header.is_some()
        || source.columns.first().is_some_and(|name| name.parse::<usize>().is_ok())
    {
        return delimited::open(
            lines,
            head,
            suffix,
            &Source { delimiter, ..source.clone() },
            View::Documents,
        );
    }
    let mut tabs = head.lines().take(20).map(|line| line.matches('\t').count());
    let has_columns = tabs.next().is_some_and(|first| first > 0 && tabs.all(|count| count == first));
    if is_named_as_table || has_columns || head.trim_start().starts_with("<?xml") {
        let advice = "name a column, as in FILE:text or FILE:2, or set `format` to text";
        return Err(Error::in_file(
            lines.name,
            format!("looks structured, and no header names its text; {advice}"),
        ));
    }
    Ok((Format::Text, Box::new(PlainText(lines))))
}

impl Records for PlainText {
    fn next_record(&mut self) -> Result<Option<Record>> {
        Ok(self.0.next_line()?.map(|text| Record {
            line: self.0.number,
            fields: text.map_or_else(Fields::Broken, Fields::Line),
        }))
    }

    fn encoding(&self) -> Option<&'static encoding_rs::Encoding> {
        Some(self.0.encoding)
    }
}
