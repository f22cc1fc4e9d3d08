//! The flags that say how sources are read, whether as pairs, documents or word lists.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use clap::builder::BoolishValueParser;

use super::Output;
use super::flags::Need;
use crate::corpus::Format;
use crate::{Corpus, Error, Job, ReadOptions, Source, Trainer};

#[derive(Args)]
#[command(next_help_heading = "Reading")]
pub struct SourceFlags {
    /// The fields that hold the text, for sources without their own :A,B
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    columns: Vec<String>,
    /// The language of each column, where its name does not tell
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    languages: Vec<String>,
    /// Read the first N rows in all, source by source
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
    /// Report each broken record and go on
    #[arg(long)]
    skip_bad: bool,
    /// The format, if the content does not tell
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
    /// Sets in each source what the flags give, and warns of those that apply to none.
    pub fn apply(&self, sources: &mut [Source], output: &mut Output) {
        for source in sources.iter_mut() {
            for (own, given) in
                [(&mut source.columns, &self.columns), (&mut source.languages, &self.languages)]
            {
                if own.is_empty() {
                    own.clone_from(given);
                }
            }
            source.format = self.format.or(source.format);
            source.header = self.header.or(source.header);
            source.quoted = self.quoted.or(source.quoted);
            source.delimiter = self.delimiter.or(source.delimiter);
            source.encoding = self.encoding.clone().or(source.encoding.take());
            source.subset = self.subset.clone().or(source.subset.take());
            source.split = self.split.clone().or(source.split.take());
        }
        let has_dataset = sources.iter().any(|source| source.path.starts_with("hf://"));
        let has_workbook = sources
            .iter()
            .any(|source| source.path.to_lowercase().contains(".xls") || source.format == Some(Format::Xlsx));
        output.expect(Need::HubDataset, has_dataset);
        output.expect(Need::Subsets, has_dataset || has_workbook);
    }

    pub fn options(&self) -> ReadOptions {
        ReadOptions { limit: self.limit, skip_bad: self.skip_bad, pivot: None }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Reading")]
pub struct ReadFlags {
    #[command(flatten)]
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
    pub fn job(&self, pairs: &[Source], texts: &[Source], output: &mut Output) -> Result<Job> {
        let mut job = self.config.as_ref().map(Job::from_file).transpose()?.unwrap_or_default();
        for (own, given) in [(&mut job.sources, pairs), (&mut job.texts, texts)] {
            if !given.is_empty() {
                *own = given.to_vec();
            }
        }
        // Pairs and documents are seldom laid out alike, so the flags describe the pairs if there are any.
        self.sources.apply(if job.sources.is_empty() { &mut job.texts } else { &mut job.sources }, output);
        job.options = ReadOptions {
            limit: self.sources.limit.or(job.options.limit),
            skip_bad: self.sources.skip_bad || job.options.skip_bad,
            pivot: self.pivot.clone().or(job.options.pivot),
        };
        Ok(job)
    }

    /// The job of a command that reads pairs alone.
    pub fn job_of_pairs(&self, pairs: &[Source], output: &mut Output) -> Result<Job> {
        let mut job = self.job(pairs, &[], output)?;
        job.texts.clear();
        if job.sources.is_empty() {
            return Err(Error::Config(
                "there is nothing to read; name a source with --pairs or --config".into(),
            )
            .into());
        }
        Ok(job)
    }

    /// The files that `job` reads, its `--config` too.
    pub fn inputs(&self, job: &Job) -> Result<Vec<PathBuf>> {
        Ok(job.inputs()?.into_iter().chain(self.config.clone()).collect())
    }
}

pub fn expect_tables(reports: &[crate::corpus::Report], output: &mut Output) {
    let is_table = |format| matches!(format, Format::Tsv | Format::Csv | Format::Bars | Format::Xlsx);
    output.expect(Need::Table, reports.is_empty() || reports.iter().any(|report| is_table(report.format)));
}

/// Reads the corpus of `job`, and warns of the flags that it leaves without effect.
pub fn read_corpus(job: &Job, trainer: &Trainer, output: &mut Output) -> Result<Corpus> {
    let mut uses_model = false;
    for source in &job.sources {
        uses_model |=
            trainer.stages.links.is_none() && trainer.stages.linkers.uses_vectors(source.aligner.as_ref())?;
    }
    output.expect(Need::Pairs, !job.sources.is_empty());
    output.expect(Need::Source, job.sources.is_empty() || job.texts.is_empty());
    output.expect(Need::Model, uses_model);
    output.expect(Need::Sample, trainer.stages.sample.is_some());
    let corpus = job.read(trainer, &output.progress)?;
    expect_tables(corpus.reports(), output);
    Ok(corpus)
}
