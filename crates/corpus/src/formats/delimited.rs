//! TSV, CSV and `a ||| b` lines.
//!
//! The `csv` crate never rejects a file, so one stray quote would silently swallow the rows after it.
//! This reader is strict instead.

use kintok_base::error::{Error, Result};

use super::{Fields, Opened, Record, Records};
use crate::lines::Lines;
use crate::source::{Format, Source};
use crate::{View, layout, limits};

const BARS: &str = "|||";

#[derive(Clone, Copy, PartialEq)]
enum Quotes {
    /// Quotes enclose fields, and a quote inside a field is doubled.
    Enclose,
    /// Quotes enclose fields, and a quote inside a field follows a backslash, as R writes it.
    Escaped,
    Literal,
    /// The start of the file did not show the convention. Only fields that are unmistakably quoted are unquoted.
    Unknown,
}

struct DelimitedRecords {
    lines: Lines,
    delimiter: String,
    quotes: Quotes,
    /// Whether a space follows each delimiter, as in CSV typed by hand.
    is_spaced: bool,
    /// Whether a line may use another delimiter than the rest, as in a word list typed by hand.
    is_lenient: bool,
}

pub fn open(mut lines: Lines, head: &str, suffix: &str, source: &Source, view: View) -> Result<Opened> {
    let mut sample: Vec<&str> = head.lines().filter(|line| !line.trim().is_empty()).take(1000).collect();
    if head.len() > 200_000 && sample.len() > 1 {
        sample.pop();
    }
    let comments = sample.iter().take_while(|line| line.starts_with('#') && !line.contains('\t')).count();
    let sample = &sample[if comments < sample.len() { comments } else { 0 }..];
    // R quotes each text, and numbers the rows in a first field.
    let from_r = sample
        .iter()
        .take(2)
        .find_map(|line| line.strip_prefix("\"1\"")?.chars().next())
        .filter(|&next| next != ',' && next != ';');
    let is_quoted_words =
        sample.iter().all(|line| line.starts_with('"') && line.contains("\" \"") && !line.contains('\t'));
    // Excel names the delimiter in a first line of its own.
    let announced =
        head.lines().next().and_then(|line| line.strip_prefix("sep=")).filter(|rest| rest.len() == 1);
    if announced.is_some() {
        lines.next_line()?;
    }
    let delimiter = match (source.delimiter, announced, source.format) {
        (Some(delimiter), ..) => delimiter.to_string(),
        (_, Some(delimiter), _) => delimiter.to_owned(),
        (.., Some(Format::Tsv)) => "\t".into(),
        (.., Some(Format::Bars)) => BARS.into(),
        _ if from_r == Some(' ') || is_quoted_words => " ".into(),
        // The first row is longer than what has been seen of the file.
        _ if head.len() > 200_000 && !head.contains(['\n', '\t']) && !head.contains(BARS) => {
            if suffix == "csv" { "," } else { "\t" }.into()
        }
        _ if view == View::Words => word_delimiter(sample).into(),
        _ => choose_delimiter(sample, suffix, source)
            .map_err(|message| Error::in_file(&lines.name, message))?
            .into(),
    };
    let (format, quotes) = match delimiter.as_str() {
        BARS => (Format::Bars, Quotes::Literal),
        " " if source.delimiter.is_none() => (Format::Csv, Quotes::Escaped),
        "\t" if from_r.is_some() && head.contains("\\\"") => (Format::Tsv, Quotes::Escaped),
        "\t" => (Format::Tsv, tsv_quotes(sample)),
        _ => (Format::Csv, Quotes::Enclose),
    };
    let quotes =
        source.quoted.map_or(quotes, |quoted| if quoted { Quotes::Enclose } else { Quotes::Literal });
    let has_spaces = |line: &&str| {
        line.contains(&delimiter) && line.split(&delimiter).skip(1).all(|field| field.starts_with(' '))
    };
    let is_spaced = format == Format::Csv && (view == View::Words || sample.first().is_some_and(has_spaces));
    Ok((
        format,
        Box::new(DelimitedRecords { lines, delimiter, quotes, is_spaced, is_lenient: view == View::Words }),
    ))
}

/// The first delimiter that most lines have. Without one, each line is split on its own.
fn word_delimiter(sample: &[&str]) -> &'static str {
    let mut delimiters = ["\t", BARS, ";", ",", "|"].into_iter();
    let found = delimiters.find(|delimiter| {
        sample.iter().filter(|line| line.contains(delimiter) && !line.starts_with('[')).count() * 2
            > sample.len()
    });
    found.unwrap_or("\t")
}

/// Splits a word list's line that is a JSON array, or that lacks the file's delimiter.
fn split_odd_entry(line: &str, delimiter: &str) -> Option<Vec<String>> {
    if let Ok(fields) = serde_json::from_str(line) {
        return Some(fields);
    }
    if line.contains(delimiter) || line.starts_with("# ") {
        return None;
    }
    let delimiter_found = ["\t", BARS, ";", ","].into_iter().find(|delimiter_found| {
        line.contains(delimiter_found) && line.split(delimiter_found).all(|field| !field.trim().is_empty())
    });
    let fields: Vec<&str> = delimiter_found.map_or_else(
        || line.split_whitespace().collect(),
        |delimiter_found| line.split(delimiter_found).map(str::trim).collect(),
    );
    (fields.len() == 2).then(|| fields.into_iter().map(String::from).collect())
}

fn choose_delimiter(sample: &[&str], suffix: &str, source: &Source) -> Result<&'static str, &'static str> {
    let lines_with = |delimiter| sample.iter().filter(|line| line.contains(delimiter)).count();
    let is_csv = suffix == "csv" || source.format == Some(Format::Csv);
    let (tabs, bars) = (lines_with("\t"), lines_with(BARS));
    let enough = if is_csv { sample.len() * 3 / 4 } else { sample.len() / 2 };
    if tabs.max(bars) > enough || (!is_csv && matches!(suffix, "tsv" | "tab") && tabs > 0) {
        return Ok(if bars > tabs || (bars == tabs && suffix != "tsv") { BARS } else { "\t" });
    }
    let joined = sample.join("\n");
    let fit = |delimiter: &'static str| {
        let rows = split_sample(&joined, delimiter);
        let has_header =
            rows.iter().take(layout::TITLE_ROWS).flatten().any(|row| layout::is_header(row, &source.columns));
        let widths: Vec<usize> = rows.iter().flatten().map(Vec::len).filter(|&width| width > 1).collect();
        let regular = layout::commonest(widths).map_or(0, |(_, count)| count);
        // Prose has a space after each comma, and a table does not.
        let is_tight =
            rows.iter().flatten().all(|row| !row.iter().skip(1).any(|field| field.starts_with(' ')));
        let is_table = has_header || (regular > 0 && (is_csv || (is_tight && regular == rows.len())));
        is_table.then_some((has_header, regular, is_tight))
    };
    match (fit(","), fit(";")) {
        (None, None) if fit("|").is_some() => Ok("|"),
        (None, None) if tabs.max(bars) > 0 => Ok(if bars > tabs { BARS } else { "\t" }),
        (None, None) => {
            Err("has one column, and pairs need two; for one file a language write PREFIX:en,fr or \
             news_{}.txt:en,fr; for text that is not parallel by line give `documents`; or set --format or --delimiter")
        }
        (comma, semicolon) if comma == semicolon => {
            Err("could be split at commas or at semicolons; settle it with `delimiter`")
        }
        (comma, semicolon) => Ok(if comma > semicolon { "," } else { ";" }),
    }
}

/// The sample's records under CSV's rules, with `None` for each that breaks them.
fn split_sample(text: &str, delimiter: &str) -> Vec<Option<Vec<String>>> {
    let mut lines = text.lines().map(str::to_owned);
    let mut rows = Vec::new();
    while let Some(line) = lines.next() {
        rows.push(split_quoted(line, delimiter, || Ok(lines.next())).ok().and_then(Result::ok));
    }
    rows
}

/// The text inside a field that is properly quoted.
fn inside_quotes(field: &str) -> Option<&str> {
    field.strip_prefix('"')?.strip_suffix('"').filter(|inside| !inside.replace("\"\"", "").contains('"'))
}

/// Detects whether a TSV file uses quoting. Spreadsheets quote it as they do CSV, and corpus tools never do.
fn tsv_quotes(sample: &[&str]) -> Quotes {
    let raw: Vec<&str> =
        sample.iter().flat_map(|line| line.split('\t')).filter(|field| !field.is_empty()).collect();
    if !raw.iter().any(|field| field.contains('"')) {
        return Quotes::Unknown;
    }
    let rows = split_sample(&sample.join("\n"), "\t");
    let is_bare = |field: &&str| {
        !field.starts_with('"') && !field.ends_with('"') && field.replace("\"\"", "").contains('"')
    };
    let is_consistent = rows.iter().all(Option::is_some) && !raw.iter().any(is_bare);
    let is_regular = |widths: Vec<usize>| widths.iter().all(|&width| width == widths[0]);
    let mends_rows = !is_regular(sample.iter().map(|line| line.split('\t').count()).collect())
        && is_regular(rows.iter().flatten().map(Vec::len).collect());
    let doubles = raw.iter().any(|field| inside_quotes(field).is_some_and(|inside| inside.contains("\"\"")));
    let is_text = |field: &&&str| field.parse::<f64>().is_err();
    let quotes_all =
        sample.len() > 1 && raw.iter().filter(is_text).all(|field| inside_quotes(field).is_some());
    let with_comma = raw.iter().filter(|field| field.contains(',')).count();
    let quotes_commas =
        with_comma > 2 && raw.iter().all(|field| field.contains(',') == inside_quotes(field).is_some());
    if is_consistent && (mends_rows || doubles || quotes_all || quotes_commas) {
        Quotes::Enclose
    } else {
        Quotes::Literal
    }
}

/// Splits one record, taking more lines while a quoted field is open. The inner error is a broken record.
fn split_quoted(
    mut line: String,
    delimiter: &str,
    mut more: impl FnMut() -> Result<Option<String>>,
) -> Result<Result<Vec<String>, &'static str>> {
    let (mut fields, mut at) = (Vec::new(), 0);
    while fields.len() <= limits::FIELDS {
        let Some(opened) = line[at..].trim_start_matches(' ').strip_prefix('"') else {
            let end = line[at..].find(delimiter).map(|length| at + length);
            fields.push(line[at..end.unwrap_or(line.len())].to_owned());
            let Some(end) = end else { break };
            at = end + delimiter.len();
            continue;
        };
        at = line.len() - opened.len();
        let mut field = String::new();
        loop {
            if let Some(length) = line[at..].find('"') {
                field.push_str(&line[at..at + length]);
                at += length + 1;
                if !line[at..].starts_with('"') {
                    break;
                }
                field.push('"');
                at += 1;
            } else {
                field.extend([&line[at..], "\n"]);
                match more()? {
                    Some(next) if field.len() <= limits::LINE_BYTES => (line, at) = (next, 0),
                    _ => return Ok(Err("a quoted field never ends")),
                }
            }
        }
        fields.push(field);
        let rest = line[at..].trim_start_matches(|next| next == ' ' && delimiter != " ");
        match rest.strip_prefix(delimiter) {
            Some(rest) => at = line.len() - rest.len(),
            None if rest.is_empty() => break,
            None => return Ok(Err("text follows a closing quote")),
        }
    }
    Ok(Ok(fields))
}

impl DelimitedRecords {
    fn split(&mut self, line: String) -> Result<Fields> {
        let start = self.lines.number;
        if let Some(fields) = self.is_lenient.then(|| split_odd_entry(&line, &self.delimiter)).flatten() {
            return Ok(Fields::Listed(fields));
        }
        let fields = if matches!(self.quotes, Quotes::Enclose | Quotes::Escaped) {
            let line = if self.quotes == Quotes::Escaped { line.replace("\\\"", "\"\"") } else { line };
            match split_quoted(line, &self.delimiter, || self.lines.next_text())? {
                Ok(fields) if self.is_spaced => {
                    fields.iter().map(|field| field.trim_start_matches(' ').to_owned()).collect()
                }
                Ok(fields) => fields,
                Err(cause) => {
                    let message = format!(
                        "{cause}; double the quotes inside a field, or set `quoted` to no if quotes are plain text"
                    );
                    // The quote has consumed several lines, whose record boundaries are now unknown, so this
                    // cannot be skipped.
                    if self.lines.number > start {
                        return Err(Error::at_line(&self.lines.name, start, message));
                    }
                    return Ok(Fields::Broken(message));
                }
            }
        } else {
            let field = |field: &str| match (self.quotes, self.delimiter.as_str()) {
                (_, BARS) => field.trim().to_owned(),
                (Quotes::Unknown, _) => {
                    let inside = inside_quotes(field).filter(|inside| inside.contains("\"\""));
                    inside.map_or_else(|| field.to_owned(), |inside| inside.replace("\"\"", "\""))
                }
                _ => field.to_owned(),
            };
            line.split(&self.delimiter).take(limits::FIELDS + 1).map(field).collect()
        };
        if fields.len() > limits::FIELDS {
            return Ok(Fields::Broken(format!(
                "the row is over the limit of {} fields; check the delimiter",
                limits::FIELDS
            )));
        }
        Ok(Fields::Listed(fields))
    }
}

impl Records for DelimitedRecords {
    fn next_record(&mut self) -> Result<Option<Record>> {
        let Some(text) = self.lines.next_line()? else { return Ok(None) };
        let line = self.lines.number;
        let fields = match text {
            Ok(text) if text.trim_matches([' ', '\x1a']).is_empty() => Fields::Skipped("blank line"),
            Ok(text) => self.split(text)?,
            Err(cause) => Fields::Broken(cause),
        };
        Ok(Some(Record { line, fields }))
    }

    fn encoding(&self) -> Option<&'static encoding_rs::Encoding> {
        Some(self.lines.encoding)
    }
}
