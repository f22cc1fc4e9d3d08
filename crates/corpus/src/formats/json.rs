//! JSON lines, and JSON arrays read one element at a time.

use std::collections::{BTreeMap, VecDeque};
use std::io::{BufRead, Bytes, Read};

use indexmap::{IndexMap, IndexSet};
use kintok_base::error::{Error, Result};
use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::{Fields, Record, Records, Value};
use crate::decode::Text;
use crate::lines::{Lines, invalid_text};
use crate::source::Source;
use crate::{View, limits};

/// The texts by language, if `value` has the shape of `datasets`' `TranslationVariableLanguages`: two lists
/// side by side, or a list of objects.
fn by_language(value: &Json) -> Option<Vec<(&str, &Json)>> {
    match (value, &value["language"], &value["translation"]) {
        (_, Json::Array(names), Json::Array(texts)) => {
            names.iter().zip(texts).map(|(name, text)| Some((name.as_str()?, text))).collect()
        }
        (Json::Array(items), ..) if !items.is_empty() => {
            items.iter().map(|item| Some((item["language"].as_str()?, item.get("translation")?))).collect()
        }
        _ => None,
    }
}

/// Lists the leaves of `value` under dotted names. An array's items are numbered from 1.
pub fn flatten(name: String, value: Json, fields: &mut Vec<(String, Value)>) {
    let children: Vec<(String, Json)> = match by_language(&value) {
        Some(texts) => {
            texts.into_iter().map(|(language, text)| (language.to_owned(), text.clone())).collect()
        }
        None => match value {
            Json::Object(object) => object.into_iter().collect(),
            Json::Array(items) => (1usize..).map(|number| number.to_string()).zip(items).collect(),
            Json::String(text) => return fields.push((name, Ok(text))),
            Json::Null => return fields.push((name, Ok(String::new()))),
            Json::Number(_) => return fields.push((name, Err("a number"))),
            Json::Bool(_) => return fields.push((name, Err("true or false"))),
        },
    };
    for (key, child) in children {
        flatten(if name.is_empty() { key } else { format!("{name}.{key}") }, child, fields);
    }
}

/// Transposes a file of one record that is a column-oriented table: `{"en": [...], "fr": [...]}`, or pandas'
/// `{"en": {"0": ...}, "fr": {"0": ...}}`.
pub fn turn_columns_into_rows(head: &mut VecDeque<Record>, source: &Source, view: View) {
    let [Record { line, fields: Fields::Named(fields) }] = head.make_contiguous() else { return };
    let (mut columns, mut rows) = (IndexSet::new(), IndexMap::<&str, Vec<(String, Value)>>::new());
    for (name, value) in fields.iter() {
        let Some((column, row)) =
            name.rsplit_once('.').filter(|(column, row)| row.parse::<u64>().is_ok() && !column.contains('.'))
        else {
            return;
        };
        columns.insert(column);
        rows.entry(row).or_default().push((column.to_owned(), value.clone()));
    }
    let names_cells = source.columns.iter().any(|name| name.contains('.'));
    if !names_cells && columns.len() > usize::from(view != View::Documents) {
        let (line, width) = (*line, columns.len());
        let uneven = || Fields::Broken("the lists have different lengths; repair them".into());
        let rows =
            rows.into_values().map(|row| if row.len() == width { Fields::Named(row) } else { uneven() });
        *head = rows.map(|fields| Record { line, fields }).collect();
    }
}

/// Whether a record has so many values that parsing it would take far more memory than its text.
fn is_too_wide(text: &str) -> bool {
    let mut scan = Scan::default();
    text.len() > limits::JSON_VALUES
        && text.bytes().filter(|&byte| scan.is_structure(byte) && byte == b',').count() > limits::JSON_VALUES
}

/// `text` with null for `NaN` and `Infinity`, which Python writes though JSON has neither.
fn without_non_numbers(text: &str) -> String {
    let mut scan = Scan::default();
    let is_outside: Vec<bool> = text.bytes().map(|byte| scan.is_structure(byte)).collect();
    let (mut repaired, mut start) = (String::new(), 0);
    for run in is_outside.chunk_by(|a, b| a == b) {
        let part = &text[start..start + run.len()];
        start += run.len();
        repaired += &if run[0] {
            part.replace("-Infinity", "null").replace("Infinity", "null").replace("NaN", "null")
        } else {
            part.to_owned()
        };
    }
    repaired
}

/// Parses the children of the outermost value separately, since serde_json's nesting limit is one less than ours.
fn by_children(text: &str) -> serde_json::Result<Json> {
    let child = |raw: &RawValue| serde_json::from_str::<Json>(raw.get());
    match serde_json::from_str::<Vec<&RawValue>>(text) {
        Ok(items) => items.into_iter().map(child).collect(),
        Err(_) => {
            let mut fields = Vec::from_iter(serde_json::from_str::<BTreeMap<String, &RawValue>>(text)?);
            // The order of the fields decides which side is which, so restore it from their offsets in the text.
            fields.sort_by_key(|(_, raw)| raw.get().as_ptr());
            fields.into_iter().map(|(name, raw)| Ok((name, child(raw)?))).collect()
        }
    }
}

fn parse(text: &str) -> Fields {
    if is_too_wide(text) {
        return Fields::Broken(format!(
            "the record has over {} values; save one pair in each record",
            limits::JSON_VALUES
        ));
    }
    match serde_json::from_str(text)
        .or_else(|error| by_children(&without_non_numbers(text)).map_err(|_| error))
    {
        Ok(value @ (Json::Object(_) | Json::Array(_))) => {
            let mut fields = Vec::new();
            flatten(String::new(), value, &mut fields);
            Fields::Named(fields)
        }
        Ok(Json::String(text)) => Fields::Named(vec![("text".into(), Ok(text))]),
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
        Some(self.0.encoding)
    }
}

/// A scanner that tracks strings, so that brackets and commas inside them are not taken for structure.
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
        let (line, mut bytes, mut scan) = (self.line, vec![opening], Scan::default());
        let mut depth = usize::from(scan.is_structure(opening));
        while depth > 0 || scan.in_string {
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
        let fields =
            str::from_utf8(&bytes).map_or_else(|_| Fields::Broken(invalid_text(encoding_rs::UTF_8)), parse);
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
                (Some(opening @ (b'{' | b'[' | b'"')), _) => return self.read_value(opening).map(Some),
                _ => {
                    return Err(self
                        .error("invalid JSON: each record must be an object or an array; repair the file"));
                }
            }
        }
    }
}
