//! Lines of text. Only LF ends one, unless the whole file uses CR.

use std::io::{BufRead, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use kintok_base::error::{Error, Result};

use crate::decode::Text;
use crate::input::Input;
use crate::limits;

/// A decoded line, or the reason why its bytes are not text.
pub(super) type Line = Result<String, String>;

/// Reads a file line by line.
pub struct Lines {
    /// The file's name in error messages.
    pub name: String,
    /// The number of the line last read, from 1.
    pub number: u64,
    /// The number of the last line so far that is not blank.
    pub last_filled: u64,
    pub(super) encoding: &'static Encoding,
    bytes: Box<dyn BufRead + Send>,
    end: u8,
    buffer: Vec<u8>,
}

impl Lines {
    /// Opens a file in any encoding, compressed or not.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self::new(Text::new(Input::open(path)?, None)?))
    }

    pub(super) fn new(Text { input, encoding }: Text) -> Self {
        let end = line_end(&input.head);
        let name = input.name.clone();
        Self {
            name,
            number: 0,
            last_filled: 0,
            encoding,
            bytes: Box::new(input.into_bytes()),
            end,
            buffer: Vec::new(),
        }
    }

    /// The next line. A line that is not valid text is an error.
    pub fn next_text(&mut self) -> Result<Option<String>> {
        self.next_line()?.transpose().map_err(|cause| self.error(cause))
    }

    pub(super) fn next_line(&mut self) -> Result<Option<Line>> {
        self.buffer.clear();
        let read =
            self.bytes.by_ref().take(limits::LINE_BYTES as u64 + 1).read_until(self.end, &mut self.buffer);
        if read.map_err(|error| Error::at_line(&self.name, self.number + 1, error))? == 0 {
            return Ok(None);
        }
        self.number += 1;
        if self.buffer.len() > limits::LINE_BYTES {
            return Err(self.error(limits::line_too_long()));
        }
        let mut line = self.buffer.strip_suffix(&[self.end]).unwrap_or(&self.buffer);
        while let [rest @ .., b'\r'] = line {
            line = rest;
        }
        // Files joined with `cat` keep their byte-order marks.
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        if self.end == b'\r' && line.strip_suffix(b"\n").unwrap_or(line).contains(&b'\n') {
            return Err(self.error("the file mixes CR and LF line ends; convert them all to LF"));
        }
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        if !line.trim_ascii_start().is_empty() {
            self.last_filled = self.number;
        }
        // Legacy encodings cannot express U+FFFD, so if one appears, the decoder replaced an invalid byte.
        let is_legacy = self.encoding.output_encoding() != UTF_8;
        Ok(Some(match simdutf8::basic::from_utf8(line) {
            Ok(text) if !(is_legacy && text.contains('\u{fffd}')) => Ok(text.to_owned()),
            _ => Err(invalid_text(self.encoding)),
        }))
    }

    /// An error about the line that was read last.
    pub fn error(&self, message: impl ToString) -> Error {
        Error::at_line(&self.name, self.number, message)
    }
}

/// The file's line terminator: CR if it has no LF, other than a final one that an editor added, and otherwise LF.
pub(super) fn line_end(head: &[u8]) -> u8 {
    let body = head.trim_ascii_end();
    let returns = memchr::memchr_iter(b'\r', body).count();
    let ends_in_lf = head[body.len()..].contains(&b'\n');
    if !body.contains(&b'\n') && returns > usize::from(ends_in_lf) { b'\r' } else { b'\n' }
}

pub(super) fn invalid_text(encoding: &'static Encoding) -> String {
    let name = encoding.name();
    format!("the text is not valid {name}; repair it, or name the file's encoding with `encoding`")
}
