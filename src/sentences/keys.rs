//! Joins two texts by the keys of their lines, such as a Bible's verse ids.

use indexmap::IndexSet;
use rustc_hash::FxHashMap;

use super::document::Passage;
use super::lengths::LengthModel;
use super::search::Bead;

/// Each line's key. With `numbers_books`, the name before its chapter and verse is replaced by the name's order in the
/// text, so that `Genesis 1:1` and `Genèse 1:1` agree.
fn keys(passage: &Passage<'_>, numbers_books: bool) -> (Vec<(String, usize)>, usize) {
    let mut books = IndexSet::new();
    let keys = passage.range().filter_map(|sentence| {
        let key = passage.document.paragraph_of(sentence).key.as_deref()?;
        let book = key.trim_end_matches(|character: char| !character.is_alphabetic());
        let name = if numbers_books { books.insert_full(book).0.to_string() } else { book.to_owned() };
        let numbers = key[book.len()..]
            .split(|character: char| !character.is_numeric())
            .map(|number| number.trim_start_matches('0'));
        Some((
            numbers.filter(|number| !number.is_empty()).fold(name, |key, number| format!("{key}:{number}")),
            sentence,
        ))
    });
    (keys.collect(), books.len())
}

/// The pairs of lines with one key and their log odds, if most lines have a partner and their lengths agree. Running
/// numbers are not keys once a line is missing, and the lengths show that.
pub fn join(passages: &[Passage<'_>; 2], lengths: &LengthModel) -> Option<(Vec<Bead>, f32)> {
    let joined = |numbers_books: bool| {
        let [(first, first_books), (second, second_books)] =
            passages.each_ref().map(|passage| keys(passage, numbers_books));
        let (fewer, mut second) =
            (first.len().min(second.len()), FxHashMap::from_iter(second.into_iter().rev()));
        let pairs = first.iter().filter_map(|(key, i)| {
            second.remove(key).map(|j| Bead { runs: [*i..i + 1, j..j + 1], confidence: 1.0, ratio: 0.0 })
        });
        Some(Vec::from_iter(pairs)).filter(|beads| first_books == second_books && 2 * beads.len() > fewer)
    };
    let beads = [joined(true), joined(false)].into_iter().flatten().max_by_key(Vec::len)?;
    let sizes = beads
        .iter()
        .map(|bead| [0, 1].map(|side| passages[side].document.characters(bead.runs[side].clone())));
    let evidence = lengths.refitted(&Vec::from_iter(sizes)).evidence(passages);
    let odds: f32 = beads.iter().map(|bead| evidence.ratio(&bead.runs)).sum();
    (odds > 0.0).then_some((beads, odds))
}
