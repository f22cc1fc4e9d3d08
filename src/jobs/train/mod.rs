//! Training a grouped tokenizer: a vocabulary, links, counts, groups. [`run`] is the whole pipeline.

mod config;
mod job;
mod trainer;

use std::path::Path;
use std::sync::Arc;

use kintok_base::error::Result;
use kintok_base::folder::LocalFolder;
use kintok_base::progress::Progress;
use kintok_corpus::Corpus;
use kintok_vocab::Tokenizer;

use crate::context::Context;
use crate::counting::{AlreadyCounted, Checkpoint, Counter, Destination, Plan};
use crate::eval::Reach;
use crate::grouping::{LinkCounts, Rule, Shard};
use crate::tokenizer::{FolderOptions, GroupedTokenizer};

pub use config::TokenizerConfig;
pub use job::Job;
pub use trainer::Trainer;

/// The number of chunks, spread over a source, that are checked for mixed Unicode normal forms.
const CHUNKS_CHECKED: usize = 8;

/// The result of a training run.
#[non_exhaustive]
pub struct Trained {
    /// The tokenizer, with its groups and link counts.
    pub tokenizer: GroupedTokenizer,
    /// Each language's reach on held-out pairs. It is measured only if the run has a destination and enough
    /// pairs.
    pub reach: Vec<Reach>,
}

/// Trains on `corpus`, and saves the result if there is a `destination`.
pub fn run(
    corpus: &Corpus,
    config: &TokenizerConfig,
    destination: Option<&Destination>,
    context: &Context,
) -> Result<Trained> {
    let progress = &context.progress;
    let options = &config.linking;

    // Do the quick checks before the slow work.
    config.validate()?;
    if !corpus.has_pair_sources() {
        config.refuse_linking()?;
    }
    let lists = options.lists.read(progress)?;
    let linkers = options.linkers(corpus, context)?;

    let mended = options.mended(corpus, progress)?;
    let corpus = mended.as_ref().unwrap_or(corpus);

    let existing = config.tokenizer.as_ref().map(|name| open_existing(name, progress)).transpose()?;
    let mut earlier_counts = existing.as_ref().map(GroupedTokenizer::counts).transpose()?.flatten();
    let counted_before =
        AlreadyCounted::compare(corpus, earlier_counts.as_mut().unwrap_or(&mut LinkCounts::default()))?;
    if counted_before.skips_any() {
        progress.note("pairs that the tokenizer has counted before are left out");
    }

    let filtered = options.scoring.filtered(corpus, progress)?;
    let corpus = filtered.as_ref().unwrap_or(corpus);

    let mut tokenizer = existing.map_or_else(|| learn_vocabulary(corpus, config, progress), Ok)?;
    tokenizer.configure(&config.folder)?;
    let (earlier_grouping, earlier_rule) = tokenizer.grouped_with();
    let grouping = config.grouping.or(&earlier_grouping, earlier_rule);
    let rule = Rule::new(options.classic || earlier_rule == Rule::Classic);

    let mut checkpoint = Checkpoint::beside(destination, progress)?;
    let mut reach = Vec::new();
    if corpus.has_pair_sources() || !lists.is_empty() {
        let plan =
            Plan::fit(corpus, tokenizer.tokenizer(), options, &linkers, &lists, counted_before, progress)?;
        let (mut counts, counter) = match &context.cluster {
            Some(cluster) => (Arc::new(plan.count_on(cluster.as_ref(), corpus, progress)?), None),
            None => {
                let counter = Counter::new(plan, &linkers)?;
                (counter.count_shard(corpus, Shard::ALL, &mut checkpoint, progress)?, Some(counter))
            }
        };

        // A tokenizer that was grouped before keeps its counts, so that a new language joins the existing groups.
        let old_numbers = earlier_counts.is_some().then(|| tokenizer.grouping().clone());
        if let Some(mut earlier) = earlier_counts {
            if earlier.pairs() > 0 {
                progress.note(format!("adding to the links of {} pairs", earlier.pairs()));
            }
            earlier.add_later(&counts)?;
            counts = Arc::new(earlier);
        }
        tokenizer.record_settings(config.record());
        tokenizer.group_by(&counts, &grouping, rule)?;
        if let Some(old) = &old_numbers {
            tokenizer.keep_numbers_of(old)?;
        }

        if let Some(counter) = counter
            && destination.is_some()
        {
            reach = counter.held_out_reach(corpus, &counts, &tokenizer)?;
        }
    }

    if let Some(destination) = destination {
        tokenizer.save_pretrained(&destination.out)?;
    }
    checkpoint.remove();
    Ok(Trained { tokenizer, reach })
}

/// Opens an existing tokenizer. A folder or Hub model brings its groups and counts, and a single file does not.
fn open_existing(name: &Path, progress: &Progress) -> Result<GroupedTokenizer> {
    if !name.is_file() {
        return GroupedTokenizer::open(name, progress);
    }
    GroupedTokenizer::with_settings_of(Tokenizer::load(name, &LocalFolder::at(name)?)?, name, progress)
}

fn learn_vocabulary(
    corpus: &Corpus,
    config: &TokenizerConfig,
    progress: &Progress,
) -> Result<GroupedTokenizer> {
    let learner = config.learner()?;
    if learner.could_normalize() {
        warn_of_mixed_forms(corpus, progress)?;
    }
    let mut tokenizer = GroupedTokenizer::new(learner.learn(corpus, progress)?);
    tokenizer.configure(&FolderOptions {
        special_tokens: Some(config.reserved()?.special),
        ..FolderOptions::default()
    })?;
    tokenizer.record_settings(config.record());
    Ok(tokenizer)
}

/// Warns if the text mixes NFC and NFD. The default tokenizer is lossless, so it cannot normalise them unasked.
fn warn_of_mixed_forms(corpus: &Corpus, progress: &Progress) -> Result<()> {
    let mut has_composed = false;
    let mut decomposed = None;
    for (number, part) in corpus.parts.iter().enumerate() {
        let texts = corpus.spread_texts(number, CHUNKS_CHECKED)?;
        let accented = texts.iter().filter(|text| !text.is_ascii());
        has_composed |= accented.clone().any(|text| !unicode_normalization::is_nfd(text));
        if accented.filter(|text| !unicode_normalization::is_nfc(text)).count() * 100 > texts.len() {
            decomposed.get_or_insert(&part.name);
        }
    }
    if let Some(name) = decomposed
        && has_composed
    {
        progress.warn(format!("{name}: the corpus mixes composed and decomposed accents, which get different tokens; add `normalize` nfc"));
    }
    Ok(())
}
