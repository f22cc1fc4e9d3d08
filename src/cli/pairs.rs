//! The command that shows what sources hold.

use anyhow::Result;
use clap::Args;

use super::Output;
use super::reading::{ReadFlags, expect_tables};
use crate::corpus::Reader;
use crate::{Source, files};

#[derive(Args)]
pub struct Pairs {
    /// FILE, FILE:A,B, PREFIX:en,fr, hf://datasets/OWNER/NAME, or - for standard input
    #[arg(value_name = "SOURCE", required_unless_present = "config")]
    sources: Vec<Source>,
    #[command(flatten)]
    read: ReadFlags,
}

impl Pairs {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let (job, progress) = (self.read.job_of_pairs(&self.sources, output)?, output.progress.clone());
        let reports = Reader::for_each(&job.sources, &job.options, &progress, |_, reader| {
            reader.for_each_pair(|first, second| {
                anyhow::Ok(output.line(format_args!("[{}, {}]", literal(first), literal(second)))?)
            })?;
            anyhow::Ok(output.flush()?)
        })?;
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
