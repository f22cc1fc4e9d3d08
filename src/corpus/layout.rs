//! Deciding, from a source's first records, which fields hold the sentences.

use std::collections::{BTreeMap, VecDeque};

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::formats::{Fields, Record, Value};
use super::language::{self, SIDE_NAMES, TEXT_NAMES};
use super::{Format, Source, limits};

/// A header is looked for in this many rows.
pub const TITLE_ROWS: usize = 12;

/// The last word of a column's name, if the column describes a pair and is no side of it.
const METADATA_NAMES: &str = "id ids idx index uid uuid guid key row line number nr url score date time lang \
    language domain split license licence attribution author note notes comment comments context category";

/// The most frequent number, with its count. The smaller wins a tie.
pub fn commonest(numbers: impl IntoIterator<Item = usize>) -> Option<(usize, usize)> {
    let mut counts = BTreeMap::new();
    numbers.into_iter().for_each(|number| *counts.entry(number).or_insert(0) += 1);
    counts.into_iter().rev().max_by_key(|&(_, count)| count)
}

/// How well a column's name answers to the one asked for: 0 is best.
fn closeness(wanted: &str, name: &str) -> Option<u8> {
    let (wanted, name) = (wanted.trim(), name.trim());
    let same = |a: &str, b: &str| a.to_lowercase().replace('_', "-") == b.to_lowercase().replace('_', "-");
    let is_bare = language::words(wanted).len() == 1 || language::words(name).len() == 1;
    if wanted == name {
        Some(0)
    } else if same(wanted, name) {
        Some(1)
    } else if name.rsplit_once('.').is_some_and(|(_, own)| same(wanted, own)) {
        Some(2)
    } else {
        (is_bare && language::known(wanted).is_some() && language::known(wanted) == language::known(name))
            .then_some(3)
    }
}

fn has_word(name: &str, list: &[&str]) -> bool {
    language::words(name).iter().any(|word| list.contains(&word.as_str()))
}

fn is_metadata_name(name: &str) -> bool {
    language::words(name).last().is_some_and(|word| METADATA_NAMES.split(' ').any(|own| own == word))
}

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

/// A field of the first records.
struct Column {
    name: String,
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

enum Access {
    /// By position, in rows of the given width.
    Listed { positions: Vec<usize>, width: usize },
    /// By name. Remembers how each name met answers to each column.
    Named(FxHashMap<String, Vec<Option<u8>>>),
}

pub struct Layout {
    pub columns: Vec<String>,
    pub languages: Vec<Option<String>>,
    /// What the user should check about the choice.
    pub doubts: Vec<String>,
    access: Access,
}

impl Layout {
    /// Takes any title and header off `head`.
    pub fn choose(head: &mut VecDeque<Record>, source: &Source, format: Format) -> Result<Self, String> {
        let is_table = head.iter().any(|record| matches!(record.fields, Fields::Listed(_)));
        let header = if is_table && format != Format::Bars || source.header == Some(true) {
            take_header(head, source)
        } else {
            None
        };
        let width = commonest(head.iter().filter_map(row).map(<[String]>::len).filter(|&width| width > 1))
            .map_or(2, |(width, _)| width);
        let width = if format == Format::Bars {
            source.columns.len().max(2)
        } else {
            header.as_ref().map_or(width, Vec::len)
        };
        let present =
            if is_table { listed_columns(head, header.as_deref(), width) } else { named_columns(head) };
        let is_numbered = present.iter().all(|column| column.name.parse::<usize>().is_ok());
        let only_sides = present.len() == 2
            && present.iter().all(|column| ["msgid", "msgstr", "source", "target"].contains(&&*column.name));
        let is_unlabelled = is_numbered || (only_sides && matches!(format, Format::Po | Format::Xliff));

        let mut doubts = Vec::new();
        let found =
            source.columns.iter().map(|wanted| find(wanted, &present, format)).collect::<Result<Vec<_>, _>>();
        let (chosen, mut columns) = match found {
            Ok(found) if !found.is_empty() => (found, source.columns.clone()),
            Err(message)
                if !is_unlabelled || source.columns.iter().any(|name| name.parse::<usize>().is_ok()) =>
            {
                return Err(message);
            }
            // With no names in the file, those given are the languages of its text columns.
            _ => {
                let chosen = guess(&present, source.columns.len().max(2), &mut doubts)?;
                let names = chosen.iter().map(|&index| present[index].name.clone()).collect();
                (chosen, names)
            }
        };
        if (1..chosen.len()).any(|index| chosen[..index].contains(&chosen[index])) {
            return Err(format!(
                "the columns {} name one field twice; choose from: {}",
                columns.join(", "),
                names(&present)
            ));
        }
        let named_here: Vec<String> = chosen.iter().map(|&index| present[index].name.clone()).collect();
        let is_given =
            !source.columns.is_empty() && source.columns.iter().all(|name| name.parse::<usize>().is_err());
        let mut languages = language::of_columns(if is_given { &source.columns } else { &named_here });
        if is_given && (format == Format::Moses || is_numbered) {
            languages = languages
                .into_iter()
                .zip(&source.columns)
                .map(|(language, name)| language.or(Some(name.clone())))
                .collect();
        }
        if is_table && header.is_none() && source.header.is_none() && starts_with_labels(head, &chosen) {
            doubts.push(
                "the first row is read as a pair but may be a header; settle it with --header yes or no"
                    .into(),
            );
        }
        if matches!(format, Format::Tmx | Format::Xliff) && source.columns.is_empty() {
            // One memory often spells a language several ways, so units are matched by the language alone.
            columns = columns
                .into_iter()
                .zip(&languages)
                .map(|(name, language)| language.clone().unwrap_or(name))
                .collect();
        }
        let access = if is_table {
            Access::Listed { positions: chosen, width }
        } else {
            Access::Named(FxHashMap::default())
        };
        Ok(Self { columns, languages, doubts, access })
    }

    /// The sentence of each column, empty where the record has none.
    pub fn listed(&self, mut fields: Vec<String>) -> Result<Vec<String>, String> {
        let Access::Listed { positions, width } = &self.access else {
            return Err("the record is a bare row; repair it".into());
        };
        let is_short = positions.iter().any(|&position| position >= fields.len());
        if is_short && fields.iter().all(|field| field.trim().is_empty()) {
            return Ok(vec![String::new(); positions.len()]);
        }
        if is_short || fields.iter().skip(*width).any(|field| !field.trim().is_empty()) {
            let count = fields.len();
            return Err(format!(
                "the row has {count} field(s) where {width} are expected; look for a missing or stray separator"
            ));
        }
        Ok(positions.iter().map(|&position| std::mem::take(&mut fields[position])).collect())
    }

    pub fn named(&mut self, mut fields: Vec<(String, Value)>) -> Result<Vec<String>, String> {
        let Access::Named(known) = &mut self.access else {
            return Err("the record is no row; repair it".into());
        };
        if known.len() > limits::FIELDS {
            known.clear();
        }
        let mut best: Vec<Option<(u8, usize)>> = vec![None; self.columns.len()];
        for (index, (name, _)) in fields.iter().enumerate() {
            if !known.contains_key(name) {
                known.insert(
                    name.clone(),
                    self.columns.iter().map(|column| closeness(column, name)).collect(),
                );
            }
            for (best, closeness) in best.iter_mut().zip(&known[name]) {
                *best = closeness.map(|closeness| (closeness, index)).into_iter().chain(*best).min();
            }
        }
        if best.iter().all(Option::is_none)
            && fields.len() > 1
            && !fields.iter().any(|(name, _)| language::known(name).is_some() && name != "id")
        {
            let present: Vec<&str> = fields.iter().take(20).map(|(name, _)| name.as_str()).collect();
            return Err(format!(
                "the record has none of {}, only {}; repair it",
                self.columns.join(", "),
                present.join(", ")
            ));
        }
        let take = |(column, best): (&String, Option<(u8, usize)>)| match best {
            Some((_, index)) => std::mem::replace(&mut fields[index].1, Ok(String::new()))
                .map_err(|kind| format!("{column} is {kind}, not text; put it in quotes")),
            None if fields.iter().any(|(name, _)| {
                name.strip_prefix(column.as_str()).is_some_and(|rest| rest.starts_with('.'))
            }) =>
            {
                Err(format!("{column} is a list or an object, not text; repair it"))
            }
            None => Ok(String::new()),
        };
        self.columns.iter().zip(best).map(take).collect()
    }
}

fn row(record: &Record) -> Option<&[String]> {
    if let Fields::Listed(row) = &record.fields { Some(row) } else { None }
}

fn filled(row: &[String]) -> usize {
    row.iter().filter(|cell| !cell.trim().is_empty()).count()
}

fn take_header(head: &mut VecDeque<Record>, source: &Source) -> Option<Vec<String>> {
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
fn starts_with_labels(head: &VecDeque<Record>, chosen: &[usize]) -> bool {
    let is_bare = |row: &[String]| {
        chosen
            .iter()
            .all(|&at| row.get(at).is_some_and(|cell| cell.chars().all(|c| c.is_alphanumeric() || c == '_')))
    };
    let mut rows = head.iter().filter_map(row).filter(|row| filled(row) > 1).peekable();
    rows.next().is_some_and(is_bare) && rows.peek().is_some() && !rows.any(is_bare)
}

fn listed_columns(head: &VecDeque<Record>, header: Option<&[String]>, width: usize) -> Vec<Column> {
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

fn named_columns(head: &VecDeque<Record>) -> Vec<Column> {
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

fn names<'a>(columns: impl IntoIterator<Item = &'a Column>) -> String {
    columns.into_iter().take(30).map(|column| column.name.as_str()).collect::<Vec<_>>().join(", ")
}

fn find(wanted: &str, present: &[Column], format: Format) -> Result<usize, String> {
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
            .ok_or_else(|| format!("has no column {wanted}; choose with --columns from: {}", names(present))),
        _ => Err(format!(
            "{wanted} could be any of {}; name one in full, or by number, with --columns",
            names(matches.iter().map(|&at| &present[at]))
        )),
    }
}

/// The columns named after languages, else those named as sides, else the first that hold text.
fn guess(present: &[Column], count: usize, doubts: &mut Vec<String>) -> Result<Vec<usize>, String> {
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
        format!("has fewer than {count} columns of text among {}; choose them with --columns", names(present))
    })?;
    if chosen.len() > count {
        let all = names(chosen.iter().map(|&index| &present[index]));
        doubts.push(format!(
            "the columns {all} hold text and the first {count} are read; choose others with --columns"
        ));
    }
    chosen.truncate(count);
    Ok(chosen)
}
