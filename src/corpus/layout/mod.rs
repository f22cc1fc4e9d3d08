//! Deciding, from a source's first records, which fields hold the sentences.

mod columns;
mod header;
mod names;

use std::collections::{BTreeMap, VecDeque};

use rustc_hash::FxHashMap;

use super::formats::{Fields, Record, Value};
use super::{Format, Source, language, limits};
use columns::{find, guess, list_names, listed_columns, named_columns};
pub use header::{TITLE_ROWS, is_header};
use header::{starts_with_labels, take_header};
use names::closeness;

/// The most frequent number, with its count. The smaller wins a tie.
pub fn commonest(numbers: impl IntoIterator<Item = usize>) -> Option<(usize, usize)> {
    let mut counts = BTreeMap::new();
    numbers.into_iter().for_each(|number| *counts.entry(number).or_insert(0) += 1);
    counts.into_iter().rev().max_by_key(|&(_, count)| count)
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
                list_names(&present)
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
