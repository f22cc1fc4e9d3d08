//! The commands that make or change a tokenizer.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use kintok_base::files;
use kintok_base::output::{check_file, check_folder, refuse_input};
use kintok_corpus::Source;
use serde_json::json;

use super::flags::{Flags, usage};
use super::inspect::{reach_line, summary_lines, typical_groups};
use super::output::{Output, tokenizer_files};
use super::reading::ReadFlags;
use super::report::Summary;
use crate::counting::{CountOptions, Destination};
use crate::eval::Reach;
use crate::grouping::Shard;
use crate::jobs;
use crate::jobs::regroup::RegroupOptions;
use crate::jobs::train::{Job, TokenizerConfig};
use crate::tokenizer::GroupedTokenizer;

#[derive(Args)]
pub struct Train {
    /// Sentence pairs: FILE, FILE:A,B, PREFIX:en,fr, hf://datasets/OWNER/NAME, or - for standard input
    #[arg(long, value_name = "SOURCE", num_args = 1..)]
    pairs: Vec<Source>,
    /// Monolingual text for the vocabulary: one document a line, or the "text" field of any format (FILE:FIELD names another)
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with = "tokenizer")]
    text: Vec<Source>,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    flags: Flags<TokenizerConfig>,
    #[command(flatten)]
    read: ReadFlags,
}

/// Tokens come as several arguments, or as one with commas between them.
fn split_at_commas(tokens: &mut Vec<String>) {
    if let [only] = tokens.as_slice() {
        *tokens = only.split_terminator(',').map(String::from).collect();
    }
}

impl Train {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let mut job = self.read.job(&self.pairs, &self.text)?;
        if !job.has_pairs() && job.texts.is_empty() {
            return Err(usage("there is nothing to train on; give --pairs, --documents, --text or --config"));
        }
        if !job.has_pairs() && self.destination.checkpoint_every.is_some() {
            return Err(usage("--checkpoint-every has no effect without --pairs, since nothing is linked"));
        }
        self.apply_flags(&mut job)?;
        job.config.validate()?;
        check_tokenizer_folder(&self.destination.out, &self.read.inputs(&job))?;

        let context = output.context();
        let corpus = self.read.corpus(&mut job, None, &context)?;
        let trained = jobs::train::run(&corpus, &job.config, Some(&self.destination), &context)?;
        report_saved(&trained.tokenizer, &trained.reach, &self.destination.out, output)
    }

    fn apply_flags(&self, job: &mut Job) -> Result<()> {
        self.flags.lay_over(&mut job.config)?;
        if !job.has_vocab_size && !self.flags.has("vocab_size") {
            job.config.vocab_size = job.config.vocabulary.algorithm.default_size();
        }

        let folder = &mut job.config.folder;
        if self.flags.has("special_tokens")
            && let Some(special) = folder.special_tokens.as_mut()
        {
            split_at_commas(special);
        }
        if self.flags.has("additional_tokens") {
            split_at_commas(&mut folder.additional_tokens);
        }
        // The flag's value is either a file or the template itself.
        if self.flags.has("chat_template")
            && let Some(template) = folder.chat_template.as_mut()
            && !template.contains("{{")
            && !template.contains("{%")
        {
            *template = files::read_text(Path::new(template))?;
        }
        Ok(())
    }
}

/// Checks that a tokenizer can be saved in `folder` without replacing one of the `inputs`.
pub fn check_tokenizer_folder(folder: &Path, inputs: &[PathBuf]) -> Result<()> {
    for name in GroupedTokenizer::file_names() {
        refuse_input(&folder.join(name), inputs)?;
    }
    Ok(check_folder(folder)?)
}

fn report_saved(
    tokenizer: &GroupedTokenizer,
    reach: &[Reach],
    folder: &Path,
    output: &mut Output,
) -> Result<()> {
    let mut data = json!(Summary::new(tokenizer));
    data["reach"] = json!(reach);
    let mut lines = summary_lines(tokenizer, &typical_groups(tokenizer)?);
    // One line for each language, against the first that it is paired with.
    let mut shown = HashSet::new();
    lines.extend(
        reach
            .iter()
            .filter(|reach| shown.insert(&reach.language))
            .map(|reach| reach_line(reach, "held-out pairs")),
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
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    flags: Flags<CountOptions>,
    #[command(flatten)]
    read: ReadFlags,
}

impl Count {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let mut job = self.read.job_of_pairs(&self.pairs)?;
        self.flags.lay_over(&mut job.config.linking)?;
        job.config.linking.validate()?;
        let tokenizer = GroupedTokenizer::open(&self.tokenizer, &output.progress)?;
        let out = &self.destination.out;
        check_file(out, &[self.read.inputs(&job), tokenizer_files(&self.tokenizer)].concat())?;

        let context = output.context();
        let corpus = self.read.corpus(&mut job, None, &context)?;
        let counts = jobs::count::run(
            &corpus,
            tokenizer.tokenizer(),
            self.shard,
            &job.config.linking,
            Some(&self.destination),
            &context,
        )?;
        output.report(
            &json!({"pairs": counts.pairs(), "languages": counts.languages()}),
            [format!("counted {} pairs into {}", counts.pairs(), out.display())],
        )
    }
}

#[derive(Args)]
pub struct Regroup {
    /// A saved tokenizer; settings that are not given stay as they were
    dir: PathBuf,
    /// The folder to save in [default: DIR]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Use kintok's default rule; the same as --classic=no
    #[arg(long, conflicts_with = "classic")]
    no_classic: bool,
    #[command(flatten)]
    options: RegroupOptions,
    /// Report each broken line of a word list and go on
    #[arg(long)]
    skip_bad: bool,
    /// The word lists' encoding, such as windows-1251 or shift_jis
    #[arg(long)]
    encoding: Option<String>,
}

impl Regroup {
    pub fn run(mut self, output: &mut Output) -> Result<()> {
        let tokenizer = GroupedTokenizer::open(&self.dir, &output.progress)?;
        let Some(out) = self.out.or(self.dir.is_dir().then(|| self.dir.clone())) else {
            return Err(usage("name a folder to save in with --out"));
        };
        if self.no_classic {
            self.options.classic = Some(false);
        }
        for list in self.options.lists.sources_mut() {
            list.encoding.clone_from(&self.encoding);
            list.skip_bad = self.skip_bad;
        }
        check_tokenizer_folder(&out, &Vec::from_iter(self.options.lists.sources().flat_map(Source::files)))?;

        let regrouped = jobs::regroup::run(&tokenizer, &self.options, &output.progress)?;
        regrouped.save_pretrained(&out)?;
        report_saved(&regrouped, &[], &out, output)
    }
}
