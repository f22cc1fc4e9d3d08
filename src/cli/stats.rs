//! The command that compares tokenizers.

use std::path::Path;

use anyhow::Result;
use clap::Args;

use super::output::{Html, Output, table, tokenizer_files};
use super::reading::SourceFlags;
use crate::eval::{Comparison, LanguageStats};
use crate::report::{Page, stats_page};
use crate::{Source, Tokenizer};

const HEADINGS: [&str; 9] = [
    "language",
    "tokenizer",
    "tokens",
    "bytes/token",
    "tokens/word",
    "unknown",
    "fragments",
    "vocabulary used",
    "cost",
];

#[derive(Args)]
pub struct Stats {
    /// Tokenizers: folders or Hub names
    #[arg(value_name = "DIR", required = true)]
    dirs: Vec<String>,
    /// One file for each language. Those that are parallel to the first get a cost against it
    #[arg(long, value_name = "FILE", num_args = 1.., required_unless_present = "pairs")]
    text: Vec<Source>,
    /// Sentence pairs. Each column gets a cost against its source's first
    #[arg(long, value_name = "SOURCE", num_args = 1..)]
    pairs: Vec<Source>,
    #[command(flatten)]
    html: Html,
    #[command(flatten)]
    read: SourceFlags,
}

fn cells(row: &LanguageStats) -> Vec<String> {
    let mut cells = vec![row.language.clone(), row.tokenizer.clone(), row.tokens.to_string()];
    for ratio in [Some(row.bytes_per_token), row.has_spaces.then_some(row.tokens_per_word)] {
        cells.push(ratio.map_or("-".into(), |ratio| format!("{ratio:.2}")));
    }
    for share in [row.unknown_rate, row.fragment_rate, row.vocabulary_used] {
        cells.push(format!("{:.1}%", 100.0 * share));
    }
    cells.push(row.cost.map_or("-".into(), |cost| format!("{cost:.2}")));
    cells
}

impl Stats {
    pub fn run(mut self, output: &mut Output) -> Result<()> {
        self.read.apply(if self.pairs.is_empty() { &mut self.text } else { &mut self.pairs }, output);
        let (mut tokenizers, mut inputs) =
            (Vec::new(), Vec::from_iter(self.text.iter().chain(&self.pairs).flat_map(Source::files)));
        for name in &self.dirs {
            tokenizers.push((name.clone(), Tokenizer::load(Path::new(name), &output.progress)?));
            inputs.extend(tokenizer_files(Path::new(name)));
        }
        self.html.check(&inputs)?;
        let comparison =
            Comparison::new(&tokenizers, &self.text, &self.pairs, &self.read.options(), &output.progress)?;
        if let Some(path) = &self.html.html {
            return output.page(path, Page::Stats, &stats_page(&tokenizers, &comparison)?);
        }
        let rows = [HEADINGS.map(String::from).into()].into_iter().chain(comparison.rows.iter().map(cells));
        let mut lines = table(&Vec::from_iter(rows));
        for row in comparison.rows.iter().take(tokenizers.len()).filter(|_| !self.pairs.is_empty()) {
            lines
                .extend(row.gini.map(|gini| {
                    format!("{}: the costs have a Gini coefficient of {gini:.3}", row.tokenizer)
                }));
        }
        output.report(&comparison.rows, lines)
    }
}
