//! Estimates reach on held-out pairs without withholding any pair from the final groups.
//!
//! Link counts are additive, so a sample's counts can be subtracted afterwards. Groups made from the remainder
//! are scored on that sample, while the saved groups use all pairs. The vocabulary and the aligner have seen the
//! sample, so the estimate is a little higher than on new text.

use kintok_base::error::Result;
use kintok_base::random::Random;
use kintok_corpus::{Chunk, Corpus};
use rayon::prelude::*;

use super::counter::Counter;
use crate::eval::{Reach, ReachSample};
use crate::grouping::{Assessment, LinkCounts};
use crate::linking::{Batcher, wave_size};
use crate::tokenizer::GroupedTokenizer;
use crate::traits::{Batch, Linked};

/// At most this share of a source, and at most `MOST_ROWS` of its rows, are held out.
const MOST_SHARE: f64 = 0.04;
const MOST_ROWS: f64 = 500.0;
/// Reach is not reported for a language with fewer held-out pairs than this.
const FEWEST_PAIRS: usize = 10;
/// The aligner's training sample is also drawn by row number. This seed makes the two draws independent.
const SEED: u64 = 1 << 63;

impl Counter {
    pub(crate) fn held_out_reach(
        &self,
        corpus: &Corpus,
        counts: &LinkCounts,
        grouped: &GroupedTokenizer,
    ) -> Result<Vec<Reach>> {
        let mut held_out = self.plan.blank_counts();
        let mut sample = ReachSample::default();
        for wave in corpus.pair_chunks().chunks(wave_size(&self.linkers)) {
            let chunks: Vec<_> = wave.iter().map(|&index| corpus.chunk(index)).collect::<Result<_>>()?;
            let linked: Vec<_> =
                chunks.par_iter().map(|chunk| self.link_held_out(chunk)).collect::<Result<_>>()?;
            for (batch, linked) in linked {
                held_out.record(&batch, &linked);
                for sides in batch.pairs.iter().map(|pair| batch.sides(pair)) {
                    let languages = sides.map(|side| self.plan.languages()[side.language].as_str());
                    sample.add(languages, sides.map(|side| (side.text, side.tokens.as_slice())));
                }
            }
        }

        let (config, rule) = grouped.grouped_with();
        let rest = Assessment::new(&counts.without(&held_out), grouped, &config, rule)?;
        Ok(sample.measure(rest.grouping()).into_iter().filter(|reach| reach.pairs >= FEWEST_PAIRS).collect())
    }

    fn link_held_out<'a>(&self, chunk: &'a Chunk) -> Result<(Batch<'a>, Linked)> {
        // With the `sample` option only some rows are linked, so a larger share is drawn to reach the limit.
        let draw = self.plan.shared.draw;
        let linked_rows =
            draw.taken as f64 / draw.all as f64 * self.plan.shared.parts[chunk.part as usize].rows as f64;
        let share = MOST_SHARE.min(MOST_ROWS / linked_rows);
        let batch = self.plan.batch_to_count(chunk, &|row| Random::new(row ^ SEED).unit() < share)?.batch;
        let linked = self.link(chunk, &batch)?;
        Ok((batch, linked))
    }
}
