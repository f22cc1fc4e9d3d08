//! One reader for each format, and the choice between them.

#[cfg(feature = "compression")]
mod archive;
mod dataset;
mod delimited;
mod json;
mod moses;
#[cfg(feature = "parquet")]
mod parquet;
mod po;
#[cfg(feature = "xlsx")]
mod xlsx;
mod xml;

use std::path::Path;

pub(super) use json::flatten;

use super::decode::Text;
use super::input::Input;
use super::lines::{Lines, line_end};
use super::{Format, Source};
use crate::{Error, Progress, Result};

/// A named field's value, or a description of one that is no text, such as `a number`.
pub(super) type Value = Result<String, &'static str>;

pub(super) enum Fields {
    /// A table's row, or its header.
    Listed(Vec<String>),
    Named(Vec<(String, Value)>),
    /// A record that holds no pair, and why.
    Skipped(&'static str),
    /// A record that cannot be read, with the cause and the fix. Those after it can.
    Broken(String),
}

pub(super) struct Record {
    pub line: u64,
    pub fields: Fields,
}

pub(super) trait Records: Send {
    fn next_record(&mut self) -> Result<Option<Record>>;

    /// Checks what can only be known at the end, when reading stops before it.
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }

    /// The text's encoding, if it is known.
    fn encoding(&self) -> Option<&'static encoding_rs::Encoding> {
        None
    }
}

pub(super) type Opened = (Format, Box<dyn Records>);

pub(super) fn open(source: &Source, progress: &Progress) -> Result<Opened> {
    if source.path.starts_with("hf://") {
        return dataset::open(source, progress);
    }
    let is_missing = source.path != "-" && !Path::new(&source.path).exists();
    let is_prefix = source.columns.len() > 1 && (is_missing || Path::new(&source.path).is_dir());
    if is_prefix || (source.format == Some(Format::Moses) && is_missing) {
        return moses::open(source);
    }
    open_input(Input::open(&source.path)?, source)
}

fn open_input(input: Input, source: &Source) -> Result<Opened> {
    match input.head.as_slice() {
        #[cfg(feature = "parquet")]
        [b'P', b'A', b'R', b'1', 0x15, ..] => return parquet::open(input),
        #[cfg(not(feature = "parquet"))]
        [b'P', b'A', b'R', b'1', 0x15, ..] => return Err(Error::needs_feature("reading Parquet", "parquet")),
        #[cfg(feature = "compression")]
        [b'P', b'K', 3, 4, ..] => return archive::open(input, source),
        #[cfg(not(feature = "compression"))]
        [b'P', b'K', 3, 4, ..] => return Err(Error::needs_feature("reading zip files", "compression")),
        [0xD0, 0xCF, 0x11, 0xE0, ..] => {
            return Err(Error::in_file(
                input.name,
                "is an old or encrypted Excel file; save it as .xlsx or CSV",
            ));
        }
        head if head.get(257..262) == Some(b"ustar") && head.contains(&0) => {
            return Err(Error::in_file(input.name, "is a tar archive; unpack it and name the files in it"));
        }
        _ => {}
    }
    let text = Text::new(input, source.encoding.as_deref())?;
    let head =
        String::from_utf8_lossy(&text.input.head).replace(char::from(line_end(&text.input.head)), "\n");
    if head.trim().is_empty() && head.len() < 4096 {
        return Err(Error::in_file(text.input.name, "is empty; name a file with sentence pairs"));
    }
    let suffix = text.input.suffix();
    let format = source.format.or_else(|| structured_format(&head, &suffix));
    Ok(match format {
        Some(format @ Format::Jsonl) => (format, Box::new(json::JsonLines(Lines::new(text)))),
        Some(format @ Format::Json) => (format, Box::new(json::JsonValues::new(text))),
        Some(format @ (Format::Tmx | Format::Xliff)) => (format, Box::new(xml::Units::new(text))),
        Some(format @ Format::Po) => (format, Box::new(po::Catalogue::new(Lines::new(text)))),
        Some(format @ (Format::Parquet | Format::Xlsx | Format::Moses)) => {
            return Err(Error::in_file(
                text.input.name,
                format!("is not in the format {format}; check the file, or set --format"),
            ));
        }
        _ => delimited::open(Lines::new(text), &head, &suffix, source)?,
    })
}

/// The format, unless it is a table. The content decides, and the name only where that is unclear.
fn structured_format(head: &str, suffix: &str) -> Option<Format> {
    let start = head.trim_start();
    let first_line = start.lines().next().unwrap_or("");
    let is_json = |text: &str| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
    let opens = |text: &str, marks: &[char]| text.trim_start().starts_with(marks);
    let is_table = matches!(suffix, "tsv" | "csv") || first_line.contains("|||");
    if start.starts_with('<') && start.contains("<tmx") {
        Some(Format::Tmx)
    } else if start.starts_with('<') && start.contains("<xliff") {
        Some(Format::Xliff)
    } else if start.strip_prefix('[').is_some_and(|rest| opens(rest, &['{', '[', ']']))
        && !first_line.contains("]\t")
    {
        Some(Format::Json)
    } else if opens(start, &['{', '[']) && is_json(first_line) {
        Some(Format::Jsonl)
    } else if first_line.trim_end() == "{" {
        Some(Format::Json)
    } else if start.starts_with("{\"") && !is_table {
        Some(Format::Jsonl)
    } else if start
        .lines()
        .find(|line| !line.trim().is_empty() && !line.starts_with('#'))
        .is_some_and(po::starts_entry)
    {
        Some(Format::Po)
    } else {
        match suffix {
            "jsonl" | "ndjson" if !first_line.contains('\t') => Some(Format::Jsonl),
            "json" if !first_line.contains('\t') => Some(Format::Json),
            "tmx" => Some(Format::Tmx),
            "xlf" | "xliff" => Some(Format::Xliff),
            "po" | "pot" => Some(Format::Po),
            "parquet" => Some(Format::Parquet),
            _ => None,
        }
    }
}
