//! A source as a word list.

use kintok_base::error::{Result, fail};
use kintok_base::progress::Progress;

use crate::View;
use crate::layout::KnownTable;
use crate::record::Row;
use crate::rows::Rows;
use crate::source::{ReadOptions, Source};

/// The names of the first columns that `kintok lexicon` prints.
pub const LEXICON_COLUMNS: [&str; 5] =
    ["source", "target", "links", "target_given_source", "source_given_target"];

/// The output of `kintok lexicon`. Each word is read with the conditional probability of the other.
pub(crate) static LEXICON: KnownTable =
    KnownTable { header: &LEXICON_COLUMNS, is_row: is_lexicon_row, extra_columns: [3, 4] };

fn is_lexicon_row(row: &[String]) -> bool {
    let is_probability = |cell: &String| cell.parse().is_ok_and(|value: f32| (0.0..=1.0).contains(&value));
    matches!(row, [_, _, links, forward, backward, ..]
        if links.parse::<u64>().is_ok() && is_probability(forward) && is_probability(backward))
}

/// One row of a list.
pub struct Entry {
    /// A word and its translation.
    pub words: [String; 2],
    /// For an entry of `kintok lexicon`, the conditional probability of each word given the other.
    pub shares: Option<[f32; 2]>,
    /// The entry's line number.
    pub line: u64,
}

/// A list of words and their translations.
#[derive(Default)]
pub struct PairList {
    /// The file's name.
    pub name: String,
    /// Set if the user or a header names both.
    pub languages: Option<[String; 2]>,
    /// Its rows, in order.
    pub entries: Vec<Entry>,
}

/// Trims the end only. A leading space is part of a token, while a trailing one is a typing mistake.
fn without_trailing_spaces(word: &str) -> String {
    let trimmed = word.trim_end_matches([' ', '\u{a0}']);
    if trimmed.ends_with(kintok_base::text::is_letter) { trimmed } else { word }.to_owned()
}

impl PairList {
    /// Reads all of `source`.
    pub fn read(source: &Source, progress: &Progress) -> Result<Self> {
        if !matches!(source.columns.len(), 0 | 2) {
            fail!(Config, "a word list has two languages, as in {}:en,fr", source.path);
        }
        let mut rows = Rows::open(source, View::Words, &ReadOptions::default(), progress)?;
        let mut entries = Vec::new();
        while let Some(row) = rows.next_row()? {
            match row {
                Row::Texts(texts) if texts.iter().all(|text| !text.is_empty()) => {
                    entries.push(Entry {
                        words: [0, 1].map(|side| without_trailing_spaces(&texts[side])),
                        shares: texts[2..].as_array().map(|shares: &[String; 2]| {
                            shares.each_ref().map(|share| share.parse().unwrap_or(0.0))
                        }),
                        line: rows.line,
                    });
                    rows.report.rows += 1;
                }
                Row::Texts(_) | Row::Line(_) => rows.count_skipped("empty side", 1),
                Row::Skipped(reason) => rows.count_skipped(reason, 1),
            }
        }
        rows.finish()?;
        let mut report = rows.report;
        report.pairs = report.rows;
        progress.note(report.to_string());
        let languages: Option<Vec<String>> = report.languages.into_iter().collect();
        Ok(Self {
            name: report.source,
            languages: languages.and_then(|names| names.try_into().ok()),
            entries,
        })
    }
}
