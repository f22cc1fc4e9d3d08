//! The last stage alone: new groups from saved counts.

use std::path::Path;
use std::sync::Arc;

use super::Trainer;
use crate::error::fail;
use crate::grouping::LinkCounts;
use crate::tokenizer::GroupedTokenizer;
use crate::{Error, Result};

/// Shares of a corpus are sums of fractions, so a whole one may fall a little short of 1.
const WHOLE: f64 = 1.0 - 1e-9;

fn add_up(files: &[impl AsRef<Path>], tokenizer: &GroupedTokenizer) -> Result<LinkCounts> {
    let mut counts = LinkCounts::default();
    for path in files {
        let part = LinkCounts::load(path)?;
        tokenizer
            .check_counts(&part)
            .and_then(|()| counts.add(&part))
            .map_err(|cause| Error::in_file(path, cause))?;
    }
    Ok(counts)
}

impl Trainer {
    /// Groups by the rule that the groups of `tokenizer` were made with.
    pub fn with_rule_of(mut self, tokenizer: &GroupedTokenizer) -> Self {
        self.stages.rule = tokenizer.grouped_with().1;
        self
    }

    /// Makes the groups of `tokenizer` anew, with this trainer's rule and word lists, from the sum of the
    /// counts in `files`. With no files, it takes the counts that were saved with the tokenizer.
    pub fn regroup(&self, tokenizer: &mut GroupedTokenizer, files: &[impl AsRef<Path>]) -> Result<()> {
        let own = if files.is_empty() { tokenizer.counts()? } else { None };
        let mut counts = match own {
            Some(own) => own.into_owned(),
            None if !files.is_empty() => add_up(files, tokenizer)?,
            None => fail!(
                Invalid,
                "the tokenizer has no link counts; make some with `kintok count`, and give them with --counts"
            ),
        };
        if counts.coverage() < WHOLE {
            let percent = 100.0 * counts.coverage();
            self.progress
                .warn(format!("the shards cover only {percent:.0}% of their corpus; is one missing?"));
        }
        let lists = self.stages.lists.read(&self.progress)?;
        counts.knowledge.add(&lists.resolve(tokenizer.tokenizer(), &self.progress)?);
        tokenizer.group_by(Arc::new(counts), &self.stages.grouping, self.stages.rule)
    }
}
