//! One source's rows, checked and counted.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;

use serde::Serialize;

use super::formats::{self, Fields, Record, Records};
use super::layout::Layout;
use super::slip::SlipDetector;
use super::store::{column_pairs, has_text};
use super::{Format, ReadOptions, Source, language, limits};
use crate::error::fail;
use crate::{Error, Progress, Result};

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
    /// The rows that held a pair.
    pub rows: u64,
    /// The pairs read.
    pub pairs: u64,
    /// The pairs skipped, by reason.
    pub skipped: BTreeMap<&'static str, u64>,
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let encoding = self.encoding.map(|name| format!(" in {name}")).unwrap_or_default();
        let Self { source, format, pairs, .. } = self;
        write!(
            formatter,
            "{source}: {format}{encoding}, columns {}: {pairs} pairs read",
            self.columns.join(", ")
        )?;
        self.skipped.iter().try_for_each(|(reason, count)| write!(formatter, ", {count} skipped ({reason})"))
    }
}

/// Streams the rows of a source. A row has one text for each column, empty where it is missing, and rows
/// without a pair are kept so that none shifts.
pub struct Reader {
    records: Box<dyn Records>,
    head: VecDeque<Record>,
    layout: Layout,
    pairs: Vec<[usize; 2]>,
    limit: u64,
    skip_bad: bool,
    slip: SlipDetector,
    report: Report,
    progress: Progress,
}

impl Reader {
    /// Opens `source` and works out its format and columns.
    pub fn open(source: &Source, options: &ReadOptions, progress: &Progress) -> Result<Self> {
        let name = if source.path == "-" { "standard input" } else { &source.path };
        if source.columns.len() == 1 || source.columns.iter().any(String::is_empty) {
            fail!(Config, "{name}: pairs need two columns or more, as in {}:en,fr", source.path);
        }
        let (format, mut records) = formats::open(source, progress)?;
        let mut head = read_head(records.as_mut(), format == Format::Moses)?;
        let has_fields =
            head.iter().any(|record| matches!(record.fields, Fields::Listed(_) | Fields::Named(_)));
        let first_broken = head.iter().find_map(|record| match &record.fields {
            Fields::Broken(cause) => Some(Error::at_line(name, record.line, cause)),
            _ => None,
        });
        if !has_fields {
            return Err(first_broken.unwrap_or_else(|| no_pairs(name)));
        }
        let mut layout =
            Layout::choose(&mut head, source, format).map_err(|message| Error::in_file(name, message))?;
        if !source.languages.is_empty() {
            if source.languages.len() != layout.columns.len() {
                fail!(
                    Config,
                    "{name}: give one language for each of the columns {}",
                    layout.columns.join(", ")
                );
            }
            layout.languages = source.languages.iter().map(|name| Some(language::normalized(name))).collect();
        }
        layout.doubts.iter().for_each(|doubt| progress.warn(format!("{name}: {doubt}")));
        let report = Report {
            source: name.to_owned(),
            format,
            encoding: None,
            columns: layout.columns.clone(),
            languages: layout.languages.clone(),
            rows: 0,
            pairs: 0,
            skipped: BTreeMap::new(),
        };
        Ok(Self {
            pairs: column_pairs(name, &layout.languages, options.pivot.as_deref())?,
            limit: source.rows.into_iter().chain(options.limit).min().unwrap_or(u64::MAX),
            skip_bad: options.skip_bad,
            slip: SlipDetector::default(),
            progress: progress.clone(),
            records,
            head,
            layout,
            report,
        })
    }

    /// Hands each source's reader to `read`, sharing out `options.limit`, and reports on each.
    pub fn for_each<E: From<Error>>(
        sources: &[Source],
        options: &ReadOptions,
        progress: &Progress,
        mut read: impl FnMut(&Source, &mut Self) -> Result<(), E>,
    ) -> Result<Vec<Report>, E> {
        let mut options = options.clone();
        let mut reports = Vec::new();
        for source in sources {
            if options.limit == Some(0) {
                progress
                    .warn(format!("{} is left unread, because --limit was reached before it", source.path));
                continue;
            }
            let mut reader = Self::open(source, &options, progress)?;
            read(source, &mut reader)?;
            let report = reader.finish()?;
            options.limit = options.limit.map(|limit| limit - report.rows);
            progress.note(report.to_string());
            reports.push(report);
        }
        Ok(reports)
    }

    /// The language of each column, where it is named.
    pub fn languages(&self) -> &[Option<String>] {
        &self.report.languages
    }

    /// The columns that form each of a row's pairs.
    pub fn column_pairs(&self) -> &[[usize; 2]] {
        &self.pairs
    }

    /// Hands `visit` each remaining pair that has text on both sides.
    pub fn for_each_pair<E: From<Error>>(
        &mut self,
        mut visit: impl FnMut(&str, &str) -> Result<(), E>,
    ) -> Result<(), E> {
        while let Some(row) = self.next_row()? {
            self.whole_pairs(&row).try_for_each(|[first, second]| visit(first, second))?;
        }
        Ok(())
    }

    fn whole_pairs<'a>(&'a self, row: &'a [String]) -> impl Iterator<Item = [&'a str; 2]> {
        let pairs = self.pairs.iter().map(|columns| columns.map(|column| row[column].as_str()));
        pairs.filter(|pair| pair.iter().all(|text| has_text(text)))
    }

    /// The next row, or `None` at the end or the limit.
    pub fn next_row(&mut self) -> Result<Option<Vec<String>>> {
        if self.report.rows >= self.limit {
            return Ok(None);
        }
        let record =
            self.head.pop_front().map_or_else(|| self.records.next_record(), |record| Ok(Some(record)))?;
        let Some(Record { line, fields }) = record else { return Ok(None) };
        let texts = match fields {
            Fields::Listed(fields) => self.layout.listed(fields),
            Fields::Named(fields) => self.layout.named(fields),
            Fields::Skipped(reason) => return Ok(Some(self.skip(reason))),
            Fields::Broken(cause) => Err(cause),
        };
        match texts.and_then(check_length) {
            Ok(texts) => {
                let read = self.whole_pairs(&texts).count();
                self.count_skipped("empty side", self.pairs.len() - read);
                self.report.pairs += read as u64;
                self.report.rows += u64::from(read > 0);
                self.slip.add(line, self.pairs[0].map(|side| texts[side].as_str()));
                Ok(Some(texts))
            }
            Err(cause) if self.skip_bad => {
                self.progress.warn(format!("skipped {}", Error::at_line(&self.report.source, line, cause)));
                Ok(Some(self.skip("broken record")))
            }
            Err(cause) => Err(Error::at_line(
                &self.report.source,
                line,
                format!("{cause} (--skip-bad skips such records)"),
            )),
        }
    }

    fn skip(&mut self, reason: &'static str) -> Vec<String> {
        self.count_skipped(reason, self.pairs.len());
        vec![String::new(); self.layout.columns.len()]
    }

    fn count_skipped(&mut self, reason: &'static str, pairs: usize) {
        if pairs > 0 {
            *self.report.skipped.entry(reason).or_default() += pairs as u64;
        }
    }

    /// Makes the checks that need the whole source, and says what was read.
    pub fn finish(mut self) -> Result<Report> {
        self.records.finish()?;
        if self.report.pairs == 0 && self.report.skipped.is_empty() {
            return Err(no_pairs(&self.report.source));
        }
        self.slip.check();
        if let Some((line, offset)) = self.slip.found {
            let (source, rows) = (&self.report.source, offset.abs());
            self.progress.warn(format!(
                "{source}: the sides may have slipped: from about line {line}, their lengths agree better {rows} row(s) apart; \
                 look for a lost or split line"
            ));
        }
        self.report.encoding =
            self.records.encoding().filter(|&found| found != encoding_rs::UTF_8).map(|found| found.name());
        Ok(self.report)
    }
}

fn no_pairs(name: &str) -> Error {
    Error::in_file(name, "has no sentence pairs; check the file and its format")
}

fn read_head(records: &mut dyn Records, one_is_enough: bool) -> Result<VecDeque<Record>> {
    let (mut head, mut bytes, mut usable) = (VecDeque::new(), 0, 0);
    while usable < if one_is_enough { 1 } else { HEAD_RECORDS }
        && (bytes < HEAD_BYTES || usable == 0)
        && head.len() < 100 * HEAD_RECORDS
    {
        let Some(record) = records.next_record()? else { break };
        let size: Option<usize> = match &record.fields {
            Fields::Listed(fields) => Some(fields.iter().map(|field| field.len() + 24).sum()),
            Fields::Named(fields) => Some(
                fields
                    .iter()
                    .map(|(name, value)| name.len() + value.as_ref().map_or(0, String::len) + 48)
                    .sum(),
            ),
            _ => None,
        };
        bytes += size.unwrap_or(0);
        usable += usize::from(size.is_some());
        head.push_back(record);
    }
    Ok(head)
}

pub(super) fn check_length<Texts: AsRef<[Text]>, Text: AsRef<str>>(texts: Texts) -> Result<Texts, String> {
    if texts.as_ref().iter().any(|text| text.as_ref().len() > limits::SENTENCE_BYTES) {
        return Err(format!(
            "a sentence is over the limit of {} MiB; split it",
            limits::SENTENCE_BYTES >> 20
        ));
    }
    Ok(texts)
}
