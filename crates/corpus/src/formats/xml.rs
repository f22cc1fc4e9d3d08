//! The XML of TMX and XLIFF, read one unit at a time. Entities beyond XML's own are never expanded.

use std::io::{self, BufRead, Read};

use kintok_base::error::{Error, Result};
use quick_xml::events::Event;

use super::units::State;
use super::{Record, Records};
use crate::decode::Text;
use crate::limits;

/// A reader that counts lines, and limits how much the parser may consume for one unit.
struct Metered {
    bytes: Box<dyn BufRead + Send>,
    line: u64,
    taken: usize,
}

impl Read for Metered {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.fill_buf()?.read(buffer)?;
        self.consume(read);
        Ok(read)
    }
}

impl BufRead for Metered {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.taken > limits::LINE_BYTES {
            return Err(io::Error::other(limits::line_too_long()));
        }
        self.bytes.fill_buf()
    }

    fn consume(&mut self, amount: usize) {
        if let Some(Ok(buffer)) = (amount > 0).then(|| self.bytes.fill_buf()) {
            self.line += memchr::memchr_iter(b'\n', &buffer[..amount]).count() as u64;
        }
        self.taken += amount;
        self.bytes.consume(amount);
    }
}

pub struct Units {
    name: String,
    encoding: &'static encoding_rs::Encoding,
    reader: quick_xml::Reader<Metered>,
    buffer: Vec<u8>,
    state: State,
}

impl Units {
    pub fn new(Text { input, encoding }: Text) -> Self {
        let name = input.name.clone();
        let mut reader = quick_xml::Reader::from_reader(Metered {
            bytes: Box::new(input.into_bytes()),
            line: 1,
            taken: 0,
        });
        reader.config_mut().expand_empty_elements = true;
        Self { name, encoding, reader, buffer: Vec::new(), state: State::default() }
    }
}

impl Records for Units {
    fn next_record(&mut self) -> Result<Option<Record>> {
        self.reader.get_mut().taken = 0;
        loop {
            self.buffer.clear();
            let line = self.reader.get_ref().line;
            let refuse = |cause: String| {
                Error::at_line(&self.name, line, format!("invalid XML: {cause}; repair the file"))
            };
            let event = self.reader.read_event_into(&mut self.buffer).map_err(|error| match error {
                quick_xml::Error::IllFormed(quick_xml::errors::IllFormedError::UnclosedReference) => {
                    refuse("a plain & must be written &amp;".into())
                }
                other => refuse(other.to_string()),
            })?;
            let record = self.state.handle(&event, line).map_err(refuse)?;
            if record.is_some() || event == Event::Eof {
                return Ok(record);
            }
        }
    }

    fn encoding(&self) -> Option<&'static encoding_rs::Encoding> {
        Some(self.encoding)
    }
}
