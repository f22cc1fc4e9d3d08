//! How much likelier two sentences are as translations than as strangers.
//!
//! The model may have been fitted on this very pair, and would then vouch for any two rare words in it. So the
//! part of the pair and of its copies is first taken out of every count.

use super::model::{Hit, Model, Workspace};
use super::table::Table;
use super::word::Word;

/// The share of words that a true translation leaves unexplained.
const UNEXPLAINED: f32 = 0.3;
/// The odds of a word that is spelled just like one on the other side.
const SPELLING_ODDS: f32 = 300.0;
/// What a pair loses for each factor of e between its sides' lengths, beyond the usual one.
const LENGTH_COST: f32 = 0.5;
/// No one word can vouch for a whole sentence.
const MOST_ODDS: f32 = 100.0;
/// Added to each word's count, so that two rare words say little.
const RESERVE: f32 = 5.0;

/// Fitting leaves this much of a link between many words that only met, so it is taken off every count.
pub const STRAY_LINKS: f32 = 0.05;

/// Sides are swapped if the other language has their words this many times as often, on the geometric mean.
const SURELY_SWAPPED: f32 = 2.0;

/// Whether each sentence stands in the other's column. Many such pairs teach the model their links too.
fn are_swapped(stems: &Table, words: [&[Word]; 2], copies: f32) -> bool {
    (0..2).all(|side| {
        let logarithms = words[side].iter().map(|word| {
            let [here, there] = [side, 1 - side].map(|column| stems.occurrences(column, word.keys[0]));
            ((there + 1.0) / ((here - copies).max(0.0) + 1.0)).ln()
        });
        logarithms.sum::<f32>() > SURELY_SWAPPED.ln() * words[side].len() as f32
    })
}

/// The mean over the words of the logarithm of their odds against chance. Strangers get well below 0.
pub fn evidence(
    model: Model<'_>,
    words: [&[Word]; 2],
    copies: f32,
    stray: f32,
    workspace: &Workspace,
) -> f32 {
    if are_swapped(model.stems, words, copies) {
        return UNEXPLAINED.ln();
    }
    let lengths = workspace.lengths();
    let mut odds = lengths.map(|length| vec![0.0; length]);
    let mut add = |cell: [usize; 2], cell_odds: f32| {
        for side in 0..2 {
            odds[side][cell[side]] += cell_odds / lengths[1 - side] as f32;
        }
    };
    for &(cell, likeness) in &workspace.alike {
        add(cell, SPELLING_ODDS * likeness);
    }
    for (view, (table, weight)) in model.tables().zip(model.view_weights()).enumerate() {
        let size = (table.totals[0] * table.totals[1]).sqrt();
        for &Hit { cell, entry } in &workspace.hits[view] {
            let Some(links) = table.learned.links.get(entry as usize) else { continue };
            let cell = cell.map(usize::from);
            let [first, second] = [0, 1]
                .map(|side| table.count(side, workspace.words[side][cell[side]].numbers[view]) + RESERVE);
            add(
                cell,
                weight * (links - stray - copies * workspace.agreement(cell)).max(0.0) * size
                    / (first * second),
            );
        }
    }

    let logarithms =
        odds.iter().flatten().map(|odds| (UNEXPLAINED + (1.0 - UNEXPLAINED) * odds.min(MOST_ODDS)).ln());
    let mean = logarithms.sum::<f32>() / (lengths[0] + lengths[1]) as f32;
    let [usual, own] =
        [model.stems.totals, lengths.map(|length| length as f32 + 2.0)].map(|[first, second]| first / second);
    mean - LENGTH_COST * (own / usual).ln().abs()
}
