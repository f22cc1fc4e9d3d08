//! Proposes sentence pairs for the band to follow. Many are wrong, and the longest rising chain keeps the right ones.

use rustc_hash::FxHashMap;

use super::band::longest_chain;
use super::document::Passage;
use super::lexicon::Lexicon;
use super::search::Bead;
use super::vocabulary::Vocabulary;

/// A signature is used if at most this many sentences on each side have it, or one in `RARITY` of a longer text's, and
/// if the two counts are this close.
const MOST_OCCURRENCES: usize = 40;
const RARITY: usize = 1000;
const COUNT_SLACK: usize = 3;
/// A proposal counts only if a block of the lattice, this long and this wide along the diagonal, has several. Wrong
/// proposals are scattered, while right ones line up.
const BLOCK: [usize; 2] = [16, 4];
const FEWEST_IN_BLOCK: usize = 3;
/// The cost of each sentence by which the chain leaves its diagonal, in anchors.
const SHIFT_COST: f64 = 0.3;
/// The most anchors in a stretch that can be dropped.
const LONGEST_DETOUR: usize = 300;
/// A pair of the last round is an anchor if its log-likelihood ratio is this high.
const ANCHOR_RATIO: f32 = 6.0;

/// Pairs the k-th sentence that has a signature with the k-th on the other side, or with its neighbours.
fn propose(signatures: [Vec<(u64, usize)>; 2], most: usize) -> Vec<[usize; 2]> {
    let mut sentences: FxHashMap<u64, [Vec<usize>; 2]> = FxHashMap::default();
    for (side, signatures) in signatures.into_iter().enumerate() {
        for (signature, sentence) in signatures {
            let known = &mut sentences.entry(signature).or_default()[side];
            if known.last() != Some(&sentence) && known.len() <= most {
                known.push(sentence);
            }
        }
    }
    let mut points = Vec::new();
    for [first, second] in sentences.values() {
        let (fewer, spare) = (first.len().min(second.len()), first.len().abs_diff(second.len()));
        if spare <= COUNT_SLACK && fewer + spare <= most {
            let shifts = (0..fewer).flat_map(|k| {
                (k.saturating_sub(1)..(k + spare + 2).min(fewer + spare)).map(move |shifted| (k, shifted))
            });
            points.extend(shifts.map(|(k, shifted)| {
                if first.len() == fewer { [first[k], second[shifted]] } else { [first[shifted], second[k]] }
            }));
        }
    }
    points.sort_unstable();
    points.dedup();
    let block = |&[i, j]: &[usize; 2]| [i / BLOCK[0], i.wrapping_sub(j) / BLOCK[1]];
    let mut counts: FxHashMap<[usize; 2], usize> = FxHashMap::default();
    points.iter().for_each(|point| *counts.entry(block(point)).or_default() += 1);
    points.retain(|point| counts[&block(point)] >= FEWEST_IN_BLOCK);
    points
}

/// For each sentence, whether each of the next `bits` is longer than the one before. It needs no shared word or script.
fn length_signatures(passage: &Passage<'_>, bits: usize) -> Vec<(u64, usize)> {
    let rises = Vec::from_iter(passage.offsets().array_windows().map(|[a, b, c]| u64::from(c - b > b - a)));
    rises
        .windows(bits)
        .map(|window| window.iter().fold(0, |signature, rise| 2 * signature + rise))
        .zip(0..)
        .collect()
}

/// Drops the stretches of `chain` that leave its diagonal and come back for only a few anchors, as happens where a text
/// repeats a passage. It keeps the subsequence with the most anchors, less [`SHIFT_COST`] for each sentence skipped.
fn without_detours(chain: &[[usize; 2]], end: [usize; 2]) -> Vec<[usize; 2]> {
    let points = [&[[0, 0]], chain, &[end]].concat();
    let diagonals = Vec::from_iter(points.iter().map(|&[i, j]| i as f64 - j as f64));
    // For each point, the best score of a subsequence that ends with it, and the point before it there.
    let mut best = vec![(0.0, 0)];
    for index in 1..points.len() {
        let score =
            |before: usize| best[before].0 + 1.0 - SHIFT_COST * (diagonals[index] - diagonals[before]).abs();
        let candidates = (index.saturating_sub(LONGEST_DETOUR)..index).map(|before| (score(before), before));
        best.push(
            candidates
                .fold((f64::MIN, 0), |best, candidate| if candidate.0 >= best.0 { candidate } else { best }),
        );
    }
    let kept = std::iter::successors(Some(best[points.len() - 1].1), |&index| Some(best[index].1))
        .take_while(|&index| index > 0);
    Vec::from_iter(kept.map(|index| points[index])).into_iter().rev().collect()
}

/// A chain of anchors from rare words and their translations, from sentence lengths, and from the `earlier` round.
pub fn chain(
    passages: &[Passage<'_>; 2],
    vocabulary: &Vocabulary,
    lexicon: &Lexicon,
    earlier: &[Bead],
) -> Vec<[usize; 2]> {
    let by_words = [0, 1].map(|side| {
        let features = (0..passages[side].len).flat_map(|sentence| {
            vocabulary
                .features(passages[side].words_of(sentence..sentence + 1))
                .map(move |feature| (feature, sentence))
        });
        let signature = |feature| {
            if side == 0 {
                lexicon.sure_translation(feature)
            } else {
                lexicon.is_sure_translation(feature).then_some(feature)
            }
        };
        features.filter_map(|(feature, sentence)| Some((signature(feature)? as u64, sentence))).collect()
    });
    let bits = passages[0].len.max(passages[1].len).ilog2() as usize + 4;
    let by_lengths = passages.each_ref().map(|passage| length_signatures(passage, bits));
    let most = MOST_OCCURRENCES.max(passages[0].len / RARITY);
    let (by_words, by_lengths) = rayon::join(|| propose(by_words, most), || propose(by_lengths, most));
    let certain = earlier.iter().filter(|bead| bead.is_sure() && bead.ratio >= ANCHOR_RATIO).map(Bead::start);
    let chain = longest_chain(certain.chain(by_words).chain(by_lengths).collect());
    without_detours(&chain, passages.map(|passage| passage.len))
}
