use std::path::Path;

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};

use super::output::{Html, Output, table};
use crate::corpus::Documents;
use crate::eval::{LanguageStats, compare};
use crate::report::Page;
use crate::{Source, Tokenizer};

const SAMPLE_LINES: usize = 12;
const SAMPLE_BYTES: usize = 600;

#[derive(Args)]
pub struct Stats {
    /// Tokenizers: folders or Hub names
    #[arg(value_name = "DIR", required = true)]
    dirs: Vec<String>,
    /// One file for each language. Files with as many lines as the first are taken for parallel
    #[arg(long, value_name = "FILE", num_args = 1.., required = true)]
    text: Vec<Source>,
    #[command(flatten)]
    html: Html,
}

/// The text in runs of one token each. Tokens that share a character share a run.
fn coloured(tokenizer: &Tokenizer, text: &str) -> Result<Value> {
    let positions = tokenizer.encode_positions_ordinary(text)?;
    let (mut runs, mut start) = (Vec::<(&str, String)>::new(), 0);
    for position in &positions {
        let (end, label) =
            (text.ceil_char_boundary(position.span.end).max(start), tokenizer.describe(position));
        match runs.last_mut().filter(|_| end == start) {
            Some((_, earlier)) => earlier.extend([" ", &label]),
            None => runs.push((&text[std::mem::replace(&mut start, end)..end], label)),
        }
    }
    Ok(json!({"count": positions.len(), "runs": runs}))
}

impl Stats {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let load = |name: &String| Ok((name.clone(), Tokenizer::load(Path::new(name), &output.progress)?));
        let tokenizers = self.dirs.iter().map(load).collect::<Result<Vec<_>>>()?;
        let rows = compare(&tokenizers, &self.text)?;
        if let Some(path) = &self.html.html {
            let line = |text: String| {
                tokenizers
                    .iter()
                    .map(|(_, tokenizer)| {
                        coloured(tokenizer, &text[..text.floor_char_boundary(SAMPLE_BYTES)])
                    })
                    .collect::<Result<Value>>()
            };
            let samples = self.text.iter().map(|source| {
                Documents::open(source)?.take(SAMPLE_LINES).map(|text| line(text?)).collect::<Result<Value>>()
            });
            return output.page(path, Page::Stats, &json!({"tokenizers": self.dirs, "rows": rows, "samples": samples.collect::<Result<Value>>()?}));
        }
        let headings = [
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
        let cells = |row: &LanguageStats| {
            let ratios = [row.bytes_per_token, row.tokens_per_word].map(|ratio| format!("{ratio:.2}"));
            let shares = [row.unknown_rate, row.fragment_rate, row.vocabulary_used]
                .map(|share| format!("{:.1}%", 100.0 * share));
            let cost = row.cost.map_or("-".into(), |cost| format!("{cost:.2}"));
            [row.language.clone(), row.tokenizer.clone(), row.tokens.to_string()]
                .into_iter()
                .chain(ratios)
                .chain(shares)
                .chain([cost])
                .collect()
        };
        output.report(
            &rows,
            table(&Vec::from_iter(
                [headings.map(String::from).into()].into_iter().chain(rows.iter().map(cells)),
            )),
        )
    }
}
