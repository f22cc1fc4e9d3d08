//! The commands that make or change a tokenizer.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::Output;
use super::inspect::Summary;
use super::options::{AlignerFlags, GroupFlags, LinkFlags, ListFlags, ReadFlags, VocabFlags, overlay};
use crate::train::Lists;
use crate::{Corpus, Error, GroupedTokenizer, LinkCounts, Shard, Source, TokenizerConfig, Trainer, files};

#[derive(Args)]
struct Resuming {
    /// Save a checkpoint this often, beside the output; the same command resumes from it
    #[arg(long, value_name = "SECONDS", default_value = "5", value_parser = seconds)]
    checkpoint_every: Duration,
}

fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

impl Resuming {
    fn trainer(&self, config: TokenizerConfig, out: &Path, output: &Output) -> Result<Trainer> {
        let checkpoint =
            std::path::absolute(out)?.components().collect::<PathBuf>().with_added_extension("checkpoint");
        Ok(Trainer::new(config)?
            .with_progress(output.progress.clone())
            .with_checkpoint(checkpoint, self.checkpoint_every))
    }
}

#[derive(Args)]
pub struct Train {
    /// Sentence pairs: FILE, FILE:A,B, PREFIX:en,fr, hf://datasets/OWNER/NAME, or - for standard input
    #[arg(long, value_name = "SOURCE", num_args = 1..)]
    pairs: Vec<Source>,
    /// Monolingual text for the vocabulary: one document a line, or JSONL
    #[arg(long, value_name = "FILE", num_args = 1..)]
    text: Vec<Source>,
    /// The folder to save in
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Keep this tokenizer, ids unchanged, and only group it
    #[arg(long, value_name = "NAME_OR_FOLDER", conflicts_with_all = ["vocab_size", "text"])]
    tokenizer: Option<PathBuf>,
    /// The pad, bos and eos tokens, or "" for none [default: <|endoftext|>,<|im_start|>,<|im_end|>]
    #[arg(long, value_name = "TOKEN", num_args = 1..)]
    special_tokens: Option<Vec<String>>,
    /// More reserved tokens, which decoding keeps
    #[arg(long, value_name = "TOKEN", num_args = 1..)]
    additional_tokens: Option<Vec<String>>,
    /// A file with a Jinja chat template
    #[arg(long, value_name = "FILE")]
    chat_template: Option<String>,
    /// The longest sequence, as told to transformers [default: 131072]
    #[arg(long, value_name = "N")]
    model_max_length: Option<u64>,
    #[command(flatten)]
    resuming: Resuming,
    #[command(flatten)]
    vocab: VocabFlags,
    #[command(flatten)]
    groups: GroupFlags,
    #[command(flatten)]
    aligner: AlignerFlags,
    #[command(flatten)]
    links: LinkFlags,
    #[command(flatten)]
    lists: ListFlags,
    #[command(flatten)]
    read: ReadFlags,
}

/// Tokens come as several arguments, or as one with commas between them.
fn token_list(arguments: Vec<String>) -> Vec<String> {
    match arguments.as_slice() {
        [only] => only.split_terminator(',').map(String::from).collect(),
        _ => arguments,
    }
}

impl Train {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let mut job = self.read.job(&self.pairs)?;
        if !self.text.is_empty() {
            job.texts = self.text;
        }
        if job.sources.is_empty() && job.texts.is_empty() {
            return Err(Error::Config(
                "there is nothing to train on; give --pairs, --text or --config".into(),
            )
            .into());
        }
        let template = |text: String| {
            if text.contains("{{") || text.contains("{%") {
                Ok(text)
            } else {
                files::read_text(Path::new(&text))
            }
        };
        let own = json!({
            "tokenizer": self.tokenizer, "model_max_length": self.model_max_length, "chat_template": self.chat_template.map(template).transpose()?,
            "special_tokens": self.special_tokens.map(token_list), "additional_tokens": self.additional_tokens.map(token_list),
        });
        [own, json!(self.vocab), json!(self.links), json!(self.lists)]
            .iter()
            .for_each(|flags| overlay(&mut job.settings, flags));
        overlay(&mut job.settings["grouping"], &self.groups);
        self.aligner.apply(&mut job.settings);
        let trainer = self.resuming.trainer(job.config()?, &self.out, output)?;
        files::check_writable(&self.out)?;
        let tokenizer = trainer.train(&job.read(&trainer, &output.progress)?)?;
        save(&tokenizer, &self.out, output)
    }
}

fn save(tokenizer: &GroupedTokenizer, folder: &Path, output: &mut Output) -> Result<()> {
    tokenizer.save_pretrained(folder)?;
    let summary = Summary::new(tokenizer);
    output.report(&summary, summary.lines().into_iter().chain(super::inspect::group_lines(tokenizer, 5)))?;
    output.flush()?;
    output.progress.note(format!("saved to {}", folder.display()));
    Ok(())
}

#[derive(Args)]
pub struct Count {
    /// The tokenizer whose tokens are counted
    #[arg(long, value_name = "DIR")]
    tokenizer: PathBuf,
    /// Sentence pairs, the same for every shard
    #[arg(long, value_name = "SOURCE", num_args = 1..)]
    pairs: Vec<Source>,
    /// Which part to count
    #[arg(long, value_name = "I/N", default_value = "1/1")]
    shard: Shard,
    /// The counts file to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    resuming: Resuming,
    #[command(flatten)]
    aligner: AlignerFlags,
    #[command(flatten)]
    links: LinkFlags,
    #[command(flatten)]
    lists: ListFlags,
    #[command(flatten)]
    read: ReadFlags,
}

impl Count {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let mut job = self.read.job(&self.pairs)?.require_pairs()?;
        job.texts.clear();
        [json!(self.links), json!(self.lists)].iter().for_each(|flags| overlay(&mut job.settings, flags));
        self.aligner.apply(&mut job.settings);
        let trainer = self.resuming.trainer(job.config()?, &self.out, output)?;
        let tokenizer = GroupedTokenizer::open(&self.tokenizer, &output.progress)?;
        drop(files::AtomicFile::create(&self.out)?);
        let counts =
            trainer.count(&job.read(&trainer, &output.progress)?, tokenizer.tokenizer(), self.shard)?;
        counts.save(&self.out)?;
        output.report(
            &json!({"pairs": counts.pairs(), "languages": counts.languages()}),
            [format!("counted {} pairs into {}", counts.pairs(), self.out.display())],
        )
    }
}

#[derive(Args)]
pub struct Regroup {
    /// A saved tokenizer; settings that are not given stay as they were
    dir: PathBuf,
    /// Add up these counts files, in place of the tokenizer's own
    #[arg(long, value_name = "FILE", num_args = 1..)]
    counts: Vec<PathBuf>,
    /// The folder to save in [default: DIR]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Use grouptok's rule
    #[arg(long)]
    classic: bool,
    /// Use kintok's rule
    #[arg(long, conflicts_with = "classic")]
    no_classic: bool,
    #[command(flatten)]
    groups: GroupFlags,
    #[command(flatten)]
    lists: ListFlags,
}

impl Regroup {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let mut tokenizer = GroupedTokenizer::open(&self.dir, &output.progress)?;
        let out = self
            .out
            .or(self.dir.is_dir().then(|| self.dir.clone()))
            .ok_or_else(|| Error::Config("name a folder to save in with --out".into()))?;
        let (grouping, was_classic) = tokenizer.grouping_config();
        let mut settings = json!({"grouping": grouping});
        overlay(&mut settings["grouping"], &self.groups);
        overlay(&mut settings, &self.lists);
        let config = TokenizerConfig::from_json(settings)?;
        config.validate()?;
        files::check_writable(&out)?;

        let mut counts = LinkCounts::default();
        for path in &self.counts {
            let part = LinkCounts::load(path)?;
            tokenizer
                .check_counts(&part)
                .and_then(|()| counts.add(&part))
                .map_err(|cause| Error::in_file(path, cause))?;
        }
        if self.counts.is_empty() {
            let missing = || {
                Error::in_file(
                    &self.dir,
                    "has no link counts; make some with `kintok count`, and give them with --counts",
                )
            };
            counts = tokenizer.counts()?.ok_or_else(missing)?.into_owned();
        }
        if counts.coverage() < 1.0 - 1e-9 {
            output.progress.warn(format!(
                "the shards cover only {:.0}% of their corpus; is one missing?",
                100.0 * counts.coverage()
            ));
        }
        counts.knowledge.add(&Lists::read(&config)?.resolve(tokenizer.tokenizer(), &output.progress)?);
        tokenizer.regroup(counts, &config.grouping, self.classic || (was_classic && !self.no_classic))?;
        save(&tokenizer, &out, output)
    }
}

#[derive(Args)]
pub struct Extend {
    /// A BPE tokenizer: a folder or a Hub name
    dir: PathBuf,
    /// The new text: one document a line, or JSONL
    #[arg(long, value_name = "FILE", num_args = 1.., required = true)]
    text: Vec<Source>,
    /// How many tokens to add
    #[arg(long, value_name = "N")]
    add: std::num::NonZeroUsize,
    /// The folder to save in; new-tokens.json there lists each new token's old pieces
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

impl Extend {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let (tokenizer, mut corpus) =
            (GroupedTokenizer::open(&self.dir, &output.progress)?, Corpus::default());
        files::check_writable(&self.out)?;
        self.text.iter().try_for_each(|source| corpus.add_text_file(source, &output.progress))?;
        let (extended, added) = tokenizer.extend(&corpus, self.add.get(), &output.progress)?;
        let list = json!({"format_version": 1, "old_vocab_size": tokenizer.vocab_size(), "tokens": added});
        extended.save_with(&self.out, vec![("new-tokens.json".into(), list.to_string().into())])?;
        let (added, size) = (added.len(), extended.vocab_size());
        output.report(
            &json!({"added": added, "vocab_size": size}),
            [format!("added {added} tokens: the vocabulary has {size}")],
        )
    }
}
