//! A source's columns, and the choice of those that hold the text.

use std::collections::VecDeque;

use indexmap::IndexMap;

use super::names::{closeness, has_word, is_metadata_name};
use super::row;
use crate::language::{self, LABELLED_NAMES, SIDE_NAMES, TEXT_NAMES};
use crate::limits;
use crate::record::{Fields, Record};
use crate::source::Format;

/// One column, with the values that it has in the first records.
pub struct Column {
    pub name: String,
    values: Vec<String>,
}

/// Whether a value is metadata: an id, a score, a URL or a credit.
fn is_aside(value: &str) -> bool {
    let is_code = value.is_ascii() && !value.contains(' ') && value.contains(|c: char| c.is_ascii_digit());
    let is_credit = ["http://", "https://", "CC-BY", "CC BY"].iter().any(|start| value.starts_with(start));
    is_code || is_credit || !value.contains(char::is_alphabetic)
}

pub fn is_text_name(name: &str) -> bool {
    matches!(&language::words(name)[..], [only] if TEXT_NAMES.contains(&&**only) || ["content", "body", "document"].contains(&&**only))
}

impl Column {
    /// Whether the values are sentences or words, and not metadata or one repeated language code.
    fn holds_text(&self) -> bool {
        let is_constant = self.values.len() > 1 && self.values.iter().all(|value| *value == self.values[0]);
        let is_language_tag =
            is_constant && self.values[0].len() <= 8 && language::of_column(&self.values[0]).is_some();
        self.values.iter().filter(|value| is_aside(value.trim())).count() * 10 < self.values.len() * 9
            && !is_language_tag
    }

    /// Whether the column could be one side of a pair. `id` is also Indonesian, so there the values decide.
    fn is_side(&self) -> bool {
        let has_sentences =
            self.values.iter().filter(|value| value.trim().contains(' ')).count() * 2 > self.values.len();
        self.holds_text()
            && (!is_metadata_name(&self.name) || (language::known(&self.name).is_some() && has_sentences))
    }

    pub fn is_language(&self) -> bool {
        language::known(&self.name).is_some()
            && (self.is_side() || (self.values.is_empty() && !is_metadata_name(&self.name)))
    }

    fn variants<'a>(&'a self, present: &'a [Column]) -> impl Iterator<Item = &'a Column> {
        let code = language::possible(&self.name);
        present.iter().filter(move |other| code.is_some() && language::possible(&other.name) == code)
    }

    /// The key by which to look this column up in each record. `asked` is the name that the user gave it.
    pub fn key(&self, asked: &str, present: &[Column], records: usize, format: Format) -> String {
        if !matches!(format, Format::Tmx | Format::Xliff) {
            return if is_metadata_name(asked) { &self.name } else { asked }.to_owned();
        }
        // A translation memory often tags one language in several ways, and then any of them matches. Two
        // scripts, or two variants within one unit, must be kept apart.
        let are_side_by_side =
            self.variants(present).map(|variant| variant.values.len()).sum::<usize>() > records;
        if are_side_by_side || language::script(&self.name).is_some() { &self.name } else { asked }.to_owned()
    }

    /// A warning if the same language is there in another script, which is not read.
    pub fn other_script(&self, present: &[Column], chosen: &[usize]) -> Option<String> {
        let chosen_script = language::script(&self.name)?;
        let mut unread = self
            .variants(present)
            .filter(|other| chosen.iter().all(|&index| present[index].name != other.name));
        let other = unread
            .find(|other| language::script(&other.name).is_some_and(|script| script != chosen_script))?;
        Some(format!("{} is read and {} is not; name the one you want in full", self.name, other.name))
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
    // The records with the most fields set the order, so that a first record that lacks a side does not swap the
    // sides.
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

fn places(present: &[Column], test: impl Fn(&Column) -> bool) -> Vec<usize> {
    (0..present.len()).filter(|&index| test(&present[index])).collect()
}

pub fn find(wanted: &str, present: &[Column], format: Format) -> Result<usize, String> {
    // If two columns are called `id`, prefer the one with Indonesian text to the record's identifier.
    let ranks: Vec<_> = present
        .iter()
        .map(|column| {
            let is_metadata =
                is_metadata_name(&column.name) && !column.is_side() && !column.name.contains('.');
            closeness(wanted, &column.name).map(|closeness| (is_metadata, closeness))
        })
        .collect();
    let best = ranks.iter().flatten().min();
    let matches: Vec<usize> =
        (0..present.len()).filter(|&at| best.is_some() && ranks[at].as_ref() == best).collect();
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
                format!("has no column {wanted}; choose with `columns` from: {}", list_names(present))
            }),
        _ => Err(format!(
            "{wanted} could be any of {}; name one in full, or by number, with `columns`",
            list_names(matches.iter().map(|&at| &present[at]))
        )),
    }
}

/// The column of documents: `text`, else one named as text, else the only one that holds any.
pub fn guess_text(present: &[Column]) -> Result<usize, String> {
    let candidates = [
        places(present, |column| column.name == "text"),
        places(present, |column| is_text_name(&column.name)),
        places(present, |column| column.is_side() || present.len() == 1),
    ];
    match candidates.iter().find(|found| !found.is_empty()).map(Vec::as_slice) {
        Some(&[only]) => Ok(only),
        _ => {
            Err(format!("has no single column of text; choose with FILE:FIELD from: {}", list_names(present)))
        }
    }
}

/// The columns of a text, of its label and perhaps of its language. Two columns without such names are the first two.
pub fn guess_labelled(present: &[Column]) -> Result<Vec<usize>, String> {
    let named = |names: &[&str]| {
        names
            .iter()
            .find_map(|name| places(present, |column| has_word(&column.name, &[name])).first().copied())
    };
    match LABELLED_NAMES.map(named) {
        [Some(text), Some(label), language] => Ok([text, label].into_iter().chain(language).collect()),
        _ if present.len() == 2 => Ok(vec![0, 1]),
        _ => Err(format!(
            "has no columns named text and label; choose two with FILE:A,B from: {}",
            list_names(present)
        )),
    }
}

/// Picks the columns named after languages, or else those named as sides, or else the first that hold text.
pub fn guess(
    present: &[Column],
    count: usize,
    format: Format,
    doubts: &mut Vec<String>,
) -> Result<Vec<usize>, String> {
    let in_lists = places(present, |column| {
        let parents = Vec::from_iter(column.name.split('.').rev().skip(1));
        let is_item = column.name.rsplit('.').next().is_some_and(super::is_number);
        parents.iter().any(|part| super::is_number(part))
            || (is_item && parents.first().is_some_and(|list| language::known(list).is_some()))
    });
    if in_lists.len() * 2 > present.len() {
        return Err("keeps its pairs in a list inside one record; save that list alone, as a JSON array or JSON lines".into());
    }
    // In a translation memory every field is a language, whatever its values look like.
    let mut by_language =
        places(present, |column| column.is_language() || matches!(format, Format::Tmx | Format::Xliff));
    let mut codes = indexmap::IndexSet::new();
    let mut distinct = by_language.clone();
    distinct.retain(|&index| {
        codes.insert(language::possible(&present[index].name).unwrap_or(&present[index].name))
    });
    if distinct.len() >= count {
        by_language = distinct;
    }
    let mut by_role = SIDE_NAMES
        .map(|names| places(present, |column| column.is_side() && has_word(&column.name, names)))
        .concat();
    if by_role.len() != 2 || by_role[0] == by_role[1] {
        by_role.clear();
    }
    let are_all_needed =
        present.len() == count && !present.iter().any(|column| is_metadata_name(&column.name));
    let candidates =
        [by_language, by_role, places(present, Column::is_side), places(present, |_| are_all_needed)];
    let is_by_name = candidates[..2].iter().any(|found| found.len() >= count);
    let Some(mut chosen) = candidates.into_iter().find(|found| found.len() >= count) else {
        return Err(format!(
            "has fewer than {count} columns of text among {}; choose them with `columns`",
            list_names(present)
        ));
    };
    if chosen.len() > count {
        let all = list_names(chosen.iter().map(|&index| &present[index]));
        // Fields with names of other kinds may be anything, such as a title or a definition.
        if !is_by_name && chosen.iter().any(|&index| !super::is_number(&present[index].name)) {
            return Err(format!("the columns {all} all hold text; choose {count} of them with `columns`"));
        }
        doubts.push(format!(
            "the columns {all} hold text and the first {count} are read; choose others with `columns`"
        ));
    }
    chosen.truncate(count);
    Ok(chosen)
}
