//! Detects a text file's format from its first bytes. The extension is used only if the content is ambiguous.

use encoding_rs::{Encoding, UTF_8};
use serde::de::IgnoredAny;

use super::po;
use crate::View;
use crate::source::Format;

/// The encoding that the format itself states: in an XML declaration, in a PO header, or by being JSON.
pub fn declared_encoding(head: &[u8]) -> Option<&'static Encoding> {
    let start = String::from_utf8_lossy(head.trim_ascii_start());
    if start.starts_with("{\"") || start.starts_with("[{\"") {
        return Some(UTF_8);
    }
    let label = match start.strip_prefix("<?xml") {
        Some(declaration) => declaration.split_once("?>")?.0.split_once("encoding")?.1,
        None if is_catalogue(&start) => start.split_once("\"Content-Type: text/plain; charset")?.1,
        None => return None,
    };
    let label = label.trim_start_matches([' ', '=', '"', '\'']).split(['"', '\'', '\\']).next()?;
    // A declaration that can be read as ASCII is not UTF-16, whatever it says.
    Encoding::for_label(label.as_bytes()).map(Encoding::output_encoding)
}

fn is_catalogue(start: &str) -> bool {
    start.lines().find(|line| !line.trim().is_empty() && !line.starts_with('#')).is_some_and(po::starts_entry)
}

fn json_format(start: &str, suffix: &str, view: View) -> Option<Format> {
    let first_line = start.lines().next().unwrap_or("");
    let mut marks = start.chars().filter(|mark| !mark.is_whitespace());
    let opening = [marks.next()?, marks.next()?];
    let is_whole = serde_json::from_str::<IgnoredAny>(first_line).is_ok();
    let can_go_on = serde_json::from_str::<IgnoredAny>(start).map_or_else(|error| error.is_eof(), |_| true);
    let is_table = matches!(suffix, "tsv" | "csv") || first_line.contains("|||");
    match (opening, view) {
        // Prose can start with a bracket too, as in `[[a link]]` or `[1]`.
        (['[', '[' | ']'], View::Documents) if !can_go_on => None,
        (['[', '{' | '[' | ']'], _) if !first_line.contains("]\t") => Some(Format::Json),
        (['[', '"'], View::Documents) if can_go_on => Some(Format::Json),
        // In a word list such a line is just one entry, which the table reader handles.
        (['[', _], View::Words | View::Documents) => None,
        (['{' | '[', _], _) if is_whole => Some(Format::Jsonl),
        (['{', '"'], _) if first_line.trim_end() == "{" => Some(Format::Json),
        (['{', '"'], _) if !is_table => Some(Format::Jsonl),
        _ => None,
    }
}

/// The format, unless it is a table or plain text.
pub fn structured_format(head: &str, suffix: &str, view: View) -> Option<Format> {
    let start = head.trim_start();
    if start.starts_with('<') && start.contains("<tmx") {
        return Some(Format::Tmx);
    }
    if start.starts_with('<') && (start.contains("<xliff") || start.contains(":xliff ")) {
        return Some(Format::Xliff);
    }
    let has_tab = start.lines().next().is_some_and(|line| line.contains('\t'));
    json_format(start, suffix, view).or(is_catalogue(start).then_some(Format::Po)).or(match suffix {
        "jsonl" | "ndjson" if !has_tab => Some(Format::Jsonl),
        "json" if !has_tab => Some(Format::Json),
        "tmx" => Some(Format::Tmx),
        "xlf" | "xliff" => Some(Format::Xliff),
        "po" | "pot" => Some(Format::Po),
        "parquet" => Some(Format::Parquet),
        _ => None,
    })
}
