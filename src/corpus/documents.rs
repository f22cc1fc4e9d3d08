//! Monolingual text.

use super::decode::Text;
use super::formats::flatten;
use super::input::Input;
use super::lines::Lines;
use super::{Format, Source, language};
use crate::Result;

/// Streams the documents of a file: one a line, or the `text` field of each JSON line.
///
/// `FILE:NAME` names that field in a JSONL file, and the language of any other.
pub struct Documents {
    lines: Lines,
    field: Option<String>,
    language: Option<String>,
}

impl Documents {
    /// Opens the file that `source` names.
    pub fn open(source: &Source) -> Result<Self> {
        let text = Text::new(Input::open(&source.path)?, source.encoding.as_deref())?;
        let suffix = text.input.suffix();
        let first_line =
            text.input.head.trim_ascii_start().split(|&byte| byte == b'\n').next().unwrap_or(&[]);
        let is_record = || {
            serde_json::from_slice::<serde_json::Value>(first_line)
                .is_ok_and(|record| record["text"].is_string())
        };
        let is_json = source.format == Some(Format::Jsonl)
            || matches!(&*suffix, "jsonl" | "ndjson" | "json")
            || (suffix != "txt" && is_record());
        let given = source.columns.first();
        let named =
            source.languages.first().or(given.filter(|_| !is_json)).map(|name| language::normalized(name));
        Ok(Self {
            language: named.or_else(|| {
                given
                    .and_then(|name| language::known(name))
                    .or_else(|| language::of_file(&source.path))
                    .map(String::from)
            }),
            field: is_json.then(|| given.cloned().unwrap_or_else(|| "text".into())),
            lines: Lines::new(text),
        })
    }

    /// The language that the user or the file's name gives.
    pub fn language(&self) -> Option<&str> {
        self.language.as_deref()
    }

    fn next_document(&mut self) -> Result<Option<String>> {
        let Some(field) = &self.field else { return self.lines.next_text() };
        while let Some(line) = self.lines.next_text()? {
            if line.trim().is_empty() {
                continue;
            }
            let record = serde_json::from_str(&line)
                .map_err(|error| self.lines.error(format!("invalid JSON ({error}); repair the record")))?;
            let mut fields = Vec::new();
            flatten(String::new(), record, &mut fields);
            let Some(found) = fields.iter().position(|(name, value)| name == field && value.is_ok()) else {
                let present: Vec<&str> = fields.iter().take(20).map(|(name, _)| name.as_str()).collect();
                return Err(self.lines.error(format!(
                    "no text in {field}; choose with FILE:FIELD from: {}",
                    present.join(", ")
                )));
            };
            return Ok(fields.swap_remove(found).1.ok());
        }
        Ok(None)
    }
}

impl Iterator for Documents {
    type Item = Result<String>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_document().transpose()
    }
}
