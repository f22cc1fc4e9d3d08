//! The command that says what to translate next.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use kintok_base::output::{check_file, write};
use kintok_corpus::Source;

use super::output::Output;
use super::reading::SourceFlags;
use crate::jobs::suggest::{self, SuggestOptions, SuggestedWord, Suggestions};

#[derive(Args)]
pub struct Suggest {
    /// An adapted model: a folder or a Hub name
    dir: PathBuf,
    #[command(flatten)]
    options: SuggestOptions,
    /// Write to FILE, which must not exist yet, and not to standard output
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    read: SourceFlags,
}

fn csv_row<const N: usize>(cells: [&str; N]) -> String {
    let cell = |text: &str| {
        if text.contains(['"', ',', ';']) {
            format!("\"{}\"", text.replace('"', "\"\""))
        } else {
            text.to_owned()
        }
    };
    cells.map(cell).join(",") + "\r\n"
}

/// The sheet for a translator, who fills in its second column.
fn sheet(Suggestions { languages, is_source_text, words, .. }: &Suggestions) -> String {
    let heading = |role: &str, code: &str| {
        if code.starts_with("und") { role.to_owned() } else { format!("{role} ({code})") }
    };
    let mut headings = [heading("source", &languages[0]), heading("target", &languages[1])];
    headings.rotate_left(usize::from(!is_source_text));
    // Excel reads a CSV file as UTF-8 only if it starts with a byte-order mark.
    let mut sheet =
        format!("\u{FEFF}{}", csv_row([&headings[0], &headings[1], "model's guess", "count", "example"]));
    for SuggestedWord { word, guess, count, example } in words {
        // A word starts with a letter, and the quotation marks keep any other text from being read as a formula.
        let guess = if guess.is_empty() || guess.starts_with(char::is_alphabetic) {
            guess.clone()
        } else {
            format!("“{guess}”")
        };
        sheet += &csv_row([word, "", &guess, &count.to_string(), &format!("“{example}”")]);
    }
    sheet
}

impl Suggest {
    pub fn run(mut self, output: &mut Output) -> Result<()> {
        self.read.apply(&mut self.options.text)?;
        self.options.from.iter_mut().for_each(|source| self.read.apply_to_any(source));
        if let Some(path) = &self.out {
            check_file(
                path,
                &Vec::from_iter(self.options.text.iter().chain(&self.options.from).flat_map(Source::files)),
            )?;
            anyhow::ensure!(
                !path.is_file(),
                "{} exists, and may hold a translator's work; give another --out",
                path.display()
            );
        }
        let found = suggest::run(&self.dir, &self.options, &self.read.options(), &output.progress)?;
        let (text, what) = match self.options.words {
            Some(_) => (sheet(&found), format!("{} words", found.words.len())),
            None => (
                found.sentences.iter().map(|line| format!("{line}\n")).collect(),
                format!("{} sentences", found.sentences.len()),
            ),
        };
        match &self.out {
            Some(path) => write(path, text)?,
            None if output.json => {}
            None => output.write(text.as_bytes())?,
        }
        output.report(&found, [])?;
        output.flush()?;
        let Suggestions { covered, covered_after, .. } = found;
        output.progress.note(format!(
            "{covered:.1}% of the text's words are covered by at least two links; with these {what} translated, {covered_after:.1}% would be"
        ));
        Ok(())
    }
}
