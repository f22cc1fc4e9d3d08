//! Parquet files, row by row.

use std::panic::{AssertUnwindSafe, catch_unwind};

use kintok_base::error::{Error, Result};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::reader::RowIter;
use parquet::record::{Field, Row};

use super::json::flatten;
use super::{Fields, Opened, Record, Records, Value};
use crate::input::{Input, check_expansion};
use crate::limits;
use crate::lines::invalid_text;
use crate::source::Format;

struct Rows {
    name: String,
    rows: RowIter<'static>,
    number: u64,
}

/// The Parquet crate panics on some damaged files.
fn guarded<T>(name: &str, read: impl FnOnce() -> anyhow::Result<T>) -> Result<T> {
    let result =
        catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| Err(anyhow::anyhow!("it is damaged")));
    result.map_err(|error| {
        Error::in_file(name, format!("cannot be read as Parquet ({error}); check whether it is cut short"))
    })
}

pub fn open(input: Input) -> Result<Opened> {
    let name = input.name.clone();
    let file = input.into_file()?;
    let rows = guarded(&name, || {
        let reader = SerializedFileReader::new(file)?;
        for group in reader.metadata().row_groups() {
            let size = group.total_byte_size().unsigned_abs();
            anyhow::ensure!(
                size <= limits::UNSTREAMED_BYTES,
                "a row group is over the limit of {} GiB",
                limits::UNSTREAMED_BYTES >> 30
            );
            check_expansion(group.compressed_size().unsigned_abs(), size)?;
        }
        Ok(RowIter::from_file_into(Box::new(reader)))
    })?;
    Ok((Format::Parquet, Box::new(Rows { name, rows, number: 0 })))
}

fn fields(row: Row) -> Fields {
    let mut fields: Vec<(String, Value)> = Vec::new();
    for (name, field) in row.into_columns() {
        match field {
            Field::Str(text) => fields.push((name, Ok(text))),
            // Older writers store strings as binary, without the UTF-8 annotation.
            Field::Bytes(bytes) => {
                fields.push((name, bytes.as_utf8().map(str::to_owned).map_err(|_| "binary data")))
            }
            other => flatten(name, other.to_json_value(), &mut fields),
        }
    }
    if fields.is_empty() { Fields::Broken(invalid_text(encoding_rs::UTF_8)) } else { Fields::Named(fields) }
}

impl Records for Rows {
    fn next_record(&mut self) -> Result<Option<Record>> {
        self.number += 1;
        let fields = guarded(&self.name, || Ok(self.rows.next().transpose()?.map(fields)))?;
        Ok(fields.map(|fields| Record { line: self.number, fields }))
    }
}
