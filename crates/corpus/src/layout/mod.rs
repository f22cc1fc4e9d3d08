//! Decides, from a source's first records, which fields hold the texts, and then takes those from each record.
//!
//! [`Layout::choose`] makes its decisions in this order:
//!
//! 1. **The shape.** Records are rows of a table, objects with named fields, or plain lines. Plain lines have no
//!    columns, and nothing more is decided about them.
//! 2. **A known table.** If the caller expects a [`KnownTable`] and the file is one, it has no other header.
//! 3. **The header** of any other table (`header.rs`). Leading comments and a title are dropped. The first full row
//!    is a header if the user says so, if two of its cells name languages or sides, if it has a name such as `id`
//!    above numbers, or if it has language codes above sentences.
//! 4. **The width** of a table: the header's, or else the commonest among the rows.
//! 5. **The columns** (`columns.rs`). The names that the user gave are looked up (`names.rs`). If the file lacks
//!    them and names no languages itself, they are taken as languages and the columns are guessed. The guess
//!    prefers columns named after languages, then those named as sides, and then the first that hold text.
//! 6. **The languages**: the user's `languages`, or else the user's column names, or else the file's.
//!
//! `pick.rs` then applies the result to every record.

mod columns;
mod header;
mod names;
mod pick;

use std::collections::{BTreeMap, VecDeque};

use crate::record::{Fields, Record};
use crate::source::{Format, Source};
use crate::{View, language};
use columns::{Column, find, guess, guess_labelled, guess_text, list_names, listed_columns, named_columns};
use header::{starts_with_labels, take_header};
use pick::Access;

pub use header::{KnownTable, TITLE_ROWS, is_header, names_text};

/// The most frequent number, with its count. The smaller wins a tie.
pub fn commonest(numbers: impl IntoIterator<Item = usize>) -> Option<(usize, usize)> {
    let mut counts = BTreeMap::new();
    for number in numbers {
        *counts.entry(number).or_insert(0) += 1;
    }
    counts.into_iter().rev().max_by_key(|&(_, count)| count)
}

#[derive(Default)]
pub struct Layout {
    /// None for plain text or an empty file.
    pub columns: Vec<String>,
    pub languages: Vec<Option<String>>,
    /// What the user should check about the choice.
    pub doubts: Vec<String>,
    access: Access,
    known_table: Option<&'static KnownTable>,
}

fn row(record: &Record) -> Option<&[String]> {
    if let Fields::Listed(row) = &record.fields { Some(row) } else { None }
}

fn is_number(name: &str) -> bool {
    name.parse::<usize>().is_ok()
}

impl Layout {
    /// Takes any title and header off `head`.
    pub fn choose(
        head: &mut VecDeque<Record>,
        source: &Source,
        format: Format,
        view: View,
    ) -> Result<Self, String> {
        let mut layout = Self { known_table: view.known_table(), ..Self::default() };
        if head.iter().any(|record| row(record).is_some()) {
            layout.choose_in_table(head, source, format, view)?;
        } else if head.iter().any(|record| matches!(record.fields, Fields::Named(_))) {
            let present = named_columns(head);
            let chosen = layout.choose_among(&present, source, format, view)?;
            let keys = chosen
                .iter()
                .zip(&layout.columns)
                .map(|(&index, name)| present[index].key(name, &present, head.len(), format));
            layout.access = Access::by_name(keys.collect(), view);
        } else {
            layout.languages =
                Vec::from_iter(source.columns.first().map(|name| Some(language::normalized(name))));
        }
        if !source.languages.is_empty() {
            if view != View::Documents && source.languages.len() != layout.columns.len() {
                return Err(format!(
                    "give one language for each of the columns {}",
                    layout.columns.join(", ")
                ));
            }
            layout.languages = source.languages.iter().map(|name| Some(language::normalized(name))).collect();
        }
        Ok(layout)
    }

    /// Whether the columns go by names of the file's own.
    pub fn is_named(&self) -> bool {
        !self.columns.iter().any(|name| is_number(name))
    }

    fn choose_in_table(
        &mut self,
        head: &mut VecDeque<Record>,
        source: &Source,
        format: Format,
        view: View,
    ) -> Result<(), String> {
        let known = self.known_table;
        let is_known_header =
            |record: &Record| known.zip(row(record)).is_some_and(|(table, row)| table.is_header(row));
        let header_place = head.iter().take(TITLE_ROWS).position(is_known_header);
        head.drain(..header_place.map_or(0, |place| place + 1));
        let is_known = header_place.is_some()
            || known.zip(head.iter().find_map(row)).is_some_and(|(table, row)| (table.is_row)(row));
        let may_have_header =
            (format != Format::Bars && !is_known) || (source.header == Some(true) && header_place.is_none());
        let header = may_have_header.then(|| take_header(head, source, view, &mut self.doubts)).flatten();
        let widths = head
            .iter()
            .filter_map(row)
            .map(<[String]>::len)
            .filter(|&width| width > 1 || view == View::Documents);
        let width = match (format, &header) {
            (Format::Bars, _) => source.columns.len().max(2),
            (_, Some(header)) => header.len(),
            _ if is_known => 2,
            (_, None) => commonest(widths).map_or(2, |(width, _)| width),
        };
        let chosen =
            self.choose_among(&listed_columns(head, header.as_deref(), width), source, format, view)?;
        if header.is_none()
            && source.header.is_none()
            && view == View::Pairs
            && starts_with_labels(head, &chosen)
        {
            self.doubts.push(
                "the first row is read as a pair but may be a header; settle it by setting `header` to yes or no"
                    .into(),
            );
        }
        // A file without a header may still contain a row with the user's column names, as when files were
        // concatenated.
        let names =
            if header.is_some() || source.columns.is_empty() { &self.columns } else { &source.columns };
        let watched = (source.header != Some(false) && !names.iter().any(|name| is_number(name)))
            .then(|| names.clone());
        // A word list may have notes after some of its entries.
        self.access = Access::ByPosition {
            positions: chosen,
            width: (view != View::Words).then_some(width),
            header: watched,
        };
        Ok(())
    }

    /// Sets the columns and their languages, and returns their places in `present`.
    fn choose_among(
        &mut self,
        present: &[Column],
        source: &Source,
        format: Format,
        view: View,
    ) -> Result<Vec<usize>, String> {
        let wanted = if view == View::Documents {
            &source.columns[..source.columns.len().min(1)]
        } else {
            &source.columns
        };
        let is_unlabelled = present.iter().all(|column| is_number(&column.name));
        let has_only_sides =
            present.iter().all(|column| ["msgid", "msgstr", "source", "target"].contains(&&*column.name));
        // If the file has no such columns, the user's names are taken as its languages, unless it names languages
        // itself.
        let can_be_languages = !wanted.iter().any(|name| is_number(name))
            && match view {
                View::Pairs => {
                    is_unlabelled || (has_only_sides && matches!(format, Format::Po | Format::Xliff))
                }
                View::Labelled => false,
                View::Documents | View::Words => {
                    is_unlabelled
                        || (wanted.iter().all(|name| language::possible(name).is_some())
                            && !present.iter().any(Column::is_language))
                }
            };
        let found: Result<Vec<usize>, String> =
            wanted.iter().map(|name| find(name, present, format)).collect();
        let is_found = found.is_ok() && !wanted.is_empty();
        let chosen = match found {
            Ok(found) if is_found => found,
            Err(message) if !can_be_languages => return Err(message),
            _ if view == View::Documents => vec![guess_text(present)?],
            _ if view == View::Labelled => guess_labelled(present)?,
            _ => guess(present, wanted.len().max(2), format, &mut self.doubts)?,
        };
        let own_names: Vec<String> = chosen.iter().map(|&index| present[index].name.clone()).collect();
        self.columns = if is_found { wanted.to_vec() } else { own_names.clone() };
        if (1..chosen.len()).any(|index| chosen[..index].contains(&chosen[index])) {
            return Err(format!(
                "the columns {} name one field twice; choose from: {}",
                self.columns.join(", "),
                list_names(present)
            ));
        }

        let are_names_given = !wanted.is_empty() && !wanted.iter().any(|name| is_number(name));
        self.languages = language::of_columns(if are_names_given { wanted } else { &own_names });
        if are_names_given && (format == Format::Moses || is_unlabelled) {
            for (language, name) in self.languages.iter_mut().zip(wanted) {
                language.get_or_insert_with(|| name.clone());
            }
        }
        if matches!(format, Format::Tmx | Format::Xliff) {
            for (position, &index) in chosen.iter().enumerate() {
                if wanted.is_empty()
                    && let Some(language) = self.languages[position].as_ref()
                {
                    self.columns[position].clone_from(language);
                }
                self.doubts.extend(present[index].other_script(present, &chosen));
            }
        }
        Ok(chosen)
    }
}
