//! [`Source`]: which file to read, and how.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use kintok_base::error::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::input::COMPRESSED_SUFFIXES;

/// How a file is laid out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Format {
    /// One JSON object or array a line.
    Jsonl,
    /// One JSON array of records.
    Json,
    /// Fields between tabs.
    Tsv,
    /// Fields between commas or semicolons.
    Csv,
    /// Lines of `a ||| b`.
    Bars,
    /// One file for each language, parallel line by line.
    Moses,
    /// A TMX translation memory.
    Tmx,
    /// XLIFF 1.2 or 2.
    Xliff,
    /// A gettext catalogue.
    Po,
    /// Apache Parquet.
    Parquet,
    /// An Excel workbook.
    Xlsx,
    /// Plain text, one document a line.
    Text,
}

impl std::fmt::Display for Format {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// One file or dataset, and how to read it. Whatever is left unset is worked out from the content.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Source {
    /// A file, a folder or pattern of shards, the prefix of Moses files,
    /// `hf://datasets/OWNER/NAME`, or `-` for standard input.
    pub path: String,
    /// The fields that hold the sentences, by name or by number from 1. A dotted name selects a nested field.
    pub columns: Vec<String>,
    /// The language of each column, where its name does not tell.
    pub languages: Vec<String>,
    /// Reads at most this many rows that hold a pair.
    pub rows: Option<u64>,
    /// A Hub dataset's subset, or a workbook's sheet.
    pub subset: Option<String>,
    /// A Hub dataset's split; `train` if unset.
    pub split: Option<String>,
    /// The file's format.
    pub format: Option<Format>,
    /// The text encoding, by its WHATWG label.
    pub encoding: Option<String>,
    /// Whether a table has a header.
    pub header: Option<bool>,
    /// Whether a table's quotes enclose fields, as in CSV, or are part of the text.
    pub quoted: Option<bool>,
    /// The delimiter between a table's fields.
    pub delimiter: Option<char>,
    /// Pairs every column with this language only.
    pub pivot: Option<String>,
    /// Reports a broken record and goes on.
    pub skip_bad: bool,
    /// The aligner's settings that differ for this source.
    pub aligner: Option<serde_json::Map<String, serde_json::Value>>,
}

impl Source {
    /// Reads `PATH` or `PATH:A,B`. A file whose own name holds the colon is taken as it is.
    pub fn new(text: &str) -> Self {
        let columns = text.rsplit_once(':').filter(|(path, columns)| {
            let is_drive = cfg!(windows) && path.len() == 1;
            !path.is_empty() && !is_drive && !columns.contains(['/', '\\']) && !Path::new(text).exists()
        });
        match columns {
            Some((path, columns)) => {
                let columns = columns.split(',').map(|column| column.trim().to_owned()).collect();
                Self {
                    path: if path == "/dev/stdin" { "-" } else { path }.to_owned(),
                    columns,
                    ..Self::default()
                }
            }
            None => Self { path: text.to_owned(), ..Self::default() },
        }
    }

    /// The Moses file of `language`, if the path is the prefix of one or has `{}` for the language.
    pub(super) fn moses_file(&self, language: &str) -> Option<PathBuf> {
        if self.path.contains("{}") {
            return Some(PathBuf::from(self.path.replace("{}", language)));
        }
        let prefix = self.path.strip_suffix('.').unwrap_or(&self.path);
        let mut names = ["", ".txt"]
            .iter()
            .chain(&COMPRESSED_SUFFIXES)
            .map(|suffix| PathBuf::from(format!("{prefix}.{language}{suffix}")));
        names.find(|name| name.exists())
    }

    /// The files of a folder or a pattern, in order of name. Any other path has none.
    pub(super) fn shards(&self) -> Vec<PathBuf> {
        let path = Path::new(&self.path);
        if self.columns.first().is_some_and(|language| self.moses_file(language).is_some()) {
            return Vec::new();
        }
        if path.is_dir() {
            return kintok_base::files::under(path)
                .into_iter()
                .filter(|name| is_data(name))
                .map(|name| path.join(name))
                .collect();
        }
        let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let matches = (!path.exists()).then(|| glob::glob_with(&self.path, options).ok()).flatten();
        matches.into_iter().flatten().flatten().filter(|path| path.is_file()).collect()
    }

    /// Every local file that reading may open.
    pub fn files(&self) -> Vec<PathBuf> {
        let moses = self.columns.iter().filter_map(|language| self.moses_file(language));
        moses.chain(self.shards()).chain([PathBuf::from(&self.path)]).collect()
    }

    /// Whether the source can be opened twice cheaply, without draining a pipe or downloading anything.
    pub fn can_be_reopened(&self) -> bool {
        let is_stream = self.files().iter().any(|path| path.exists() && !path.is_file() && !path.is_dir());
        !(is_stream || self.path == "-" || self.path.starts_with("hf://"))
    }
}

/// Whether a file in a folder or archive holds data, and is not a README, licence or the like.
pub(super) fn is_data(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or("").to_lowercase();
    let stem = name.trim_end_matches(".txt").trim_end_matches(".md");
    let describes = ["", "license", "licence", "info", "_success", "dataset_info.json", "dataset_infos.json"]
        .contains(&stem);
    !(describes
        || name.starts_with('.')
        || name.starts_with("readme")
        || name.ends_with(".ids")
        || name.ends_with(".scores"))
}

impl FromStr for Source {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(Self::new(text))
    }
}

impl Serialize for Source {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

/// In JSON a source is written as on the command line, or as an object with its fields.
impl<'de> Deserialize<'de> for Source {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let fields = match Value::deserialize(deserializer)? {
            Value::String(text) => return Ok(Self::new(&text)),
            fields => fields,
        };
        let mut track = serde_path_to_error::Track::new();
        let source = Self::deserialize(serde_path_to_error::Deserializer::new(fields, &mut track));
        source.map_err(|error| serde::de::Error::custom(format!("{}: {error}", track.path())))
    }
}

/// Settings that hold for all sources of a run.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReadOptions {
    /// Reads at most this many rows that hold a pair, in all, source by source.
    pub limit: Option<u64>,
    /// Reports a broken record and goes on.
    pub skip_bad: bool,
    /// Pairs every column with this language only.
    pub pivot: Option<String>,
}
