//! The columns that a source has, and which of them the user means.

use std::collections::VecDeque;

use indexmap::IndexMap;

use super::names::{closeness, has_word, is_metadata_name};
use super::row;
use crate::corpus::formats::{Fields, Record};
use crate::corpus::language::{self, SIDE_NAMES};
use crate::corpus::{Format, limits};

/// A field of the first records.
pub struct Column {
    pub name: String,
    values: Vec<String>,
}

impl Column {
    /// Whether the values are sentences, and not ids, scores, language codes, links or credits.
    fn holds_text(&self) -> bool {
        let is_aside = |value: &&String| {
            let value = value.trim();
            let is_code =
                value.is_ascii() && !value.contains(' ') && value.contains(|c: char| c.is_ascii_digit());
            let is_credit =
                ["http://", "https://", "CC-BY", "CC BY"].iter().any(|start| value.starts_with(start));
            is_code || is_credit || !value.contains(char::is_alphabetic)
        };
        let is_tag = |value: &String| value.len() <= 7 && language::of_column(value).is_some();
        let is_language_tag = self.values.len() > 1
            && self.values.iter().all(|value| *value == self.values[0])
            && is_tag(&self.values[0]);
        self.values.iter().filter(is_aside).count() * 10 < self.values.len() * 9 && !is_language_tag
    }
}

pub fn listed_columns(head: &VecDeque<Record>, header: Option<&[String]>, width: usize) -> Vec<Column> {
    let column = |index: usize| Column {
        name: header
            .map(|names| names[index].clone())
            .filter(|name| !name.is_empty())
            .unwrap_or_else(|| (index + 1).to_string()),
        values: head
            .iter()
            .filter_map(|record| row(record)?.get(index))
            .filter(|value| !value.trim().is_empty())
            .map(|value| start_of(value))
            .collect(),
    };
    (0..width).map(column).collect()
}

pub fn named_columns(head: &VecDeque<Record>) -> Vec<Column> {
    let mut columns: IndexMap<&str, Vec<String>> = IndexMap::new();
    let mut records: Vec<_> = head
        .iter()
        .filter_map(|record| if let Fields::Named(fields) = &record.fields { Some(fields) } else { None })
        .collect();
    // The fullest records set the order, so that a first one that lacks a side does not swap them.
    records.sort_by_key(|fields| std::cmp::Reverse(fields.len()));
    for fields in records {
        for (name, value) in fields.iter().take(limits::FIELDS) {
            let value = value.as_deref().map_or_else(|_| "0".to_owned(), start_of);
            columns.entry(name).or_default().extend(Some(value).filter(|value| !value.trim().is_empty()));
        }
    }
    columns
        .into_iter()
        .take(limits::FIELDS)
        .map(|(name, values)| Column { name: name.to_owned(), values })
        .collect()
}

fn start_of(text: &str) -> String {
    text[..text.floor_char_boundary(200)].to_owned()
}

pub fn list_names<'a>(columns: impl IntoIterator<Item = &'a Column>) -> String {
    columns.into_iter().take(30).map(|column| column.name.as_str()).collect::<Vec<_>>().join(", ")
}

pub fn find(wanted: &str, present: &[Column], format: Format) -> Result<usize, String> {
    let closest = present.iter().filter_map(|column| closeness(wanted, &column.name)).min();
    let matches: Vec<usize> = (0..present.len())
        .filter(|&at| closest.is_some() && closeness(wanted, &present[at].name) == closest)
        .collect();
    let is_table = matches!(format, Format::Tsv | Format::Csv | Format::Xlsx);
    match matches.as_slice() {
        [only] => Ok(*only),
        [first, ..] if matches!(format, Format::Tmx | Format::Xliff) => Ok(*first),
        [] => wanted
            .parse::<usize>()
            .ok()
            .filter(|number| is_table && (1..=present.len()).contains(number))
            .map(|number| number - 1)
            .ok_or_else(|| {
                format!("has no column {wanted}; choose with --columns from: {}", list_names(present))
            }),
        _ => Err(format!(
            "{wanted} could be any of {}; name one in full, or by number, with --columns",
            list_names(matches.iter().map(|&at| &present[at]))
        )),
    }
}

/// The columns named after languages, else those named as sides, else the first that hold text.
pub fn guess(present: &[Column], count: usize, doubts: &mut Vec<String>) -> Result<Vec<usize>, String> {
    let is_in_list =
        |column: &Column| column.name.split('.').rev().skip(1).any(|part| part.parse::<usize>().is_ok());
    if present.iter().filter(|column| is_in_list(column)).count() * 2 > present.len() {
        return Err("keeps its pairs in a list inside one record; save that list alone, as a JSON array or JSON lines".into());
    }
    let those = |test: &dyn Fn(&Column) -> bool| {
        (0..present.len()).filter(|&index| test(&present[index])).collect::<Vec<_>>()
    };
    // `id` is also Indonesian, so there the values decide.
    let has_sentences = |column: &Column| {
        column.values.iter().filter(|value| value.trim().contains(' ')).count() * 2 > column.values.len()
    };
    let is_side = |column: &Column| {
        column.holds_text()
            && (!is_metadata_name(&column.name)
                || (language::known(&column.name).is_some() && has_sentences(column)))
    };
    let mut by_language = those(&|column| {
        language::known(&column.name).is_some()
            && (is_side(column) || (column.values.is_empty() && !is_metadata_name(&column.name)))
    });
    let code = |index: usize| language::known(&present[index].name);
    let mut distinct = by_language.clone();
    distinct.retain(|&index| by_language.iter().find(|&&other| code(other) == code(index)) == Some(&index));
    if distinct.len() >= count {
        by_language = distinct;
    }
    let by_role: Vec<usize> = SIDE_NAMES
        .iter()
        .flat_map(|names| those(&|column| is_side(column) && has_word(&column.name, names)))
        .collect();
    let by_role = if by_role.len() == 2 && by_role[0] != by_role[1] { by_role } else { Vec::new() };
    let is_all =
        |_: &Column| present.len() == count && !present.iter().any(|column| is_metadata_name(&column.name));
    let candidates = [by_language, by_role, those(&is_side), those(&is_all)]
        .into_iter()
        .find(|found| found.len() >= count);
    let mut chosen = candidates.ok_or_else(|| {
        format!(
            "has fewer than {count} columns of text among {}; choose them with --columns",
            list_names(present)
        )
    })?;
    if chosen.len() > count {
        let all = list_names(chosen.iter().map(|&index| &present[index]));
        doubts.push(format!(
            "the columns {all} hold text and the first {count} are read; choose others with --columns"
        ));
    }
    chosen.truncate(count);
    Ok(chosen)
}
