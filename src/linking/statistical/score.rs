//! How much likelier two sentences are as translations than as strangers.
//!
//! The model may have been fitted on this very pair, and would then vouch for any two rare words in it. So the
//! part of the pair and of its copies is first taken out of every count.

use super::model::{Model, Workspace, likeness};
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
pub fn evidence(model: Model<'_>, words: [&[Word]; 2], copies: f32, workspace: &Workspace) -> f32 {
    if are_swapped(model.stems, words, copies) {
        return UNEXPLAINED.ln();
    }
    let lengths = workspace.lengths();
    let mut odds = lengths.map(|length| vec![0.0; length]);
    for (cell, (row, column)) in
        (0..lengths[0]).flat_map(|row| (0..lengths[1]).map(move |column| (row, column))).enumerate()
    {
        let (own_part, (first, second)) = (
            workspace.posteriors([row, column]).iter().product::<f32>(),
            (&words[0][row], &words[1][column]),
        );
        let mut cell_odds = SPELLING_ODDS
            * likeness(first.shared_spelling(second), first.spelling_size() + second.spelling_size());
        for ((table, seen), weight) in model.tables().zip(&workspace.views).zip(model.view_weights()) {
            let Some(links) = table.learned.links.get(seen.entries[cell] as usize) else { continue };
            let counts = [table.count(0, seen.words[0][row]), table.count(1, seen.words[1][column])];
            let by_chance =
                (counts[0] + RESERVE) * (counts[1] + RESERVE) / (table.totals[0] * table.totals[1]).sqrt();
            cell_odds += weight * (links - copies * own_part).max(0.0) / by_chance;
        }
        odds[0][row] += cell_odds / lengths[1] as f32;
        odds[1][column] += cell_odds / lengths[0] as f32;
    }
    let logarithms =
        odds.iter().flatten().map(|odds| (UNEXPLAINED + (1.0 - UNEXPLAINED) * odds.min(MOST_ODDS)).ln());
    let mean = logarithms.sum::<f32>() / (lengths[0] + lengths[1]) as f32;
    let [usual, own] =
        [model.stems.totals, lengths.map(|length| length as f32 + 2.0)].map(|[first, second]| first / second);
    mean - LENGTH_COST * (own / usual).ln().abs()
}
