//! Linking chunks of a corpus and adding up their counts.

use std::sync::Arc;

use kintok_base::error::{Error, Result, fail};
use kintok_base::files;
use kintok_base::progress::Progress;
use kintok_corpus::{Chunk, Corpus};
use prost::Message;
use rayon::prelude::*;

use super::{Checkpoint, CountOptions, Plan};
use crate::context::{Cluster, Context, Linkers};
use crate::grouping::{LinkCounts, Shard};
use crate::linking::{Batched, link_checked, warn_of_long_pairs, wave_size};
use crate::traits::{Batch, Linked, Linker};

/// Counts the links in chunks of one corpus.
pub struct Counter {
    pub(super) plan: Plan,
    /// The linker for each source of the corpus, or `None` for a monolingual source.
    pub(super) linkers: Vec<Option<Arc<dyn Linker>>>,
}

impl Counter {
    pub(crate) fn new(plan: Plan, linkers: &Linkers) -> Result<Self> {
        Ok(Self { linkers: linkers.for_parts(&plan.fitted)?, plan })
    }

    /// A worker's counter, for the `plan` that its [`Cluster`] was given and the run's `options`.
    pub fn for_worker(plan: &str, options: &CountOptions, context: &Context) -> Result<Self> {
        let (plan, linkers) = Plan::from_message(plan, options, context)?;
        Self::new(plan, &linkers)
    }

    /// Counts one of the chunks that the cluster was given.
    pub fn count_chunk(&self, message: &[u8]) -> Result<LinkCounts> {
        match Chunk::decode(message) {
            Ok(chunk) if (chunk.part as usize) < self.linkers.len() => self.count(&chunk),
            _ => fail!(Invalid, "this is no chunk of the planned corpus"),
        }
    }

    fn count(&self, chunk: &Chunk) -> Result<LinkCounts> {
        let Batched { batch, too_long } = self.plan.batch_to_count(chunk, &|_| true)?;
        let mut counts = self.plan.blank_counts();
        counts.too_long = too_long;
        counts.record(&batch, &self.link(chunk, &batch)?);
        Ok(counts)
    }

    pub(super) fn link(&self, chunk: &Chunk, batch: &Batch<'_>) -> Result<Linked> {
        match &self.linkers[chunk.part as usize] {
            Some(linker) if !batch.pairs.is_empty() => link_checked(linker.as_ref(), batch),
            _ => Ok(Linked::default()),
        }
    }

    /// A hash of everything that decides the links. The user's `always` and `never` lists are left out, so a run
    /// still resumes after they are corrected.
    fn fingerprint(&self, shard: Shard) -> String {
        let linkers: Vec<String> = self.linkers.iter().flatten().map(|linker| linker.fingerprint()).collect();
        let super::plan::Shared { parts, columns, corpus, draw, counted_before, .. } = &self.plan.shared;
        let run = (
            env!("CARGO_PKG_VERSION"),
            self.plan.tokenizer.to_json(),
            parts,
            columns,
            corpus,
            draw,
            counted_before,
            linkers,
            shard,
        );
        files::hash(files::to_json(&run))
    }

    pub(crate) fn count_shard(
        &self,
        corpus: &Corpus,
        shard: Shard,
        checkpoint: &mut Checkpoint,
        progress: &Progress,
    ) -> Result<Arc<LinkCounts>> {
        let numbered = corpus.pair_chunks().into_iter().enumerate();
        let chunks =
            Vec::from_iter(numbered.filter(|&(number, _)| shard.holds(number)).map(|(_, index)| index));
        let resumed = checkpoint.resume(self.fingerprint(shard), chunks.len());
        let (mut done, mut counts) = resumed.unwrap_or_else(|| (0, self.plan.empty_counts(shard)));
        counts.knowledge = self.plan.shared.knowledge.clone();

        let step = progress.step("linking", "pairs", Some(corpus.pairs_in(&chunks[done..])));
        for wave in chunks[done..].chunks(wave_size(&self.linkers)) {
            let counted: Vec<_> =
                wave.par_iter().with_max_len(1).map(|&index| self.count(&corpus.chunk(index)?)).collect();
            for more in counted {
                counts.add(&more?)?;
            }
            done += wave.len();
            // If the user has cancelled the run, save a checkpoint before returning.
            let advanced = step.advance(corpus.pairs_in(wave));
            if checkpoint.is_due() || advanced.is_err() {
                checkpoint.save(done, &counts);
            }
            advanced?;
        }
        warn_of_long_pairs(counts.too_long, progress);

        let counts = Arc::new(counts);
        checkpoint.hold(done, counts.clone());
        Ok(counts)
    }
}

impl Plan {
    /// Has the `cluster` count all of `corpus`.
    pub(crate) fn count_on(
        &self,
        cluster: &dyn Cluster,
        corpus: &Corpus,
        progress: &Progress,
    ) -> Result<LinkCounts> {
        let chunks = corpus.pair_chunks();
        let step = progress.step("linking", "pairs", Some(corpus.pairs_in(&chunks)));
        cluster.start(self.to_message(), chunks.len()).map_err(Error::Caller)?;
        for index in chunks {
            cluster.submit(corpus.chunk(index)?.encode_to_vec()).map_err(Error::Caller)?;
            // Reporting progress is also how a cancellation is noticed.
            step.advance(0)?;
        }

        let mut counts = self.empty_counts(Shard::ALL);
        while let Some(json) = cluster.next_counts().map_err(Error::Caller)? {
            let more = LinkCounts::from_json(&json)?;
            counts.add(&more)?;
            step.advance(more.pairs())?;
        }
        warn_of_long_pairs(counts.too_long, progress);
        Ok(counts)
    }
}
