//! EM training for one language pair, with alignment by agreement (Liang, Taskar and Klein, 2006): the expected
//! count of a link is the product of its posteriors in the two directions.

use std::iter::repeat_n;
use std::sync::Mutex;

use indexmap::IndexMap;
use kintok_base::error::Result;
use kintok_base::progress::Step;
use rayon::prelude::*;
use rustc_hash::FxBuildHasher;

use super::estimate::{Counts, UNIT, discounted, maximise};
use super::hmm::JUMPS;
use super::initial::initial_table;
use super::model::{AlignmentModel, Hit, IndexedWord, Iteration, Workspace};
use super::table::{FLOOR, TranslationTable};
use super::word::Word;

/// A corpus with at least this many words, on both sides together, needs fewer iterations and no leave-one-out.
const MANY_WORDS: usize = 1_000_000;
/// The numbers of Model 1 and HMM iterations for a small corpus. `LARGE_CORPUS_ITERATIONS` has those for a large one.
const SMALL_CORPUS_ITERATIONS: [usize; 2] = [2, 3];
const LARGE_CORPUS_ITERATIONS: [usize; 2] = [0, 2];
/// Those for a small corpus of short subwords, each of which is frequent, so that EM converges at once.
const SUBWORD_ITERATIONS: [usize; 2] = [1, 1];
const NEGLIGIBLE: f32 = 1e-3;
/// The jump distribution is estimated from about this many pairs.
const JUMP_PAIRS: usize = 2000;
/// For leave-one-out, a pair's links are stored if their expected count is above this.
const REMEMBERED: f32 = 0.05;
/// A pseudo-count that keeps leave-one-out from reducing a probability to 0.
const ELSEWHERE: f32 = 0.1;
const BLOCK: usize = 256;

/// The words of two sentences, as indices into [`Examples::words`].
pub type Pair = [Vec<u32>; 2];

/// One pair's links in the previous iteration: the two positions, and the expected count.
type PreviousLinks = Vec<([u16; 2], f32)>;

/// The pairs of one language pair.
#[derive(Default)]
pub struct Examples {
    /// Each side's distinct words, and how often each occurs.
    pub words: [IndexMap<Word, u32, FxBuildHasher>; 2],
    pub pairs: Vec<Pair>,
    length: usize,
}

impl Examples {
    pub fn add(&mut self, sides: [&[Word]; 2]) {
        let pair = [0, 1].map(|side| {
            let indices = sides[side].iter().map(|&word| {
                let entry = self.words[side].entry(word);
                let index = entry.index() as u32;
                *entry.or_default() += 1;
                index
            });
            indices.collect()
        });
        self.pairs.push(pair);
        self.length += sides[0].len() + sides[1].len();
    }

    pub fn is_large(&self) -> bool {
        self.length >= MANY_WORDS
    }

    pub fn iterations(&self, has_short_subwords: bool) -> Vec<Iteration> {
        let [alone, in_order] = match (self.is_large(), has_short_subwords) {
            (true, _) => LARGE_CORPUS_ITERATIONS,
            (false, true) => SUBWORD_ITERATIONS,
            (false, false) => SMALL_CORPUS_ITERATIONS,
        };
        repeat_n(Iteration::Model1, alone).chain(repeat_n(Iteration::Hmm, in_order)).collect()
    }
}

/// Fits one table for each of the first `views` views. The views are mixed to infer the links, and each table is
/// then estimated from those same links.
pub fn fit(
    examples: &Examples,
    views: usize,
    iterations: Vec<Iteration>,
    step: &Step<'_>,
) -> Result<Vec<TranslationTable>> {
    let mut tables: Vec<TranslationTable> =
        (0..views).into_par_iter().map(|view| TranslationTable::new(initial_table(examples, view))).collect();
    let mut previous_links = vec![PreviousLinks::new(); examples.pairs.len()];
    for iteration in iterations {
        let model = AlignmentModel { stems: &tables[0], pieces: &tables[1..] };
        let indexed =
            [0, 1].map(|side| examples.words[side].keys().map(|&word| model.index(side, word)).collect());
        let counts = Expectation { model, examples, indexed, iteration }.count(&mut previous_links, step)?;
        tables = tables
            .into_par_iter()
            .zip(counts)
            .map(|(table, counts)| TranslationTable::new(maximise(table.learned, &counts, iteration)))
            .collect();
    }
    Ok(tables)
}

/// The E-step of one iteration.
struct Expectation<'a> {
    model: AlignmentModel<'a>,
    examples: &'a Examples,
    indexed: [Vec<IndexedWord>; 2],
    iteration: Iteration,
}

impl Expectation<'_> {
    /// The counts of each view.
    fn count(&self, previous_links: &mut [PreviousLinks], step: &Step<'_>) -> Result<Vec<Counts>> {
        // Each thread holds one set of counts, and takes blocks until none is left.
        let blocks = Mutex::new(self.examples.pairs.chunks(BLOCK).zip(previous_links.chunks_mut(BLOCK)));
        let next_block = || blocks.lock().expect("taking a block cannot panic").next();
        let threads = rayon::current_num_threads().min(self.examples.pairs.len() / BLOCK + 1);
        let shares = (0..threads).into_par_iter().map(|_| {
            let mut counts = Vec::from_iter(self.model.tables().map(|table| Counts::new(&table.learned)));
            let mut workspace = Workspace::default();
            while let Some((block, previous_links)) = next_block() {
                self.count_block(block, previous_links, &mut workspace, &mut counts);
                step.advance(block.len() as u64)?;
            }
            Ok(counts)
        });
        let sum = shares.try_reduce_with(|sum, more| {
            Ok(sum.into_iter().zip(more).map(|(sum, more)| sum.plus(more)).collect())
        });
        sum.expect("there is a thread")
    }

    fn count_block(
        &self,
        block: &[Pair],
        previous_links: &mut [PreviousLinks],
        workspace: &mut Workspace,
        counts: &mut [Counts],
    ) {
        let jump_stride = self.examples.pairs.len().div_ceil(JUMP_PAIRS);
        let mut jumps = [[0.0; JUMPS]; 2];
        for (index, (pair, previous_links)) in block.iter().zip(previous_links).enumerate() {
            workspace.set_words(
                [0, 1].map(|side| pair[side].iter().map(move |&word| self.indexed[side][word as usize])),
            );
            self.model.look_up(workspace);
            if self.iteration == Iteration::Hmm {
                leave_out(previous_links, self.model, workspace);
            }
            self.model.infer(
                self.iteration,
                index.is_multiple_of(jump_stride).then_some(&mut jumps),
                workspace,
            );

            for (view, counts) in counts.iter_mut().enumerate() {
                count_view(view, workspace, counts);
            }
            if !self.examples.is_large() {
                previous_links.clear();
                workspace.for_each_cell(REMEMBERED, |cell, share| {
                    previous_links.push((cell.map(|at| at as u16), share))
                });
            }
        }
        for (count, expected) in counts[0].jumps.iter_mut().flatten().zip(jumps.as_flattened()) {
            *count += (expected * UNIT) as u64;
        }
    }
}

fn count_view(view: usize, workspace: &Workspace, counts: &mut Counts) {
    for &Hit { cell, entry } in &workspace.hits[view] {
        let agreement = workspace.agreement(cell.map(usize::from));
        if agreement > NEGLIGIBLE {
            counts.links[entry as usize] += u64::from((agreement * UNIT) as u32);
        }
    }
    for side in 0..2 {
        for (indexed, posterior) in workspace.words[side].iter().zip(&workspace.trellises[side].null) {
            counts.null[side][indexed.numbers[view] as usize] += u64::from((posterior * UNIT) as u32);
        }
    }
}

/// Leave-one-out: subtracts the pair's own links in the previous iteration from its emissions. In a small corpus
/// many entries are supported by a single pair, which would otherwise reinforce its first guess.
fn leave_out(previous_links: &PreviousLinks, model: AlignmentModel<'_>, workspace: &mut Workspace) {
    for &(cell, agreement) in previous_links {
        let cell = cell.map(usize::from);
        let words = [0, 1].map(|side| workspace.words[side][cell[side]]);
        for (view, table) in model.tables().enumerate() {
            let Some(found) = table.row(words[0].numbers[view]).get(words[1].numbers[view]) else { continue };
            let links = table.learned.links[found.entry as usize] + ELSEWHERE;
            let lost = 1.0 - discounted((links - agreement).max(ELSEWHERE)) / discounted(links);
            workspace.change_emissions(cell, |side, emission| {
                (emission - lost * words[side].weights[view] * found.probabilities[side]).max(FLOOR)
            });
        }
    }
}
