//! Finding the pairs of a corpus that a tokenizer has counted already, so that no evidence is doubled or dropped.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use kintok_base::error::{Error, Result};
use kintok_base::random::Random;
use kintok_base::texts::Part;
use kintok_corpus::Corpus;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::grouping::{LinkCounts, Run};

/// Too few pairs to judge by.
const FEWEST_COMPARED: usize = 4;

/// Some of one part's pairs between the same two columns, by their numbers in the corpus.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Stretch {
    numbers: RangeInclusive<u64>,
    /// The number of pairs in a row.
    stride: usize,
}

/// What a run leaves out, and what it will have counted.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Known {
    skipped: Vec<Stretch>,
    pub runs: Vec<Run>,
}

/// All the pairs between two columns of one part.
struct Track<'a> {
    corpus: &'a Corpus,
    part: usize,
    /// Which of a row's pairs.
    place: usize,
}

impl<'a> Track<'a> {
    fn all(corpus: &'a Corpus) -> impl Iterator<Item = Self> {
        corpus
            .parts
            .iter()
            .enumerate()
            .flat_map(move |(part, own)| (0..own.pairs.len()).map(move |place| Self { corpus, part, place }))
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

    /// Where each of `runs` stands here as a whole, if it does.
    fn find(&self, runs: &[Run]) -> Result<Vec<(usize, Stretch)>> {
        let stride = self.part().pairs.len();
        let mut found = Vec::new();
        // By the count of pairs at which each would end: the run, its first number, and the sum before it.
        let mut started: BTreeMap<u64, Vec<(usize, u64, u64)>> = BTreeMap::new();
        let mut count = 0;
        let mut sum = 0u64;
        self.for_each(|number, hash| {
            // A file may be a whole run in another order.
            for (index, run) in runs.iter().enumerate().filter(|(_, run)| run.first == hash || count == 0) {
                started.entry(count + run.pairs).or_default().push((index, number, sum));
            }
            count += 1;
            sum = sum.wrapping_add(hash);
            for (index, first, before) in started.remove(&count).unwrap_or_default() {
                if sum.wrapping_sub(before) == runs[index].sum {
                    found.push((index, Stretch { numbers: first..=number, stride }));
                }
            }
        })?;
        Ok(found)
    }
}

impl Known {
    /// For a run that starts from no counts.
    pub fn nothing(corpus: &Corpus) -> Result<Self> {
        Self::compare(corpus, &mut LinkCounts::default())
    }

    /// Where `corpus` holds all that was counted for a language pair, those `earlier` counts are dropped, since the
    /// pairs are counted anew with today's tokens and aligner. Otherwise the pairs that were counted are skipped.
    pub fn compare(corpus: &Corpus, earlier: &mut LinkCounts) -> Result<Self> {
        let runs = earlier.runs();
        let mut found = Vec::new();
        for track in Track::all(corpus).filter(|_| !runs.is_empty()) {
            found.extend(track.find(&runs)?);
        }

        let missing = Vec::from_iter(
            (0..runs.len())
                .filter(|&index| found.iter().all(|(own, _)| *own != index))
                .map(|index| &runs[index]),
        );
        let has_unnamed = runs.iter().any(|run| run.languages.is_none());
        let mut known = Self::default();
        for (index, stretch) in found {
            let languages = &runs[index].languages;
            let is_all_here =
                missing.is_empty() || (!has_unnamed && missing.iter().all(|run| run.languages != *languages));
            if is_all_here && earlier.knows_all_its_pairs() {
                earlier.drop_runs(languages.as_ref().filter(|_| !missing.is_empty()));
            } else {
                known.skipped.push(stretch);
            }
        }
        // Counts that an earlier release saved know their corpus only as a whole.
        let own_languages = Vec::from_iter(Track::all(corpus).map(|track| track.languages()));
        if !earlier.drop_whole(&corpus.fingerprint(), &own_languages) {
            known.skipped.push(Stretch { numbers: 0..=u64::MAX, stride: 1 });
        }

        for track in Track::all(corpus) {
            known.add_runs(&track, &earlier.runs())?;
        }
        Ok(known)
    }

    /// Notes the track's new pairs. It refuses them if they are mostly old ones that cannot be told apart.
    fn add_runs(&mut self, track: &Track<'_>, earlier: &[Run]) -> Result<()> {
        let blank = Run { languages: track.languages(), ..Run::default() };
        let mut runs = vec![blank.clone()];
        // For each earlier run, the new pairs that it would list, and those that it does.
        let mut compared = vec![[0, 0]; earlier.len()];
        track.for_each(|number, hash| {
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
                &track.part().name,
                format!("many of its pairs were counted before, among others or in another order; {advice}"),
            ));
        }
        self.runs.extend(runs.into_iter().filter(|run| run.pairs > 0));
        Ok(())
    }

    pub(super) fn skips(&self, number: u64) -> bool {
        self.skipped.iter().any(|own| {
            own.numbers.contains(&number) && (number - own.numbers.start()).is_multiple_of(own.stride as u64)
        })
    }

    /// Whether any pair is left out.
    pub fn skips_any(&self) -> bool {
        !self.skipped.is_empty()
    }
}
