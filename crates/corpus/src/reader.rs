//! A source as sentence pairs.

use kintok_base::error::{Error, Result, fail};
use kintok_base::progress::Progress;
use kintok_base::text::has_text;

use crate::record::Row;
use crate::rows::{Report, Rows, in_turn};
use crate::slip::SlipDetector;
use crate::source::{Format, ReadOptions, Source};
use crate::store::column_pairs;
use crate::{View, limits};

const EMPTY_LINES_SHOWN: usize = 3;
/// A source is refused if it has more skipped rows than pairs, and at least this many.
const FEWEST_SUSPICIOUS: u64 = 20;

/// Streams the rows of a source. A row has one text for each column, which is empty where it is missing. Rows
/// without a pair are kept, so that row numbers match the file.
pub struct Reader {
    rows: Rows,
    pairs: Vec<[usize; 2]>,
    slip: SlipDetector,
    /// Whether the two columns are read in the other order than the file's, to agree with an earlier source.
    is_turned: bool,
    /// The number of rows that have text but no pair.
    one_sided: u64,
}

impl Reader {
    /// Opens `source` and works out its format and columns.
    pub fn open(source: &Source, options: &ReadOptions, progress: &Progress) -> Result<Self> {
        if source.columns.len() == 1 || source.columns.iter().any(String::is_empty) {
            fail!(Config, "{0}: pairs need two columns or more, as in {0}:en,fr", source.path);
        }
        let rows = Rows::open(source, View::Pairs, options, progress)?;
        if rows.report.columns.is_empty() {
            return Err(no_pairs(&rows.report));
        }
        let pivot = options.pivot.as_deref().or(source.pivot.as_deref());
        let pairs = column_pairs(&rows.report.source, &rows.report.languages, pivot)?;
        Ok(Self { rows, pairs, slip: SlipDetector::default(), is_turned: false, one_sided: 0 })
    }

    /// Passes each source's reader to `read`, with `options.limit` shared between them, and reports on each.
    pub fn for_each<E: From<Error>>(
        sources: &[Source],
        options: &ReadOptions,
        progress: &Progress,
        mut read: impl FnMut(&Source, &mut Self) -> Result<(), E>,
    ) -> Result<Vec<Report>, E> {
        let mut earlier: Vec<Vec<Option<String>>> = Vec::new();
        in_turn(sources, options, progress, |source, options| {
            let mut reader = Self::open(source, options, progress)?;
            let report = &mut reader.rows.report;
            // An order that the user gave for this source stands.
            if let [first @ Some(_), second @ Some(_)] = &report.languages[..]
                && source.columns.is_empty()
                && reader.pairs == [[0, 1]]
                && first != second
                && earlier.iter().any(|languages| languages.iter().eq([second, first]))
            {
                report.languages.reverse();
                report.columns.reverse();
                reader.is_turned = true;
            }
            earlier.push(report.languages.clone());
            read(source, &mut reader)?;
            Ok(reader.finish()?)
        })
    }

    /// The format of the source's first file.
    pub fn format(&self) -> Format {
        self.rows.report.format
    }

    /// The language of each column, where it is named.
    pub fn languages(&self) -> &[Option<String>] {
        &self.rows.report.languages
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
        let Some(mut row) = self.rows.next_row()? else { return Ok(None) };
        if let Row::Texts(texts) = &row
            && let Err(cause) = limits::check_sentences(texts)
        {
            row = self.rows.broken(&cause)?;
        }
        let mut texts = match row {
            Row::Texts(texts) => texts,
            Row::Line(_) => return Err(no_pairs(&self.rows.report)),
            Row::Skipped(reason) => {
                self.rows.count_skipped(reason, self.pairs.len());
                return Ok(Some(vec![String::new(); self.rows.report.columns.len()]));
            }
        };
        if self.is_turned {
            texts.reverse();
        }
        let whole = self.whole_pairs(&texts).count();
        self.one_sided += u64::from(whole == 0 && texts.iter().any(|text| has_text(text)));
        if whole < self.pairs.len() {
            self.rows.count_skipped("empty side", self.pairs.len() - whole);
            self.rows.report.empty_lines.push(self.rows.line);
            self.rows.report.empty_lines.truncate(EMPTY_LINES_SHOWN);
        }
        self.rows.report.pairs += whole as u64;
        self.rows.report.rows += u64::from(whole > 0);
        self.slip.add(self.rows.line, self.pairs[0].map(|side| texts[side].as_str()));
        Ok(Some(texts))
    }

    /// Skipping most rows is the sign of a wrong format or wrong columns. Only a translation memory often lacks a side.
    fn refuse_mostly_skipped(&self) -> Result<()> {
        let Rows { report, skip_bad, .. } = &self.rows;
        let is_most = |skipped: u64| skipped > report.rows && skipped >= FEWEST_SUSPICIOUS;
        let broken = report.skipped.get("broken record").copied().unwrap_or(0) / self.pairs.len() as u64;
        let (skipped, cause) = if is_most(broken) {
            (broken, "are broken; check its `format`, `delimiter` and `encoding`")
        } else if is_most(self.one_sided)
            && !skip_bad
            && !matches!(report.format, Format::Tmx | Format::Xliff | Format::Po)
        {
            (self.one_sided, "lack a side; check the `columns`, or set `skip_bad` if so few are translated")
        } else {
            return Ok(());
        };
        Err(Error::in_file(
            &report.source,
            format!(
                "only {} rows have a pair of {}, and {skipped} {cause}",
                report.rows,
                report.columns.join(" and ")
            ),
        ))
    }

    /// Makes the checks that need the whole source, and says what was read.
    pub fn finish(mut self) -> Result<Report> {
        self.rows.finish()?;
        self.refuse_mostly_skipped()?;
        let Rows { report, progress, .. } = self.rows;
        if report.pairs == 0 && report.skipped.is_empty() {
            return Err(no_pairs(&report));
        }
        self.slip.check();
        if let Some((line, offset)) = self.slip.found {
            let sign =
                format!("from about line {line}, their lengths agree better {} row(s) apart", offset.abs());
            progress.warn(format!(
                "{}: the sides may have slipped: {sign}; `train`, `adapt` and `lexicon` realign them",
                report.source
            ));
        }
        Ok(report)
    }
}

fn no_pairs(report: &Report) -> Error {
    Error::in_file(&report.source, "is empty, or has no sentence pairs; check the file and its format")
}
