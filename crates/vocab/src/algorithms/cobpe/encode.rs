//! CoBPE's encoder and decoder. Every byte is either matched by a modifier or passed to BPE, so encoding is
//! lossless.

use std::ops::Range;

use kintok_base::error::Result;
use kintok_base::text::{CharClass, is_letter, kind};
use rustc_hash::{FxHashMap, FxHashSet};

use super::chunks::{APOSTROPHES, Chunk, capitalised, first_chunk, lowered, starts_with_host};
use super::modifiers::{Modifiers, Side, SlotKind};
use super::trie::Trie;
use crate::algorithms::byte_bpe::{self, WordEncoder};
use crate::file::Tokens;
use crate::notation::to_token;
use crate::tokenizer::{MAX_SLOTS, Position, Token};
use crate::word_cache::block::{BLOCK, bits, window};
use wide::u8x16;

type Values = [u16; MAX_SLOTS];

/// Bounds the search for one position's modifiers, which only a contrived list could make long.
const MAX_TRIES: usize = 256;

/// The words in this many bytes at a text's start are looked up together beforehand.
const PRELOADED_BYTES: usize = 8 << 10;

/// The runs of lower-case ASCII letters and of other characters than ASCII, which are mostly the words that are looked up.
fn letter_runs(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let (mut start, mut in_run) = (0, 0);
    let edges = (0..=text.len()).step_by(BLOCK).flat_map(move |at| {
        let is_letter = |bytes: u8x16| {
            bytes.max(u8x16::splat(b'a')).simd_eq(bytes)
                & !bytes.max(u8x16::splat(b'{')).min(u8x16::splat(0x7f)).simd_eq(bytes)
        };
        let letters = bits(window(&text[at..], &mut [0; BLOCK + 2]), is_letter);
        let mut edges = letters ^ (letters << 1 | std::mem::replace(&mut in_run, letters >> 63));
        std::iter::from_fn(move || {
            let edge = (edges != 0).then(|| edges.trailing_zeros() as usize)?;
            edges &= edges - 1;
            Some((at + edge, letters >> edge & 1 == 1))
        })
    });
    edges.filter_map(move |(at, is_start)| Some(std::mem::replace(&mut start, at)..at).filter(|_| !is_start))
}

#[derive(Clone, Copy)]
struct Entry {
    slot: usize,
    value: u16,
    is_capitalised: bool,
}

/// A host word with the modifiers that precede it.
#[derive(Clone)]
struct Unit {
    values: Values,
    host: Range<usize>,
}

pub struct Cobpe {
    pub modifiers: Modifiers,
    words: WordEncoder,
    before: Trie<Entry>,
    after: Trie<Entry>,
    /// Suffixes such as `'s`, by the id of the last piece of a word that they replace.
    clitics: FxHashMap<u32, Entry>,
    /// The words that may not take other words as modifiers, in lower case and capitalised.
    barred_hosts: FxHashSet<String>,
    space_slot: Option<usize>,
    base_capital: Option<usize>,
    /// For each slot, the slot that capitalises it.
    capitals: [Option<usize>; MAX_SLOTS],
    /// Each slot's values with their joiners.
    spelled: Vec<Vec<String>>,
    longest_before: usize,
}

impl Cobpe {
    pub(crate) fn new(modifiers: Modifiers, words: WordEncoder, tokens: &Tokens) -> Result<Self> {
        modifiers.validate()?;
        let slots = modifiers.slots();
        let capital_where = |test: &dyn Fn(&[String]) -> bool| {
            slots.iter().position(|slot| matches!(&slot.kind, SlotKind::Capital { of } if test(of)))
        };
        let mut cobpe = Self {
            words,
            before: Trie::default(),
            after: Trie::default(),
            clitics: FxHashMap::default(),
            barred_hosts: FxHashSet::default(),
            space_slot: slots.iter().position(|slot| slot.kind == SlotKind::Space),
            base_capital: capital_where(&<[String]>::is_empty),
            capitals: std::array::from_fn(|index| {
                slots.get(index).and_then(|slot| capital_where(&|of| of.contains(&slot.name)))
            }),
            spelled: slots
                .iter()
                .map(|slot| slot.values().iter().map(|value| slot.spelled(value)).collect())
                .collect(),
            longest_before: 0,
            modifiers: modifiers.clone(),
        };
        for (index, slot) in slots.iter().enumerate() {
            for ((value, text), spelled) in (1..).zip(slot.values()).zip(&cobpe.spelled[index]) {
                let entry = Entry { slot: index, value, is_capitalised: false };
                if slot.side() == Some(Side::Before) {
                    cobpe.longest_before = cobpe.longest_before.max(spelled.len());
                    cobpe.before.insert(spelled, entry);
                    if cobpe.capitals[index].is_some()
                        && let Some(upper) = capitalised(spelled)
                    {
                        cobpe.before.insert(&upper, Entry { is_capitalised: true, ..entry });
                    }
                    if !modifiers.values_can_host {
                        cobpe.barred_hosts.extend(capitalised(text).into_iter().chain([text.clone()]));
                    }
                } else if spelled.strip_prefix(APOSTROPHES).is_some_and(starts_with_host) {
                    cobpe.clitics.extend(tokens.id(&to_token(spelled.as_bytes())).map(|id| (id, entry)));
                } else if !starts_with_host(spelled) {
                    cobpe.after.insert(spelled, entry);
                }
            }
        }
        Ok(cobpe)
    }

    /// Appends the positions of `text` from `at` on.
    pub(crate) fn encode(&self, text: &str, at: usize, spellings: &[Vec<u8>], positions: &mut Vec<Position>) {
        self.words.encode(&mut Vec::new(), &mut Vec::new(), |words| {
            let likely = text.as_bytes()[at..text.len().min(at + PRELOADED_BYTES)].to_ascii_lowercase();
            words.preload(&likely, letter_runs(&likely));
            let writer = Writer {
                cobpe: self,
                words,
                text,
                spellings,
                positions,
                ids: Vec::with_capacity(64),
                start: at,
                first: [0; MAX_SLOTS],
            };
            self.parse(text, at, writer);
        });
    }

    fn parse(&self, text: &str, mut at: usize, mut writer: Writer<'_, '_>) {
        while let Some((chunk, length)) = first_chunk(&text[at..]) {
            let end = at + length;
            if chunk == Chunk::Spaces {
                let space_slot =
                    if end < text.len() && text[..end].ends_with(' ') { self.space_slot } else { None };
                writer.plain(at..end - usize::from(space_slot.is_some()));
                space_slot.into_iter().for_each(|slot| writer.first[slot] = 1);
                at = end;
                continue;
            }
            // Among symbols, a prefix can start only near the end of the run.
            let starts = if chunk == Chunk::Symbols {
                at.max(end.saturating_sub(self.longest_before))..end
            } else {
                at..at + 1
            };
            let found = starts
                .filter(|&start| text.is_char_boundary(start))
                .find_map(|start| Some((start, self.longest_unit(text, start, end)?)));
            at = match found {
                Some((start, unit)) => {
                    writer.plain(at..start);
                    writer.unit(unit)
                }
                None if chunk == Chunk::Symbols => {
                    writer.plain(at..end);
                    end
                }
                None => writer.unit(Unit { values: [0; MAX_SLOTS], host: at..end }),
            };
        }
    }

    /// The modifiers from `start` that reach the furthest host, if any do.
    fn longest_unit(&self, text: &str, start: usize, chunk_end: usize) -> Option<Unit> {
        self.before.prefixes(&text[start..]).next()?;
        let mut best = None;
        self.search(text, start, MAX_SLOTS, [0; MAX_SLOTS], &mut { MAX_TRIES }, &mut best);
        best.filter(|unit: &Unit| unit.host.end >= chunk_end)
    }

    fn search(
        &self,
        text: &str,
        at: usize,
        outer: usize,
        values: Values,
        tries: &mut usize,
        best: &mut Option<Unit>,
    ) {
        for (length, entry) in self.before.prefixes(&text[at..]).filter(|(_, entry)| entry.slot < outer) {
            let mut values = values;
            if entry.is_capitalised
                && let Some(capital) = self.capitals[entry.slot]
            {
                // Reject this match if decoding would apply the capital to an outer word that shares the same
                // capital slot.
                if (outer..MAX_SLOTS).any(|slot| values[slot] > 0 && self.capitals[slot] == Some(capital)) {
                    continue;
                }
                values[capital] = 1;
            }
            values[entry.slot] = entry.value;
            let Some(left) = tries.checked_sub(1) else { return };
            *tries = left;
            let start = at + length;
            self.search(text, start, entry.slot, values, tries, best);
            if best.as_ref().is_none_or(|best| best.host.start < start) && starts_with_host(&text[start..]) {
                let host = start..start + first_chunk(&text[start..]).map_or(0, |(_, length)| length);
                let follows_word = text[at..start].contains(is_letter);
                if !(follows_word && self.barred_hosts.contains(&text[host.clone()])) {
                    *best = Some(Unit { values, host });
                }
            }
        }
    }

    /// The longest value of a slot past `inner` that starts `text`.
    fn next_after(&self, text: &str, inner: Option<usize>) -> Option<(usize, Entry)> {
        let fits = |&(length, entry): &(usize, &Entry)| {
            let (matched, rest) = text.split_at(length);
            let continues_word =
                matched.ends_with(is_letter) && rest.strip_prefix(APOSTROPHES).is_some_and(starts_with_host);
            // A word must end here. Punctuation after a space is left to a following word that it touches.
            let stands_apart =
                matched.ends_with(is_letter) || matched.starts_with(|first| kind(first) == CharClass::Space);
            Some(entry.slot) > inner && !(stands_apart && (starts_with_host(rest) || continues_word))
        };
        self.after
            .prefixes(text)
            .filter(fits)
            .reduce(|best, next| if next.0 > best.0 { next } else { best })
            .map(|(length, entry)| (length, *entry))
    }

    /// Appends a position's text, and reports to `part` the range of each modifier, by its slot, and of the base.
    pub(crate) fn spell(
        &self,
        position: &Position,
        spellings: &[Vec<u8>],
        bytes: &mut Vec<u8>,
        mut part: impl FnMut(Option<usize>, Range<usize>),
    ) {
        let mut values = position.values;
        let mut take = |slot: Option<usize>| slot.is_some_and(|slot| std::mem::take(&mut values[slot]) > 0);
        if take(self.space_slot) {
            bytes.push(b' ');
        }
        let slots = self.modifiers.slots();
        let on = |side| {
            (0..slots.len())
                .filter(move |&slot| slots[slot].side() == Some(side) && position.values[slot] > 0)
                .map(Some)
        };
        for slot in on(Side::Before).rev().chain([None]).chain(on(Side::After)) {
            let spelling = slot.map_or(&spellings[position.base as usize][..], |slot| {
                self.spelled[slot][usize::from(position.values[slot]) - 1].as_bytes()
            });
            let start = bytes.len();
            let whole = spelling.utf8_chunks().next().map_or("", |chunk| chunk.valid());
            match take(slot.map_or(self.base_capital, |slot| self.capitals[slot]))
                .then(|| capitalised(whole))
                .flatten()
            {
                Some(upper) => bytes.extend(upper.as_bytes().iter().chain(&spelling[whole.len()..])),
                None => bytes.extend(spelling),
            }
            part(slot, start..bytes.len());
        }
    }

    /// The values of all slots. As units they are numbered after the tokens.
    pub(crate) fn values(&self) -> impl Iterator<Item = &str> {
        self.modifiers.slots().iter().flat_map(|slot| slot.values()).map(String::as_str)
    }

    /// The bases and values of `text`, each on its own, so that both can be linked.
    pub(crate) fn units(&self, text: &str, spellings: &[Vec<u8>]) -> Vec<Token> {
        let (mut positions, mut bytes, mut units) = (Vec::new(), Vec::new(), Vec::new());
        self.encode(text, 0, spellings, &mut positions);
        for position in &positions {
            self.spell(position, spellings, &mut bytes, |slot, span| {
                let earlier =
                    |slot: usize| spellings.len() + self.spelled[..slot].iter().map(Vec::len).sum::<usize>();
                units.push(Token {
                    id: slot.map_or(position.base, |slot| {
                        earlier(slot) as u32 + u32::from(position.values[slot]) - 1
                    }),
                    span,
                });
            });
        }
        units
    }
}

struct Writer<'a, 'w> {
    cobpe: &'a Cobpe,
    words: &'a mut byte_bpe::Writer<'w>,
    text: &'a str,
    spellings: &'a [Vec<u8>],
    positions: &'a mut Vec<Position>,
    ids: Vec<u32>,
    /// The start offset of the next position. `values` has the modifiers that are pending for it.
    start: usize,
    first: Values,
}

impl Writer<'_, '_> {
    #[inline(always)]
    fn merge(&mut self, text: &str, span: Range<usize>) {
        self.ids.clear();
        self.words.look_up(text.as_bytes(), span, &mut self.ids);
    }

    /// Writes the merged pieces, which end at `end`.
    fn write(&mut self, end: usize) {
        let length = |&id: &u32| self.spellings[id as usize].len();
        let mut after_first: usize = self.ids.iter().skip(1).map(length).sum();
        for (index, id) in self.ids.iter().enumerate() {
            after_first -= if index > 0 { length(id) } else { 0 };
            let piece_end = end.saturating_sub(after_first);
            let span = std::mem::replace(&mut self.start, piece_end)..piece_end;
            let slots = self.cobpe.spelled.len() as u8;
            self.positions.push(Position { base: *id, span, values: std::mem::take(&mut self.first), slots });
        }
    }

    fn plain(&mut self, span: Range<usize>) {
        if !span.is_empty() {
            self.merge(self.text, span.clone());
            self.write(span.end);
        }
    }

    /// Writes a host with what stands before and after it, and returns where that ends.
    fn unit(&mut self, Unit { values, host }: Unit) -> usize {
        let (cobpe, word) = (self.cobpe, &self.text[host.clone()]);
        self.first.iter_mut().zip(values).for_each(|(first, value)| *first |= value);
        let capital = cobpe.base_capital.and_then(|slot| {
            let lower = lowered(word)?;
            self.merge(&lower, 0..lower.len());
            (self.spellings[self.ids[0] as usize].len() >= lower.ceil_char_boundary(1)).then_some(slot)
        });
        match capital {
            Some(slot) => self.first[slot] = 1,
            None => self.merge(self.text, host.clone()),
        }
        let clitic = match self.ids[..] {
            [_, .., last] => cobpe.clitics.get(&last),
            _ => None,
        };
        let clitic_length =
            clitic.and_then(|_| self.ids.pop()).map_or(0, |id| self.spellings[id as usize].len());
        self.write(host.end - clitic_length);

        let last = self.positions.last_mut().expect("a host has a piece");
        let mut next = clitic
            .map(|entry| (clitic_length, *entry))
            .or_else(|| cobpe.next_after(&self.text[host.end..], None));
        while let Some((length, entry)) = next {
            last.values[entry.slot] = entry.value;
            last.span.end += length;
            next = cobpe.next_after(&self.text[last.span.end..], Some(entry.slot));
        }
        self.start = last.span.end;
        self.start
    }
}
