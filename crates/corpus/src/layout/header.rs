//! Finding a table's header, below any title.

use std::collections::VecDeque;

use super::names::{closeness, has_word, is_metadata_name};
use super::row;
use crate::View;
use crate::formats::Record;
use crate::language::{self, SIDE_NAMES, TEXT_NAMES};
use crate::source::Source;

/// A header is looked for in this many rows.
pub const TITLE_ROWS: usize = 12;

fn is_asked(cell: &str, columns: &[String]) -> bool {
    columns.iter().any(|column| column.parse::<usize>().is_err() && closeness(column, cell).is_some())
}

fn is_label(cell: &str, columns: &[String]) -> bool {
    let is_role = has_word(cell, &TEXT_NAMES) || SIDE_NAMES.iter().any(|names| has_word(cell, names));
    let is_language =
        language::known(cell).is_some() || (cell.contains('_') && language::possible(cell).is_some());
    let is_name =
        !cell.contains(['!', '?', ',']) && (is_language || (is_role && language::words(cell).len() <= 2));
    cell.len() <= 64 && (is_name || is_asked(cell, columns))
}

pub fn is_header(row: &[String], columns: &[String]) -> bool {
    row.iter().filter(|cell| is_label(cell, columns)).count() >= 2 && !is_lexicon_row(row)
}

/// Whether `row` is a header with a column of documents.
pub fn names_text(row: &[String], columns: &[String]) -> bool {
    let has_text = row.iter().any(|cell| is_asked(cell, columns) || super::columns::is_text_name(cell));
    has_text && row.iter().all(|cell| cell.len() <= 64 && !cell.ends_with(['.', '!', '?']))
}

fn filled(row: &[String]) -> usize {
    row.iter().filter(|cell| !cell.trim().is_empty()).count()
}

/// A row of fields never goes on after a space, as a comment with a comma in it does.
fn is_comment(row: &[String]) -> bool {
    row[0].starts_with('#') && row[1..].iter().all(|cell| cell.is_empty() || cell.starts_with(' '))
}

/// Whether the first row has a word such as `id` above nothing but numbers.
fn names_numbers(first: &[String], below: &[(usize, &[String])]) -> bool {
    first.iter().enumerate().any(|(column, cell)| {
        let are_numbers = below
            .iter()
            .all(|(_, row)| row.get(column).is_some_and(|cell| cell.trim().parse::<f64>().is_ok()));
        is_metadata_name(cell) && cell.len() < 20 && !below.is_empty() && are_numbers
    })
}

/// Whether the first row has ISO 639-3 codes, which many words are too, above rows of sentences.
fn has_rare_codes(first: &[String], below: &[(usize, &[String])]) -> bool {
    let codes = first.iter().filter(|cell| {
        cell.starts_with(char::is_alphabetic)
            && (cell.to_lowercase() == **cell || cell.to_uppercase() == **cell)
            && language::possible(cell).is_some()
    });
    let sentences = below.iter().filter(|(_, row)| row.iter().any(|cell| cell.trim().contains(' ')));
    codes.count() >= 2 && sentences.count() * 2 > below.len()
}

pub fn take_header(
    head: &mut VecDeque<Record>,
    source: &Source,
    view: View,
    doubts: &mut Vec<String>,
) -> Option<Vec<String>> {
    let leading = head.iter().take_while(|record| {
        row(record).is_none_or(|row| is_comment(row) && !is_header(row, &source.columns))
    });
    let comments = leading
        .enumerate()
        .filter(|(_, record)| row(record).is_some())
        .last()
        .map_or(0, |(index, _)| index + 1);
    head.drain(..comments);
    if source.header == Some(false) {
        return None;
    }
    let rows: Vec<(usize, &[String])> =
        head.iter().enumerate().filter_map(|(index, record)| Some((index, row(record)?))).collect();
    let text_header = rows
        .iter()
        .take(TITLE_ROWS)
        .position(|(_, row)| view == View::Documents && names_text(row, &source.columns));
    let first_full = text_header.or(rows.iter().take(TITLE_ROWS).position(|(_, row)| filled(row) > 1))?;
    let (first, below) = (rows[first_full].1, &rows[first_full + 1..]);
    // A title may have two cells itself, but then an empty row parts it from the table.
    let after_title = (first_full + 1..rows.len().min(TITLE_ROWS)).find(|&place| {
        let follows_gap = rows[place].0 > rows[place - 1].0 + 1 || filled(rows[place - 1].1) == 0;
        follows_gap && is_header(rows[place].1, &source.columns)
    });
    let place = if text_header.is_some() || is_header(first, &source.columns) || names_numbers(first, below) {
        first_full
    } else if after_title.is_none() && source.header.is_none() && has_rare_codes(first, below) {
        if first.iter().all(|cell| language::known(cell).is_none()) {
            doubts.push(
                "the first row is taken for a header of language codes; if it is a pair, set `header` to no"
                    .into(),
            );
        }
        first_full
    } else {
        after_title.or(source.header.map(|_| first_full))?
    };
    let mut header: Vec<String> = rows[place].1.iter().map(|cell| cell.trim().to_owned()).collect();
    // R names all columns but the first, which numbers the rows.
    if rows
        .get(place + 1)
        .is_some_and(|(_, row)| row.len() == header.len() + 1 && row[0].parse::<u64>().is_ok())
    {
        header.insert(0, String::new());
    }
    let last_taken = rows[place].0;
    head.drain(..=last_taken);
    Some(header)
}

/// Whether the first row has single bare words where all the others have sentences.
pub fn starts_with_labels(head: &VecDeque<Record>, chosen: &[usize]) -> bool {
    let is_bare = |row: &[String]| {
        chosen
            .iter()
            .all(|&at| row.get(at).is_some_and(|cell| cell.chars().all(|c| c.is_alphanumeric() || c == '_')))
    };
    let mut rows = head.iter().filter_map(row).filter(|row| filled(row) > 1).peekable();
    rows.next().is_some_and(is_bare) && rows.peek().is_some() && !rows.any(is_bare)
}

/// Whether the row is as `kintok lexicon` prints it. Then it is an entry, even if its words are `de` and `en`.
pub fn is_lexicon_row(row: &[String]) -> bool {
    let is_share = |cell: &String| cell.parse().is_ok_and(|share: f32| (0.0..=1.0).contains(&share));
    matches!(row, [_, _, links, own, other, ..] if links.parse::<u64>().is_ok() && is_share(own) && is_share(other))
}

/// What `kintok lexicon` calls its first columns.
pub const LEXICON_COLUMNS: [&str; 5] =
    ["source", "target", "links", "target_given_source", "source_given_target"];

pub fn is_lexicon_header(row: &[String]) -> bool {
    let mut names = row.iter().zip(LEXICON_COLUMNS);
    row.len() >= LEXICON_COLUMNS.len() && names.all(|(cell, name)| cell.trim().eq_ignore_ascii_case(name))
}
