//! The command that shows what sources hold.

use anyhow::Result;
use clap::Args;
use kintok_base::error::Error;
use kintok_base::text::has_text;
use kintok_base::{files, settings};
use kintok_corpus::{Corpus, Reader, Report, Source};
use rustc_hash::FxHashSet;
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_128;

use super::flags::{Flags, usage};
use super::output::Output;
use super::reading::ReadFlags;
use crate::jobs::train::Job;
use crate::sentences::{Resources, TranslatedDocuments};
use crate::words::ScoreOptions;

#[derive(Args)]
pub struct Pairs {
    /// FILE, FILE:A,B, PREFIX:en,fr, hf://datasets/OWNER/NAME, or - for standard input
    #[arg(value_name = "SOURCE", required_unless_present_any = ["config", "documents"])]
    sources: Vec<Source>,
    /// Print only the first of several copies of a pair
    #[arg(long)]
    unique: bool,
    /// Sentence pairs that help to align --documents, and are not printed
    #[arg(long, value_name = "SOURCE", num_args = 1.., requires = "documents", conflicts_with = "sources")]
    pairs: Vec<Source>,
    #[command(flatten)]
    resources: Resources,
    #[command(flatten)]
    flags: Flags<ScoreOptions>,
    #[command(flatten)]
    read: ReadFlags,
}

/// Prints pairs, and with `--unique` remembers them.
struct Printer {
    seen: Option<FxHashSet<u128>>,
    copies: u64,
}

impl Printer {
    fn print(&mut self, first: &str, second: &str, output: &mut Output) -> Result<()> {
        self.print_as(first, second, None, output)
    }

    /// Prints a pair as a JSON array, or as `details` if there are any.
    fn print_as(
        &mut self,
        first: &str,
        second: &str,
        details: Option<String>,
        output: &mut Output,
    ) -> Result<()> {
        let line = format!("[{}, {}]", literal(&first), literal(&second));
        if self.seen.as_mut().is_some_and(|seen| !seen.insert(xxh3_128(line.as_bytes()))) {
            self.copies += 1;
            return Ok(());
        }
        Ok(output.line(details.unwrap_or(line))?)
    }
}

impl Pairs {
    /// Prints the pairs that reach `--min-score`. The aligner must be fitted on all pairs before it can score
    /// one.
    fn print_sound(&self, job: &Job, printer: &mut Printer, output: &mut Output) -> Result<Vec<Report>> {
        let corpus = Corpus::read(&job.sources, &job.options, &output.progress)?;
        self.read.expect_table(&Vec::from_iter(corpus.reports().iter().map(|report| report.format)))?;
        job.config.linking.scoring.judge(
            &corpus,
            self.resources.load_aligner.as_deref(),
            &output.progress.clone(),
            |pair| {
                if pair.is_dropped || !pair.has_both_sides() {
                    return Ok(());
                }
                printer.print(&pair.texts[0], &pair.texts[1], output)
            },
        )?;
        Ok(corpus.reports().to_vec())
    }

    fn print_all(&self, job: &Job, printer: &mut Printer, output: &mut Output) -> Result<Vec<Report>> {
        let mut formats = Vec::new();
        Reader::for_each(&job.sources, &job.options, &output.progress.clone(), |_, reader| {
            formats.push(reader.format());
            if formats.len() == job.sources.len() {
                self.read.expect_table(&formats)?;
            }
            reader.for_each_pair(|first, second| printer.print(first, second, output))?;
            Ok(output.flush()?)
        })
    }

    /// Prints the pairs of the sources, unless those only help, and then the pairs of the documents.
    fn print_documents(
        &self,
        documents: &TranslatedDocuments,
        job: &Job,
        printer: &mut Printer,
        output: &mut Output,
    ) -> Result<()> {
        if job.config.linking.scoring.min_score.is_some() {
            return Err(usage(
                "--min-score has no effect on --documents, whose doubtful pairs are left out already; remove it",
            ));
        }
        let known = Corpus::read(&job.sources, &job.options, &output.progress)?;
        let (pairs, report) = documents.align(&known, &self.resources, &output.context())?;
        for (number, part) in known.parts.iter().enumerate().filter(|_| self.pairs.is_empty()) {
            let mut rows = Vec::new();
            known.for_each_row_of(number, |row| {
                rows.extend(part.pairs.iter().map(|columns| columns.map(|column| row[column].clone())));
                Ok(())
            })?;
            rows.iter()
                .filter(|pair| pair.iter().all(|text| has_text(text)))
                .try_for_each(|[first, second]| printer.print(first, second, output))?;
        }
        for pair in &pairs {
            printer.print_as(&pair.first, &pair.second, output.json.then(|| literal(pair)), output)?;
        }
        if output.json {
            super::output::to_stderr(&files::to_json(&[report]));
        }
        Ok(())
    }

    pub fn run(self, output: &mut Output) -> Result<()> {
        let mut job = self.read.job_of_pairs(&[&self.sources[..], &self.pairs].concat())?;
        let scoring = &mut job.config.linking.scoring;
        self.flags.lay_over(scoring)?;
        scoring.validate_for_filtering()?;
        let mut printer = Printer { seen: self.unique.then(FxHashSet::default), copies: 0 };
        if let Some(documents) = &job.documents {
            return self.print_documents(documents, &job, &mut printer, output);
        }
        let scoring = &job.config.linking.scoring;
        settings::refuse_changed(&self.resources.aligner, "without `documents`")?;
        settings::refuse_changed(
            &Resources { load_aligner: None, ..self.resources.clone() },
            "without `documents`",
        )?;
        if self.resources.load_aligner.is_some() && scoring.min_score.is_none() {
            return Err(usage("--load-aligner has no effect without --min-score; add that".to_owned()));
        }
        let reports = if scoring.min_score.is_some() {
            self.print_sound(&job, &mut printer, output)?
        } else {
            self.print_all(&job, &mut printer, output)?
        };
        if reports.iter().all(|report| report.pairs == 0) {
            return Err(Error::in_file(
                &job.sources[0].path,
                "has no pair with text on both sides; check the columns",
            )
            .into());
        }
        if self.unique {
            output.progress.note(format!("{} copies are dropped", printer.copies));
        }
        if output.json {
            super::output::to_stderr(&files::to_json(&reports));
        }
        Ok(())
    }
}

/// JSON that stays one line even for tools that split at Unicode's other line breaks.
fn literal(value: &impl Serialize) -> String {
    let json = files::to_json(value);
    ['\u{85}', '\u{2028}', '\u{2029}'].into_iter().fold(json, |json, mark| {
        if json.contains(mark) { json.replace(mark, &format!("\\u{:04x}", mark as u32)) } else { json }
    })
}
