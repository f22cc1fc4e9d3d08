//! The evidence of subtitles' times: a sentence and its translation start and end together, after an offset.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::document::Passage;
use super::search::Bead;

/// The log-likelihood ratio of a start or an end is this much if the times agree, and falls by 1 for each
/// `SECONDS_PER_NAT` down to its negative.
const MOST_EVIDENCE: f32 = 1.5;
const SECONDS_PER_NAT: f32 = 0.4;
/// The first offset is sought within this many seconds, in steps of `OFFSET_STEP`.
const LARGEST_OFFSET: f32 = 120.0;
const OFFSET_STEP: f32 = 0.25;
/// Later, the offset is the median over this many sure pairs nearby, which follows another frame rate or a cut scene.
const NEARBY_PAIRS: usize = 15;
/// The times are ignored unless this share of the sentences agree with the offset, since one file may be timed otherwise.
const LEAST_AGREEMENT: f32 = 0.4;

pub struct TimeEvidence {
    /// Each sentence's start and end, with the offset added on the first side.
    times: [Vec<[f32; 2]>; 2],
}

/// The commonest difference between two starts, if it is common enough.
fn commonest_offset([first, second]: &[Vec<[f32; 2]>; 2]) -> Option<f32> {
    let mut counts: FxHashMap<i32, usize> = FxHashMap::default();
    for [start, _] in first {
        let nearby =
            second[second.partition_point(|other| other[0] < start - LARGEST_OFFSET)..].iter().take(200);
        nearby.for_each(|other| {
            *counts.entry(((other[0] - start) / OFFSET_STEP).round() as i32).or_default() += 1
        });
    }
    let (steps, count) = counts.into_iter().max_by_key(|&(steps, count)| (count, -steps.abs(), steps))?;
    (count as f32 >= LEAST_AGREEMENT * first.len().min(second.len()) as f32)
        .then_some(steps as f32 * OFFSET_STEP)
}

impl TimeEvidence {
    /// Returns `None` unless both passages have times that agree. `earlier` is their last alignment, if any.
    pub fn new(passages: &[Passage<'_>; 2], earlier: &[Bead]) -> Option<Self> {
        let [first, second] = passages.map(|passage| {
            passage.range().map(|sentence| passage.document.time(sentence)).collect::<Option<Vec<_>>>()
        });
        let mut times = [first?, second?];
        let sure = earlier.iter().filter(|bead| bead.is_sure()).map(Bead::start);
        let sure = Vec::from_iter(sure.map(|[i, j]| (i, times[1][j][0] - times[0][i][0])));
        let offsets = if sure.len() < NEARBY_PAIRS {
            vec![commonest_offset(&times)?; times[0].len()]
        } else {
            let median = |sentence: usize| {
                let first = sure
                    .partition_point(|pair| pair.0 < sentence)
                    .saturating_sub(NEARBY_PAIRS / 2)
                    .min(sure.len() - NEARBY_PAIRS);
                let mut nearby = Vec::from_iter(sure[first..first + NEARBY_PAIRS].iter().map(|pair| pair.1));
                *nearby.select_nth_unstable_by(NEARBY_PAIRS / 2, f32::total_cmp).1
            };
            let offsets = Vec::from_iter((0..times[0].len()).map(median));
            let agreeing = sure
                .iter()
                .filter(|(sentence, offset)| {
                    (offset - offsets[*sentence]).abs() < MOST_EVIDENCE * SECONDS_PER_NAT
                })
                .count();
            Some(offsets).filter(|_| agreeing as f32 >= LEAST_AGREEMENT * sure.len() as f32)?
        };
        times[0].iter_mut().zip(offsets).for_each(|(time, offset)| *time = time.map(|time| time + offset));
        Some(Self { times })
    }

    pub fn ratio(&self, runs: &[Range<usize>; 2]) -> f32 {
        let [first, second] = [0, 1]
            .map(|side| [self.times[side][runs[side].start][0], self.times[side][runs[side].end - 1][1]]);
        first
            .iter()
            .zip(second)
            .map(|(a, b)| (MOST_EVIDENCE - (a - b).abs() / SECONDS_PER_NAT).max(-MOST_EVIDENCE))
            .sum()
    }
}
