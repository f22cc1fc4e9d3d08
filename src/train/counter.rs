//! Linking chunks of a corpus and adding up their counts.

use std::sync::Arc;

use prost::Message;
use rayon::prelude::*;

use super::{Checkpoint, Plan};
use crate::corpus::Chunk;
use crate::error::fail;
use crate::linking::{MAX_LINKED_BYTES, MAX_LINKED_TOKENS};
use crate::traits::{Batch, Linked, Linker};
use crate::{Corpus, LinkCounts, Progress, Result, Shard, files};

/// Chunks for each thread between two looks at the checkpoint.
const WAVE: usize = 8;

/// Counts the links in chunks of one corpus.
pub struct Counter {
    plan: Plan,
    /// The linker of each part that has pairs.
    linkers: Vec<Option<Arc<dyn Linker>>>,
}

impl Corpus {
    /// The pairs in fixed chunks, each as a message for [`Counter::count_chunk`].
    pub fn chunk_messages(&self) -> impl ExactSizeIterator<Item = Result<Vec<u8>>> {
        self.pair_chunks().into_iter().map(|index| Ok(self.chunk(index)?.encode_to_vec()))
    }
}

/// Calls the linker, and checks that its links lie inside the sentences.
pub(super) fn link_checked(linker: &dyn Linker, batch: &Batch<'_>) -> Result<Linked> {
    let linked = linker.link(batch)?;
    let fits = batch.pairs.iter().zip(&linked.links).all(|(pair, links)| {
        let [first, second] = batch.sides(pair).map(|sentence| sentence.tokens.len());
        links.iter().all(|link| link.first < first && link.second < second)
    });
    if !fits || linked.links.len() != batch.pairs.len() {
        fail!(
            Invalid,
            "the linker {} must give one list for each pair, with links inside its sentences",
            linker.fingerprint()
        );
    }
    Ok(linked)
}

/// How many chunks to link at once.
pub(super) fn wave_size(linker: &dyn Linker) -> usize {
    linker.concurrency().clamp(1, WAVE * rayon::current_num_threads())
}

pub(super) fn warn_of_long_pairs(count: u64, progress: &Progress) {
    if count > 0 {
        let kibibytes = MAX_LINKED_BYTES >> 10;
        progress.warn(format!("{count} pairs are too long to link (a side over {MAX_LINKED_TOKENS} tokens or {kibibytes} KiB); split them into sentences"));
    }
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
        let (batch, too_long) = self.plan.batch(chunk, |_| true)?;
        counts.too_long = too_long;
        if let Some(linker) = self.linkers[chunk.part as usize].as_deref().filter(|_| !batch.pairs.is_empty())
        {
            counts.record(&batch, &link_checked(linker, &batch)?);
        }
        Ok(counts)
    }

    /// Differs between any two runs whose counts could differ.
    pub(super) fn fingerprint(&self, shard: Shard) -> String {
        let linkers: Vec<String> = self.linkers.iter().flatten().map(|linker| linker.fingerprint()).collect();
        let super::plan::Shared { parts, columns, corpus, knowledge, draw, .. } = &self.plan.shared;
        let run = (
            env!("CARGO_PKG_VERSION"),
            self.plan.tokenizer.to_json(),
            (parts, columns, corpus, knowledge, draw),
            linkers,
            shard,
        );
        files::hash(files::to_json(&run))
    }

    pub(super) fn count_shard(
        &self,
        corpus: &Corpus,
        shard: Shard,
        mut checkpoint: Option<Checkpoint>,
        progress: &Progress,
    ) -> Result<LinkCounts> {
        let chunks: Vec<usize> = corpus
            .pair_chunks()
            .into_iter()
            .enumerate()
            .filter(|&(number, _)| shard.holds(number))
            .map(|(_, index)| index)
            .collect();
        let resumed = checkpoint.as_ref().and_then(|checkpoint| checkpoint.load(chunks.len(), progress));
        let (mut done, mut counts) = resumed.unwrap_or_else(|| (0, self.plan.empty_counts(shard)));
        let total = chunks[done..].iter().map(|&index| corpus.chunk_pairs[index]).sum();
        let step = progress.step("linking", "pairs", Some(total));
        let wave_size =
            self.linkers.iter().flatten().map(|linker| wave_size(linker.as_ref())).min().unwrap_or(1);
        for wave in chunks[done..].chunks(wave_size) {
            let count = |&index: &usize| self.count(&corpus.chunk(index)?);
            for more in wave.par_iter().with_max_len(1).map(count).collect::<Vec<_>>() {
                counts.add(&more?)?;
            }
            done += wave.len();
            let advanced = step.advance(wave.iter().map(|&index| corpus.chunk_pairs[index]).sum());
            if let Some(checkpoint) =
                checkpoint.as_mut().filter(|checkpoint| checkpoint.is_due() || advanced.is_err())
            {
                checkpoint.save(done, &counts, progress);
            }
            advanced?;
        }
        checkpoint.into_iter().for_each(Checkpoint::remove);
        warn_of_long_pairs(counts.too_long, progress);
        Ok(counts)
    }
}
