//! The commands that add tokens.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;
use serde_json::json;

use super::output::Output;
use super::reading::SourceFlags;
use super::train::check_tokenizer_folder;
use crate::vocab::{ExtendOptions, Extension};
use crate::{Corpus, GroupedTokenizer, Source};

#[derive(Args)]
pub struct Extend {
    /// A BPE, Unigram or WordPiece tokenizer: a folder or a Hub name
    dir: PathBuf,
    /// The new text: one document a line, or the "text" field of any format
    #[arg(long, value_name = "FILE", num_args = 1.., required = true)]
    text: Vec<Source>,
    /// How many tokens to add
    #[arg(long, value_name = "N")]
    add: NonZeroUsize,
    /// The folder to save in; new-tokens.json there lists each new token's old pieces
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Old text that must be encoded as before
    #[arg(long, value_name = "FILE", num_args = 1..)]
    keep: Vec<Source>,
    /// Old text on which to report what changed
    #[arg(long, value_name = "FILE", num_args = 1..)]
    old: Vec<Source>,
    /// Reuse the ids of tokens that none of these texts needs, so that the vocabulary does not grow
    #[arg(long)]
    replace: bool,
    /// Leave the split as it is, even where it cuts the new text's letters from their marks
    #[arg(long)]
    keep_split: bool,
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

impl Extend {
    pub fn run(mut self, output: &mut Output) -> Result<()> {
        let tokenizer = GroupedTokenizer::open(&self.dir, &output.progress)?;
        self.read.apply(&mut self.text, output);
        let inputs = self.text.iter().chain(&self.keep).chain(&self.old).flat_map(Source::files);
        check_tokenizer_folder(&self.out, &Vec::from_iter(inputs))?;
        let read = |sources: &[Source], limit: Option<u64>| -> Result<Corpus> {
            let (mut corpus, mut options) = (Corpus::default(), self.read.options());
            options.limit = limit;
            corpus.add_text_sources(sources, &options, &output.progress)?;
            Ok(corpus)
        };
        let corpus = read(&self.text, self.read.options().limit)?;
        let (keep, old) = (read(&self.keep, None)?, read(&self.old, None)?);
        let options = ExtendOptions {
            count: self.add.get(),
            keep: (!self.keep.is_empty()).then_some(&keep),
            old: (!self.old.is_empty()).then_some(&old),
            replace: self.replace,
            mend_split: !self.keep_split,
        };
        let (extended, extension) = tokenizer.extend_with(&corpus, &options, &output.progress)?;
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

/// The Python package takes this command before it gets here.
#[derive(Args)]
#[command(disable_help_flag = true)]
pub struct Adapt {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    _arguments: Vec<OsString>,
}

impl Adapt {
    pub fn run(self) -> Result<()> {
        bail!(
            "adapt runs a model with PyTorch, so it comes with the Python package; \
             run `pip install 'kintok[torch]'`, then `python -m kintok adapt --help`"
        )
    }
}
