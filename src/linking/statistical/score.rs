//! Scores a sentence pair by the log-likelihood ratio of "translation" against "unrelated", per word:
//!
//! ```text
//! score = mean_w ln(0.3 + 0.7 min(odds(w), 100)) − 0.5 |ln(length ratio / the corpus's ratio)|
//! ```
//!
//! odds(w) is the mean over the other side's words v of p(w,v) / (p(w) p(v)), estimated from link counts. The
//! aligner may have been trained on this very pair, and would then favour any two rare words in it. So the links
//! of the pair and of its copies are first subtracted from the counts.

use super::model::{AlignmentModel, Hit, Workspace};
use super::table::TranslationTable;
use super::word::Word;

/// The share of a true translation's words that the other side does not explain.
const UNEXPLAINED: f32 = 0.3;
/// The likelihood ratio of two words with identical spelling.
const SPELLING_ODDS: f32 = 300.0;
/// The penalty per unit of log difference between the pair's length ratio and the corpus's.
const LENGTH_COST: f32 = 0.5;
/// A cap on each word's likelihood ratio, so that one word cannot dominate the score.
const MOST_ODDS: f32 = 100.0;
/// Added to each word's frequency, so that two rare words get a small ratio.
const RESERVE: f32 = 5.0;

/// EM leaves about this expected count on word pairs that merely co-occur, so it is subtracted from all.
pub const STRAY_LINKS: f32 = 0.05;

/// A pair's sides count as swapped if their words are this many times as frequent in the other column, by the
/// geometric mean.
const SURELY_SWAPPED: f32 = 2.0;

/// Whether the two sentences are in each other's columns. Links cannot show that, since a corpus with many such
/// pairs teaches the aligner the swapped links too.
fn are_swapped(stems: &TranslationTable, words: [&[Word]; 2], copies: f32) -> bool {
    (0..2).all(|side| {
        let logarithms = words[side].iter().map(|word| {
            let [here, there] = [side, 1 - side].map(|column| stems.occurrences(column, word.keys[0]));
            ((there + 1.0) / ((here - copies).max(0.0) + 1.0)).ln()
        });
        logarithms.sum::<f32>() > SURELY_SWAPPED.ln() * words[side].len() as f32
    })
}

/// The score in the module's formula. Unrelated sentences score well below 0.
pub fn evidence(
    model: AlignmentModel<'_>,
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
    let [usual, ratio] =
        [model.stems.totals, lengths.map(|length| length as f32 + 2.0)].map(|[first, second]| first / second);
    mean - LENGTH_COST * (ratio / usual).ln().abs()
}
