//! JSON lines, and JSON arrays read one element at a time.

use std::io::{BufRead, Bytes, Read};

use serde_json::Value as Json;

use super::{Fields, Record, Records, Value};
use crate::corpus::decode::Text;
use crate::corpus::limits;
use crate::corpus::lines::{Lines, invalid_text};
use crate::{Error, Result};

/// Lists the leaves of `value` under dotted names. An array's items are numbered from 1.
pub fn flatten(name: String, value: Json, fields: &mut Vec<(String, Value)>) {
    let child = |key: String| if name.is_empty() { key } else { format!("{name}.{key}") };
    match value {
        Json::Object(object) => {
            object.into_iter().for_each(|(key, value)| flatten(child(key), value, fields))
        }
        Json::Array(items) => {
            (1usize..).zip(items).for_each(|(key, value)| flatten(child(key.to_string()), value, fields))
        }
        Json::String(text) => fields.push((name, Ok(text))),
        Json::Null => fields.push((name, Ok(String::new()))),
        Json::Number(_) => fields.push((name, Err("a number"))),
        Json::Bool(_) => fields.push((name, Err("true or false"))),
    }
}

/// Whether a record has so many values that parsing it would take far more memory than its text.
fn is_too_wide(text: &str) -> bool {
    let mut scan = Scan::default();
    text.len() > 1 << 20
        && text.bytes().filter(|&byte| scan.is_structure(byte) && byte == b',').count() > limits::FIELDS
}

fn parse(text: &str) -> Fields {
    if is_too_wide(text) {
        return Fields::Broken(format!(
            "the record has over {} values; save one pair in each record",
            limits::FIELDS
        ));
    }
    match serde_json::from_str(text) {
        Ok(value @ (Json::Object(_) | Json::Array(_))) => {
            let mut fields = Vec::new();
            flatten(String::new(), value, &mut fields);
            Fields::Named(fields)
        }
        Ok(_) => Fields::Broken("the record is a single JSON value; it must be an object or an array".into()),
        Err(error) => {
            let message = error.to_string();
            let cause = message.split(" at line ").next().unwrap_or_default();
            let cause = cause.replace(
                "recursion limit exceeded",
                &format!("nesting is over the limit of {}", limits::NESTING),
            );
            Fields::Broken(format!("invalid JSON ({cause}, column {}); repair the record", error.column()))
        }
    }
}

pub struct JsonLines(pub Lines);

impl Records for JsonLines {
    fn next_record(&mut self) -> Result<Option<Record>> {
        while let Some(line) = self.0.next_line()? {
            let fields = match line {
                Ok(text) if text.trim_matches(|c: char| c.is_whitespace() || c == '\x1a').is_empty() => {
                    continue;
                }
                Ok(text) => parse(&text),
                Err(cause) => Fields::Broken(cause),
            };
            return Ok(Some(Record { line: self.0.number, fields }));
        }
        Ok(None)
    }

    fn encoding(&self) -> Option<&'static encoding_rs::Encoding> {
        self.0.encoding
    }
}

/// Follows strings, so that brackets and commas inside them are not taken for structure.
#[derive(Default)]
struct Scan {
    in_string: bool,
    escaped: bool,
}

impl Scan {
    fn is_structure(&mut self, byte: u8) -> bool {
        let was_in_string = self.in_string;
        self.in_string ^= byte == b'"' && !self.escaped;
        self.escaped = was_in_string && byte == b'\\' && !self.escaped;
        !was_in_string && !self.in_string
    }
}

/// The elements of an array, or objects one after another, however they are spread over lines.
pub struct JsonValues {
    name: String,
    bytes: Bytes<Box<dyn BufRead + Send>>,
    line: u64,
    in_array: bool,
}

impl JsonValues {
    pub fn new(text: Text) -> Self {
        let name = text.input.name.clone();
        let bytes: Box<dyn BufRead + Send> = Box::new(text.input.into_bytes());
        Self { name, bytes: bytes.bytes(), line: 1, in_array: false }
    }

    fn next_byte(&mut self) -> Result<Option<u8>> {
        let byte = self.bytes.next().transpose().map_err(|error| self.error(error))?;
        self.line += u64::from(byte == Some(b'\n'));
        Ok(byte)
    }

    fn error(&self, message: impl ToString) -> Error {
        Error::at_line(&self.name, self.line, message)
    }

    fn read_value(&mut self, opening: u8) -> Result<Record> {
        let (line, mut bytes, mut depth, mut scan) = (self.line, vec![opening], 1, Scan::default());
        while depth > 0 {
            let Some(byte) = self.next_byte()? else {
                return Err(Error::at_line(
                    &self.name,
                    line,
                    "the JSON record never ends; check whether the file is cut short",
                ));
            };
            bytes.push(byte);
            match byte {
                _ if !scan.is_structure(byte) => {}
                b'{' | b'[' => depth += 1,
                b'}' | b']' => depth -= 1,
                _ => {}
            }
            if depth > limits::NESTING {
                return Err(self.error(format!(
                    "nesting is over the limit of {}; flatten the records",
                    limits::NESTING
                )));
            }
            if bytes.len() > limits::LINE_BYTES {
                return Err(Error::at_line(&self.name, line, limits::line_too_long()));
            }
        }
        let fields = str::from_utf8(&bytes).map_or_else(|_| Fields::Broken(invalid_text(None)), parse);
        Ok(Record { line, fields })
    }
}

impl Records for JsonValues {
    fn next_record(&mut self) -> Result<Option<Record>> {
        loop {
            match (self.next_byte()?, self.in_array) {
                (None, false) => return Ok(None),
                (None, true) => {
                    return Err(self.error("the JSON array never ends; check whether the file is cut short"));
                }
                (Some(b' ' | b'\t' | b'\r' | b'\n'), _) | (Some(b','), true) => {}
                (Some(b'['), false) | (Some(b']'), true) => self.in_array ^= true,
                (Some(opening @ (b'{' | b'[')), _) => return self.read_value(opening).map(Some),
                _ => {
                    return Err(self
                        .error("invalid JSON: each record must be an object or an array; repair the file"));
                }
            }
        }
    }
}
