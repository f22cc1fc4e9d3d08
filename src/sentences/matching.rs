//! Decides which documents are translations of each other.
//!
//! A name or a similar content only makes two documents candidates. What decides is the log odds of their alignment,
//! plus a prior: high for a matching name if the names have proved right, and −ln(number of documents) otherwise.

use std::collections::BTreeSet;
use std::path::Path;

use kintok_corpus::language;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::document::Document;
use super::model::{Alignment, Model};

/// A pair of documents with these log odds, and with most of their sentences in pairs, gets no rivals.
const SETTLED_ODDS: f32 = 15.0;
/// Any other document is aligned with this many candidates by content and as many by length, or with a quarter of
/// them if it has more than `LONG_DOCUMENT` sentences.
const CANDIDATES: usize = 8;
const LONG_DOCUMENT: usize = 200;
/// A feature in more documents than this is left out of the search by content, which keeps that linear.
const MOST_DOCUMENTS: usize = 30;
/// The most log odds that a matching name gives, and what a match against the names must show beyond chance.
const MOST_NAME_ODDS: f32 = 3.0;
const STRANGER_COST: f32 = 2.0;

/// A document's path under `folder`, without its extension and the names of its `language`.
pub fn name_key(name: &str, folder: &Path, language: Option<&str>) -> String {
    let path = Path::new(name)
        .strip_prefix(folder)
        .unwrap_or(Path::new(name))
        .with_extension("")
        .to_string_lossy()
        .to_lowercase();
    let words = path.split(|character: char| !character.is_alphanumeric());
    let is_language = |word: &str| language.is_some_and(|code| language::is_name_of(word, code));
    Vec::from_iter(words.filter(|word| !word.is_empty() && !is_language(word))).join(" ")
}

/// The pairs of documents whose `keys` are equal.
pub fn by_name(keys: &[Vec<String>; 2]) -> Vec<[usize; 2]> {
    let mut second = FxHashMap::from_iter(keys[1].iter().zip(0..));
    keys[0].iter().zip(0..).filter_map(|(key, first)| Some([first, second.remove(key)?])).collect()
}

fn is_settled(alignment: &Alignment, sides: &[Vec<Document>; 2]) -> bool {
    let paired = |side: usize| alignment.beads.iter().map(|bead| bead.runs[side].len()).sum::<usize>();
    alignment.odds > SETTLED_ODDS
        && (0..2).all(|side| 2 * paired(side) > sides[side][alignment.documents[side]].len())
}

/// For each `open` document of the first side, the open ones of the second that are nearest by tf-idf and by length.
fn candidates(open: &[Vec<usize>; 2], sides: &[Vec<Document>; 2], model: &Model<'_>) -> Vec<[usize; 2]> {
    let mut postings: FxHashMap<usize, Vec<usize>> = FxHashMap::default();
    for &index in &open[1] {
        let features = FxHashSet::from_iter(model.vocabulary.features(&sides[1][index].words));
        features.into_iter().for_each(|feature| postings.entry(feature).or_default().push(index));
    }
    let size = |side: usize, index: usize| sides[side][index].characters(0..sides[side][index].len());
    let mut by_size = open[1].clone();
    by_size.sort_by(|&a, &b| size(1, a).total_cmp(&size(1, b)));

    let found = open[0].par_iter().flat_map_iter(|&first| {
        let count = if sides[0][first].len() > LONG_DOCUMENT { CANDIDATES / 4 } else { CANDIDATES };
        let (mut expected, mut similarities) =
            (FxHashMap::<usize, f32>::default(), FxHashMap::<usize, f32>::default());
        model
            .lexicon
            .translations(&sides[0][first].words, model.vocabulary)
            .for_each(|(feature, count)| *expected.entry(feature).or_default() += count);
        for (feature, count) in expected {
            let documents = postings
                .get(&feature)
                .filter(|documents| documents.len() <= MOST_DOCUMENTS)
                .map_or(&[][..], Vec::as_slice);
            let weight = count.min(1.0) * (1.0 + open[1].len() as f32 / documents.len() as f32).ln();
            documents.iter().for_each(|&second| {
                *similarities.entry(second).or_default() += weight / size(1, second).sqrt()
            });
        }
        let mut similar = Vec::from_iter(similarities);
        similar.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
        let place = by_size.partition_point(|&second| size(1, second) < model.lengths.ratio * size(0, first));
        let alike = by_size[place.saturating_sub(count / 2)..].iter().copied().take(count);
        Vec::from_iter(
            similar
                .into_iter()
                .take(count)
                .map(|(second, _)| second)
                .chain(alike)
                .map(|second| [first, second]),
        )
    });
    found.collect()
}

/// Aligns the documents that belong together. `named` are the pairs by name, and `earlier` the last round's result.
/// Unless it `seeks_partners`, only the named pairs are considered.
pub fn align_all(
    sides: &[Vec<Document>; 2],
    named: &[[usize; 2]],
    seeks_partners: bool,
    earlier: &[Alignment],
    model: &Model<'_>,
) -> Vec<Alignment> {
    let earlier = FxHashMap::from_iter(earlier.iter().map(|alignment| (alignment.documents, alignment)));
    let align = |pairs: &BTreeSet<[usize; 2]>| {
        Vec::from_par_iter(pairs.par_iter().map(|pair| model.align(sides, *pair, earlier.get(pair).copied())))
    };
    let tried = BTreeSet::from_iter(named.iter().chain(earlier.keys()).copied());
    let (mut alignments, named) = (align(&tried), FxHashSet::from_iter(named));

    if seeks_partners {
        let settled = Vec::from_iter(alignments.iter().filter(|alignment| is_settled(alignment, sides)));
        let open = [0, 1].map(|side| {
            let settled = FxHashSet::from_iter(settled.iter().map(|alignment| alignment.documents[side]));
            (0..sides[side].len()).filter(|index| !settled.contains(index)).collect()
        });
        alignments.extend(align(
            &candidates(&open, sides, model).into_iter().filter(|pair| !tried.contains(pair)).collect(),
        ));
    }

    let right_names = alignments
        .iter()
        .filter(|alignment| named.contains(&alignment.documents) && alignment.odds > 0.0)
        .count() as f32;
    let name_odds =
        ((2.0 * right_names + 6.0) / (named.len() as f32 - right_names + 1.0)).ln().min(MOST_NAME_ODDS);
    let stranger_odds = -(sides[0].len().max(sides[1].len()) as f32).ln() - STRANGER_COST;
    let odds = |alignment: &Alignment| {
        alignment.odds + if named.contains(&alignment.documents) { name_odds } else { stranger_odds }
    };
    alignments.sort_by(|a, b| odds(b).total_cmp(&odds(a)).then(a.documents.cmp(&b.documents)));
    let mut is_taken = sides.each_ref().map(|documents| vec![false; documents.len()]);
    alignments.retain(|alignment @ Alignment { documents: [first, second], beads, .. }| {
        let is_kept =
            odds(alignment) > 0.0 && !beads.is_empty() && !is_taken[0][*first] && !is_taken[1][*second];
        is_taken[0][*first] |= is_kept;
        is_taken[1][*second] |= is_kept;
        is_kept
    });
    alignments.sort_by_key(|alignment| alignment.documents);
    alignments
}
