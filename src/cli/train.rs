//! The commands that make or change a tokenizer.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::flags::Need;
use super::inspect::{reach_line, summary_lines, typical_groups};
use super::options::{
    AlignerFlags, GroupFlags, LinkFlags, ListFlags, VocabFlags, WordFlags, overlay, section,
};
use super::output::{Output, tokenizer_files};
use super::reading::{ReadFlags, read_corpus};
use crate::eval::Reach;
use crate::output::{check_file, check_folder};
use crate::report::Summary;
use crate::{Error, GroupedTokenizer, Job, Shard, Source, Trainer, files};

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
    fn trainer(&self, job: &Job, out: &Path, output: &mut Output) -> Result<Trainer> {
        let checkpoint =
            std::path::absolute(out)?.components().collect::<PathBuf>().with_added_extension("checkpoint");
        let trainer = job.trainer()?;
        output.expect(Need::Score, trainer.stages.min_score.is_some());
        Ok(trainer.with_progress(output.progress.clone()).with_checkpoint(checkpoint, self.checkpoint_every))
    }
}

#[derive(Args)]
pub struct Train {
    /// Sentence pairs: FILE, FILE:A,B, PREFIX:en,fr, hf://datasets/OWNER/NAME, or - for standard input
    #[arg(long, value_name = "SOURCE", num_args = 1..)]
    pairs: Vec<Source>,
    /// Monolingual text for the vocabulary: one document a line, or the "text" field of any format (FILE:FIELD names another)
    #[arg(long, value_name = "FILE", num_args = 1..)]
    text: Vec<Source>,
    /// The folder to save in
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Keep this tokenizer, ids unchanged, and only group it; any link counts that it has are added to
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
    words: WordFlags,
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

/// `--chat-template` takes a file, or the template itself.
fn template(argument: String) -> crate::Result<String> {
    if argument.contains("{{") || argument.contains("{%") {
        Ok(argument)
    } else {
        files::read_text(Path::new(&argument))
    }
}

impl Train {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let mut job = self.read.job(&self.pairs, &self.text, output)?;
        if job.sources.is_empty() && job.texts.is_empty() {
            return Err(Error::Config(
                "there is nothing to train on; give --pairs, --text or --config".into(),
            )
            .into());
        }
        let own = json!({
            "tokenizer": self.tokenizer,
            "model_max_length": self.model_max_length,
            "chat_template": self.chat_template.map(template).transpose()?,
            "special_tokens": self.special_tokens.map(token_list),
            "additional_tokens": self.additional_tokens.map(token_list),
        });
        for flags in [own, json!(self.vocab), json!(self.links), json!(self.words), json!(self.lists)] {
            overlay(&mut job.settings, &flags);
        }
        overlay(section(&mut job.settings, "grouping"), &self.groups);
        self.aligner.apply(&mut job.settings);
        let trainer = self.resuming.trainer(&job, &self.out, output)?;
        check_tokenizer_folder(&self.out, &self.read.inputs(&job)?)?;
        let (tokenizer, reach) = trainer.train_into(&read_corpus(&job, &trainer, output)?, &self.out)?;
        report_saved(&tokenizer, &reach, &self.out, output)
    }
}

/// Checks that a tokenizer can be saved in `folder` without replacing one of the `inputs`.
pub fn check_tokenizer_folder(folder: &Path, inputs: &[PathBuf]) -> crate::Result<()> {
    for name in crate::tokenizer::saved_names() {
        crate::output::refuse_input(&folder.join(name), inputs)?;
    }
    check_folder(folder)
}

fn report_saved(
    tokenizer: &GroupedTokenizer,
    reach: &[Reach],
    folder: &Path,
    output: &mut Output,
) -> Result<()> {
    let (mut data, mut lines) =
        (json!(Summary::new(tokenizer)), summary_lines(tokenizer, &typical_groups(tokenizer)?));
    data["reach"] = json!(reach);
    // One line for each language, against the first that it is paired with.
    let mut shown = std::collections::HashSet::new();
    lines.extend(
        reach.iter().filter(|own| shown.insert(&own.language)).map(|own| reach_line(own, "held-back pairs")),
    );
    output.report(&data, lines)?;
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
    words: WordFlags,
    #[command(flatten)]
    lists: ListFlags,
    #[command(flatten)]
    read: ReadFlags,
}

impl Count {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let mut job = self.read.job_of_pairs(&self.pairs, output)?;
        overlay(&mut job.settings, &self.links);
        overlay(&mut job.settings, &self.words);
        overlay(&mut job.settings, &self.lists);
        self.aligner.apply(&mut job.settings);
        let trainer = self.resuming.trainer(&job, &self.out, output)?;
        let tokenizer = GroupedTokenizer::open(&self.tokenizer, &output.progress)?;
        check_file(&self.out, &[self.read.inputs(&job)?, tokenizer_files(&self.tokenizer)].concat())?;
        let corpus = read_corpus(&job, &trainer, output)?;
        let counts = trainer.count_into(&corpus, tokenizer.tokenizer(), self.shard, &self.out)?;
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
    /// Use kintok's default rule
    #[arg(long, conflicts_with = "classic")]
    no_classic: bool,
    /// Keep each token's (group, member) pair, unless its group changed
    #[arg(long)]
    keep_numbers: bool,
    #[command(flatten)]
    groups: GroupFlags,
    #[command(flatten)]
    lists: ListFlags,
    /// Report each broken line of a word list and go on
    #[arg(long)]
    skip_bad: bool,
    /// The word lists' encoding, such as windows-1251 or shift_jis
    #[arg(long)]
    encoding: Option<String>,
}

impl Regroup {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let mut tokenizer = GroupedTokenizer::open(&self.dir, &output.progress)?;
        let out = self
            .out
            .or(self.dir.is_dir().then(|| self.dir.clone()))
            .ok_or_else(|| Error::Config("name a folder to save in with --out".into()))?;
        let (grouping, was_classic) = tokenizer.grouping_config();
        let mut job = Job::default();
        job.options.skip_bad = self.skip_bad;
        overlay(
            &mut job.settings,
            &json!({"grouping": grouping, "classic": self.classic || (was_classic && !self.no_classic)}),
        );
        overlay(section(&mut job.settings, "grouping"), &self.groups);
        overlay(&mut job.settings, &self.lists);
        let mut trainer = job.trainer()?.with_progress(output.progress.clone());
        for list in trainer.stages.lists.sources_mut() {
            list.encoding.clone_from(&self.encoding);
        }
        check_tokenizer_folder(&out, &job.inputs()?)?;
        let old = tokenizer.grouping().clone();
        if !self.classic && !self.no_classic && self.counts.is_empty() {
            trainer = trainer.with_rule_of(&tokenizer);
        }
        trainer.regroup(&mut tokenizer, &self.counts)?;
        if self.keep_numbers {
            tokenizer.set_grouping(tokenizer.grouping().numbered_like(&old)?)?;
            let moved =
                (0..old.vocab_size() as u32).filter(|&id| old.pair(id) != tokenizer.grouping().pair(id));
            output.progress.note(format!("{} tokens have a new (group, member) pair", moved.count()));
        }
        tokenizer.save_pretrained(&out)?;
        report_saved(&tokenizer, &[], &out, output)
    }
}
