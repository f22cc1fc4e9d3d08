//! Interprets the elements of TMX, XLIFF 1.2 and XLIFF 2.

use quick_xml::escape::{resolve_xml_entity, unescape};
use quick_xml::events::{BytesStart, Event};

use super::{Fields, Record, Value};
use crate::{language, limits};
use kintok_base::text::{has_text, is_unspaced};
use rustc_hash::FxHashSet;

/// Elements that hold markup codes, notes or suggestions, and no text of the sentence.
const ASIDES: &str = "bpt ept ph it ut note notes prop alt-trans matches header originalData";
const SEGMENTED_SOURCE: &str = "seg-source";
const UNITS: [&str; 3] = ["tu", "trans-unit", "segment"];

fn attribute(element: &BytesStart<'_>, names: &[&str]) -> Option<String> {
    let found = element
        .attributes()
        .with_checks(false)
        .flatten()
        .find(|found| names.contains(&found.key.local_name().into_inner()))?;
    unescape(&found.value).ok().map(String::from)
}

/// The reason to skip a unit, if this element's attributes mark its target as fuzzy or untranslated.
fn objection(element: &BytesStart<'_>) -> Option<&'static str> {
    let [state, qualifier, confirmed, percent] =
        ["state", "state-qualifier", "conf", "percent"].map(|name| attribute(element, &[name]));
    match (state.as_deref(), qualifier.as_deref(), confirmed.as_deref()) {
        (Some("new" | "needs-translation" | "initial"), ..) => Some("not translated"),
        (Some("translated" | "reviewed" | "signed-off" | "final"), ..) => None,
        (_, Some("fuzzy-match"), _) => Some("fuzzy"),
        // Trados keeps the state in an element of its own.
        (.., Some("Draft")) if percent.is_some_and(|percent| percent != "100") => Some("fuzzy"),
        _ => None,
    }
}

struct Unit {
    line: u64,
    fields: Vec<(String, Value)>,
    objection: Option<&'static str>,
    is_approved: bool,
    /// The parts that XLIFF 1.2 marks inside the fields, in order.
    segments: Vec<Segment>,
}

struct Segment {
    field: usize,
    id: String,
    /// The segment's offset in its field. It ends where the next one starts.
    start: usize,
}

impl Unit {
    /// The id and the text of each marked part of a field that has text.
    fn parts(&self, field: usize) -> Vec<(&str, &str)> {
        let text = self.fields[field].1.as_deref().unwrap_or_default();
        let segments = Vec::from_iter(self.segments.iter().filter(|segment| segment.field == field));
        let ends = segments.iter().skip(1).map(|next| next.start).chain([text.len()]);
        let parts =
            segments.iter().zip(ends).map(|(segment, end)| (segment.id.as_str(), &text[segment.start..end]));
        parts.filter(|(_, text)| has_text(text)).collect()
    }

    /// The fields. If only some segments are translated, the source holds only those.
    fn into_fields(mut self) -> Vec<(String, Value)> {
        if let Some(target) =
            self.fields.len().checked_sub(1).filter(|&target| target > 0 && !self.segments.is_empty())
        {
            let translated: FxHashSet<&str> = self.parts(target).into_iter().map(|(id, _)| id).collect();
            let (kept, lost): (Vec<_>, Vec<_>) =
                self.parts(target - 1).into_iter().partition(|(id, _)| translated.contains(id));
            if !lost.is_empty() && !kept.is_empty() {
                let source = String::from_iter(kept.into_iter().map(|(_, text)| text)).trim().to_owned();
                self.fields[0].1 = Ok(source);
                self.fields[target].1 = self.fields[target].1.clone().map(|text| text.trim().to_owned());
            }
        }
        self.fields.retain(|(name, _)| name != SEGMENTED_SOURCE);
        self.fields
    }
}

#[derive(Default)]
pub struct State {
    depth: usize,
    /// The root element's namespace prefix. An element with another prefix is a tool's extension.
    prefix: Option<String>,
    /// The depth at which the open ignored element began. The next two are those of the sentence and of
    /// `translate="no"`.
    aside: Option<usize>,
    sentence: Option<usize>,
    untranslatable: Option<usize>,
    /// Whether a standalone code, such as a line break, has occurred since the last text.
    has_gap: bool,
    /// XLIFF's languages, and that of the open TMX variant.
    source: Option<String>,
    target: Option<String>,
    variant: Option<String>,
    /// TMX's `srclang`, whose variant goes first.
    original: Option<String>,
    unit: Option<Unit>,
}

impl State {
    fn start(&mut self, element: &BytesStart<'_>, line: u64) -> Result<(), String> {
        self.depth += 1;
        if self.depth > limits::NESTING {
            return Err(format!("nesting is over the limit of {}", limits::NESTING));
        }
        let (name, prefix) = (
            element.local_name().into_inner(),
            element.name().prefix().map_or("", |prefix| prefix.into_inner()),
        );
        let is_foreign = self.prefix.get_or_insert_with(|| prefix.to_owned()) != prefix;
        if let Some(unit) = self.unit.as_mut()
            && ((self.aside.is_none() && name == "target") || (is_foreign && name == "seg"))
        {
            unit.objection = unit.objection.or(objection(element));
        }
        if self.aside.is_some() {
            return Ok(());
        }
        self.has_gap |= self.sentence.is_some() && matches!(name, "ph" | "x");
        let is_deleted =
            name == "mrk" && attribute(element, &["mtype"]).is_some_and(|kind| kind == "x-sdl-deleted");
        if is_deleted
            || ASIDES.split(' ').any(|aside| aside == name)
            || (is_foreign && self.sentence.is_none())
        {
            self.aside = Some(self.depth);
            self.original = self.original.take().or_else(|| attribute(element, &["srclang"]));
        } else if name == "cp" {
            let code = attribute(element, &["hex"]).and_then(|hex| u32::from_str_radix(&hex, 16).ok());
            self.push(&String::from_iter(code.and_then(char::from_u32)));
        } else if self.sentence.is_none() {
            self.start_structure(element, name, line)?;
        } else if name == "mrk"
            && attribute(element, &["mtype"]).is_some_and(|kind| kind == "seg")
            && let Some(unit) = &mut self.unit
            && let Some((_, Ok(sentence))) = unit.fields.last()
        {
            let id = attribute(element, &["mid"]).unwrap_or_default();
            unit.segments.push(Segment { field: unit.fields.len() - 1, id, start: sentence.len() });
        }
        Ok(())
    }

    fn start_structure(&mut self, element: &BytesStart<'_>, name: &str, line: u64) -> Result<(), String> {
        match attribute(element, &["translate"]).as_deref() {
            Some("no") => _ = self.untranslatable.get_or_insert(self.depth),
            Some("yes") if UNITS.contains(&name) || name == "unit" => self.untranslatable = None,
            _ => {}
        }
        match name {
            "xliff" | "file" => {
                self.source = attribute(element, &["source-language", "srcLang"]).or(self.source.take());
                self.target = attribute(element, &["target-language", "trgLang"]).or(self.target.take());
            }
            _ if UNITS.contains(&name) => {
                let objection = self.untranslatable.map(|_| "not translated").or(objection(element));
                let is_approved = attribute(element, &["approved"]).is_some_and(|answer| answer == "yes");
                self.unit =
                    Some(Unit { line, fields: Vec::new(), objection, is_approved, segments: Vec::new() });
            }
            "tuv" => self.variant = attribute(element, &["lang"]),
            "seg" | "source" | SEGMENTED_SOURCE | "target" => {
                let language = match name {
                    SEGMENTED_SOURCE => None,
                    "seg" => Some(self.variant.clone().ok_or("a <tuv> has no xml:lang")?),
                    "source" => self.source.clone().or_else(|| attribute(element, &["lang"])),
                    _ => self.target.clone().or_else(|| attribute(element, &["lang"])),
                };
                if let Some(unit) = &mut self.unit {
                    unit.fields.push((language.unwrap_or_else(|| name.to_owned()), Ok(String::new())));
                    self.sentence = Some(self.depth);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn end(&mut self, name: &str) -> Option<Record> {
        let is_unit = self.aside.is_none() && self.sentence.is_none() && UNITS.contains(&name);
        for open in [&mut self.aside, &mut self.sentence, &mut self.untranslatable] {
            open.take_if(|&mut start| start == self.depth);
        }
        self.depth = self.depth.saturating_sub(1);
        let unit @ Unit { line, objection, is_approved, .. } = self.unit.take_if(|_| is_unit)?;
        let mut fields = unit.into_fields();
        if let Some(original) = self.original.as_deref().and_then(language::possible) {
            fields.sort_by_cached_key(|(name, _)| language::possible(name) != Some(original));
        }
        Some(Record {
            line,
            fields: match objection {
                Some(reason) if !is_approved => Fields::Skipped(reason),
                _ => Fields::Named(fields),
            },
        })
    }

    fn push(&mut self, text: &str) {
        if let (None, Some(_), Some(unit)) = (self.aside, self.sentence, &mut self.unit)
            && let Some((_, Ok(sentence))) = unit.fields.last_mut()
        {
            // Replace the code with a space, or the words on its two sides would run together.
            let ends_word =
                sentence.ends_with(|last: char| last.is_alphanumeric() || ".,;:!?".contains(last));
            if std::mem::take(&mut self.has_gap)
                && ends_word
                && text.starts_with(|next: char| next.is_alphanumeric() && !is_unspaced(next))
            {
                sentence.push(' ');
            }
            sentence.push_str(text);
        }
    }

    pub fn handle(&mut self, event: &Event<'_>, line: u64) -> Result<Option<Record>, String> {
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
