//! The default rule. It fills groups in three rounds, so that the best evidence takes the places first:
//! words that prefer each other, then words whose best match is taken, then other cases of those words.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

use super::assessment::Edge;
use super::counts::LinkCounts;
use super::groups::{Groups, TAKEN};
use super::scores::{Scored, Words, score};
use super::{Grouping, GroupingConfig};
use crate::Result;
use crate::traits::Tokenize;

/// A word joins one that prefers another only with this share of that one's best score.
const FLOOR: f64 = 0.4;
/// What a fragment of a word must score.
const FRAGMENT_SCORE: f64 = 0.5;
/// A token speaks for a language other than its main one only if it is at least this common there, in
/// proportion. Names pass, and French `pain` does not pass for English.
const FOREIGN_RATE: f64 = 0.3;
/// Two groups of different languages merge if this share of their words that could be linked are.
const MERGE_SUPPORT: f64 = 0.3;

pub const MATCHING_MODIFIERS: &str = "both are modifiers";
const LANGUAGE_FULL: &str = "its language has its share of the group";
const HAS_BETTER: &str = "both have a better match";

struct Builder<'a> {
    groups: Groups,
    languages: &'a [Option<usize>],
    /// The most members of one language.
    share: usize,
    /// The language pairs that were counted, and the words with a usable link.
    counted: FxHashSet<[usize; 2]>,
    linked: FxHashSet<[u32; 2]>,
}

impl Builder<'_> {
    fn language(&self, id: u32) -> Option<usize> {
        self.languages[id as usize]
    }

    fn join_mutual(&mut self, a: u32, b: u32) -> Result<(), &'static str> {
        let (first, second) = (self.groups.members(&a), self.groups.members(&b));
        if first.contains(&b) {
            return Ok(());
        }
        let crossings = || first.iter().flat_map(|&a| second.iter().map(move |&b| [a, b]));
        if first.len() + second.len() > 2 && crossings().any(|[a, b]| self.language(a) == self.language(b)) {
            return Err(TAKEN);
        }
        let is_counted = |&[a, b]: &[u32; 2]| self.language(a).zip(self.language(b)).is_some_and(|(a, b)| self.counted.contains(&[a, b]));
        let linked = crossings().filter(|pair| self.linked.contains(pair)).count();
        if (linked as f64) < crate::tune("SUPPORT", MERGE_SUPPORT) * crossings().filter(is_counted).count() as f64 {
            return Err("too few of the other members agree");
        }
        self.groups.unite(a, b)
    }

    fn admit(&mut self, newcomer: u32, host: u32) -> Result<(), &'static str> {
        let members = self.groups.members(&host);
        if members.contains(&newcomer) {
            Ok(())
        } else if self.groups.is_grouped(newcomer) {
            Err(TAKEN)
        } else if members.len() > 1 && members.iter().filter(|&&member| self.language(member) == self.language(newcomer)).count() >= self.share {
            Err(LANGUAGE_FULL)
        } else {
            self.groups.unite(host, newcomer)
        }
    }
}

fn prefers(scored: &Scored, side: usize) -> bool {
    scored.score >= scored.best[side] * crate::tune("NEAR", 1.0)
}

/// Why the pair cannot be used, whatever groups exist.
fn objection(scored: &Scored, ends: [u32; 2], top_rates: &FxHashMap<u32, f64>, tokenizer: &dyn Tokenize, config: &GroupingConfig) -> Option<&'static str> {
    let is_mutual = prefers(scored, 0) && prefers(scored, 1);
    let is_word = |id: u32| tokenizer.unit_text(id).is_some_and(|text| text.contains(char::is_alphanumeric));
    let modifiers = ends.iter().filter(|&&id| id as usize >= tokenizer.vocab_size()).count();
    let objections = [
        (modifiers == 2 && is_mutual, MATCHING_MODIFIERS),
        (modifiers > 0, "one is a modifier"),
        (is_word(ends[0]) != is_word(ends[1]), "one is a word and the other punctuation"),
        (
            scored.words.iter().any(|word| word % 2 == 1) && !(is_mutual && scored.score >= crate::tune("FRAG", FRAGMENT_SCORE)),
            "too weak for a part of a word",
        ),
        ((0..2).any(|side| scored.rates[side] < crate::tune("FOREIGN", FOREIGN_RATE) * top_rates[&scored.words[side]]), "one mostly belongs to another language"),
        (scored.score < crate::tune("FLOOR", FLOOR) * scored.best[0].max(scored.best[1]), "far below the best match of one of them"),
    ];
    Edge::below_minimum(scored.links, scored.score, config).or(objections.into_iter().find(|&(applies, _)| applies).map(|(_, reason)| reason))
}

pub fn apply(counts: &LinkCounts, tokenizer: &dyn Tokenize, languages: &[Option<usize>], config: &GroupingConfig) -> Result<(Grouping, Vec<u32>, Vec<Edge>)> {
    let words = Words::new(counts, tokenizer, languages);
    let scores = score(counts, &words);
    // How common each word is in its main language.
    let mut top_rates: FxHashMap<u32, f64> = FxHashMap::default();
    for (scored, side) in scores.iter().flat_map(|scored| [(scored, 0), (scored, 1)]) {
        let top = top_rates.entry(scored.words[side]).or_default();
        if languages[scored.words[side] as usize / 2] == Some(scored.languages[side]) {
            *top = top.max(scored.rates[side]);
        }
    }
    let token = |word| words.token(word).filter(|&id| tokenizer.unit_text(id).is_some_and(|text| !text.trim().is_empty()));
    let mut edges: Vec<(&Scored, Edge)> = Vec::new();
    for scored in &scores {
        if let [Some(a), Some(b)] = scored.words.map(token) && a != b {
            let refusal = objection(scored, [a, b], &top_rates, tokenizer, config);
            edges.push((scored, Edge { ends: [a, b], links: scored.links, score: scored.score, refusal }));
        }
    }

    let mut usable: Vec<&mut (&Scored, Edge)> = edges.iter_mut().filter(|(_, edge)| edge.refusal.is_none()).collect();
    let mut builder = Builder {
        groups: Groups::new(tokenizer, &counts.knowledge, config.max_group_size)?,
        languages,
        share: config.max_group_size / 2,
        counted: counts.sections.keys().flat_map(|&[a, b]| [[a, b], [b, a]]).collect(),
        linked: usable.iter().flat_map(|(_, Edge { ends: [a, b], .. })| [[*a, *b], [*b, *a]]).collect(),
    };
    for (scored, edge) in usable.iter_mut().map(|entry| &mut **entry) {
        let is_mutual = prefers(scored, 0) && prefers(scored, 1);
        edge.refusal = if is_mutual { builder.join_mutual(edge.ends[0], edge.ends[1]).err() } else { Some(HAS_BETTER) };
    }
    for (scored, edge) in usable.into_iter().filter(|(_, edge)| edge.refusal.is_some()) {
        for side in (0..2).filter(|&side| prefers(scored, side) || crate::tune("ANY", 0.0) > 0.0) {
            edge.refusal = edge.refusal.and(builder.admit(edge.ends[side], edge.ends[1 - side]).err());
        }
    }
    let mut forms: Vec<u32> = (0..tokenizer.vocab_size() as u32).filter(|&id| builder.groups.is_grouped(words.heads[id as usize])).collect();
    forms.sort_by_key(|&id| Reverse(words.occurrences[id as usize]));
    for id in forms {
        // A form that finds no room stays alone.
        let _ = builder.admit(id, words.heads[id as usize]);
    }

    let grouping = builder.groups.finish(tokenizer.vocab_size(), |id| languages[id as usize].unwrap_or(usize::MAX))?;
    Ok((grouping, words.heads, edges.into_iter().map(|(_, edge)| edge).collect()))
}
