//! Learning modifiers from a corpus, with no knowledge of its languages.
//!
//! A value saves about one position each time it attaches, so the most frequent words and punctuation
//! become values. Words are then dealt into slots so that they attach as often as possible.

use std::cmp::Reverse;

use indexmap::IndexSet;
use rustc_hash::FxHashMap;

use super::chunks::{APOSTROPHES, Chunk, chunks, lowered, split_elision};
use super::{Modifiers, Side, Slot};
use crate::vocab::train::{Weights, WordCounts};
use crate::{Corpus, Progress, Result, TokenizerConfig};

/// Space, two capitals, prefix and suffix. The other slots hold words.
pub const FIXED_SLOTS: usize = 5;
const MIN_COUNT: u64 = 5;
const MAX_WORD_BYTES: usize = 24;
const MAX_SYMBOLS: usize = 3;
const ROUNDS: usize = 12;

/// Candidates are counted in one table, each marked with its role.
const WORD: char = 'w';
const PREFIX: char = 'p';
const SUFFIX: char = 's';

fn is_host(chunk: Option<&(Chunk, &str)>) -> bool {
    matches!(chunk, Some((Chunk::Word | Chunk::Number, _)))
}

/// The chunks of `text`, with a short elision such as `l'` parted from its word.
fn pieces(text: &str) -> Vec<(Chunk, &str)> {
    let mut pieces = Vec::new();
    for (chunk, own) in chunks(text) {
        match split_elision(own).filter(|(start, rest)| {
            chunk == Chunk::Word && start.chars().count() <= 3 && rest.chars().count() >= 3
        }) {
            Some((start, rest)) => pieces.extend([(chunk, start), (chunk, rest)]),
            None => pieces.push((chunk, own)),
        }
    }
    pieces
}

fn count_candidates(text: &str, counts: &mut WordCounts) {
    let pieces = pieces(text);
    for (index, &(chunk, own)) in pieces.iter().enumerate() {
        let before = |distance: usize| pieces.get(index.wrapping_sub(distance));
        let mut add = |role: char, value: &str| counts.add(&format!("{role}{value}"), 1);
        match chunk {
            Chunk::Word if own.len() <= MAX_WORD_BYTES => {
                add(WORD, lowered(own).as_deref().unwrap_or(own));
                if let Some(at) = own.rfind(APOSTROPHES).filter(|&at| own[at..].chars().count() == 2) {
                    add(SUFFIX, &own[at..]);
                }
            }
            Chunk::Symbols if own.chars().count() <= MAX_SYMBOLS => match before(1) {
                _ if is_host(before(1)) => add(SUFFIX, own),
                _ if is_host(pieces.get(index + 1)) => add(PREFIX, own),
                Some((_, space)) if is_host(before(2)) && space.chars().count() == 1 => {
                    add(SUFFIX, &format!("{space}{own}"))
                }
                _ => {}
            },
            _ => {}
        }
    }
}

/// What keeps each word from attaching.
#[derive(Default, Clone)]
struct Obstacles {
    /// How often no word follows, or none precedes.
    nothing_after: u64,
    nothing_before: u64,
    /// How often each other value follows or precedes it. The two then need slots in that order.
    next: FxHashMap<usize, u64>,
    previous: FxHashMap<usize, u64>,
}

fn count_obstacles(text: &str, words: &IndexSet<String>, obstacles: &mut [Obstacles]) {
    let pieces = pieces(text);
    let index_of = |&(_, own): &(Chunk, &str)| words.get_index_of(lowered(own).as_deref().unwrap_or(own));
    let is_space = |at: usize| pieces.get(at).is_some_and(|(_, own)| *own == " ");
    for (at, piece) in pieces.iter().enumerate() {
        let Some(word) = index_of(piece) else { continue };
        let is_elision = piece.1.ends_with(APOSTROPHES);
        let next = pieces
            .get(if is_elision { at + 1 } else { at + 2 })
            .filter(|next| is_host(Some(next)) && (is_elision || is_space(at + 1)));
        let follows_word = at >= 2 && is_space(at - 1) && is_host(pieces.get(at - 2));
        obstacles[word].nothing_after += u64::from(next.is_none());
        obstacles[word].nothing_before += u64::from(!follows_word || is_elision || piece.1 != words[word]);
        if let Some(next) = next.and_then(index_of).filter(|&next| next != word) {
            *obstacles[word].next.entry(next).or_default() += 1;
            *obstacles[next].previous.entry(word).or_default() += 1;
        }
    }
}

/// Gives each word a rank, in the order that slots are met between two bases: first the `after` slots of
/// one, then the slots before the next. Returns the failures to attach, and the ranks.
fn deal(obstacles: &[Obstacles], slots: usize, after: usize) -> (u64, Vec<usize>) {
    let mut ranks = vec![(after + slots) / 2; obstacles.len()];
    let alone = |word: usize, rank: usize| {
        if rank < after { obstacles[word].nothing_before } else { obstacles[word].nothing_after }
    };
    let clashes = |others: &FxHashMap<usize, u64>, clash: &dyn Fn(usize) -> bool| -> u64 {
        others.iter().filter(|&(&other, _)| clash(other)).map(|(_, count)| count).sum()
    };
    for word in (0..ROUNDS).flat_map(|_| 0..obstacles.len()) {
        let Obstacles { next, previous, .. } = &obstacles[word];
        let cost = |rank: usize| {
            alone(word, rank)
                + clashes(next, &|other| ranks[other] <= rank)
                + clashes(previous, &|other| ranks[other] >= rank)
        };
        ranks[word] = (0..slots).rev().min_by_key(|&rank| cost(rank)).unwrap_or(0);
    }
    let failures = (0..ranks.len()).map(|word| {
        alone(word, ranks[word]) + clashes(&obstacles[word].next, &|other| ranks[other] <= ranks[word])
    });
    (failures.sum(), ranks)
}

pub fn learn(
    corpus: &Corpus,
    weights: &Weights,
    config: &TokenizerConfig,
    progress: &Progress,
) -> Result<Modifiers> {
    let word_slots = config.max_slots.unwrap_or(12) - FIXED_SLOTS;
    let mut languages: Vec<WordCounts> = Vec::new();
    corpus.for_each_text(progress, |part, column, text| {
        let language = weights.columns[part][column].0;
        languages.resize_with(languages.len().max(language + 1), WordCounts::default);
        count_candidates(text, &mut languages[language]);
        Ok(())
    })?;
    let mut chosen = IndexSet::new();
    for counts in languages {
        let mut candidates = counts.finish(&Progress::default());
        candidates
            .retain(|(value, count)| *count >= MIN_COUNT && (word_slots > 0 || !value.starts_with(WORD)));
        candidates.sort_by_key(|&(_, count)| Reverse(count));
        chosen.extend(candidates.into_iter().take(config.max_values.unwrap_or(128)).map(|(value, _)| value));
    }
    let with_role =
        |role: char| chosen.iter().filter_map(move |value| value.strip_prefix(role)).map(String::from);
    let words: IndexSet<String> = with_role(WORD).collect();

    let mut obstacles = vec![Obstacles::default(); words.len()];
    corpus.for_each_text(progress, |_, _, text| {
        count_obstacles(text, &words, &mut obstacles);
        Ok(())
    })?;
    let ((_, ranks), after) =
        (0..word_slots).map(|after| (deal(&obstacles, word_slots, after), after)).min().unwrap_or_default();
    let word_slots_on = |side: Side, name: &str, order: Vec<usize>| {
        let values = order.into_iter().map(|rank| {
            Vec::from_iter(
                words.iter().zip(&ranks).filter(|&(_, &own)| own == rank).map(|(word, _)| word.clone()),
            )
        });
        Vec::from_iter(
            values
                .filter(|values| !values.is_empty())
                .zip(1..)
                .map(|(values, number)| Slot::text(&format!("{name} {number}"), side, " ", values)),
        )
    };
    let before = word_slots_on(Side::Before, "before", (after..word_slots).rev().collect());
    let word_capital = Slot::capital("word cap", before.iter().map(|slot| slot.name.clone()).collect());

    let mut slots = vec![Slot::space(), Slot::capital("cap", Vec::new())];
    slots.extend(before);
    slots.extend([word_capital, Slot::text("prefix", Side::Before, "", with_role(PREFIX).collect())]);
    slots.extend(word_slots_on(Side::After, "after", (0..after).collect()));
    slots.push(Slot::text("suffix", Side::After, "", with_role(SUFFIX).collect()));
    Ok(Modifiers::new(slots, true))
}
