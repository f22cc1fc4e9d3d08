//! TMX and XLIFF. Entities beyond XML's own are never expanded.

use std::io::{self, BufRead, Read};

use quick_xml::escape::{resolve_xml_entity, unescape};
use quick_xml::events::{BytesStart, Event};

use super::{Fields, Record, Records, Value};
use crate::corpus::decode::Text;
use crate::corpus::{language, limits};
use crate::{Error, Result};

/// Elements that hold markup codes, notes or suggestions, and none of the sentence.
const ASIDES: [&str; 13] = [
    "bpt",
    "ept",
    "ph",
    "it",
    "ut",
    "note",
    "notes",
    "prop",
    "alt-trans",
    "seg-source",
    "matches",
    "header",
    "originalData",
];
const UNITS: [&str; 3] = ["tu", "trans-unit", "segment"];

/// Counts lines, and bounds what the parser may take in for one unit.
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

#[derive(Default)]
struct State {
    depth: usize,
    /// The depths at which the open aside and the open sentence began.
    aside: Option<usize>,
    sentence: Option<usize>,
    /// XLIFF's languages, and that of the open TMX variant.
    source: Option<String>,
    target: Option<String>,
    variant: Option<String>,
    /// TMX's `srclang`, whose variant goes first.
    original: Option<String>,
    unit: Option<(u64, Vec<(String, Value)>)>,
}

impl State {
    fn start(&mut self, element: &BytesStart<'_>, line: u64) -> Result<(), String> {
        self.depth += 1;
        if self.depth > limits::NESTING {
            return Err(format!("nesting is over the limit of {}", limits::NESTING));
        }
        let attribute = |names: &[&str]| {
            let found = element
                .attributes()
                .with_checks(false)
                .flatten()
                .find(|found| names.contains(&found.key.local_name().into_inner()))?;
            unescape(&found.value).ok().map(String::from)
        };
        let name = element.local_name().into_inner();
        match name {
            _ if self.aside.is_some() => {}
            _ if ASIDES.contains(&name) => {
                self.aside = Some(self.depth);
                self.original = self.original.take().or_else(|| attribute(&["srclang"]));
            }
            "cp" => {
                let code = attribute(&["hex"]).and_then(|hex| u32::from_str_radix(&hex, 16).ok());
                self.push(&String::from_iter(code.and_then(char::from_u32)));
            }
            _ if self.sentence.is_some() => {}
            "xliff" | "file" => {
                self.source = attribute(&["source-language", "srcLang"]).or(self.source.take());
                self.target = attribute(&["target-language", "trgLang"]).or(self.target.take());
            }
            _ if UNITS.contains(&name) => self.unit = Some((line, Vec::new())),
            "tuv" => self.variant = attribute(&["lang"]),
            "seg" | "source" | "target" => {
                let language = match name {
                    "seg" => Some(self.variant.clone().ok_or("a <tuv> has no xml:lang")?),
                    "source" => self.source.clone().or_else(|| attribute(&["lang"])),
                    _ => self.target.clone().or_else(|| attribute(&["lang"])),
                };
                if let Some((_, fields)) = &mut self.unit {
                    fields.push((language.unwrap_or_else(|| name.to_owned()), Ok(String::new())));
                    self.sentence = Some(self.depth);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn end(&mut self, name: &str) -> Option<Record> {
        let depth = Some(self.depth);
        self.depth = self.depth.saturating_sub(1);
        let is_unit = self.aside.is_none() && self.sentence.is_none() && UNITS.contains(&name);
        self.aside.take_if(|&mut start| Some(start) == depth);
        self.sentence.take_if(|&mut start| Some(start) == depth);
        let (line, mut fields) = self.unit.take_if(|_| is_unit)?;
        if let Some(original) = self.original.as_deref().and_then(language::known) {
            fields.sort_by_cached_key(|(name, _)| language::known(name) != Some(original));
        }
        Some(Record { line, fields: Fields::Named(fields) })
    }

    fn push(&mut self, text: &str) {
        if let (None, Some(_), Some((_, fields))) = (self.aside, self.sentence, &mut self.unit)
            && let Some((_, Ok(sentence))) = fields.last_mut()
        {
            sentence.push_str(text);
        }
    }

    fn handle(&mut self, event: &Event<'_>, line: u64) -> Result<Option<Record>, String> {
        match event {
            Event::Start(element) => self.start(element, line)?,
            Event::End(element) => return Ok(self.end(element.local_name().into_inner())),
            Event::Text(text) => self.push(&text.xml10_content()),
            Event::CData(text) => self.push(&text.xml10_content()),
            Event::GeneralRef(reference) => {
                let character = reference.resolve_char_ref().ok().flatten().map(String::from);
                let text = character.as_deref().or_else(|| resolve_xml_entity(reference));
                self.push(text.ok_or("an & starts no known entity (a plain one is written &amp;)")?);
            }
            Event::Eof if self.depth > 0 => {
                return Err("the file ends inside an element, so it may be cut short".into());
            }
            _ => {}
        }
        Ok(None)
    }
}

pub struct Units {
    name: String,
    encoding: Option<&'static encoding_rs::Encoding>,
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
        self.encoding
    }
}
