//! gettext catalogues.

use std::collections::VecDeque;

use encoding_rs::Encoding;
use kintok_base::error::Result;

use super::{Fields, Record, Records};
use crate::limits;
use crate::lines::Lines;

pub fn starts_entry(line: &str) -> bool {
    line.starts_with("msgid \"") || line.starts_with("msgctxt \"")
}

#[derive(Default)]
struct Entry {
    line: u64,
    is_fuzzy: bool,
    /// Each keyword, with its text.
    parts: Vec<(String, String)>,
    broken: Option<(u64, String)>,
}

impl Entry {
    fn get(&self, keyword: &str) -> Option<&str> {
        self.parts.iter().find(|(listed, _)| listed == keyword).map(|(_, text)| text.as_str())
    }

    fn has_translation(&self) -> bool {
        self.parts.last().is_some_and(|(keyword, _)| keyword.starts_with("msgstr"))
    }

    fn add(&mut self, line: &str, encoding: &'static Encoding) -> Result<(), String> {
        let (keyword, literal) = line.split_at(line.find('"').unwrap_or(line.len()));
        let text = unescape(literal, encoding).ok_or("expected a text in double quotes; repair the entry")?;
        let has_room = self.parts.len() < 64;
        match (keyword.trim(), self.parts.last_mut()) {
            ("", Some((_, earlier))) if earlier.len() <= limits::LINE_BYTES => earlier.push_str(&text),
            ("", Some(_)) => return Err(limits::line_too_long()),
            (keyword, _) if keyword.starts_with("msg") && has_room => {
                self.parts.push((keyword.to_owned(), text))
            }
            _ => return Err("expected msgid or msgstr; repair the entry".into()),
        }
        Ok(())
    }
}

/// The byte that an escape stands for, and the text after it. `rest` follows the backslash.
fn escaped_byte(rest: &str) -> Option<(u8, &str)> {
    let (digits, radix, most) = rest.strip_prefix('x').map_or((rest, 8, 3), |digits| (digits, 16, 2));
    let length = digits.chars().take(most).take_while(|digit| digit.is_digit(radix)).count();
    if length > 0 {
        return Some((u8::from_str_radix(&digits[..length], radix).ok()?, &digits[length..]));
    }
    let place = "ntrabfv\"\\'?".find(rest.chars().next()?)?;
    Some((b"\n\t\r\x07\x08\x0c\x0b\"\\'?"[place], &rest[1..]))
}

fn unescape(literal: &str, encoding: &'static Encoding) -> Option<String> {
    let (mut rest, mut text) = (literal.strip_prefix('"')?.strip_suffix('"')?, String::new());
    while let Some(at) = rest.find(['\\', '"']) {
        text.push_str(&rest[..at]);
        rest = &rest[at..];
        // Several escapes in a row may spell one character.
        let mut bytes = Vec::new();
        while bytes.is_empty() || rest.starts_with('\\') {
            let (byte, after) = escaped_byte(rest.strip_prefix('\\')?)?;
            bytes.push(byte);
            rest = after;
        }
        text.push_str(
            &encoding.output_encoding().decode_without_bom_handling_and_without_replacement(&bytes)?,
        );
    }
    Some(text + rest)
}

/// The `msgstr` keywords of the singular and of a general plural, from a `Plural-Forms` rule such as Arabic's
/// `n==0 ? 0 : n==1 ? 1 : n==2 ? 2 : ...`. The forms for zero and two are passed over.
fn plural_keywords(rule: &str) -> [String; 2] {
    let rule = rule.replace([' ', '(', ')'], "");
    let (mut singular, mut unfit) = (None, Vec::new());
    for branch in rule.split(':') {
        let Some((condition, form)) = branch.split_once('?') else { continue };
        let form = form.parse::<u32>().ok();
        if condition.ends_with("==1") || condition.contains("==1&") || condition.contains("==1|") {
            singular = singular.or(form);
        } else if condition.ends_with("==0") || condition.ends_with("==2") {
            unfit.push(form);
        }
    }
    let singular = singular.unwrap_or(0);
    let plural = (0..).find(|&form| form != singular && !unfit.contains(&Some(form))).unwrap_or(1);
    [singular, plural].map(|form| format!("msgstr[{form}]"))
}

pub struct Catalogue {
    lines: Lines,
    /// The names of the two sides: languages, once the header has given them.
    sides: [String; 2],
    /// The keywords of the translations of `msgid` and of `msgid_plural`.
    forms: [String; 2],
    entry: Entry,
    ready: VecDeque<Record>,
}

impl Catalogue {
    pub fn new(lines: Lines) -> Self {
        Self {
            lines,
            sides: ["msgid".into(), "msgstr".into()],
            forms: plural_keywords(""),
            entry: Entry::default(),
            ready: VecDeque::new(),
        }
    }

    fn end_entry(&mut self) {
        let entry = std::mem::take(&mut self.entry);
        let mut push = |line, fields| self.ready.push_back(Record { line, fields });
        let translation = entry.get("msgstr").or(entry.get(&self.forms[0]));
        match (entry.get("msgid"), translation, &entry.broken) {
            (.., Some((line, cause))) => push(*line, Fields::Broken(cause.clone())),
            (Some(""), Some(header), _) => {
                let value = |key| {
                    header
                        .lines()
                        .find_map(|line| line.strip_prefix(key))
                        .map(str::trim)
                        .filter(|value| !value.is_empty())
                };
                self.forms = plural_keywords(value("Plural-Forms:").unwrap_or(""));
                if let Some(target) = value("Language:") {
                    // By gettext's convention the messages are English.
                    let source =
                        value("X-Source-Language:").unwrap_or(if target == "en" { "msgid" } else { "en" });
                    self.sides = [source.into(), target.into()];
                }
            }
            (Some(_), Some(_), _) if entry.is_fuzzy => push(entry.line, Fields::Skipped("fuzzy")),
            (Some(message), Some(translation), _) => {
                let plural = entry.get("msgid_plural").zip(entry.get(&self.forms[1]));
                for texts in [(message, translation)].into_iter().chain(plural) {
                    let texts = [texts.0, texts.1].map(|text| Ok(text.to_owned()));
                    push(entry.line, Fields::Named(self.sides.clone().into_iter().zip(texts).collect()));
                }
            }
            _ if entry.parts.is_empty() => {}
            _ => push(entry.line, Fields::Broken("the entry lacks its msgid or msgstr; repair it".into())),
        }
    }
}

impl Records for Catalogue {
    fn next_record(&mut self) -> Result<Option<Record>> {
        while self.ready.is_empty() {
            let Some(line) = self.lines.next_line()? else {
                self.end_entry();
                break;
            };
            let text = line.as_deref().map_or("", str::trim);
            let repeats_message = text.starts_with("msgid ") && self.entry.get("msgid").is_some();
            let is_complete = self.entry.has_translation() || self.entry.broken.is_some();
            if repeats_message || (is_complete && (text.starts_with('#') || starts_entry(text))) {
                self.end_entry();
            }
            if self.entry.parts.is_empty() {
                self.entry.line = self.lines.number;
            }
            // The flags before an obsolete entry belong to it, and not to the next entry.
            self.entry.is_fuzzy = (self.entry.is_fuzzy || (text.starts_with("#,") && text.contains("fuzzy")))
                && !text.starts_with("#~");
            let added = match text {
                _ if text.starts_with('#') => Ok(()),
                "" => line.map(drop),
                _ => self.entry.add(text, self.lines.encoding),
            };
            if let Err(cause) = added {
                self.entry.broken.get_or_insert((self.lines.number, cause));
            }
        }
        Ok(self.ready.pop_front())
    }

    fn encoding(&self) -> Option<&'static encoding_rs::Encoding> {
        Some(self.lines.encoding)
    }
}
