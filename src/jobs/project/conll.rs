//! CoNLL files: a row for each token, and an empty row after each sentence. The columns are found from the whole file.

use std::path::Path;

use kintok_base::error::{Error, Result, excerpt};
use kintok_corpus::Lines;

use super::tags::{Tag, spans, tag_column};
use crate::words::Span;

/// One labelled sentence. Its spans are indices into its tokens.
pub struct Labelled {
    /// Each token, with its line number.
    pub tokens: Vec<(String, u64)>,
    pub spans: Vec<Span>,
}

pub struct Conll {
    pub sentences: Vec<Labelled>,
    /// Whether the columns are separated by tabs.
    pub has_tabs: bool,
}

struct Row<'a> {
    cells: Vec<&'a str>,
    line: u64,
}

/// Whether a row before a sentence is a comment or a header. `#` is a token too, but then its row has a tag.
fn is_comment(Row { cells, .. }: &Row<'_>) -> bool {
    let has_tag = cells[1..].iter().any(|cell| {
        *cell == "O"
            || matches!(Tag::parse(cell), Tag::Marked(b'B' | b'I' | b'S' | b'U', _))
                && cell.len() > 1
                && !cell.starts_with(char::is_lowercase)
    });
    let is_named = |names: &[&str]| cells.iter().any(|cell| names.contains(&cell.to_lowercase().as_str()));
    let is_header = is_named(&["token", "tokens", "word", "form"])
        && is_named(&["tag", "tags", "label", "ner", "ner_tag", "ner_tags"]);
    cells[0] == "-DOCSTART-"
        || !has_tag && is_header
        || cells[0].starts_with('#') && (!has_tag || cells.contains(&"="))
}

/// Whether each sentence's first column counts its tokens, as in CoNLL-U.
fn are_numbered(sentences: &[Vec<Row<'_>>]) -> bool {
    let is_number = |row: &Row<'_>| {
        row.cells.len() > 2 && row.cells[0].split(['-', '.']).all(|part| part.parse::<u32>().is_ok())
    };
    sentences.iter().flatten().all(is_number)
}

/// Drops the numbers. CoNLL-U's `1-2 du` is the word that the text has, so it replaces `1 de` and `2 le`. A row such as
/// `8.1` is not in the text at all.
fn without_numbers(sentence: Vec<Row<'_>>) -> Vec<Row<'_>> {
    let (mut rows, mut written, mut covered) = (Vec::new(), None, 0);
    for mut row in sentence {
        let number = row.cells.remove(0);
        if let Some((_, last)) = number.split_once('-') {
            written = Some((row.cells[0], last.parse().unwrap_or(0)));
        } else if let Some((word, last)) = written.take() {
            (row.cells[0], covered) = (word, last);
            rows.push(row);
        } else if number.parse::<u32>().is_ok_and(|number| number > covered || covered == 0) {
            rows.push(row);
        }
    }
    rows
}

/// Drops the language's code that WikiANN puts before every token, as in `en:London`.
fn strip_language(sentences: &mut [Vec<Row<'_>>]) {
    let first = sentences.iter().flatten().next().map_or("", |row| row.cells[0]);
    let prefix = first.find(':').filter(|&end| end >= 2).map_or("", |end| &first[..=end]);
    if sentences
        .iter()
        .flatten()
        .all(|row| row.cells[0].len() > prefix.len() && row.cells[0].starts_with(prefix))
    {
        sentences.iter_mut().flatten().for_each(|row| row.cells[0] = &row.cells[0][prefix.len()..]);
    }
}

impl Conll {
    pub fn read(path: &Path) -> Result<Self> {
        let mut reader = Lines::open(path)?;
        let lines = std::iter::from_fn(|| reader.next_text().transpose()).collect::<Result<Vec<_>>>()?;
        let (mut sentences, mut has_tabs) = (vec![Vec::new()], false);
        for (line, text) in (1..).zip(&lines) {
            let separator = if text.trim().contains('\t') { '\t' } else { ' ' };
            let row = Row {
                cells: text.split(separator).map(str::trim).filter(|cell| !cell.is_empty()).collect(),
                line,
            };
            match sentences.last_mut() {
                Some(sentence) if !row.cells.is_empty() => {
                    let is_token = !(sentence.is_empty() && is_comment(&row));
                    has_tabs |= is_token && separator == '\t';
                    sentence.extend(is_token.then_some(row));
                }
                _ => sentences.push(Vec::new()),
            }
        }
        sentences.retain(|sentence| !sentence.is_empty());
        if are_numbered(&sentences) {
            sentences =
                sentences.into_iter().map(without_numbers).filter(|sentence| !sentence.is_empty()).collect();
        }
        strip_language(&mut sentences);

        let rows = Vec::from_iter(sentences.iter().flatten());
        let Some(narrowest) = rows.iter().min_by_key(|row| row.cells.len()) else {
            return Err(Error::in_file(path, "has no sentence; give a token and its label on each line"));
        };
        if let [only] = narrowest.cells[..] {
            let advice = "give a token and its label, with a tab or a space between them";
            return Err(Error::at_line(
                path,
                narrowest.line,
                format!("{} has no label; {advice}", excerpt(only)),
            ));
        }
        // Columns are counted from the right, since an empty cell or a space inside a token shifts the earlier ones.
        let width = narrowest.cells.len() - 1;
        let cell = |row: &Row<'_>, column: usize| row.cells.len() - width + column;
        let columns = Vec::from_iter(
            (0..width).map(|column| Vec::from_iter(rows.iter().map(|row| row.cells[cell(row, column)]))),
        );
        let column = tag_column(&columns).map_err(|[row, column]| {
            let advice =
                "give each token a tag such as O, B-PER or I-PER, and replace class numbers by those";
            Error::at_line(
                path,
                rows[row].line,
                format!("{} is not a tag; {advice}", excerpt(columns[column][row])),
            )
        })?;
        let labelled = sentences.iter().map(|rows| Labelled {
            tokens: rows.iter().map(|row| (row.cells[0].to_owned(), row.line)).collect(),
            spans: spans(rows.iter().map(|row| Tag::parse(row.cells[cell(row, column)]))),
        });
        Ok(Self { sentences: labelled.collect(), has_tabs })
    }
}
