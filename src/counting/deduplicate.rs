//! Deduplication across runs: finds the pairs of a corpus whose links a tokenizer has counted already, so that
//! adding to its counts never counts a pair twice.
//!
//! Saved counts do not list their pairs. They hold one [`Run`] for each block of consecutive pairs, with the
//! block's length, its first hash, the sum of its hashes and a small sample of them. A rolling sum finds such a
//! block inside a larger file. The sample detects a file that overlaps a block in any other way, which is
//! refused.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use kintok_base::error::{Error, Result};
use kintok_base::random::Random;
use kintok_base::texts::Part;
use kintok_corpus::Corpus;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::grouping::{LinkCounts, Run};

/// An overlap with an earlier run is reported only if at least this many sampled hashes match.
const FEWEST_COMPARED: usize = 4;

/// A range of pairs between two columns of one source, given by the pairs' numbers in the corpus.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct PairRange {
    numbers: RangeInclusive<u64>,
    /// The number of pairs in each row of the source, which is the step between this range's numbers.
    stride: usize,
}

/// The pairs that a run skips because they were counted before, and the blocks of new pairs that it will count.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct AlreadyCounted {
    skipped: Vec<PairRange>,
    pub runs: Vec<Run>,
}

/// All the pairs between two columns of one source.
struct ColumnPair<'a> {
    corpus: &'a Corpus,
    part: usize,
    /// The index of this pair of columns in [`Part::pairs`].
    place: usize,
}

impl<'a> ColumnPair<'a> {
    fn all(corpus: &'a Corpus) -> impl Iterator<Item = Self> {
        corpus.parts.iter().enumerate().flat_map(move |(part, source)| {
            (0..source.pairs.len()).map(move |place| Self { corpus, part, place })
        })
    }

    fn part(&self) -> &Part {
        &self.corpus.parts[self.part]
    }

    fn languages(&self) -> Option<[String; 2]> {
        let [first, second] =
            self.part().pairs[self.place].map(|column| self.part().languages[column].clone());
        let mut names = [first?, second?];
        names.sort();
        Some(names)
    }

    /// Visits each pair's number and its hash, which is the same for either order of its sides.
    fn for_each(&self, mut visit: impl FnMut(u64, u64)) -> Result<()> {
        let part = self.part();
        for index in
            (0..self.corpus.chunk_parts.len()).filter(|&index| self.corpus.chunk_parts[index] == self.part)
        {
            let chunk = self.corpus.chunk(index)?;
            let numbers = (chunk.first_pair + self.place as u64..).step_by(part.pairs.len());
            for (number, row) in numbers.zip(chunk.texts.chunks(part.languages.len())) {
                let sides = part.pairs[self.place].map(|column| row[column].trim());
                if sides.iter().all(|side| !side.is_empty()) {
                    let [first, second] = sides.map(|side| xxh3_64(side.as_bytes()));
                    visit(number, Random::new(first.wrapping_add(second)).bits());
                }
            }
        }
        Ok(())
    }

    /// Finds the `runs` that occur here in full. Returns each one's index and its range of pairs.
    fn find(&self, runs: &[Run]) -> Result<Vec<(usize, PairRange)>> {
        let stride = self.part().pairs.len();
        let mut found = Vec::new();
        // Candidate matches, keyed by the pair count at which each would end. A candidate holds the run's index,
        // the number of its first pair, and the rolling sum before that pair.
        let mut started: BTreeMap<u64, Vec<(usize, u64, u64)>> = BTreeMap::new();
        let mut count = 0;
        let mut sum = 0u64;
        self.for_each(|number, hash| {
            // Every run is also tried at the start, since the file may be that run in another order.
            for (index, run) in runs.iter().enumerate().filter(|(_, run)| run.first == hash || count == 0) {
                started.entry(count + run.pairs).or_default().push((index, number, sum));
            }
            count += 1;
            sum = sum.wrapping_add(hash);
            for (index, first, before) in started.remove(&count).unwrap_or_default() {
                if sum.wrapping_sub(before) == runs[index].sum {
                    found.push((index, PairRange { numbers: first..=number, stride }));
                }
            }
        })?;
        Ok(found)
    }
}

impl AlreadyCounted {
    /// For a run that starts from no counts.
    pub fn nothing(corpus: &Corpus) -> Result<Self> {
        Self::compare(corpus, &mut LinkCounts::default())
    }

    /// Compares `corpus` with the `earlier` counts. If it contains all the pairs that were counted for a language
    /// pair, those counts are dropped and the pairs are counted again with the current tokens and aligner.
    /// Otherwise the pairs that were counted are skipped.
    pub fn compare(corpus: &Corpus, earlier: &mut LinkCounts) -> Result<Self> {
        let runs = earlier.runs();
        let mut found = Vec::new();
        if !runs.is_empty() {
            for columns in ColumnPair::all(corpus) {
                found.extend(columns.find(&runs)?);
            }
        }

        let missing = Vec::from_iter(
            (0..runs.len())
                .filter(|&index| found.iter().all(|(found_index, _)| *found_index != index))
                .map(|index| &runs[index]),
        );
        let has_unnamed = runs.iter().any(|run| run.languages.is_none());
        let mut counted_before = Self::default();
        for (index, stretch) in found {
            let languages = &runs[index].languages;
            let is_all_here =
                missing.is_empty() || (!has_unnamed && missing.iter().all(|run| run.languages != *languages));
            if is_all_here && earlier.knows_all_its_pairs() {
                earlier.drop_runs(if missing.is_empty() { None } else { languages.as_ref() });
            } else {
                counted_before.skipped.push(stretch);
            }
        }
        // Counts saved without `runs` identify their corpus only by one hash of all of it.
        let own_languages = Vec::from_iter(ColumnPair::all(corpus).map(|columns| columns.languages()));
        if !earlier.drop_whole(&corpus.fingerprint(), &own_languages) {
            counted_before.skipped.push(PairRange { numbers: 0..=u64::MAX, stride: 1 });
        }

        for columns in ColumnPair::all(corpus) {
            counted_before.add_runs(&columns, &earlier.runs())?;
        }
        Ok(counted_before)
    }

    /// Records the new pairs of `columns`. Fails if many were counted before but cannot be singled out.
    fn add_runs(&mut self, columns: &ColumnPair<'_>, earlier: &[Run]) -> Result<()> {
        let blank = Run { languages: columns.languages(), ..Run::default() };
        let mut runs = vec![blank.clone()];
        // For each earlier run: how many new pairs qualify for its sample of hashes, and how many are in it.
        let mut compared = vec![[0, 0]; earlier.len()];
        columns.for_each(|number, hash| {
            let last = runs.len() - 1;
            if self.skips(number) {
                return runs.extend((runs[last].pairs > 0).then(|| blank.clone()));
            }
            runs[last].push(hash);
            for (run, [listable, listed]) in earlier.iter().zip(&mut compared) {
                *listable += usize::from(run.would_list(hash));
                *listed += usize::from(run.landmarks.contains(&hash));
            }
        })?;

        let is_mostly_old = |run: &Run, [listable, listed]: [usize; 2]| {
            listed >= FEWEST_COMPARED && 2 * listed > listable.min(run.landmarks.len())
        };
        if earlier.iter().zip(compared).any(|(run, counts)| is_mostly_old(run, counts)) {
            let advice = "give only pairs that are new, or name the folder's tokenizer.json to count afresh";
            return Err(Error::in_file(
                &columns.part().name,
                format!("many of its pairs were counted before, among others or in another order; {advice}"),
            ));
        }
        self.runs.extend(runs.into_iter().filter(|run| run.pairs > 0));
        Ok(())
    }

    pub(super) fn skips(&self, number: u64) -> bool {
        self.skipped.iter().any(|range| {
            range.numbers.contains(&number)
                && (number - range.numbers.start()).is_multiple_of(range.stride as u64)
        })
    }

    /// Whether any pair is skipped.
    pub fn skips_any(&self) -> bool {
        !self.skipped.is_empty()
    }
}
