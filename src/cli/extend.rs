//! The command that adds tokens.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use kintok_base::progress::Progress;
use kintok_corpus::{Corpus, ReadOptions, Source};
use kintok_vocab::{ExtendOptions, ExtendTexts};
use serde_json::json;

use super::output::Output;
use super::reading::SourceFlags;
use super::train::check_tokenizer_folder;
use crate::jobs;
use crate::jobs::extend::Extension;
use crate::tokenizer::GroupedTokenizer;

#[derive(Args)]
#[command(mut_arg("add", |add| add.required(true)))]
pub struct Extend {
    /// A BPE, Unigram or WordPiece tokenizer: a folder or a Hub name
    dir: PathBuf,
    /// Text in the new language or domain: one document per line, or the "text" field of any format
    #[arg(long, value_name = "FILE", num_args = 1.., required = true)]
    text: Vec<Source>,

    /// The folder to save in; its new-tokens.json lists the old tokens that spell each new one
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Text whose token ids must not change
    #[arg(long, value_name = "FILE", num_args = 1..)]
    keep: Vec<Source>,
    /// Text in the original language, on which to report how many documents change
    #[arg(long, value_name = "FILE", num_args = 1..)]
    old: Vec<Source>,
    #[command(flatten)]
    options: ExtendOptions,
    #[command(flatten)]
    read: SourceFlags,
}

fn summary(extension: &Extension, size: usize) -> Vec<String> {
    let mut lines = vec![format!("added {} tokens: the vocabulary has {size}", extension.tokens.len())];
    for (name, change) in [("new text", Some(&extension.new_text)), ("old text", extension.old_text.as_ref())]
    {
        let Some(change) = change else { continue };
        lines.push(format!(
            "{name}: {} tokens, from {}; {} of {} documents changed",
            change.tokens_after, change.tokens_before, change.changed, change.documents
        ));
    }
    lines
}

pub fn read_texts(sources: &[Source], options: &ReadOptions, progress: &Progress) -> Result<Corpus> {
    let mut corpus = Corpus::default();
    corpus.add_text_sources(sources, options, progress)?;
    Ok(corpus)
}

impl Extend {
    pub fn run(mut self, output: &mut Output) -> Result<()> {
        let tokenizer = GroupedTokenizer::open(&self.dir, &output.progress)?;
        self.read.apply(&mut self.text)?;
        let inputs = self.text.iter().chain(&self.keep).chain(&self.old).flat_map(Source::files);
        check_tokenizer_folder(&self.out, &Vec::from_iter(inputs))?;
        let new = read_texts(&self.text, &self.read.options(), &output.progress)?;
        let keep = read_texts(&self.keep, &ReadOptions::default(), &output.progress)?;
        let old = read_texts(&self.old, &ReadOptions::default(), &output.progress)?;
        let texts = ExtendTexts {
            new: &new,
            keep: (!self.keep.is_empty()).then_some(&keep),
            old: (!self.old.is_empty()).then_some(&old),
        };
        let (extended, extension) = jobs::extend::run(&tokenizer, texts, &self.options, &output.progress)?;
        if extension.old_text.is_none() {
            output.progress.note("old text may now be encoded differently; --old FILE measures that, and --keep FILE prevents it");
        }
        extended.save_pretrained(&self.out)?;
        let size = extended.vocab_size();
        let data = json!({
            "added": extension.tokens.len(), "vocab_size": size,
            "new_text": extension.new_text, "old_text": extension.old_text,
        });
        output.report(&data, summary(&extension, size))
    }
}
