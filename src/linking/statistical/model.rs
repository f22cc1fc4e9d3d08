//! What follows for one pair of sentences from the views' tables and the spelling.

use super::hmm::{Jumps, Trellis};
use super::table::{FLOOR, Table};
use super::word::{VIEWS, Word};
use crate::simd::widest;

/// The say of a word's start and of its end. Its stem has the rest.
const START_WEIGHT: f32 = 0.5;
const END_WEIGHT: f32 = 0.25;
/// Two words are spelled alike if they share over this much of their pairs of letters.
const ALIKE: f32 = 0.4;
/// Sharing only so many of them is no reason for a link.
const CHANCE_PAIRS: u32 = 2;
/// What being spelled just the same adds to a translation's probability.
const SPELLING_WEIGHT: f32 = 1.0;
/// The probability of a translation that has the word's own key, but that the sample never showed.
const SAME_KEY: f32 = 0.1;
/// The share of jumps that may land anywhere, and the same for a model in format 1.
const FAR: f32 = 0.3;
const FIRST_FORMAT_FAR: f32 = 0.1;

/// How a pair is looked at.
#[derive(Clone, Copy, PartialEq)]
pub enum Pass {
    /// Each word chooses alone.
    Model1,
    /// Word order counts too.
    Hmm,
}

/// A word as a model knows it.
#[derive(Clone, Copy)]
pub struct Known {
    pub word: Word,
    /// Its number in each view's table, and the say of that view.
    pub numbers: [u32; VIEWS],
    pub weights: [f32; VIEWS],
    /// How likely it is to appear with no translation.
    unlinked: f32,
}

/// A position in each sentence, whose words have an entry in a table.
#[derive(Clone, Copy)]
pub struct Hit {
    pub cell: [u16; 2],
    pub entry: u32,
}

/// The buffers of one thread, holding the last pair and the results for it.
#[derive(Default)]
pub struct Workspace {
    pub words: [Vec<Known>; 2],
    /// The trellis whose steps are each side's words.
    pub trellises: [Trellis; 2],
    /// By view.
    pub hits: [Vec<Hit>; VIEWS],
    /// The positions whose words are spelled alike, and how much so, from 0 to 1.
    pub alike: Vec<([usize; 2], f32)>,
    /// The second sentence's numbers and keys in one view.
    numbers: Vec<u32>,
    keys: Vec<u32>,

    /// The columns whose spelling is compared.
    compared: Vec<(usize, Word, u32)>,
}

/// Where two positions meet in the trellis of each side.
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
    /// Takes up two sentences that are not empty.
    pub fn set_words(&mut self, sides: [impl Iterator<Item = Known>; 2]) {
        for (words, side) in self.words.iter_mut().zip(sides) {
            words.clear();
            words.extend(side);
        }
    }

    pub fn lengths(&self) -> [usize; 2] {
        self.words.each_ref().map(Vec::len)
    }

    /// Changes how likely each of two positions' words is given the other.
    pub fn change_emissions(&mut self, cell: [usize; 2], change: impl Fn(usize, f32) -> f32) {
        for (side, place) in places(&self.trellises, cell).into_iter().enumerate() {
            let emission = &mut self.trellises[side].emissions[place];
            *emission = change(side, *emission);
        }
    }

    /// How sure each of two positions is of the other.
    #[inline(always)]
    pub fn posteriors(&self, cell: [usize; 2]) -> [f32; 2] {
        let [first, second] = places(&self.trellises, cell);
        [self.trellises[0].posteriors[first], self.trellises[1].posteriors[second]]
    }

    /// The product of those two, which is what a link counts as.
    #[inline(always)]
    pub fn agreement(&self, cell: [usize; 2]) -> f32 {
        let [first, second] = self.posteriors(cell);
        first * second
    }

    /// Visits each two positions whose agreement is over `least`.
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

    /// Adds what the table of one view says of each two words.
    #[inline(always)]
    fn add_view(&mut self, view: usize, table: &Table) {
        let Self { words: [first, second], trellises, hits, numbers, keys, .. } = self;
        numbers.clear();
        numbers.extend(second.iter().map(|known| known.numbers[view]));
        keys.clear();
        keys.extend(second.iter().map(|known| known.word.keys[view]));

        let hits = &mut hits[view];
        hits.clear();

        for (row, known) in first.iter().enumerate() {
            let mut emit = |column: usize, [own, other]: [f32; 2]| {
                add(
                    trellises,
                    [row, column],
                    [own * known.weights[view], other * second[column].weights[view]],
                );
            };
            let cells = table.row(known.numbers[view]);
            // Whether a word has an entry cannot be foreseen, so the likely ones are gathered without a branch.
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

            let key = known.word.keys[view];
            if keys.contains(&key) {
                for column in
                    (0..keys.len()).filter(|&at| keys[at] == key && cells.get(numbers[at]).is_none())
                {
                    emit(column, [SAME_KEY; 2]);
                }
            }
        }
    }

    /// Names, loans and cognates are often too rare to be learned, but they look like their translations.
    #[inline(always)]
    fn add_spelling(&mut self) {
        let Self { words: [first, second], trellises, alike, compared, .. } = self;
        let sized = |(at, known): (usize, &Known)| (at, known.word, known.word.spelling_size());
        compared.clear();
        for column in second.iter().enumerate().map(sized).filter(|&(.., size)| size > 0) {
            compared.push(column);
        }
        alike.clear();
        for (row, word, size) in first.iter().enumerate().map(sized).filter(|&(.., size)| size > 0) {
            for (column, other, other_size) in compared.iter() {
                let shared = word.shared_spelling(other);
                // Nearly all pairs end here. The test is that of `ALIKE`, in integers.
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
pub struct Model<'a> {
    pub stems: &'a Table,
    /// Those of words' starts and ends, or none.
    pub pieces: &'a [Table],
}

impl<'a> Model<'a> {
    pub fn tables(self) -> impl Iterator<Item = &'a Table> {
        [self.stems].into_iter().chain(self.pieces)
    }

    /// A model in format 1 knows stems alone, and goes on linking as it did.
    pub fn knows_stems_alone(self) -> bool {
        self.stems.learned.counts[0].is_empty()
    }

    pub fn view_weights(self) -> [f32; VIEWS] {
        if self.pieces.is_empty() {
            [1.0, 0.0, 0.0]
        } else {
            [1.0 - START_WEIGHT - END_WEIGHT, START_WEIGHT, END_WEIGHT]
        }
    }

    pub fn know(self, side: usize, word: Word) -> Known {
        let mut known = Known { word, numbers: [0; VIEWS], weights: self.view_weights(), unlinked: 0.0 };
        for (view, table) in self.tables().enumerate() {
            let number = table.number(side, word.keys[view]);
            known.numbers[view] = number;
            // An ending stands for many stems, so its probability is shared out among them.
            known.weights[view] *= self.stems.count(side, known.numbers[0]) / table.count(side, number);
            known.unlinked += known.weights[view] * table.unlinked(side, number);
        }
        known
    }

    /// Finds how likely each word of the workspace's pair is given each of the other side.
    pub fn look_up(self, workspace: &mut Workspace) {
        widest(
            #[inline(always)]
            || {
                let Workspace { words, trellises, .. } = workspace;
                for (side, trellis) in trellises.iter_mut().enumerate() {
                    let steps = words[side].iter();
                    let steps =
                        steps.map(|known| [FLOOR * known.weights.iter().sum::<f32>(), known.unlinked]);
                    trellis.reset(steps, words[1 - side].len());
                }
                for (view, table) in self.tables().enumerate() {
                    workspace.add_view(view, table);
                }
                if !self.knows_stems_alone() {
                    workspace.add_spelling();
                }
            },
        );
    }

    /// Turns that into both directions' posteriors.
    pub fn infer(self, pass: Pass, mut jump_counts: Option<&mut [Jumps; 2]>, workspace: &mut Workspace) {
        let far = if self.knows_stems_alone() { FIRST_FORMAT_FAR } else { FAR };
        for (side, trellis) in workspace.trellises.iter_mut().enumerate() {
            let counts = jump_counts.as_mut().map(|counts| &mut counts[side]);
            widest(
                #[inline(always)]
                || match pass {
                    Pass::Model1 => trellis.run_alone(),
                    Pass::Hmm => trellis.run(&self.stems.learned.jumps[side], far, counts),
                },
            );
        }
    }
}
