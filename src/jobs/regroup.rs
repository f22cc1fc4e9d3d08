//! Rebuilds the groups from saved link counts, without linking again.

use std::path::PathBuf;

use clap::builder::BoolishValueParser;
use clap::{ArgAction, Args};
use kintok_base::error::{Error, Result, fail};
use kintok_base::progress::Progress;
use serde::{Deserialize, Serialize};

use crate::counting::ListOptions;
use crate::grouping::{GroupingConfig, LinkCounts, Rule};
use crate::tokenizer::GroupedTokenizer;

/// The coverage from which a corpus counts as complete. It is a sum of fractions, so it may fall just short of 1.
const WHOLE: f64 = 1.0 - 1e-9;

/// How to regroup. What is unset stays as it was.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Args)]
#[serde(default)]
#[non_exhaustive]
pub struct RegroupOptions {
    /// Sum these count files and use them instead of the tokenizer's counts
    #[arg(long, value_name = "FILE", num_args = 1..)]
    pub counts: Vec<PathBuf>,
    /// Go on even if shards of a corpus are missing
    #[arg(long, requires = "counts")]
    pub partial: bool,
    /// Whether to use grouptok's rule
    #[arg(long, value_name = "yes|no", num_args = 0..=1, require_equals = true, default_missing_value = "yes", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub classic: Option<bool>,
    /// Keep each token's (group, member) pair, unless its group changed
    #[arg(long, value_name = "yes|no", num_args = 0..=1, require_equals = true, default_missing_value = "yes", default_value = "yes", action = ArgAction::Set, value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub keep_numbers: bool,
    /// The settings of the rule.
    #[command(flatten)]
    pub grouping: GroupingConfig,
    /// Further word lists.
    #[command(flatten)]
    #[serde(flatten)]
    pub lists: ListOptions,
}

impl Default for RegroupOptions {
    fn default() -> Self {
        Self {
            counts: Vec::new(),
            partial: false,
            classic: None,
            keep_numbers: true,
            grouping: GroupingConfig::default(),
            lists: ListOptions::default(),
        }
    }
}

/// A copy of `tokenizer` with new groups.
pub fn run(
    tokenizer: &GroupedTokenizer,
    options: &RegroupOptions,
    progress: &Progress,
) -> Result<GroupedTokenizer> {
    options.grouping.validate()?;
    let mut counts =
        if options.counts.is_empty() { own_counts(tokenizer)? } else { add_up(options, tokenizer)? };
    counts.knowledge.add(&options.lists.read(progress)?.resolve(tokenizer.tokenizer(), progress)?);

    let (earlier, earlier_rule) = tokenizer.grouped_with();
    let rule = Rule::new(options.classic.unwrap_or(earlier_rule == Rule::Classic));
    let mut regrouped = tokenizer.clone();
    regrouped.group_by(&counts, &options.grouping.or(&earlier, earlier_rule), rule)?;

    let old = tokenizer.grouping();
    if options.keep_numbers && old.num_groups() < old.vocab_size() {
        regrouped.keep_numbers_of(old)?;
        let moved = (0..old.vocab_size() as u32).filter(|&id| old.pair(id) != regrouped.grouping().pair(id));
        progress.note(format!("{} tokens have a new (group, member) pair", moved.count()));
    }
    Ok(regrouped)
}

fn own_counts(tokenizer: &GroupedTokenizer) -> Result<LinkCounts> {
    match tokenizer.counts()? {
        Some(counts) => Ok(counts),
        None => fail!(
            Invalid,
            "the tokenizer has no link counts; make some with `kintok count`, and give them with `counts`"
        ),
    }
}

fn add_up(options: &RegroupOptions, tokenizer: &GroupedTokenizer) -> Result<LinkCounts> {
    let mut counts = LinkCounts::default();
    for path in &options.counts {
        let part = LinkCounts::load(path)?;
        tokenizer
            .check_counts(&part)
            .and_then(|()| counts.add(&part))
            .map_err(|cause| Error::in_file(path, cause))?;
    }
    if counts.coverage() < WHOLE && !options.partial {
        let percent = 100.0 * counts.coverage();
        fail!(
            Invalid,
            "the shards cover only {percent:.0}% of their corpus; add the missing ones, or set `partial`"
        );
    }
    Ok(counts)
}
