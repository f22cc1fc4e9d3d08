//! The command that adapts a pretrained model to a new language.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use kintok_base::text::quoted;
use kintok_corpus::{Corpus, ReadOptions, Source};

use super::extend::read_texts;
use super::output::{Output, table};
use super::reading::{DocumentFlags, SourceFlags};
use crate::jobs;
use crate::jobs::adapt::{AdaptOptions, AdaptTexts, Adapted, Change, Unobeyed};

#[derive(Args)]
#[command(mut_arg("add", |add| add.help("How many tokens to add [default: chosen from the text]")))]
pub struct Adapt {
    /// A transformers or sentence-transformers model in safetensors: a folder or a Hub name
    model: PathBuf,
    /// Pairs of a language that the model knows and target languages, in either order: FILE, FILE:A,B,
    /// PREFIX:en,zu or hf://datasets/OWNER/NAME
    #[arg(long, value_name = "SOURCE", num_args = 1.., required_unless_present_any = ["documents", "text", "dictionary", "glossary"])]
    pairs: Vec<Source>,
    #[command(flatten)]
    documents: DocumentFlags,
    /// Monolingual text in the target language: one document per line, or the "text" field of any format
    #[arg(long, value_name = "FILE", num_args = 1..)]
    text: Vec<Source>,
    /// The folder to save in; it must be new, or hold only an earlier result
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// More source-language text whose token ids must not change
    #[arg(long, value_name = "FILE", num_args = 1..)]
    keep: Vec<Source>,
    /// For a language model: source-language text to fit its head on [default: the pairs' source side]
    #[arg(long, value_name = "FILE", num_args = 1..)]
    old: Vec<Source>,
    #[command(flatten)]
    options: AdaptOptions,
    #[command(flatten)]
    read: SourceFlags,
}

impl Adapt {
    pub fn run(mut self, output: &mut Output) -> Result<()> {
        let context = output.context();
        let progress = &context.progress;
        let documents = self.documents.take(&mut self.read);
        if documents.is_some() && self.pairs.is_empty() {
            self.read.refuse_for_documents()?;
        }
        let has_pairs = !self.pairs.is_empty() || documents.is_some();
        self.read.apply(if has_pairs { &mut self.pairs } else { &mut self.text })?;
        for source in [
            &mut self.text,
            &mut self.keep,
            &mut self.old,
            &mut self.options.dictionary,
            &mut self.options.glossary,
        ]
        .into_iter()
        .flatten()
        {
            self.read.apply_to_any(source);
        }
        jobs::adapt::check(&self.model, &self.out, &self.options, &context)?;

        let mut new = Corpus::read(&self.pairs, &self.read.options(), progress)?;
        if let Some(documents) = documents {
            documents.add_to(&mut new, &self.options.resources(), &context)?;
        }
        let text_options = if has_pairs { ReadOptions::default() } else { self.read.options() };
        new.add_text_sources(&self.text, &text_options, progress)?;
        let keep = read_texts(&self.keep, &ReadOptions::default(), progress)?;
        let old = read_texts(&self.old, &ReadOptions::default(), progress)?;
        let texts = AdaptTexts {
            new: &new,
            keep: (!self.keep.is_empty()).then_some(&keep),
            old: (!self.old.is_empty()).then_some(&old),
        };

        let adapted = jobs::adapt::run(&self.model, texts, &self.out, &self.options, &context)?;
        output.report(&adapted, summary(&adapted))?;
        output.flush()?;
        progress.note(format!("saved to {}", self.out.display()));
        Ok(())
    }
}

fn summary(adapted: &Adapted) -> Vec<String> {
    let mut lines = adapted.summary();
    if !adapted.changes.is_empty() {
        let headings = ["", "tokens", "bits per byte"].map(String::from).into();
        lines.extend(table(&Vec::from_iter([headings].into_iter().chain(adapted.changes.iter().map(cells)))));
    }
    for Unobeyed { entry, reason } in &adapted.unobeyed {
        lines.push(format!("glossary entry {} is not fully obeyed: {reason}", quoted(entry)));
    }
    if !adapted.left_out.is_empty() {
        lines.push(format!(
            "left out, since they are stale or not part of the model: {}",
            adapted.left_out.join(", ")
        ));
    }
    lines
}

fn cells(change: &Change) -> Vec<String> {
    let Change {
        text,
        tokens_before,
        tokens_after,
        bits_per_byte_before: before,
        bits_per_byte_after: after,
    } = change;
    let growth = 100.0 * (*tokens_after as f64 / *tokens_before as f64 - 1.0);
    vec![
        text.clone(),
        format!("{tokens_before} -> {tokens_after} {growth:+.1}%"),
        format!("{before:.3} -> {after:.3} {:+.1}%", 100.0 * (after / before - 1.0)),
    ]
}
