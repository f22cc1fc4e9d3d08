//! A reader for each file format, and the detection that chooses between them.

#[cfg(feature = "compression")]
mod archive;
mod dataset;
mod delimited;
mod json;
mod moses;
#[cfg(feature = "parquet")]
mod parquet;
mod plain;
mod po;
mod sniff;
mod units;
mod unrolled;
#[cfg(feature = "xlsx")]
mod xlsx;
mod xml;

use std::path::Path;

use kintok_base::error::{Error, Result};
use kintok_base::progress::Progress;

use crate::View;
use crate::decode::{Text, by_label};
use crate::input::Input;
use crate::lines::{Lines, line_end};
use crate::record::{Fields, Record, Value};
use crate::source::{Format, Source};

pub(super) use json::turn_columns_into_rows;
pub(super) use unrolled::Unrolled;

pub(super) trait Records: Send {
    fn next_record(&mut self) -> Result<Option<Record>>;

    /// Runs the checks that need the end of the file, if reading stops before it.
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }

    /// The text's encoding, if it is known.
    fn encoding(&self) -> Option<&'static encoding_rs::Encoding> {
        None
    }
}

pub(super) type Opened = (Format, Box<dyn Records>);

pub(super) fn open(source: &Source, view: View, progress: &Progress) -> Result<Opened> {
    if source.path.starts_with("hf://") {
        return dataset::open(source, view, progress);
    }
    let path = Path::new(&source.path);
    let is_prefix =
        source.path != "-" && (!path.exists() || path.is_dir()) && !source.path.contains(['*', '?']);
    if is_prefix && (source.columns.len() > 1 || source.format == Some(Format::Moses)) {
        return moses::open(source);
    }
    open_input(Input::open(path)?, source, view, progress)
}

/// The text of `input`, in the encoding that the user or else its format states.
fn decoded(input: Input, source: &Source) -> Result<Text> {
    let stated = source
        .encoding
        .as_deref()
        .map(by_label)
        .transpose()?
        .or_else(|| sniff::declared_encoding(&input.head));
    Text::new(input, stated)
}

#[cfg_attr(not(feature = "compression"), expect(unused_variables, reason = "only archives report"))]
fn open_input(input: Input, source: &Source, view: View, progress: &Progress) -> Result<Opened> {
    match input.head.as_slice() {
        #[cfg(feature = "parquet")]
        [b'P', b'A', b'R', b'1', 0x15, ..] => return parquet::open(input),
        #[cfg(not(feature = "parquet"))]
        [b'P', b'A', b'R', b'1', 0x15, ..] => return Err(Error::needs_feature("reading Parquet", "parquet")),
        #[cfg(feature = "compression")]
        [b'P', b'K', 3, 4, ..] => return archive::open(input, source, view, progress),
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
    let text = decoded(input, source)?;
    let head =
        String::from_utf8_lossy(&text.input.head).replace(char::from(line_end(&text.input.head)), "\n");
    if head.trim().is_empty() && head.len() < 4096 && view != View::Documents {
        return Ok((Format::Text, Box::new(std::iter::empty())));
    }
    let suffix = text.input.suffix();
    Ok(match source.format.or_else(|| sniff::structured_format(&head, &suffix, view)) {
        Some(format @ Format::Jsonl) => (format, Box::new(json::JsonLines(Lines::new(text)))),
        Some(format @ Format::Json) => (format, Box::new(json::JsonValues::new(text))),
        Some(format @ (Format::Tmx | Format::Xliff)) => (format, Box::new(xml::Units::new(text))),
        Some(format @ Format::Po) => (format, Box::new(po::Catalogue::new(Lines::new(text)))),
        Some(Format::Text) if view == View::Documents => {
            (Format::Text, Box::new(plain::PlainText(Lines::new(text))))
        }
        None if view == View::Documents => plain::open(Lines::new(text), &head, &suffix, source)?,
        None | Some(Format::Tsv | Format::Csv | Format::Bars) => {
            delimited::open(Lines::new(text), &head, &suffix, source, view)?
        }
        Some(format) => {
            return Err(Error::in_file(
                text.input.name,
                format!("cannot be read in the format {format}; check the file, or set `format`"),
            ));
        }
    })
}

impl Records for std::iter::Empty<Record> {
    fn next_record(&mut self) -> Result<Option<Record>> {
        Ok(None)
    }
}
