//! Finding a table's header, below any title.

use std::collections::VecDeque;

use super::names::{closeness, has_word, is_metadata_name};
use super::row;
use crate::corpus::Source;
use crate::corpus::formats::Record;
use crate::corpus::language::{self, SIDE_NAMES, TEXT_NAMES};

/// A header is looked for in this many rows.
pub const TITLE_ROWS: usize = 12;

pub fn is_header(row: &[String], columns: &[String]) -> bool {
    let is_label = |cell: &&String| {
        let words = language::words(cell);
        let is_role = has_word(cell, &TEXT_NAMES) || SIDE_NAMES.iter().any(|names| has_word(cell, names));
        let is_asked = columns
            .iter()
            .any(|column| column.parse::<usize>().is_err() && closeness(column, cell).is_some());
        is_asked
            || (!cell.contains(['!', '?', ','])
                && (language::known(cell).is_some() || (is_role && words.len() <= 2)))
    };
    row.iter().filter(|cell| cell.len() <= 64).filter(is_label).count() >= 2
}

fn filled(row: &[String]) -> usize {
    row.iter().filter(|cell| !cell.trim().is_empty()).count()
}

pub fn take_header(head: &mut VecDeque<Record>, source: &Source) -> Option<Vec<String>> {
    let rows: Vec<(usize, &[String])> =
        head.iter().enumerate().filter_map(|(index, record)| Some((index, row(record)?))).collect();
    let first_full = rows.iter().position(|(_, row)| filled(row) > 1).filter(|&place| place < TITLE_ROWS)?;
    // A title may have two cells itself, but then an empty row parts it from the table.
    let follows_gap = |place: usize| rows[place].0 > rows[place - 1].0 + 1 || filled(rows[place - 1].1) == 0;
    let later = || {
        (first_full + 1..rows.len().min(TITLE_ROWS))
            .find(|&place| follows_gap(place) && is_header(rows[place].1, &source.columns))
    };
    let (first, below) = (rows[first_full].1, &rows[first_full + 1..]);
    let names_numbers = |(column, cell): (usize, &String)| {
        let is_number = |(_, row): &(usize, &[String])| {
            row.get(column).is_some_and(|cell| cell.trim().parse::<f64>().is_ok())
        };
        is_metadata_name(cell) && cell.len() < 20 && !below.is_empty() && below.iter().all(is_number)
    };
    let place = match source.header {
        Some(false) => return None,
        _ if is_header(first, &source.columns) || first.iter().enumerate().any(names_numbers) => first_full,
        Some(true) => later().unwrap_or(first_full),
        None => later()?,
    };
    let (index, header) = (rows[place].0, rows[place].1.iter().map(|cell| cell.trim().to_owned()).collect());
    head.drain(..=index);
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
