//! The command that makes a training run's arrays.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use kintok_base::output;
use kintok_corpus::Source;

use super::output::{Output, tokenizer_files};
use super::reading::SourceFlags;
use crate::jobs;
use crate::jobs::pack::{PackOptions, Packed};
use crate::tokenizer::GroupedTokenizer;

#[derive(Args)]
pub struct Pack {
    /// A tokenizer: a folder or a Hub name
    dir: PathBuf,
    /// One document a line, or the "text" field of any format (FILE:FIELD names another)
    #[arg(value_name = "FILE", required = true)]
    files: Vec<Source>,
    /// Write PREFIX.json, and the layout's files
    #[arg(long, value_name = "PREFIX")]
    out: PathBuf,
    #[command(flatten)]
    options: PackOptions,
    #[command(flatten)]
    read: SourceFlags,
}

fn total_line(verb: &str, packed: &Packed) -> String {
    let files = Vec::from_iter(packed.arrays.values().cloned()).join(", ");
    format!("{verb} {} documents as {} tokens: {files}", packed.documents, packed.tokens)
}

fn summary(packed: &Packed, options: &PackOptions) -> Vec<String> {
    let mut lines = vec![total_line("packed", packed)];
    let listed = if packed.sources.len() > 1 || options.switch.is_some() { &packed.sources[..] } else { &[] };
    for source in listed {
        let share = 100.0 * source.tokens as f64 / packed.tokens.max(1) as f64;
        let mut line = format!("  {}: {} tokens, {share:.1}%", source.source, source.tokens);
        if source.tokens != source.own_tokens {
            line += &format!(", used {:.2} times", source.tokens as f64 / source.own_tokens as f64);
        }
        if options.switch.is_some() {
            line += &format!(", {} words swapped", source.swapped_words);
        }
        lines.push(line);
    }
    lines.extend(packed.validation.iter().map(|validation| total_line("set aside", validation)));
    lines
}

impl Pack {
    pub fn run(mut self, output: &mut Output) -> Result<()> {
        let tokenizer = GroupedTokenizer::open(&self.dir, &output.progress)?;
        self.read.apply(&mut self.files)?;
        output::refuse_input(&self.out.with_added_extension("json"), &tokenizer_files(&self.dir))?;
        self.options.read = self.read.options();
        let packed = jobs::pack::run(&tokenizer, &self.files, &self.out, &self.options, &output.progress)?;
        output.report(&packed, summary(&packed, &self.options))
    }
}
