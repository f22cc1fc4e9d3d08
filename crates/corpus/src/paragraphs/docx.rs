//! Word's `.docx`: a zip file whose `word/document.xml` has a `w:p` element for each paragraph.

use kintok_base::error::{Error, Result};

use super::Paragraph;
use crate::input::Input;

#[cfg(not(feature = "compression"))]
pub(super) fn paragraphs(input: Input) -> Result<Vec<Paragraph>> {
    Err(Error::needs_feature(format!("reading {}", input.name), "compression"))
}

#[cfg(feature = "compression")]
pub(super) fn paragraphs(input: Input) -> Result<Vec<Paragraph>> {
    use quick_xml::events::Event;

    /// Word's markup is up to this many times as long as its text.
    const MARKUP_FACTOR: u64 = 8;

    let name = input.name.clone();
    let damaged = |cause: &dyn std::fmt::Display| {
        Error::in_file(
            &name,
            format!("is not a readable .docx file ({cause}); save it as .docx or as plain text"),
        )
    };
    let mut archive = zip::ZipArchive::new(input.into_file()?).map_err(|error| damaged(&error))?;
    let body = archive.by_name("word/document.xml").map_err(|error| damaged(&error))?;
    let size = body.size();
    if size > MARKUP_FACTOR * crate::limits::DOCUMENT_BYTES {
        return Err(super::too_long(&name));
    }
    let mut reader = quick_xml::Reader::from_reader(std::io::BufReader::new(std::io::Read::take(body, size)));
    let (mut paragraphs, mut open, mut buffer, mut number, mut is_text) =
        (Vec::new(), String::new(), Vec::new(), 1, false);
    loop {
        buffer.clear();
        match reader.read_event_into(&mut buffer).map_err(|error| damaged(&error))? {
            // A text box is stored a second time for older readers, and moved text also at its old place.
            Event::Start(element) if matches!(element.local_name().into_inner(), "Fallback" | "moveFrom") => {
                reader.read_to_end_into(element.name(), &mut Vec::new()).map_err(|error| damaged(&error))?;
            }
            Event::Start(element) => is_text = element.local_name().into_inner() == "t",
            Event::End(element) => {
                is_text = false;
                if element.local_name().into_inner() == "p" {
                    paragraphs
                        .extend(std::mem::take(&mut open).lines().map(|line| Paragraph::new(line, number)));
                    number += 1;
                }
            }
            Event::Empty(element) => match element.local_name().into_inner() {
                "br" | "cr" => open.push('\n'),
                "tab" => open.push(' '),
                "noBreakHyphen" => open.push('-'),
                _ => {}
            },
            Event::Text(text) if is_text => open.push_str(&text.xml10_content()),
            Event::GeneralRef(reference) if is_text => {
                open.extend(reference.resolve_char_ref().ok().flatten());
                open.extend(quick_xml::escape::resolve_xml_entity(&reference));
            }
            Event::Eof => return Ok(paragraphs),
            _ => {}
        }
    }
}
