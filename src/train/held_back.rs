//! Saying how a run went, without giving up any of its pairs.
//!
//! Counts add up, so those of a sample can be taken out again. The groups of the rest are then measured on that
//! sample, while the saved groups come from all pairs. The vocabulary and the aligner have seen the sample, so
//! the figure is a little higher than on new text.

use rayon::prelude::*;

use super::{Counter, Stages};
use crate::Result;
use crate::corpus::Corpus;
use crate::eval::{Reach, ReachSample};
use crate::grouping::{Assessment, LinkCounts};
use crate::linking::{Batcher, link_checked};
use crate::random::Random;
use crate::tokenizer::GroupedTokenizer;

/// Of each source, at most this share and this many rows are held back.
const MOST_SHARE: f64 = 0.04;
const MOST_ROWS: f64 = 500.0;
/// Fewer pairs than this say nothing.
const FEWEST_PAIRS: usize = 10;
/// The aligner's sample draws rows by their numbers too, and this one must not be the same.
const SEED: u64 = 1 << 63;

impl Counter {
    pub(super) fn reach_when_held_back(
        &self,
        corpus: &Corpus,
        counts: &LinkCounts,
        grouped: &GroupedTokenizer,
        stages: &Stages,
    ) -> Result<Vec<Reach>> {
        let (mut held_back, mut sample) = (self.plan.blank_counts(), ReachSample::default());
        // Rows that `--sample` leaves out are never linked, so more must be asked for.
        let drawn = stages.sample.map_or(1.0, |sample| (sample as f64 / corpus.rows() as f64).min(1.0));
        for wave in corpus
            .pair_chunks()
            .chunks(crate::linking::wave_size(self.linkers.iter().flatten().map(AsRef::as_ref)))
        {
            let chunks: Vec<_> = wave.iter().map(|&index| corpus.chunk(index)).collect::<Result<_>>()?;
            let linked = chunks.par_iter().map(|chunk| {
                let share =
                    MOST_SHARE.min(MOST_ROWS / (drawn * corpus.parts[chunk.part as usize].rows as f64));
                let batch = self.plan.batch(chunk, &|row| Random::new(row ^ SEED).unit() < share)?.batch;
                let linker = self.linkers[chunk.part as usize].as_deref().filter(|_| !batch.pairs.is_empty());
                Ok((
                    linker.map(|linker| link_checked(linker, &batch)).transpose()?.unwrap_or_default(),
                    batch,
                ))
            });
            for (linked, batch) in linked.collect::<Result<Vec<_>>>()? {
                held_back.record(&batch, &linked);
                for sides in batch.pairs.iter().map(|pair| batch.sides(pair)) {
                    let languages = sides.map(|side| self.plan.languages()[side.language].as_str());
                    sample.add(languages, sides.map(|side| (side.text, side.tokens.as_slice())));
                }
            }
        }
        let rest = Assessment::new(&counts.without(&held_back), grouped, &stages.grouping, stages.rule)?;
        Ok(sample.measure(rest.grouping()).into_iter().filter(|reach| reach.pairs >= FEWEST_PAIRS).collect())
    }
}
