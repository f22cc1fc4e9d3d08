//! Excel workbooks, read whole.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Seek};

use calamine::{DataRef, DataType, Reader, Xlsx};
use kintok_base::error::{Error, Result};

use super::{Fields, Opened, Record, Records};
use crate::limits;
use crate::source::{Format, Source};

/// The cells that hold something, by row and column.
type Cells = BTreeMap<u32, BTreeMap<u32, Result<String, String>>>;

struct Sheet {
    rows: std::collections::btree_map::IntoIter<u32, BTreeMap<u32, Result<String, String>>>,
    width: usize,
}

pub fn open(name: &str, file: File, source: &Source) -> Result<Opened> {
    let read = std::panic::catch_unwind(|| read_sheets(file, source.subset.as_deref()));
    let mut sheets = read.unwrap_or_else(|_| Err(anyhow::anyhow!("it is damaged"))).map_err(|error| {
        Error::in_file(name, format!("cannot be read as a workbook: {error}; check it, or save it as CSV"))
    })?;
    if sheets.len() > 1 {
        let names: Vec<&str> = sheets.iter().map(|(name, _)| name.as_str()).collect();
        return Err(Error::in_file(
            name,
            format!("has tables on the sheets {}; choose one with `subset`", names.join(", ")),
        ));
    }
    let cells = sheets.pop().map(|(_, cells)| cells).unwrap_or_default();
    let width =
        cells.values().filter_map(|row| row.keys().next_back()).max().map_or(0, |&last| last as usize + 1);
    Ok((Format::Xlsx, Box::new(Sheet { rows: cells.into_iter(), width: width.min(limits::FIELDS) })))
}

/// The chosen sheet, or all that hold a table.
fn read_sheets(mut file: File, chosen: Option<&str>) -> anyhow::Result<Vec<(String, Cells)>> {
    file.rewind()?;
    let mut workbook = Xlsx::new(BufReader::new(file))?;
    let mut names = workbook.sheet_names();
    if let Some(chosen) = chosen {
        anyhow::ensure!(
            names.iter().any(|name| name == chosen),
            "it has no sheet {chosen}, only {}",
            names.join(", ")
        );
        names = vec![chosen.to_owned()];
    }
    let mut sheets = Vec::new();
    for name in names {
        let mut reader = match workbook.worksheet_cells_reader(&name) {
            Err(calamine::XlsxError::NotAWorksheet(_)) => continue,
            reader => reader?,
        };
        let mut cells = Cells::new();
        while let Some(cell) = reader.next_cell()? {
            let (row, column) = cell.get_position();
            let text = match cell.get_value() {
                DataRef::Empty => continue,
                DataRef::Error(error) => Err(format!("a cell holds the error {error}; repair it")),
                DataRef::Bool(value) => Ok(value.to_string().to_uppercase()),
                DataRef::DateTime(value) => Ok(value.to_string()),
                value => Ok(value.as_string().unwrap_or_default()),
            };
            cells.entry(row).or_default().insert(column, text);
        }
        sheets.push((name, cells));
    }
    // Beside a table, a sheet of one column holds notes.
    let widest = sheets.iter().flat_map(|(_, cells)| cells.values().map(BTreeMap::len)).max().unwrap_or(0);
    sheets.retain(|(_, cells)| cells.values().any(|row| row.len() >= widest.min(2)));
    Ok(sheets)
}

impl Records for Sheet {
    fn next_record(&mut self) -> Result<Option<Record>> {
        Ok(self.rows.next().map(|(row, mut cells)| {
            let texts =
                (0..self.width as u32).map(|column| cells.remove(&column).unwrap_or(Ok(String::new())));
            Record {
                line: u64::from(row) + 1,
                fields: texts.collect::<Result<_, _>>().map_or_else(Fields::Broken, Fields::Listed),
            }
        }))
    }
}
