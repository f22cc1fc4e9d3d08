//! Learns CoBPE's modifiers from a corpus, with no knowledge of its languages.
//!
//! A modifier saves about one position each time it attaches, so the most frequent words and punctuation are
//! chosen. The words are then assigned to slots so that they attach as often as possible.

use std::cmp::Reverse;

use indexmap::IndexSet;
use kintok_base::error::{Result, fail};
use kintok_base::progress::Progress;
use rustc_hash::FxHashMap;

use super::chunks::{APOSTROPHES, Chunk, chunks, lowered, split_elision};
use super::modifiers::{Modifiers, Side, Slot};
use crate::tokenizer::MAX_SLOTS;
use crate::training::{Training, WordCounts};

/// Space, two capitals, prefix and suffix. The other slots hold words.
const FIXED_SLOTS: usize = 5;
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

/// The chunks of `text`, with a short elision such as `l'` split from its word.
fn pieces(text: &str) -> Vec<(Chunk, &str)> {
    let mut pieces = Vec::new();
    for (chunk, piece) in chunks(text) {
        match split_elision(piece).filter(|(start, rest)| {
            chunk == Chunk::Word && start.chars().count() <= 3 && rest.chars().count() >= 3
        }) {
            Some((start, rest)) => pieces.extend([(chunk, start), (chunk, rest)]),
            None => pieces.push((chunk, piece)),
        }
    }
    pieces
}

fn count_candidates(text: &str, counts: &mut WordCounts) {
    let pieces = pieces(text);
    for (index, &(chunk, piece)) in pieces.iter().enumerate() {
        let before = |distance: usize| pieces.get(index.wrapping_sub(distance));
        let mut add = |role: char, value: &str| counts.add(&format!("{role}{value}"), 1);
        match chunk {
            Chunk::Word if piece.len() <= MAX_WORD_BYTES => {
                add(WORD, lowered(piece).as_deref().unwrap_or(piece));
                if let Some(at) = piece.rfind(APOSTROPHES).filter(|&at| piece[at..].chars().count() == 2) {
                    add(SUFFIX, &piece[at..]);
                }
            }
            Chunk::Symbols if piece.chars().count() <= MAX_SYMBOLS => match before(1) {
                _ if is_host(before(1)) => add(SUFFIX, piece),
                _ if is_host(pieces.get(index + 1)) => add(PREFIX, piece),
                Some((_, space)) if is_host(before(2)) && space.chars().count() == 1 => {
                    add(SUFFIX, &format!("{space}{piece}"))
                }
                _ => {}
            },
            _ => {}
        }
    }
}

/// Counts of the contexts in which a word could not attach as a modifier.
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
    let index_of =
        |&(_, piece): &(Chunk, &str)| words.get_index_of(lowered(piece).as_deref().unwrap_or(piece));
    let is_space = |at: usize| pieces.get(at).is_some_and(|(_, piece)| *piece == " ");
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

/// Assigns each word a slot. Slots are ranked in their order between two bases: first the `after` slots of one,
/// and then the slots before the next. Returns the number of failures to attach, and each word's rank.
fn assign_slots(obstacles: &[Obstacles], slots: usize, after: usize) -> (u64, Vec<usize>) {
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

/// The limits on learned modifiers.
#[derive(Clone, Copy)]
pub struct Budget {
    word_slots: usize,
    values_a_language: usize,
}

impl Budget {
    pub fn new(max_slots: Option<usize>, max_values: Option<usize>) -> Result<Self> {
        let (slots, values) = (max_slots.unwrap_or(12), max_values.unwrap_or(128));
        if !(FIXED_SLOTS..=MAX_SLOTS).contains(&slots) {
            fail!(Config, "`max_slots` must be from {FIXED_SLOTS} to {MAX_SLOTS}");
        }
        if !(1..=1024).contains(&values) {
            fail!(Config, "`max_values` must be from 1 to 1024");
        }
        Ok(Self { word_slots: slots - FIXED_SLOTS, values_a_language: values })
    }
}

/// Each language's most frequent candidates, marked with their roles.
fn choose_values(training: &Training<'_>, budget: Budget) -> Result<IndexSet<Box<str>>> {
    let mut languages: Vec<WordCounts> = Vec::new();
    training.for_each_text(|part, column, text| {
        let language = training.weights.of(part, column).language;
        languages.resize_with(languages.len().max(language + 1), WordCounts::default);
        count_candidates(text, &mut languages[language]);
        Ok(())
    })?;
    let mut chosen = IndexSet::new();
    for counts in languages {
        let mut candidates = counts.finish(&Progress::default());
        candidates.retain(|(value, count)| {
            *count >= MIN_COUNT && (budget.word_slots > 0 || !value.starts_with(WORD))
        });
        candidates.sort_by_key(|&(_, count)| Reverse(count));
        chosen.extend(candidates.into_iter().take(budget.values_a_language).map(|(value, _)| value));
    }
    Ok(chosen)
}

fn with_role(values: &IndexSet<Box<str>>, role: char) -> Vec<String> {
    values.iter().filter_map(|value| value.strip_prefix(role)).map(String::from).collect()
}

/// A slot for each rank in `order` that has words, numbered from the base outwards.
fn word_slots(
    words: &IndexSet<String>,
    ranks: &[usize],
    side: Side,
    order: impl Iterator<Item = usize>,
) -> Vec<Slot> {
    let name = if side == Side::Before { "before" } else { "after" };
    let mut slots = Vec::new();
    for rank in order {
        let values: Vec<String> = words
            .iter()
            .zip(ranks)
            .filter(|&(_, &word_rank)| word_rank == rank)
            .map(|(word, _)| word.clone())
            .collect();
        if !values.is_empty() {
            slots.push(Slot::text(&format!("{name} {}", slots.len() + 1), side, " ", values));
        }
    }
    slots
}

pub(crate) fn learn(training: &Training<'_>, budget: Budget) -> Result<Modifiers> {
    let chosen = choose_values(training, budget)?;
    let words = IndexSet::from_iter(with_role(&chosen, WORD));
    let mut obstacles = vec![Obstacles::default(); words.len()];
    training.for_each_text(|_, _, text| {
        count_obstacles(text, &words, &mut obstacles);
        Ok(())
    })?;
    // Every division of the slots between the two sides is tried, and the fewest failures win.
    let divisions =
        (0..budget.word_slots).map(|after| (assign_slots(&obstacles, budget.word_slots, after), after));
    let ((_, ranks), after) = divisions.min().unwrap_or_default();

    let before = word_slots(&words, &ranks, Side::Before, (after..budget.word_slots).rev());
    let word_capital = Slot::capital("word cap", before.iter().map(|slot| slot.name.clone()).collect());

    let mut slots = vec![Slot::space(), Slot::capital("cap", Vec::new())];
    slots.extend(before);
    slots.extend([word_capital, Slot::text("prefix", Side::Before, "", with_role(&chosen, PREFIX))]);
    slots.extend(word_slots(&words, &ranks, Side::After, 0..after));
    slots.push(Slot::text("suffix", Side::After, "", with_role(&chosen, SUFFIX)));
    Ok(Modifiers::new(slots, true))
}
