//! Linking chunks of a corpus and adding up their counts.

use std::sync::Arc;

use prost::Message;
use rayon::prelude::*;

use super::{Checkpoint, Plan};
use crate::corpus::{Chunk, Corpus};
use crate::error::fail;
use crate::grouping::{LinkCounts, Shard};
use crate::linking::{Batched, Batcher, link_checked, warn_of_long_pairs, wave_size};
use crate::traits::Linker;
use crate::{Progress, Result, files};

/// Counts the links in chunks of one corpus.
pub struct Counter {
    pub(super) plan: Plan,
    /// The linker of each part that has pairs.
    pub(super) linkers: Vec<Option<Arc<dyn Linker>>>,
}

impl Corpus {
    /// The pairs in fixed chunks, each as a message for [`Counter::count_chunk`].
    pub fn chunk_messages(&self) -> impl ExactSizeIterator<Item = Result<Vec<u8>>> {
        self.pair_chunks().into_iter().map(|index| Ok(self.chunk(index)?.encode_to_vec()))
    }
}

/// The indices of the chunks that `shard` is dealt.
pub(super) fn chunks_of(corpus: &Corpus, shard: Shard) -> Vec<usize> {
    let numbered = corpus.pair_chunks().into_iter().enumerate();
    numbered.filter(|&(number, _)| shard.holds(number)).map(|(_, index)| index).collect()
}

impl Counter {
    pub(super) fn new(plan: Plan, linkers: Vec<Option<Arc<dyn Linker>>>) -> Self {
        Self { plan, linkers }
    }

    /// Counts one of [`Corpus::chunk_messages`].
    pub fn count_chunk(&self, message: &[u8]) -> Result<LinkCounts> {
        match Chunk::decode(message) {
            Ok(chunk) if (chunk.part as usize) < self.linkers.len() => self.count(&chunk),
            _ => fail!(Invalid, "this is no chunk of the planned corpus"),
        }
    }

    fn count(&self, chunk: &Chunk) -> Result<LinkCounts> {
        let mut counts = self.plan.blank_counts();
        let Batched { batch, too_long } = self.plan.batch(chunk, &|_| true)?;
        counts.too_long = too_long;
        if let Some(linker) = self.linkers[chunk.part as usize].as_deref().filter(|_| !batch.pairs.is_empty())
        {
            counts.record(&batch, &link_checked(linker, &batch)?);
        }
        Ok(counts)
    }

    /// Differs between any two runs whose links could differ. A run with a corrected `--always` still resumes.
    pub(super) fn fingerprint(&self, shard: Shard) -> String {
        let linkers: Vec<String> = self.linkers.iter().flatten().map(|linker| linker.fingerprint()).collect();
        let super::plan::Shared { parts, columns, corpus, draw, .. } = &self.plan.shared;
        let run = (
            env!("CARGO_PKG_VERSION"),
            self.plan.tokenizer.to_json(),
            parts,
            columns,
            corpus,
            draw,
            linkers,
            shard,
        );
        files::hash(files::to_json(&run))
    }

    pub(super) fn count_shard(
        &self,
        corpus: &Corpus,
        shard: Shard,
        mut checkpoint: Option<&mut Checkpoint>,
        progress: &Progress,
    ) -> Result<LinkCounts> {
        let chunks = chunks_of(corpus, shard);
        let resumed = checkpoint.as_ref().and_then(|checkpoint| checkpoint.load(chunks.len(), progress));
        let (mut done, mut counts) = resumed.unwrap_or_else(|| (0, self.plan.empty_counts(shard)));
        counts.knowledge = self.plan.shared.knowledge.clone();

        let step = progress.step("linking", "pairs", Some(corpus.pairs_in(&chunks[done..])));
        for wave in chunks[done..].chunks(wave_size(self.linkers.iter().flatten().map(Arc::as_ref))) {
            let counted: Vec<_> =
                wave.par_iter().with_max_len(1).map(|&index| self.count(&corpus.chunk(index)?)).collect();
            for more in counted {
                counts.add(&more?)?;
            }
            done += wave.len();
            // A run that is told to stop saves first.
            let advanced = step.advance(corpus.pairs_in(wave));
            if let Some(checkpoint) = &mut checkpoint
                && (checkpoint.is_due() || advanced.is_err())
            {
                checkpoint.save(done, &counts, progress);
            }
            advanced?;
        }
        warn_of_long_pairs(counts.too_long, progress);
        Ok(counts)
    }
}
