//! Counting the links in one shard of a corpus. The counts of all shards add up to those of one run.

use std::sync::Arc;

use kintok_base::error::Result;
use kintok_corpus::Corpus;
use kintok_vocab::Tokenizer;

use crate::context::Context;
use crate::counting::{AlreadyCounted, Checkpoint, CountOptions, Counter, Destination, Plan};
use crate::grouping::{LinkCounts, Shard};

/// Links and counts `shard`, and saves the counts if there is a `destination`.
pub fn run(
    corpus: &Corpus,
    tokenizer: &Tokenizer,
    shard: Shard,
    options: &CountOptions,
    destination: Option<&Destination>,
    context: &Context,
) -> Result<LinkCounts> {
    let progress = &context.progress;
    options.validate()?;
    let lists = options.lists.read(progress)?;
    let linkers = options.linkers(corpus, context)?;
    let mended = options.mended(corpus, progress)?;
    let corpus = mended.as_ref().unwrap_or(corpus);
    let counted_before = AlreadyCounted::nothing(corpus)?;
    let filtered = options.scoring.filtered(corpus, progress)?;
    let corpus = filtered.as_ref().unwrap_or(corpus);

    let plan = Plan::fit(corpus, tokenizer, options, &linkers, &lists, counted_before, progress)?;
    let mut checkpoint = Checkpoint::beside(destination, progress)?;
    let counts = Counter::new(plan, &linkers)?.count_shard(corpus, shard, &mut checkpoint, progress)?;

    if let Some(destination) = destination {
        counts.save(&destination.out)?;
    }
    checkpoint.remove();
    Ok(Arc::unwrap_or_clone(counts))
}
