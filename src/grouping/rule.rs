//! The default rule. It fills groups in three rounds, so that the best evidence takes the places first:
//! words that prefer each other, then words whose best match is taken, then other cases of those words.

use std::cmp::Reverse;

use rustc_hash::FxHashSet;

use super::assessment::Edge;
use super::counts::LinkCounts;
use super::groups::{Groups, TAKEN};
use super::scores::{Scored, Words, score};
use super::{Grouping, GroupingConfig};
use crate::Result;
use crate::traits::Tokenize;

/// A word prefers every match that comes this close to its best.
const NEAR_BEST: f64 = 0.85;
/// A word joins one that prefers another only with this share of that one's best score.
const FLOOR: f64 = 0.4;
/// What two fragments of words must score, and a fragment with a whole word.
const FRAGMENT_SCORES: [f64; 2] = [0.5, 0.7];
/// Words are spelled alike if they share this much of their pairs of letters.
const ALIKE: f64 = 0.5;
/// The share of the words that could be linked that must be, for two groups of different languages to
/// merge, and for a further word of a language to join one.
const MERGE_SUPPORT: f64 = 0.3;
const JOIN_SUPPORT: f64 = 0.6;

pub const MATCHING_MODIFIERS: &str = "both are modifiers";
const LANGUAGE_FULL: &str = "its language has its share of the group";
const HAS_BETTER: &str = "both have a better match";
const UNSUPPORTED: &str = "too few of the other members agree";

fn prefers(scored: &Scored, side: usize) -> bool {
    scored.score >= scored.best[side] * NEAR_BEST
}

fn is_mutual(scored: &Scored) -> bool {
    prefers(scored, 0) && prefers(scored, 1)
}

/// By the Dice score of the words' pairs of neighbouring letters, their starts included.
fn are_alike(texts: [&str; 2]) -> bool {
    let [first, second] = texts.map(|text| {
        let letters: Vec<char> =
            " ".chars().chain(text.trim().chars().flat_map(char::to_lowercase)).collect();
        FxHashSet::from_iter(letters.windows(2).map(|pair| [pair[0], pair[1]]))
    });
    2.0 * first.intersection(&second).count() as f64 / (first.len() + second.len()).max(1) as f64 >= ALIKE
}

struct Judge<'a> {
    tokenizer: &'a dyn Tokenize,
    languages: &'a [Option<usize>],
    config: &'a GroupingConfig,
    /// The words that translate to themselves, as names do. Any other token speaks for its main language
    /// alone, so that `son` does not chain `his` to `fils`.
    international: FxHashSet<u32>,
}

impl Judge<'_> {
    /// Why the pair cannot be used, whatever groups exist.
    fn objection(&self, scored: &Scored, ends: [u32; 2]) -> Option<&'static str> {
        Edge::below_minimum(scored.links, scored.score, self.config).or_else(|| {
            let texts = ends.map(|id| self.tokenizer.unit_text(id).unwrap_or_default());
            let [is_word_a, is_word_b] = texts.map(|text| text.contains(char::is_alphanumeric));
            let modifiers = ends.iter().filter(|&&id| id as usize >= self.tokenizer.vocab_size()).count();
            let fragments = scored.words.iter().filter(|&&word| word % 2 == 1).count();
            let is_foreign = |side: usize| {
                self.languages[ends[side] as usize] != Some(scored.languages[side])
                    && !self.international.contains(&ends[side])
            };
            let is_weak = scored.score < FLOOR * scored.best[0].max(scored.best[1]);

            let objections = [
                (modifiers == 2 && is_mutual(scored), MATCHING_MODIFIERS),
                (modifiers > 0, "one is a modifier"),
                (is_word_a != is_word_b, "one is a word and the other punctuation"),
                (
                    fragments > 0 && !(is_mutual(scored) && scored.score >= FRAGMENT_SCORES[2 - fragments]),
                    "too weak for a part of a word",
                ),
                (is_foreign(0) || is_foreign(1), "one mostly belongs to another language"),
            ];
            let first = objections.into_iter().find(|&(applies, _)| applies).map(|(_, reason)| reason);
            first.or_else(|| {
                (is_weak && !are_alike(texts)).then_some("far below the best match of one of them")
            })
        })
    }
}

struct Builder<'a> {
    groups: Groups,
    languages: &'a [Option<usize>],
    /// The most members of one language.
    share: usize,
    /// The language pairs that were counted, and the words that were linked more than once.
    counted: FxHashSet<[usize; 2]>,
    linked: FxHashSet<[u32; 2]>,
}

impl Builder<'_> {
    fn language(&self, id: u32) -> Option<usize> {
        self.languages[id as usize]
    }

    fn crossings<'a>(&'a self, a: &'a u32, b: &'a u32) -> impl Iterator<Item = [u32; 2]> {
        self.groups.members(a).iter().flat_map(move |&a| self.groups.members(b).iter().map(move |&b| [a, b]))
    }

    fn check_support(&self, a: u32, b: u32, share: f64) -> Result<(), &'static str> {
        let is_counted = |&[a, b]: &[u32; 2]| {
            self.language(a).zip(self.language(b)).is_some_and(|(a, b)| self.counted.contains(&[a, b]))
        };
        let linked = self.crossings(&a, &b).filter(|pair| self.linked.contains(pair)).count();
        if (linked as f64) < share * self.crossings(&a, &b).filter(is_counted).count() as f64 {
            Err(UNSUPPORTED)
        } else {
            Ok(())
        }
    }

    fn join_mutual(&mut self, a: u32, b: u32) -> Result<(), &'static str> {
        if self.groups.members(&a).contains(&b) {
            return Ok(());
        }
        if (self.groups.is_grouped(a) || self.groups.is_grouped(b))
            && self.crossings(&a, &b).any(|[a, b]| self.language(a) == self.language(b))
        {
            return Err(TAKEN);
        }
        self.check_support(a, b, MERGE_SUPPORT).and_then(|()| self.groups.unite(a, b))
    }

    fn admit(&mut self, newcomer: u32, host: u32, support: f64) -> Result<(), &'static str> {
        let members = self.groups.members(&host);
        if members.contains(&newcomer) {
            return Ok(());
        }
        if self.groups.is_grouped(newcomer) {
            return Err(TAKEN);
        }
        if members.len() > 1
            && members.iter().filter(|&&member| self.language(member) == self.language(newcomer)).count()
                >= self.share
        {
            return Err(LANGUAGE_FULL);
        }
        self.check_support(newcomer, host, support).and_then(|()| self.groups.unite(host, newcomer))
    }
}

pub fn apply(
    counts: &LinkCounts,
    tokenizer: &dyn Tokenize,
    languages: &[Option<usize>],
    config: &GroupingConfig,
) -> Result<(Grouping, Vec<u32>, Vec<Edge>)> {
    let words = Words::new(counts, tokenizer, languages);
    let scores = score(counts, &words);
    let to_itself = scores.iter().filter(|scored| scored.words[0] == scored.words[1] && is_mutual(scored));
    let judge = Judge {
        tokenizer,
        languages,
        config,
        international: to_itself.map(|scored| scored.words[0] / 2).collect(),
    };
    let token = |word| {
        words.token(word).filter(|&id| tokenizer.unit_text(id).is_some_and(|text| !text.trim().is_empty()))
    };
    let mut edges: Vec<(&Scored, Edge)> = Vec::new();
    for scored in &scores {
        if let [Some(a), Some(b)] = scored.words.map(token)
            && a != b
        {
            edges.push((
                scored,
                Edge {
                    ends: [a, b],
                    links: scored.links,
                    score: scored.score,
                    refusal: judge.objection(scored, [a, b]),
                },
            ));
        }
    }

    let repeated =
        edges.iter().map(|(_, edge)| edge).filter(|edge| edge.links >= config.min_link_count.min(2));
    let mut builder = Builder {
        groups: Groups::new(tokenizer, &counts.knowledge, config.max_group_size)?,
        languages,
        share: config.max_group_size / 2,
        counted: counts.sections.keys().flat_map(|&[a, b]| [[a, b], [b, a]]).collect(),
        linked: repeated.flat_map(|&Edge { ends: [a, b], .. }| [[a, b], [b, a]]).collect(),
    };
    let mut usable: Vec<&mut (&Scored, Edge)> =
        edges.iter_mut().filter(|(_, edge)| edge.refusal.is_none()).collect();
    for (scored, edge) in usable.iter_mut().map(|entry| &mut **entry) {
        edge.refusal = if is_mutual(scored) {
            builder.join_mutual(edge.ends[0], edge.ends[1]).err()
        } else {
            Some(HAS_BETTER)
        };
    }
    for (scored, edge) in usable.into_iter().filter(|(_, edge)| edge.refusal.is_some()) {
        // Being second choice for both is enough where the spelling agrees, or no group could be spoiled.
        let is_safe = edge.ends.iter().all(|&id| !builder.groups.is_grouped(id))
            || are_alike(edge.ends.map(|id| tokenizer.unit_text(id).unwrap_or_default()));
        for side in (0..2).filter(|&side| is_safe || prefers(scored, side)) {
            edge.refusal =
                edge.refusal.and(builder.admit(edge.ends[side], edge.ends[1 - side], JOIN_SUPPORT).err());
        }
    }
    let mut forms: Vec<u32> = (0..tokenizer.vocab_size() as u32)
        .filter(|&id| builder.groups.is_grouped(words.heads[id as usize]))
        .collect();
    forms.sort_by_key(|&id| Reverse(words.occurrences[id as usize]));
    for id in forms {
        // A form that finds no room stays alone.
        let _ = builder.admit(id, words.heads[id as usize], 0.0);
    }

    let grouping =
        builder.groups.finish(tokenizer.vocab_size(), |id| languages[id as usize].unwrap_or(usize::MAX))?;
    Ok((grouping, words.heads, edges.into_iter().map(|(_, edge)| edge).collect()))
}
