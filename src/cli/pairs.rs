//! The command that shows what sources hold.

use anyhow::Result;
use clap::Args;

use super::Output;
use super::flags::Need;
use super::options::{WordFlags, overlay};
use super::reading::{ReadFlags, expect_tables};
use crate::corpus::{Reader, Report};
use crate::{Corpus, Job, Source, files};

#[derive(Args)]
pub struct Pairs {
    /// FILE, FILE:A,B, PREFIX:en,fr, hf://datasets/OWNER/NAME, or - for standard input
    #[arg(value_name = "SOURCE", required_unless_present = "config")]
    sources: Vec<Source>,
    #[command(flatten)]
    words: WordFlags,
    #[command(flatten)]
    read: ReadFlags,
}

fn print(first: &str, second: &str, output: &mut Output) -> Result<()> {
    Ok(output.line(format_args!("[{}, {}]", literal(first), literal(second)))?)
}

/// Prints the pairs that score at least `least`. The aligner must see them all first.
fn print_sound_pairs(job: &Job, least: f32, output: &mut Output) -> Result<Vec<Report>> {
    let (corpus, mut dropped) = (Corpus::read(&job.sources, &job.options, &output.progress)?, 0);
    job.trainer()?.with_progress(output.progress.clone()).judge(&corpus)?.for_each(|pair| {
        match &pair.texts {
            _ if pair.spans.iter().any(Vec::is_empty) => Ok(()),
            [first, second] if pair.score >= least => print(first, second, output),
            _ => {
                dropped += 1;
                Ok(())
            }
        }
    })?;
    output.progress.note(format!("{dropped} pairs score below {least} and are dropped"));
    Ok(corpus.reports().to_vec())
}

impl Pairs {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let (mut job, progress) = (self.read.job_of_pairs(&self.sources, output)?, output.progress.clone());
        overlay(&mut job.settings, &self.words);
        let least = job.config()?.min_score;
        output.expect(Need::Score, least.is_some());
        let reports = match least {
            Some(least) => print_sound_pairs(&job, least, output)?,
            None => Reader::for_each(&job.sources, &job.options, &progress, |_, reader| {
                reader.for_each_pair(|first, second| print(first, second, output))?;
                anyhow::Ok(output.flush()?)
            })?,
        };
        expect_tables(&reports, output);
        if reports.iter().all(|report| report.pairs == 0) {
            return Err(crate::Error::in_file(
                &job.sources[0].path,
                "has no pair with text on both sides; check the columns",
            )
            .into());
        }
        if output.json {
            super::output::to_stderr(&files::to_json(&reports));
        }
        Ok(())
    }
}

/// A JSON string that stays one line even for tools that split at Unicode's other line breaks.
fn literal(text: &str) -> String {
    let json = files::to_json(&text);
    ['\u{85}', '\u{2028}', '\u{2029}'].into_iter().fold(json, |json, mark| {
        if json.contains(mark) { json.replace(mark, &format!("\\u{:04x}", mark as u32)) } else { json }
    })
}
