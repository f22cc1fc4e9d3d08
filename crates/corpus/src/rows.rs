//! The reader behind pairs, documents and word lists. It yields the chosen fields of each record, file by file,
//! and keeps a report.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;

use kintok_base::error::{Error, Result};
use kintok_base::progress::Progress;
use serde::Serialize;

use crate::View;
use crate::formats::{self, Records};
use crate::layout::Layout;
use crate::record::{Fields, Record, Row};
use crate::source::{Format, ReadOptions, Source};

/// The layout is chosen from at most this many records and bytes.
const HEAD_RECORDS: usize = 1000;
const HEAD_BYTES: usize = 2 << 20;

/// What was read from one source.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The source's path.
    pub source: String,
    /// Its format.
    pub format: Format,
    /// Its encoding, if that is not UTF-8.
    pub encoding: Option<&'static str>,
    /// The columns read.
    pub columns: Vec<String>,
    /// The language of each column, where it is named.
    pub languages: Vec<Option<String>>,
    /// The rows that held a pair, or the documents.
    pub rows: u64,
    /// The pairs read.
    pub pairs: u64,
    /// The pairs or documents skipped, by reason.
    pub skipped: BTreeMap<&'static str, u64>,
    /// The first few lines on which a side was empty.
    pub empty_lines: Vec<u64>,
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let encoding = self.encoding.map(|name| format!(" in {name}")).unwrap_or_default();
        write!(formatter, "{}: {}{encoding}, ", self.source, self.format)?;
        match self.columns.as_slice() {
            [] => write!(formatter, "{} documents read", self.rows)?,
            [column] => write!(formatter, "column {column}: {} documents read", self.rows)?,
            columns => write!(formatter, "columns {}: {} pairs read", columns.join(", "), self.pairs)?,
        }
        for (reason, count) in &self.skipped {
            write!(formatter, ", {count} skipped ({reason})")?;
        }
        if !self.empty_lines.is_empty() {
            let lines = Vec::from_iter(self.empty_lines.iter().map(u64::to_string)).join(", ");
            write!(formatter, "; the first empty sides are on line {lines}")?;
        }
        Ok(())
    }
}

/// One file, whose first records have been looked at.
struct Shard {
    name: String,
    format: Format,
    head: VecDeque<Record>,
    records: Box<dyn Records>,
    layout: Layout,
}

impl Shard {
    fn open(source: &Source, view: View, progress: &Progress) -> Result<Self> {
        let name = if source.path == "-" { "standard input" } else { &source.path }.to_owned();
        let (format, records) = formats::open(source, view, progress)?;
        let mut records = formats::Unrolled::around(records, source, view);
        let mut head = read_head(records.as_mut(), format)?;
        formats::turn_columns_into_rows(&mut head, source, view);
        if head.iter().all(|record| record.fields.bytes().is_none()) && format != Format::Text {
            for Record { line, fields } in &head {
                if let Fields::Broken(cause) = fields {
                    return Err(Error::at_line(name, *line, cause));
                }
            }
        }
        let layout = Layout::choose(&mut head, source, format, view)
            .map_err(|message| Error::in_file(&name, message))?;
        for doubt in &layout.doubts {
            progress.warn(format!("{name}: {doubt}"));
        }
        Ok(Self { name, format, head, records, layout })
    }
}

fn read_head(records: &mut dyn Records, format: Format) -> Result<VecDeque<Record>> {
    let enough = if matches!(format, Format::Moses | Format::Text) { 1 } else { HEAD_RECORDS };
    let (mut head, mut bytes, mut usable) = (VecDeque::new(), 0, 0);
    while usable < enough && (bytes < HEAD_BYTES || usable < 2) && head.len() < 100 * HEAD_RECORDS {
        let Some(record) = records.next_record()? else { break };
        if let Some(size) = record.fields.bytes() {
            (bytes, usable) = (bytes + size, usable + 1);
        }
        head.push_back(record);
    }
    Ok(head)
}

pub(super) struct Rows {
    shard: Shard,
    later_shards: VecDeque<Source>,
    view: View,
    pub skip_bad: bool,
    /// The line on which the last row began.
    pub line: u64,
    /// Reading ends once the report counts this many rows.
    limit: u64,
    pub report: Report,
    pub progress: Progress,
}

impl Rows {
    pub fn open(source: &Source, view: View, options: &ReadOptions, progress: &Progress) -> Result<Self> {
        let mut shards = VecDeque::from_iter(
            source.shards().iter().map(|path| Source { path: path.display().to_string(), ..source.clone() }),
        );
        let name = (!shards.is_empty()).then(|| source.path.clone());
        // Sharded datasets often include empty files.
        shards.retain(|shard| std::fs::metadata(&shard.path).is_ok_and(|file| file.len() > 0));
        let shard = Shard::open(&shards.pop_front().unwrap_or_else(|| source.clone()), view, progress)?;
        // The later shards may have the same columns in another order.
        if source.columns.is_empty() && shard.layout.is_named() {
            for later in &mut shards {
                later.columns.clone_from(&shard.layout.columns);
            }
        }
        let report = Report {
            source: name.unwrap_or_else(|| shard.name.clone()),
            format: shard.format,
            encoding: None,
            columns: shard.layout.columns.clone(),
            languages: shard.layout.languages.clone(),
            rows: 0,
            pairs: 0,
            skipped: BTreeMap::new(),
            empty_lines: Vec::new(),
        };
        let limit = source.rows.into_iter().chain(options.limit).min().unwrap_or(u64::MAX);
        Ok(Self {
            shard,
            later_shards: shards,
            view,
            skip_bad: options.skip_bad || source.skip_bad,
            line: 0,
            limit,
            report,
            progress: progress.clone(),
        })
    }

    fn next_record(&mut self) -> Result<Option<Record>> {
        loop {
            if let Some(record) = self.shard.head.pop_front() {
                return Ok(Some(record));
            }
            if let Some(record) = self.shard.records.next_record()? {
                return Ok(Some(record));
            }
            let Some(source) = self.later_shards.pop_front() else { return Ok(None) };
            self.finish()?;
            self.shard = Shard::open(&source, self.view, &self.progress)?;
        }
    }

    /// The next row, or `None` at the end or the limit.
    pub fn next_row(&mut self) -> Result<Option<Row>> {
        if self.report.rows >= self.limit {
            return Ok(None);
        }
        let Some(Record { line, fields }) = self.next_record()? else { return Ok(None) };
        self.line = line;
        let row = match fields {
            Fields::Line(text) => Ok(Row::Line(text)),
            Fields::Listed(fields) => self.shard.layout.listed(fields),
            Fields::Named(fields) => self.shard.layout.named(fields).map(Row::Texts),
            Fields::Skipped(reason) => Ok(Row::Skipped(reason)),
            Fields::Broken(cause) => Err(cause),
        };
        row.or_else(|cause| self.broken(&cause)).map(Some)
    }

    /// Handles a row that cannot be used: an error, or a warning with `--skip-bad`.
    pub fn broken(&self, cause: &str) -> Result<Row> {
        if !self.skip_bad {
            return Err(Error::at_line(
                &self.shard.name,
                self.line,
                format!("{cause} (`skip_bad` skips such records)"),
            ));
        }
        self.progress.warn(format!("skipped {}", Error::at_line(&self.shard.name, self.line, cause)));
        Ok(Row::Skipped("broken record"))
    }

    pub fn count_skipped(&mut self, reason: &'static str, count: usize) {
        *self.report.skipped.entry(reason).or_default() += count as u64;
    }

    /// Makes the checks that need the whole file, and notes its encoding.
    pub fn finish(&mut self) -> Result<()> {
        let legacy = self.shard.records.encoding().filter(|&found| found != encoding_rs::UTF_8);
        self.report.encoding = self.report.encoding.or(legacy.map(|found| found.name()));
        self.shard.records.finish()
    }
}

/// Passes each source to `read`, with `options.limit` shared between them, and reports on each.
pub(super) fn in_turn<E: From<Error>>(
    sources: &[Source],
    options: &ReadOptions,
    progress: &Progress,
    mut read: impl FnMut(&Source, &ReadOptions) -> Result<Report, E>,
) -> Result<Vec<Report>, E> {
    let (mut options, mut reports) = (options.clone(), Vec::new());
    for source in sources {
        if options.limit == Some(0) {
            progress.warn(format!("{} is left unread, because `limit` was reached before it", source.path));
            continue;
        }
        let report = read(source, &options)?;
        options.limit = options.limit.map(|limit| limit - report.rows);
        progress.note(report.to_string());
        reports.push(report);
    }
    Ok(reports)
}
