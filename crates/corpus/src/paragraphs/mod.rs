//! Reads a whole document as paragraphs, for sentence alignment. Each format has a file here.

mod docx;
mod markup;
mod plain;
mod subtitles;

use std::ops::Range;
use std::path::{Path, PathBuf};

use kintok_base::error::{Error, Result};
use kintok_base::files;
use kintok_base::text::has_text;

use crate::decode::{self, Text};
use crate::input::Input;
use crate::lines::Lines;
use crate::{limits, source};

/// A run of text that no sentence continues beyond: a paragraph, a heading, a table's cell or a subtitle.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Paragraph {
    /// Its text.
    pub text: String,
    /// The line on which it starts, from 1. In a `.docx` file it is the paragraph's number.
    pub line: u64,
    /// For a subtitle, when it is shown, in seconds.
    pub time: Option<Range<f32>>,
    /// In a text with keys, the line's key, such as `GEN 1:1`. It is not part of `text`.
    pub key: Option<String>,
}

impl Paragraph {
    /// A paragraph with `text`, in which each run of white space becomes one space.
    pub fn new(text: &str, line: u64) -> Self {
        let words = text.split([' ', '\t', '\n', '\r', '\u{c}']).filter(|word| !word.is_empty());
        Self { text: Vec::from_iter(words).join(" ").trim().to_owned(), line, time: None, key: None }
    }

    /// A paragraph with exactly this text, which is in no file.
    pub fn verbatim(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

/// The documents that `path` names: itself, or all files under a folder but hidden ones, READMEs and licences.
pub fn document_files(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    // Word keeps a lock file, `~$NAME.docx`, beside an open document.
    let is_litter =
        |part: &str| part.starts_with(['.', '~']) || ["Thumbs.db", "desktop.ini", "__MACOSX"].contains(&part);
    let names = files::under(path)
        .into_iter()
        .filter(|name| source::is_data(name) && !name.split('/').any(is_litter));
    let paths = Vec::from_iter(names.map(|name| path.join(name)));
    if paths.is_empty() {
        return Err(Error::in_file(
            path,
            "has no documents; name a folder with text, Markdown, HTML, .docx, SRT or WebVTT files",
        ));
    }
    Ok(paths)
}

fn too_long(name: &str) -> Error {
    Error::in_file(
        name,
        format!("is over the limit of {} MiB for one document; split it", limits::DOCUMENT_BYTES >> 20),
    )
}

fn read_lines(input: Input, encoding: Option<&str>) -> Result<Vec<String>> {
    let mut reader = Lines::new(Text::new(input, encoding.map(decode::by_label).transpose()?)?);
    let (mut lines, mut bytes) = (Vec::new(), 0);
    while let Some(line) = reader.next_text()? {
        bytes += line.len() as u64 + 1;
        if bytes > limits::DOCUMENT_BYTES {
            return Err(too_long(&reader.name));
        }
        lines.push(line);
    }
    Ok(lines)
}

/// Reads the document at `path`. With `by_lines`, each line of a plain text is a paragraph, even if it looks wrapped.
pub fn read_paragraphs(path: &Path, encoding: Option<&str>, by_lines: bool) -> Result<Vec<Paragraph>> {
    let input = Input::open(path)?;
    let (name, suffix) = (input.name.clone(), input.suffix());
    let mut paragraphs = match &input.head[..] {
        [b'%', b'P', b'D', b'F', ..] => {
            return Err(Error::in_file(
                name,
                "is a PDF; extract its text first, as with `pdftotext -nopgbrk FILE.pdf` from Poppler",
            ));
        }
        [0xd0, 0xcf, 0x11, 0xe0, ..] | [b'{', b'\\', b'r', b't', b'f', ..] => {
            return Err(Error::in_file(
                name,
                "is an old Word or RTF file; save it as .docx or as plain text",
            ));
        }
        [b'P', b'K', 3, 4, ..] => docx::paragraphs(input)?,
        _ if path.metadata().is_ok_and(|file| file.len() > limits::DOCUMENT_BYTES) => {
            return Err(too_long(&name));
        }
        _ => {
            let lines = read_lines(input, encoding)?;
            let start = lines
                .iter()
                .find(|line| has_text(line))
                .map_or(String::new(), |line| line.trim_start().to_lowercase());
            match suffix.as_str() {
                _ if subtitles::are_subtitles(&lines) => subtitles::paragraphs(&lines, by_lines)
                    .map_err(|(line, cause)| Error::at_line(&name, line, cause))?,
                "srt" | "vtt" => Vec::new(),
                "html" | "htm" | "xhtml" => markup::html(&lines.join("\n"), 1),
                _ if start.starts_with("<!doctype html") || start.starts_with("<html") => {
                    markup::html(&lines.join("\n"), 1)
                }
                "md" | "markdown" | "mdx" => markup::markdown(&lines.join("\n"), by_lines),
                _ => plain::paragraphs(&lines, by_lines),
            }
        }
    };
    paragraphs.retain(|paragraph| has_text(&paragraph.text));
    if paragraphs.is_empty() {
        return Err(Error::in_file(name, "has no text; remove it, or check its format"));
    }
    Ok(paragraphs)
}
