//! The command that compares tokenizers.

use std::path::Path;

use anyhow::Result;
use clap::Args;
use kintok_corpus::Source;
use kintok_vocab::Tokenizer;

use super::output::{Html, Output, table, tokenizer_files};
use super::reading::SourceFlags;
use super::report::{Page, stats_page};
use crate::jobs;
use crate::jobs::stats::{LanguageStats, StatsOptions};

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
    #[command(flatten)]
    options: StatsOptions,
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
        let StatsOptions { text, pairs, read } = &mut self.options;
        self.read.apply(if pairs.is_empty() { text } else { pairs })?;
        *read = self.read.options();
        let mut inputs = Vec::from_iter(text.iter().chain(pairs.iter()).flat_map(Source::files));
        let mut tokenizers = Vec::new();
        for name in &self.dirs {
            let folder = kintok_corpus::hub::find(Path::new(name), &output.progress)?;
            tokenizers.push((name.clone(), Tokenizer::load(Path::new(name), folder.as_ref())?));
            inputs.extend(tokenizer_files(Path::new(name)));
        }
        self.html.check(&inputs)?;
        let comparison = jobs::stats::run(&tokenizers, &self.options, &output.progress)?;
        if let Some(path) = &self.html.html {
            return output.page(path, Page::Stats, &stats_page(&tokenizers, &comparison)?);
        }
        let rows = [HEADINGS.map(String::from).into()].into_iter().chain(comparison.rows.iter().map(cells));
        let mut lines = table(&Vec::from_iter(rows));
        let with_gini = if self.options.pairs.is_empty() { 0 } else { tokenizers.len() };
        for row in comparison.rows.iter().take(with_gini) {
            lines
                .extend(row.gini.map(|gini| {
                    format!("{}: the costs have a Gini coefficient of {gini:.3}", row.tokenizer)
                }));
        }
        output.report(&comparison.rows, lines)
    }
}
