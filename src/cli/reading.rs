//! The flags that say how sources are read, whether as pairs, documents or word lists.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use clap::builder::BoolishValueParser;
use kintok_base::settings;
use kintok_corpus::{Corpus, Format, ReadOptions, Source};
use serde::Serialize;

use super::flags::usage;
use crate::context::Context;
use crate::jobs::train::Job;
use crate::sentences::TranslatedDocuments;

#[derive(Args, Clone, Default, Serialize)]
#[command(next_help_heading = "Reading")]
pub struct SourceFlags {
    /// The columns that hold the text, for sources that do not name them with :A,B
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    columns: Vec<String>,
    /// The language of each column or of the two --documents, if their names do not say
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    languages: Vec<String>,
    /// Read only the first N rows, counted across all sources
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
    /// Report each broken record and go on
    #[arg(long)]
    skip_bad: bool,
    /// The format, if it cannot be detected from the content
    #[arg(long)]
    format: Option<Format>,
    /// The text encoding, such as windows-1251 or shift_jis
    #[arg(long)]
    encoding: Option<String>,
    /// Whether a table has a header
    #[arg(long, value_name = "yes|no", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    header: Option<bool>,
    /// Whether quotes enclose a table's fields
    #[arg(long, value_name = "yes|no", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    quoted: Option<bool>,
    /// The character between a table's fields
    #[arg(long, value_name = "CHARACTER")]
    delimiter: Option<char>,
    /// A Hub dataset's subset, or a workbook's sheet
    #[arg(long)]
    subset: Option<String>,
    /// A Hub dataset's split [default: train]
    #[arg(long)]
    split: Option<String>,
}

impl SourceFlags {
    /// Applies the flags to each source, and refuses a flag that applies to none of them.
    pub fn apply(&self, sources: &mut [Source]) -> Result<()> {
        for source in sources.iter_mut() {
            for (named, given) in
                [(&mut source.columns, &self.columns), (&mut source.languages, &self.languages)]
            {
                if named.is_empty() {
                    named.clone_from(given);
                }
            }
            self.apply_to_any(source);
            source.format = self.format.or(source.format);
            source.header = self.header.or(source.header);
            source.quoted = self.quoted.or(source.quoted);
            source.delimiter = self.delimiter.or(source.delimiter);

            source.subset = self.subset.clone().or(source.subset.take());
            source.split = self.split.clone().or(source.split.take());
        }
        let has_dataset = sources.iter().any(|source| source.path.starts_with("hf://"));
        let has_workbook = sources
            .iter()
            .any(|source| source.path.to_lowercase().contains(".xls") || source.format == Some(Format::Xlsx));
        if self.split.is_some() && !has_dataset {
            return Err(usage("--split has no effect on local files; remove it"));
        }
        if self.subset.is_some() && !has_dataset && !has_workbook {
            return Err(usage("--subset has no effect except on a Hub dataset or a workbook; remove it"));
        }
        Ok(())
    }

    /// Applies the flags that suit any source, whatever its columns.
    pub fn apply_to_any(&self, source: &mut Source) {
        source.skip_bad |= self.skip_bad;
        source.encoding = self.encoding.clone().or(source.encoding.take());
    }

    /// Refuses the flags that describe a table, if none of the `formats` that were found is one.
    fn expect_table(&self, formats: &[Format]) -> Result<()> {
        let has_table = formats
            .iter()
            .any(|format| matches!(format, Format::Tsv | Format::Csv | Format::Bars | Format::Xlsx));
        if has_table || formats.is_empty() {
            return Ok(());
        }
        let of_tables =
            Self { header: self.header, quoted: self.quoted, delimiter: self.delimiter, ..Self::default() };
        Ok(settings::refuse_changed(&of_tables, "except on a table")?)
    }

    /// Refuses the flags that describe a source of rows, in a run whose pairs all come from documents.
    pub fn refuse_for_documents(&self) -> Result<()> {
        let of_rows = Self { skip_bad: false, encoding: None, ..self.clone() };
        Ok(settings::refuse_changed(&of_rows, "on `documents`")?)
    }

    pub fn options(&self) -> ReadOptions {
        let mut options = ReadOptions::default();
        options.limit = self.limit;
        options
    }
}

#[derive(Args, Default, Serialize)]
pub struct DocumentFlags {
    /// Documents and their translations, as two files or two folders: text, Markdown, HTML, .docx, SRT or WebVTT
    #[arg(long, value_names = ["A", "B"], num_args = 2, action = clap::ArgAction::Set, help_heading = None)]
    documents: Vec<PathBuf>,
    /// Each line of the documents is one sentence already
    #[arg(long, requires = "documents", help_heading = "Reading")]
    lines: bool,
    /// Keep the documents' sentence pairs whose confidence is under 0.5 too
    #[arg(long, requires = "documents", help_heading = "Reading")]
    keep_doubtful: bool,
}

impl DocumentFlags {
    /// The documents, if any are given. They take `--languages` from `flags`, so that it applies to no other source.
    pub fn take(&self, flags: &mut SourceFlags) -> Option<TranslatedDocuments> {
        let [first, second] = &self.documents[..] else { return None };
        Some(TranslatedDocuments {
            paths: [first.clone(), second.clone()],
            languages: std::mem::take(&mut flags.languages),
            lines: self.lines,
            keep_doubtful: self.keep_doubtful,
            encoding: flags.encoding.clone(),
            skip_bad: flags.skip_bad,
        })
    }
}

#[derive(Args, Default, Serialize)]
#[command(next_help_heading = "Reading")]
pub struct ReadFlags {
    #[command(flatten)]
    #[serde(flatten)]
    documents: DocumentFlags,
    #[command(flatten)]
    #[serde(flatten)]
    sources: SourceFlags,
    /// Pair every column with this language only
    #[arg(long, value_name = "LANGUAGE")]
    pivot: Option<String>,
    /// A JSON list of sources, or an object of settings with "sources"; flags override it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl ReadFlags {
    /// The `--config` file, with the sources and flags of the command line in place of its own.
    pub fn job(&self, pairs: &[Source], texts: &[Source]) -> Result<Job> {
        let mut job = self.config.as_ref().map(Job::from_file).transpose()?.unwrap_or_default();
        for (configured, given) in [(&mut job.sources, pairs), (&mut job.texts, texts)] {
            if !given.is_empty() {
                *configured = given.to_vec();
            }
        }
        let mut flags = self.sources.clone();
        job.documents = self.documents.take(&mut flags).or(job.documents);
        if job.documents.is_some() && job.sources.is_empty() {
            flags.refuse_for_documents()?;
        }
        // Pairs and monolingual text seldom share a layout, so the flags apply to the pairs if there are any.
        flags.apply(if job.has_pairs() { &mut job.sources } else { &mut job.texts })?;
        if self.pivot.is_some() && job.sources.is_empty() {
            return Err(usage("--pivot has no effect without --pairs; remove it"));
        }
        job.options.limit = self.sources.limit.or(job.options.limit);
        job.options.skip_bad |= self.sources.skip_bad;
        job.options.pivot = self.pivot.clone().or(job.options.pivot);
        Ok(job)
    }

    /// The job of a command that reads pairs alone.
    pub fn job_of_pairs(&self, pairs: &[Source]) -> Result<Job> {
        let mut job = self.job(pairs, &[])?;
        job.texts.clear();
        if !job.has_pairs() {
            return Err(usage(
                "there is nothing to read; name a source with --pairs, --documents or --config",
            ));
        }
        Ok(job)
    }

    /// The files that `job` reads, its `--config` too.
    pub fn inputs(&self, job: &Job) -> Vec<PathBuf> {
        job.inputs().into_iter().chain(self.config.clone()).collect()
    }

    pub fn expect_table(&self, formats: &[Format]) -> Result<()> {
        self.sources.expect_table(formats)
    }

    pub fn corpus(&self, job: &mut Job, saved: Option<&Path>, context: &Context) -> Result<Corpus> {
        for list in job.config.linking.lists.sources_mut() {
            list.skip_bad |= job.options.skip_bad;
        }
        let corpus = job.read_for(context, saved, &context.progress)?;
        self.expect_table(&Vec::from_iter(corpus.reports().iter().map(|report| report.format)))?;
        Ok(corpus)
    }
}
