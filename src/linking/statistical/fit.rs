//! EM for one language pair. A link counts as the product of the two directions' posteriors, which makes
//! them agree (Liang, Taskar and Klein, 2006).

use std::iter::repeat_n;
use std::sync::Mutex;

use indexmap::IndexMap;
use kintok_base::error::Result;
use kintok_base::progress::Step;
use rayon::prelude::*;
use rustc_hash::FxBuildHasher;

use super::estimate::{Counts, UNIT, discounted, maximise};
use super::guess::first_guess;
use super::hmm::JUMPS;
use super::model::{Hit, Known, Model, Pass, Workspace};
use super::table::{FLOOR, Table};
use super::word::Word;

/// With more words than this on its two sides, a corpus shows most of them often.
const MANY_WORDS: usize = 1_000_000;
/// The passes of Model 1 and of the HMM over fewer words, and over more.
const FEW_PASSES: [usize; 2] = [2, 3];
const MANY_PASSES: [usize; 2] = [0, 2];
const NEGLIGIBLE: f32 = 1e-3;
/// Jumps are counted in about so many pairs.
const JUMP_PAIRS: usize = 2000;
/// A pair remembers its own links down to this agreement.
const REMEMBERED: f32 = 0.05;
/// Links that an entry is taken to have from elsewhere, so that leaving a pair out never rules a link out.
const ELSEWHERE: f32 = 0.1;
const BLOCK: usize = 256;

/// The words of two sentences, as indices into [`Examples::words`].
pub type Pair = [Vec<u32>; 2];

/// What the last pass counted for a pair: two positions, and their agreement.
type OwnLinks = Vec<([u16; 2], f32)>;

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

    pub fn are_many(&self) -> bool {
        self.length >= MANY_WORDS
    }

    pub fn passes(&self) -> Vec<Pass> {
        let [alone, in_order] = if self.are_many() { MANY_PASSES } else { FEW_PASSES };
        repeat_n(Pass::Model1, alone).chain(repeat_n(Pass::Hmm, in_order)).collect()
    }
}

/// The tables of the first `views` views. All learn from the same links, which all of them decide.
pub fn fit(examples: &Examples, views: usize, step: &Step<'_>) -> Result<Vec<Table>> {
    let mut tables: Vec<Table> =
        (0..views).into_par_iter().map(|view| Table::new(first_guess(examples, view))).collect();
    let mut own_links = vec![OwnLinks::new(); examples.pairs.len()];
    for pass in examples.passes() {
        let model = Model { stems: &tables[0], pieces: &tables[1..] };
        let known =
            [0, 1].map(|side| examples.words[side].keys().map(|&word| model.know(side, word)).collect());
        let counts = Expectation { model, examples, known, pass }.count(&mut own_links, step)?;
        tables = tables
            .into_par_iter()
            .zip(counts)
            .map(|(table, counts)| Table::new(maximise(table.learned, &counts, pass)))
            .collect();
    }
    Ok(tables)
}

/// One pass over the examples.
struct Expectation<'a> {
    model: Model<'a>,
    examples: &'a Examples,
    known: [Vec<Known>; 2],
    pass: Pass,
}

impl Expectation<'_> {
    /// The counts of each view.
    fn count(&self, own_links: &mut [OwnLinks], step: &Step<'_>) -> Result<Vec<Counts>> {
        // Each thread holds one set of counts, and takes blocks until none is left.
        let blocks = Mutex::new(self.examples.pairs.chunks(BLOCK).zip(own_links.chunks_mut(BLOCK)));
        let next_block = || blocks.lock().expect("taking a block cannot panic").next();
        let threads = rayon::current_num_threads().min(self.examples.pairs.len() / BLOCK + 1);
        let shares = (0..threads).into_par_iter().map(|_| {
            let mut counts = Vec::from_iter(self.model.tables().map(|table| Counts::new(&table.learned)));
            let mut workspace = Workspace::default();
            while let Some((block, own_links)) = next_block() {
                self.count_block(block, own_links, &mut workspace, &mut counts);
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
        own_links: &mut [OwnLinks],
        workspace: &mut Workspace,
        counts: &mut [Counts],
    ) {
        let jump_stride = self.examples.pairs.len().div_ceil(JUMP_PAIRS);
        let mut jumps = [[0.0; JUMPS]; 2];
        for (index, (pair, own_links)) in block.iter().zip(own_links).enumerate() {
            workspace.set_words(
                [0, 1].map(|side| pair[side].iter().map(move |&word| self.known[side][word as usize])),
            );
            self.model.look_up(workspace);
            if self.pass == Pass::Hmm {
                leave_out(own_links, self.model, workspace);
            }
            self.model.infer(self.pass, index.is_multiple_of(jump_stride).then_some(&mut jumps), workspace);

            for (view, counts) in counts.iter_mut().enumerate() {
                count_view(view, workspace, counts);
            }
            if !self.examples.are_many() {
                own_links.clear();
                workspace.for_each_cell(REMEMBERED, |cell, share| {
                    own_links.push((cell.map(|at| at as u16), share))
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
        for (known, posterior) in workspace.words[side].iter().zip(&workspace.trellises[side].unlinked) {
            counts.unlinked[side][known.numbers[view] as usize] += u64::from((posterior * UNIT) as u32);
        }
    }
}

/// In a small corpus many entries rest on one pair, which would confirm its own guess in every pass. So a pair is
/// shown the probabilities as they would be without its own links.
fn leave_out(own_links: &OwnLinks, model: Model<'_>, workspace: &mut Workspace) {
    for &(cell, agreement) in own_links {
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
