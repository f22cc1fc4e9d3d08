//! BPE over characters, for a pre-token of any length in linear time.
//!
//! A sequence of tokens is BPE's encoding of its text exactly if each two neighbours, on their own, would be encoded
//! as those two. So the encoder takes the longest token that is compatible with the
//! one before, and backtracks where there is none. That needs each merge to rank after those that form its two parts.
//! A vocabulary for which this does not hold is merged pair by pair.

use super::trie::{Cursor, Trie};
use super::{byte_ids, spaced};
use crate::file::{File, Tokens};
use crate::merging::{Merge, Merges, NO_RULE, rank_of};

const NONE: u32 = u32::MAX;

/// How BPE forms a token from its text.
#[derive(Clone, Copy)]
struct Formation {
    /// One more than the rank of its last merge. It is 0 for a character, and `NONE` if the token is never formed.
    turn: u32,
    parts: [u32; 2],
    /// Its number of characters.
    length: u32,
    /// The longest token that it starts with, or `NONE`.
    prefix: u32,
}

pub struct Bpe {
    trie: Trie,
    merges: Merges,
    /// It is empty if the merges are not in an order that allows backtracking.
    formations: Vec<Formation>,
    unknown: Option<u32>,
    fuses_unknown: bool,
    byte_ids: Option<Vec<u32>>,
    /// Whether no token has a space after another character.
    pub keeps_words_apart: bool,
}

/// A thread's scratch space.
#[derive(Default)]
pub struct Search {
    tokens: Vec<u32>,
    /// The positions from which the search has failed.
    is_dead_end: Vec<bool>,
}

/// Whether BPE forms `left` and `right` from their joined text, with no merge across the two before the turn `limit`.
///
/// It undoes their merges from the last one back. Of two merges with one rank, the left one comes first.
#[inline]
fn are_compatible(
    formations: &[Formation],
    merges: &Merges,
    [mut left, mut right]: [u32; 2],
    mut limit: u32,
) -> bool {
    loop {
        let rule = merges.rule(left, right);
        if rule != NO_RULE && rank_of(rule) + 1 < limit {
            return false;
        }
        let [on_left, on_right] = [&formations[left as usize], &formations[right as usize]];
        if on_left.turn > on_right.turn {
            (left, limit) = (on_left.parts[1], on_left.turn);
        } else if on_right.turn > 0 {
            (right, limit) = (on_right.parts[0], on_right.turn + 1);
        } else {
            return true;
        }
    }
}

/// Finds how each token is formed. Returns `None` if a merge ranks before the one that forms one of its parts.
fn formations(tokens: &Tokens, list: &[Merge], merges: &Merges) -> Option<Vec<Formation>> {
    let lengths = tokens.iter().map(|token| token.chars().count() as u32);
    let mut formations = Vec::from_iter(lengths.map(|length| Formation {
        turn: if length == 1 { 0 } else { NONE },
        parts: [NONE; 2],
        length,
        prefix: NONE,
    }));
    let in_force =
        || (0..).zip(list).filter(|(rank, merge)| rank_of(merges.rule(merge.left, merge.right)) == *rank);
    for (rank, &Merge { left, right, result }) in in_force() {
        let are_formed = [left, right].iter().all(|&part| formations[part as usize].turn != NONE);
        if are_formed
            && formations[result as usize].turn == NONE
            && are_compatible(&formations, merges, [left, right], rank + 1)
        {
            (formations[result as usize].turn, formations[result as usize].parts) = (rank + 1, [left, right]);
        }
    }
    let is_in_order = |rank: u32, part: u32| {
        formations[part as usize].turn <= rank || formations[part as usize].turn == NONE
    };
    in_force()
        .all(|(rank, merge)| is_in_order(rank, merge.left) && is_in_order(rank, merge.right))
        .then_some(formations)
}

impl Bpe {
    pub fn new(file: &File<'_>, tokens: &Tokens) -> Option<Self> {
        let model = Some(&file.model).filter(|model| model.joins_plainly() && !model.ignore_merges)?;
        let (list, byte_ids) = (model.merges(tokens).ok()?, byte_ids(file, tokens));
        let unknown = model.unk_token.as_ref().and_then(|token| tokens.id(token));
        // The encoder merges the text between unknown characters apart, so no merge may involve what stands for those.
        let fallbacks = rustc_hash::FxHashSet::from_iter(byte_ids.iter().flatten().copied().chain(unknown));
        if fallbacks.is_empty()
            || list.iter().any(|merge| fallbacks.contains(&merge.left) || fallbacks.contains(&merge.right))
        {
            return None;
        }
        let merges = Merges::new(&list);
        let mut formations = formations(tokens, &list, &merges).unwrap_or_default();
        let is_used = |token: &str, id: u32| {
            formations.get(id as usize).map_or(token.chars().count() == 1, |formation| formation.turn != NONE)
        };
        let listed = Vec::from_iter(
            tokens
                .iter()
                .zip(0..)
                .filter(|&(token, id)| is_used(token, id))
                .filter_map(|(token, id)| Some((spaced(token)?, id))),
        );
        let trie = Trie::new(listed.iter().map(|(token, id)| (&**token, *id)))?;
        trie.longest(Cursor::ROOT, &[' '])?;
        for (token, id) in listed.iter().take(formations.len()) {
            let characters = Vec::from_iter(token.chars());
            formations[*id as usize].prefix =
                trie.longest(Cursor::ROOT, &characters[..characters.len() - 1]).map_or(NONE, |(id, _)| id);
        }
        let keeps_words_apart = list.iter().all(|merge| {
            spaced(&tokens[merge.result]).is_none_or(|token| !token.trim_start_matches(' ').contains(' '))
        });
        Some(Self {
            trie,
            merges,
            formations,
            unknown,
            fuses_unknown: model.fuse_unk,
            byte_ids,
            keeps_words_apart,
        })
    }

    /// Encodes the longest start of `text` whose characters are all known into `search.tokens`, and returns its length.
    fn encode_known(&self, text: &[char], Search { tokens, is_dead_end }: &mut Search) -> usize {
        let longest = |at: usize| self.trie.longest(Cursor::ROOT, &text[at..]).map(|(id, _)| id);
        tokens.clear();
        if self.formations.is_empty() {
            tokens.extend((0..text.len()).map_while(longest));
            let length = tokens.len();
            if length > 1 {
                self.merges.apply(tokens);
            }
            return length;
        }
        is_dead_end.clear();
        let (mut at, mut candidate) = (0, longest(0));
        while let Some(token) = candidate {
            let Formation { length, prefix, .. } = self.formations[token as usize];
            let end = at + length as usize;
            let fits = |&last: &u32| are_compatible(&self.formations, &self.merges, [last, token], NONE);
            if is_dead_end.get(end) != Some(&true) && tokens.last().is_none_or(fits) {
                tokens.push(token);
                (at, candidate) = (end, longest(end));
            } else if prefix != NONE {
                candidate = Some(prefix);
            } else {
                is_dead_end.resize(is_dead_end.len().max(at + 64), false);
                is_dead_end[at] = true;
                candidate = tokens.pop();
                at -= candidate.map_or(0, |last| self.formations[last as usize].length as usize);
            }
        }
        at
    }

    pub fn encode(&self, mut text: &[char], search: &mut Search, ids: &mut Vec<u32>) {
        let written = ids.len();
        loop {
            let known = self.encode_known(text, search);
            ids.extend_from_slice(&search.tokens);
            let [character, rest @ ..] = &text[known..] else { return };
            match &self.byte_ids {
                Some(byte_ids) => ids.extend(
                    character.encode_utf8(&mut [0; 4]).bytes().map(|byte| byte_ids[usize::from(byte)]),
                ),
                None if self.fuses_unknown && ids[written..].last() == self.unknown.as_ref() => {}
                None => ids.extend(self.unknown),
            }
            text = rest;
        }
    }
}
