//! Taking the chosen columns from each record.

use rustc_hash::FxHashMap;

use super::Layout;
use super::names::{Closeness, closeness};
use crate::record::Row;
use crate::record::Value;
use crate::{View, language, limits};

/// A row with a longer cell cannot be a header, which spares most rows that test.
const LONGEST_LABEL: usize = 24;

#[derive(Default)]
pub enum Access {
    #[default]
    Nothing,
    ByPosition {
        positions: Vec<usize>,
        /// How many fields a row may have, if that is fixed.
        width: Option<usize>,
        /// The header's names, so that a repeated header in concatenated files is recognised.
        header: Option<Vec<String>>,
    },
    ByName {
        keys: Vec<String>,
        /// A cache of how closely each field name seen so far matches each key.
        met: FxHashMap<String, Vec<Option<Closeness>>>,
        /// A pair may lack a side, but a record without its document is broken.
        needs_all: bool,
    },
}

impl Access {
    pub fn by_name(keys: Vec<String>, view: View) -> Self {
        Self::ByName { keys, met: FxHashMap::default(), needs_all: view == View::Documents }
    }
}

/// If `row` is a header, the position of each of `names` in it. Two language codes among sentences are surely a
/// header, but in a word list they may be words.
fn as_header(row: &[String], names: &[String], is_header_sure: bool) -> Result<Option<Vec<usize>>, String> {
    if row.iter().any(|cell| cell.len() > LONGEST_LABEL)
        || !row.iter().any(|cell| names.iter().any(|name| name.eq_ignore_ascii_case(cell)))
    {
        return Ok(None);
    }
    let places: Option<Vec<usize>> =
        names.iter().map(|name| row.iter().position(|cell| closeness(name, cell).is_some())).collect();
    let codes = row.iter().filter(|cell| cell.len() == 2 && language::known(cell).is_some());
    if places.is_none() && row.len() == 2 && row[0] != row[1] && codes.count() == 2 && is_header_sure {
        return Err(format!(
            "a header for {} follows one for {}; give the files apart",
            row.join(", "),
            names.join(", ")
        ));
    }
    Ok(places.filter(|places| places.len() < 2 || places[0] != places[1]))
}

impl Layout {
    pub fn listed(&mut self, mut fields: Vec<String>) -> Result<Row, String> {
        let Access::ByPosition { positions, width, header } = &mut self.access else {
            return Err("the record is a bare row; repair it".into());
        };
        if let Some(table) = self.known_table {
            if table.is_header(&fields) {
                return Ok(Row::Skipped("repeated header"));
            }
            if positions.iter().all(|&position| position < 2) && (table.is_row)(&fields) {
                let extra = positions.iter().map(|&position| table.extra_columns[position]);
                let wanted = positions.iter().copied().chain(extra);
                return Ok(Row::Texts(wanted.map(|at| std::mem::take(&mut fields[at])).collect()));
            }
        }
        if fields.len() > 1
            && let Some(names) = header.as_ref()
            && let Some(places) = as_header(&fields, names, width.is_some())?
        {
            (*positions, *width) = (places, width.map(|_| fields.len()));
            return Ok(Row::Skipped("repeated header"));
        }
        let is_short = positions.iter().any(|&position| position >= fields.len());
        // A spreadsheet saves an empty row as bare separators. It is no document, but keeps its place among pairs.
        let is_blank = fields.iter().all(|field| field.trim().is_empty());
        if is_blank && positions.len() == 1 {
            return Ok(Row::Skipped("blank line"));
        }
        if is_short && is_blank {
            return Ok(Row::Texts(vec![String::new(); positions.len()]));
        }
        if is_short || fields.iter().skip(width.unwrap_or(usize::MAX)).any(|field| !field.trim().is_empty()) {
            let (count, width) = (fields.len(), width.unwrap_or(positions.len()));
            return Err(format!(
                "the row has {count} field(s) where {width} are expected; look for a missing or stray separator"
            ));
        }
        Ok(Row::Texts(positions.iter().map(|&position| std::mem::take(&mut fields[position])).collect()))
    }

    pub fn named(&mut self, mut fields: Vec<(String, Value)>) -> Result<Vec<String>, String> {
        let Access::ByName { keys, met, needs_all } = &mut self.access else {
            return Err("the record is no row; repair it".into());
        };
        let mut best: Vec<Option<(Closeness, usize)>> = vec![None; keys.len()];
        for (index, (name, _)) in fields.iter().enumerate() {
            if !met.contains_key(name) {
                if met.len() > limits::FIELDS {
                    met.clear();
                }
                met.insert(name.clone(), keys.iter().map(|key| closeness(key, name)).collect());
            }
            for (best, closeness) in best.iter_mut().zip(&met[name]) {
                *best = closeness.map(|closeness| (closeness, index)).into_iter().chain(*best).min();
            }
        }
        // A translation memory may hold many languages, so a record with none of the requested ones is not an
        // error.
        if best.iter().all(Option::is_none)
            && (*needs_all
                || fields.len() > 1
                    && !fields.iter().any(|(name, _)| language::possible(name).is_some() && name != "id"))
        {
            let present: Vec<&str> = fields.iter().take(20).map(|(name, _)| name.as_str()).collect();
            return Err(format!(
                "the record has none of {}, only {}; repair it",
                self.columns.join(", "),
                present.join(", ")
            ));
        }
        let mut texts = Vec::with_capacity(keys.len());
        for (key, best) in keys.iter().zip(best) {
            texts.push(match best {
                Some((_, index)) => std::mem::replace(&mut fields[index].1, Ok(String::new()))
                    .map_err(|kind| format!("{key} is {kind}, not text; put it in quotes"))?,
                None if fields.iter().any(|(name, _)| {
                    name.strip_prefix(key.as_str()).is_some_and(|rest| rest.starts_with('.'))
                }) =>
                {
                    return Err(format!("{key} is a list or an object, not text; repair it"));
                }
                None => String::new(),
            });
        }
        Ok(texts)
    }
}
