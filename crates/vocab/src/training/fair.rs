//! Parity-aware BPE (Foroutan et al., 2025): each merge goes to the language that currently costs the most.
//!
//! ```text
//! cost(language) = its tokens / the tokens of its translations in the pivot language
//! ```
//!
//! The pivot is the language with the most pairs. So languages need not share sentences, and one that is paired
//! only with a third language is measured through that one.

use indexmap::IndexMap;
use kintok_base::error::{Result, fail};
use kintok_base::progress::Progress;
use kintok_base::text::has_text;

use super::Training;
use super::words::{CountedWords, WordCounts};
use crate::merging::{Merge, MergeTrainer};

/// One row in this many is held out to measure costs. On its training rows, a small language would look far
/// cheaper than it is.
const MEASURING_ROW: u64 = 8;

type Splitter<'a> = &'a dyn Fn(&str, &mut dyn FnMut(&str)) -> Result<()>;

/// The two sides of the held-out rows that two languages share.
#[derive(Default)]
struct Parallel {
    rows: u64,
    sides: [WordCounts; 2],
}

/// A language is measured against its `parent`, which is nearer to the pivot.
struct Language {
    /// Its index in the list of languages. The pivot has none.
    parent: Option<usize>,
    words: CountedWords,
    /// This language's side of the held-out rows, and then its parent's.
    measured: [CountedWords; 2],
}

pub struct Languages {
    /// The pivot first, and every other after its parent.
    languages: Vec<Language>,
    slack: f64,
}

impl Languages {
    pub fn count(training: &Training<'_>, slack: f64, split: Splitter<'_>) -> Result<Self> {
        let mut proposing: IndexMap<usize, WordCounts> = IndexMap::new();
        let (mut parallel, mut rows) = (IndexMap::<[usize; 2], Parallel>::new(), 0);
        training.corpus.for_each_row(training.progress, &mut |part, row| {
            let language = |column: usize| training.weights.of(part, column).language;
            let add = |column: usize, counts: &mut WordCounts| {
                let weight = training.weights.unit;
                training
                    .for_each_piece(&row[column], |text| split(text, &mut |word| counts.add(word, weight)))
            };
            let pairs = &training.corpus.parts()[part].pairs;
            rows += 1;
            if pairs.is_empty() || rows % MEASURING_ROW != 1 {
                return (0..row.len())
                    .try_for_each(|column| add(column, proposing.entry(language(column)).or_default()));
            }
            for &(mut columns) in
                pairs.iter().filter(|pair| pair.iter().all(|&column| has_text(&row[column])))
            {
                columns.sort_by_key(|&column| language(column));
                let shared = parallel.entry(columns.map(language)).or_default();
                shared.rows += 1;
                columns
                    .into_iter()
                    .zip(&mut shared.sides)
                    .try_for_each(|(column, side)| add(column, side))?;
            }
            Ok(())
        })?;
        parallel.retain(|[first, second], _| first != second);
        if parallel.is_empty() {
            fail!(Config, "`fair` measures costs on translations; give `pairs` in two or more languages");
        }
        Ok(Self { languages: from_the_pivot(parallel, proposing)?, slack })
    }

    /// Runs `trainer`, which holds the whole text, up to `size` tokens. `ids_of` spells a word in first tokens.
    pub fn merge(
        &self,
        trainer: &mut MergeTrainer<'_>,
        ids_of: &dyn Fn(&str) -> Vec<u32>,
        size: usize,
        progress: &Progress,
    ) -> Result<()> {
        let mut followed = Vec::new();
        for Language { parent, words, measured: [measured, parents] } in &self.languages {
            let [words, measured, parents] = [words, measured, parents]
                .map(|words| trainer.follow(words.iter().map(|(word, count)| (ids_of(word), *count))));
            followed.push(Followed { parent: *parent, words, measured, parents });
        }
        trainer.run_with(size, progress, |trainer| merge_for_the_dearest(trainer, &followed, self.slack))
    }
}

/// A [`Language`], with its texts as indices into the trainer.
struct Followed {
    parent: Option<usize>,
    words: usize,
    measured: usize,
    parents: usize,
}

fn merge_for_the_dearest(
    trainer: &mut MergeTrainer<'_>,
    languages: &[Followed],
    slack: f64,
) -> Option<Merge> {
    let mut costs: Vec<f64> = Vec::new();
    for language in languages {
        let against_parent =
            trainer.length(language.measured) as f64 / trainer.length(language.parents).max(1) as f64;
        costs.push(language.parent.map_or(1.0, |parent| costs[parent] * against_parent));
    }
    // The pivot can be the most expensive language too.
    let limit = (1.0 + slack) * costs.iter().copied().fold(f64::INFINITY, f64::min);
    let mut expensive = Vec::from_iter(costs.into_iter().zip(languages).filter(|&(cost, _)| cost > limit));
    expensive.sort_by(|(first, _), (second, _)| second.total_cmp(first));
    // If all costs are within the slack, or the expensive languages have no pair left, make the most frequent
    // merge overall.
    expensive
        .iter()
        .find_map(|(_, language)| trainer.merge_best_of(language.words))
        .or_else(|| trainer.merge_next())
}

/// Builds a tree from the pivot, attaching each language to the earlier one with which it shares the most rows.
fn from_the_pivot(
    mut parallel: IndexMap<[usize; 2], Parallel>,
    mut proposing: IndexMap<usize, WordCounts>,
) -> Result<Vec<Language>> {
    let mut rows: IndexMap<usize, u64> = IndexMap::new();
    for (&language, shared) in parallel.iter().flat_map(|(pair, shared)| pair.iter().zip([shared; 2])) {
        *rows.entry(language).or_default() += shared.rows;
    }
    rows.sort_by(|_, first, _, second| second.cmp(first));
    parallel.sort_by(|_, first, _, second| second.rows.cmp(&first.rows));

    // These words were counted before, so any note about them has been shown already.
    let finish = |counts: WordCounts| counts.finish(&Progress::default());
    let mut words_of = |language: usize| finish(proposing.swap_remove(&language).unwrap_or_default());
    let mut joined = Vec::from_iter(rows.keys().copied().take(1));
    let mut languages =
        vec![Language { parent: None, words: words_of(joined[0]), measured: Default::default() }];
    while let Some(index) = parallel.keys().position(|[a, b]| joined.contains(a) != joined.contains(b)) {
        let (mut pair, Parallel { mut sides, .. }) =
            parallel.shift_remove_index(index).expect("it was just found");
        if joined.contains(&pair[0]) {
            pair.reverse();
            sides.reverse();
        }
        let parent = joined.iter().position(|&language| language == pair[1]);
        languages.push(Language { parent, words: words_of(pair[0]), measured: sides.map(finish) });
        joined.push(pair[0]);
    }
    if !proposing.is_empty() {
        fail!(
            Config,
            "`fair` cannot measure text that no pairs link to the other languages; name each source's languages, as in FILE:en,sw"
        );
    }
    Ok(languages)
}
