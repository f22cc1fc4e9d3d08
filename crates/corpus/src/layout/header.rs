//! Finding a table's header, below any title.

use std::collections::VecDeque;

use super::names::{closeness, has_word, is_metadata_name};
use super::row;
use crate::View;
use crate::language::{self, LABELLED_NAMES, SIDE_NAMES, TEXT_NAMES};
use crate::record::Record;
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
    // A row with a decimal number is data, even if its words happen to be `de` and `en`.
    let has_decimal = row.iter().any(|cell| cell.contains('.') && cell.parse::<f32>().is_ok());
    row.iter().filter(|cell| is_label(cell, columns)).count() >= 2 && !has_decimal
}

/// Whether `row` is a header with a column of documents.
pub fn names_text(row: &[String], columns: &[String]) -> bool {
    let has_text = row.iter().any(|cell| is_asked(cell, columns) || super::columns::is_text_name(cell));
    has_text && row.iter().all(|cell| cell.len() <= 64 && !cell.ends_with(['.', '!', '?']))
}

fn filled(row: &[String]) -> usize {
    row.iter().filter(|cell| !cell.trim().is_empty()).count()
}

/// Whether a row is a comment that happens to contain the delimiter. Its later cells then start with a space.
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

/// Whether the first row has ISO 639-3 codes above rows of sentences. The codes alone could be ordinary words.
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
    // A title may itself have two cells, but is then followed by an empty row.
    let after_title = (first_full + 1..rows.len().min(TITLE_ROWS)).find(|&place| {
        let follows_gap = rows[place].0 > rows[place - 1].0 + 1 || filled(rows[place - 1].1) == 0;
        follows_gap && is_header(rows[place].1, &source.columns)
    });
    let names_labels = |row: &[String]| {
        LABELLED_NAMES[..2]
            .iter()
            .all(|names| row.iter().any(|cell| cell.len() < 20 && has_word(cell, names)))
    };
    let labelled_header =
        rows.iter().take(TITLE_ROWS).position(|(_, row)| view == View::Labelled && names_labels(row));
    let place = if let Some(place) = labelled_header {
        place
    } else if text_header.is_some() || is_header(first, &source.columns) || names_numbers(first, below) {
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
    // A header may have a second row, such as the languages' codes under their names.
    let has_second =
        view == View::Pairs && rows.get(place + 1).is_some_and(|(_, row)| is_header(row, &source.columns));
    let names_columns = |row: &[String]| match source.columns.is_empty() {
        true => row.iter().any(|cell| language::known(cell).is_some()),
        false => row.iter().any(|cell| is_asked(cell, &source.columns)),
    };
    let (last, is_second_used) =
        (place + usize::from(has_second), has_second && !names_columns(rows[place].1));
    let mut header: Vec<String> =
        rows[place + usize::from(is_second_used)].1.iter().map(|cell| cell.trim().to_owned()).collect();
    // R names all columns but the first, which numbers the rows. A row that merely ends in a separator has no more.
    let has_more = |row: &[String]| row.len() == header.len() + 1 && row[0].parse::<u64>().is_ok();
    let below = &rows[last + 1..];
    if below.first().is_some_and(|(_, row)| has_more(row))
        && below.iter().any(|(_, row)| has_more(row) && filled(&row[header.len()..]) > 0)
    {
        header.insert(0, String::new());
    }
    let last_taken = rows[last].0;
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

/// A table whose columns the caller knows in advance, so that nothing about it is guessed. Its first two columns
/// hold the texts.
pub struct KnownTable {
    /// The names that its header starts with.
    pub header: &'static [&'static str],
    /// Recognises one of its rows, since the header may have been cut off.
    pub is_row: fn(&[String]) -> bool,
    /// For each column of text, a further column that is read along with it.
    pub extra_columns: [usize; 2],
}

impl KnownTable {
    pub fn is_header(&self, row: &[String]) -> bool {
        let mut names = row.iter().zip(self.header);
        row.len() >= self.header.len() && names.all(|(cell, name)| cell.trim().eq_ignore_ascii_case(name))
    }
}
