//! Proposes sentence pairs for the band to follow. Many are wrong, and the longest rising chain keeps the right ones.

use rustc_hash::FxHashMap;

use super::band::longest_chain;
use super::document::Passage;
use super::lexicon::Lexicon;
use super::vocabulary::Vocabulary;

/// A signature is used if at most this many sentences on each side have it, and the two counts are this close.
const MOST_OCCURRENCES: usize = 40;
const COUNT_SLACK: usize = 2;

/// Pairs the k-th sentence that has a signature with the k-th on the other side, or with its neighbours.
fn propose(signatures: [Vec<(u64, usize)>; 2]) -> Vec<[usize; 2]> {
    let mut sentences: FxHashMap<u64, [Vec<usize>; 2]> = FxHashMap::default();
    for (side, signatures) in signatures.into_iter().enumerate() {
        for (signature, sentence) in signatures {
            let known = &mut sentences.entry(signature).or_default()[side];
            if known.last() != Some(&sentence) && known.len() <= MOST_OCCURRENCES {
                known.push(sentence);
            }
        }
    }
    let mut points = Vec::new();
    for [first, second] in sentences.values() {
        let (fewer, spare) = (first.len().min(second.len()), first.len().abs_diff(second.len()));
        if spare <= COUNT_SLACK && fewer + spare <= MOST_OCCURRENCES {
            let shifts = (0..fewer).flat_map(|k| (k..=k + spare).map(move |shifted| (k, shifted)));
            points.extend(shifts.map(|(k, shifted)| if first.len() == fewer { [first[k], second[shifted]] } else { [first[shifted], second[k]] }));
        }
    }
    points
}

/// For each sentence, whether each of the next `bits` is longer than the one before. It needs no shared word or script.
fn length_signatures(passage: &Passage<'_>, bits: usize) -> Vec<(u64, usize)> {
    let rises = Vec::from_iter(passage.offsets().array_windows().map(|[a, b, c]| u64::from(c - b > b - a)));
    rises.windows(bits).map(|window| window.iter().fold(0, |signature, rise| 2 * signature + rise)).zip(0..).collect()
}

/// A chain of anchors from rare words and their translations, or from sentence lengths if that chain is longer.
pub fn chain(passages: &[Passage<'_>; 2], vocabulary: &Vocabulary, lexicon: &Lexicon) -> Vec<[usize; 2]> {
    let by_words = [0, 1].map(|side| {
        let features = (0..passages[side].len).flat_map(|sentence| {
            vocabulary.features(passages[side].words_of(sentence..sentence + 1)).map(move |feature| (feature, sentence))
        });
        let signature = |feature| if side == 0 { lexicon.sure_translation(feature) } else { lexicon.is_sure_translation(feature).then_some(feature) };
        features.filter_map(|(feature, sentence)| Some((signature(feature)? as u64, sentence))).collect()
    });
    let bits = passages[0].len.max(passages[1].len).ilog2() as usize + 5;
    let by_lengths = passages.each_ref().map(|passage| length_signatures(passage, bits));
    let [by_words, by_lengths] = [by_words, by_lengths].map(|signatures| longest_chain(propose(signatures)));
    if by_words.len() >= by_lengths.len() { by_words } else { by_lengths }
}
