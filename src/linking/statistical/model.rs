//! The emission probabilities for one sentence pair: a mixture of the three views' tables, plus a bonus for
//! similar spelling.
//!
//! ```text
//! p(f|e) = Σ_v λ_v · n(stem of f) / n(f_v) · t_v(f_v | e_v)  +  max(0, (dice(f,e) − 0.4) / 0.6)²
//! ```
//!
//! f_v is the key of f in view v, n counts occurrences, and dice compares the two words' character bigrams.

use super::hmm::{Jumps, Trellis};
use super::table::{FLOOR, TranslationTable};
use super::word::{VIEWS, Word};
use crate::simd::widest;

/// The mixture weights λ of the prefix view and the suffix view. The stem view has the rest.
const START_WEIGHT: f32 = 0.5;
const END_WEIGHT: f32 = 0.25;
/// Two words count as similarly spelled if the Dice coefficient of their character bigrams is above this.
const ALIKE: f32 = 0.4;
/// The spelling bonus needs more shared bigrams than this, since a few are shared by chance.
const CHANCE_PAIRS: u32 = 2;
/// The spelling bonus for two identical words.
const SPELLING_WEIGHT: f32 = 1.0;
/// The probability for two words that have the same key but no entry in the table.
const SAME_KEY: f32 = 0.1;
/// The probability of a uniform jump in the HMM. An aligner saved in format 1 used `FIRST_FORMAT_FAR`.
const FAR: f32 = 0.3;
const FIRST_FORMAT_FAR: f32 = 0.1;

/// The alignment model of one EM iteration.
#[derive(Clone, Copy, PartialEq)]
pub enum Iteration {
    /// IBM Model 1: each word is aligned independently.
    Model1,
    /// The HMM: a word's link depends on the previous word's.
    Hmm,
}

/// A word, with its indices and weights in one language pair's tables.
#[derive(Clone, Copy)]
pub struct IndexedWord {
    pub word: Word,
    /// The word's index in each view's table. `weights` has the mixture weight of each view.
    pub numbers: [u32; VIEWS],
    pub weights: [f32; VIEWS],
    /// The probability that NULL emits this word.
    null: f32,
}

/// A pair of positions whose words have an entry in a translation table.
#[derive(Clone, Copy)]
pub struct Hit {
    pub cell: [u16; 2],
    pub entry: u32,
}

/// One thread's reusable buffers. They hold the current sentence pair and its results.
#[derive(Default)]
pub struct Workspace {
    pub words: [Vec<IndexedWord>; 2],
    /// One trellis for each direction. In `trellises[side]`, the words of `side` are the steps.
    pub trellises: [Trellis; 2],
    /// The table entries that apply to this pair, for each view.
    pub hits: [Vec<Hit>; VIEWS],
    /// The pairs of positions whose words are spelled similarly, with a similarity from 0 to 1.
    pub alike: Vec<([usize; 2], f32)>,
    /// Scratch: the second sentence's table indices and keys in the current view.
    numbers: Vec<u32>,
    keys: Vec<u32>,

    /// Scratch: the second sentence's words that are long enough for their spelling to be compared.
    compared: Vec<(usize, Word, u32)>,
}

/// The index of a pair of positions in each direction's trellis.
#[inline(always)]
fn places(trellises: &[Trellis; 2], [row, column]: [usize; 2]) -> [usize; 2] {
    [row * trellises[0].width + column + 1, column * trellises[1].width + row + 1]
}

#[inline(always)]
fn add(trellises: &mut [Trellis; 2], cell: [usize; 2], probabilities: [f32; 2]) {
    let places = places(trellises, cell);
    for side in 0..2 {
        trellises[side].emissions[places[side]] += probabilities[side];
    }
}

impl Workspace {
    /// Starts on a new pair. Neither sentence may be empty.
    pub fn set_words(&mut self, sides: [impl Iterator<Item = IndexedWord>; 2]) {
        for (words, side) in self.words.iter_mut().zip(sides) {
            words.clear();
            words.extend(side);
        }
    }

    pub fn lengths(&self) -> [usize; 2] {
        self.words.each_ref().map(Vec::len)
    }

    /// Applies `change` to the emission probability of a pair of positions, in both directions.
    pub fn change_emissions(&mut self, cell: [usize; 2], change: impl Fn(usize, f32) -> f32) {
        for (side, place) in places(&self.trellises, cell).into_iter().enumerate() {
            let emission = &mut self.trellises[side].emissions[place];
            *emission = change(side, *emission);
        }
    }

    /// The posterior of a link in each direction.
    #[inline(always)]
    pub fn posteriors(&self, cell: [usize; 2]) -> [f32; 2] {
        let [first, second] = places(&self.trellises, cell);
        [self.trellises[0].posteriors[first], self.trellises[1].posteriors[second]]
    }

    /// The product of a link's two posteriors, which is its expected count.
    #[inline(always)]
    pub fn agreement(&self, cell: [usize; 2]) -> f32 {
        let [first, second] = self.posteriors(cell);
        first * second
    }

    /// Visits every pair of positions whose agreement is above `least`.
    #[inline(always)]
    pub fn for_each_cell(&self, least: f32, mut visit: impl FnMut([usize; 2], f32)) {
        let (first, [rows, columns]) = (&self.trellises[0], self.lengths());
        for row in 0..rows {
            let posteriors = first.posteriors[row * first.width + 1..][..columns].iter().enumerate();
            for (column, _) in posteriors.filter(|&(_, &posterior)| posterior > least) {
                let agreement = self.agreement([row, column]);
                if agreement > least {
                    visit([row, column], agreement);
                }
            }
        }
    }

    /// Adds one view's translation probabilities to the emissions.
    #[inline(always)]
    fn add_view(&mut self, view: usize, table: &TranslationTable) {
        let Self { words: [first, second], trellises, hits, numbers, keys, .. } = self;
        numbers.clear();
        numbers.extend(second.iter().map(|indexed| indexed.numbers[view]));
        keys.clear();
        keys.extend(second.iter().map(|indexed| indexed.word.keys[view]));

        let hits = &mut hits[view];
        hits.clear();

        for (row, indexed) in first.iter().enumerate() {
            let mut emit = |column: usize, [probability, other]: [f32; 2]| {
                add(
                    trellises,
                    [row, column],
                    [probability * indexed.weights[view], other * second[column].weights[view]],
                );
            };
            let cells = table.row(indexed.numbers[view]);
            // A branch on whether a word has an entry would be mispredicted, so candidates are collected in a bit
            // mask.
            for (first_column, numbers) in (0..).step_by(64).zip(numbers.chunks(64)) {
                let mut likely =
                    numbers.iter().rfold(0, |bits, &number| 2 * bits + u64::from(cells.may_have(number)));
                while likely != 0 {
                    let at = likely.trailing_zeros() as usize;
                    likely &= likely - 1;
                    if let Some(cell) = cells.get(numbers[at]) {
                        emit(first_column + at, cell.probabilities);
                        hits.push(Hit { cell: [row as u16, (first_column + at) as u16], entry: cell.entry });
                    }
                }
            }

            let key = indexed.word.keys[view];
            if keys.contains(&key) {
                for column in
                    (0..keys.len()).filter(|&at| keys[at] == key && cells.get(numbers[at]).is_none())
                {
                    emit(column, [SAME_KEY; 2]);
                }
            }
        }
    }

    /// Adds the spelling bonus. Names, loanwords and cognates are often too rare to be learned from counts.
    #[inline(always)]
    fn add_spelling(&mut self) {
        let Self { words: [first, second], trellises, alike, compared, .. } = self;
        let sized = |(at, indexed): (usize, &IndexedWord)| (at, indexed.word, indexed.word.spelling_size());
        compared.clear();
        for column in second.iter().enumerate().map(sized).filter(|&(.., size)| size > 0) {
            compared.push(column);
        }
        alike.clear();
        for (row, word, size) in first.iter().enumerate().map(sized).filter(|&(.., size)| size > 0) {
            for (column, other, other_size) in compared.iter() {
                let shared = word.shared_spelling(other);
                // This is the `ALIKE` test in integers, which rejects nearly all pairs.
                if 5 * shared > size + other_size {
                    let excess = (2.0 * shared as f32 / (size + other_size) as f32 - ALIKE) / (1.0 - ALIKE);
                    if shared > CHANCE_PAIRS {
                        add(trellises, [row, *column], [SPELLING_WEIGHT * excess * excess; 2]);
                    }
                    alike.push(([row, *column], excess * excess));
                }
            }
        }
    }
}

/// One language pair's tables.
#[derive(Clone, Copy)]
pub struct AlignmentModel<'a> {
    pub stems: &'a TranslationTable,
    /// The tables of the prefix and suffix views, or none if only stems are used.
    pub pieces: &'a [TranslationTable],
}

impl<'a> AlignmentModel<'a> {
    pub fn tables(self) -> impl Iterator<Item = &'a TranslationTable> {
        [self.stems].into_iter().chain(self.pieces)
    }

    /// Whether the aligner was saved in format 1, which has only stems and keeps its original behaviour.
    pub fn is_first_format(self) -> bool {
        self.stems.learned.counts[0].is_empty()
    }

    pub fn view_weights(self) -> [f32; VIEWS] {
        if self.pieces.is_empty() {
            [1.0, 0.0, 0.0]
        } else {
            [1.0 - START_WEIGHT - END_WEIGHT, START_WEIGHT, END_WEIGHT]
        }
    }

    pub fn index(self, side: usize, word: Word) -> IndexedWord {
        let mut indexed = IndexedWord { word, numbers: [0; VIEWS], weights: self.view_weights(), null: 0.0 };
        for (view, table) in self.tables().enumerate() {
            let number = table.number(side, word.keys[view]);
            indexed.numbers[view] = number;
            // A suffix is shared by many stems, so its probability is divided among them by frequency.
            indexed.weights[view] *= self.stems.count(side, indexed.numbers[0]) / table.count(side, number);
            indexed.null += indexed.weights[view] * table.null(side, number);
        }
        indexed
    }

    /// Fills in the emission probabilities of the workspace's pair, in both directions.
    pub fn look_up(self, workspace: &mut Workspace) {
        widest(
            #[inline(always)]
            || {
                let Workspace { words, trellises, .. } = workspace;
                for (side, trellis) in trellises.iter_mut().enumerate() {
                    let steps = words[side].iter();
                    let steps =
                        steps.map(|indexed| [FLOOR * indexed.weights.iter().sum::<f32>(), indexed.null]);
                    trellis.reset(steps, words[1 - side].len());
                }
                for (view, table) in self.tables().enumerate() {
                    workspace.add_view(view, table);
                }
                if !self.is_first_format() {
                    workspace.add_spelling();
                }
            },
        );
    }

    /// Computes both directions' posteriors from the emissions.
    pub fn infer(
        self,
        iteration: Iteration,
        mut jump_counts: Option<&mut [Jumps; 2]>,
        workspace: &mut Workspace,
    ) {
        let far = if self.is_first_format() { FIRST_FORMAT_FAR } else { FAR };
        for (side, trellis) in workspace.trellises.iter_mut().enumerate() {
            let counts = jump_counts.as_mut().map(|counts| &mut counts[side]);
            widest(
                #[inline(always)]
                || match iteration {
                    Iteration::Model1 => trellis.run_model1(),
                    Iteration::Hmm => trellis.run(&self.stems.learned.jumps[side], far, counts),
                },
            );
        }
    }
}
