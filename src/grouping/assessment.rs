//! What a rule made of the counts, and why.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::counts::{LinkCounts, add_to};
use super::{Grouping, GroupingConfig, Rule, classic, rule};
use crate::Result;
use crate::error::fail;
use crate::traits::Tokenize;

const LEFT_OUT_SHOWN: usize = 5;

/// Two words that were linked, each standing as its most frequent token.
pub(super) struct Edge {
    pub ends: [u32; 2],
    pub links: u64,
    pub score: f64,
    /// Why it did not join them, or nothing if it did.
    pub refusal: Option<&'static str>,
}

impl Edge {
    pub fn below_minimum(links: u64, score: f64, config: &GroupingConfig) -> Option<&'static str> {
        (links < config.min_link_count)
            .then_some("fewer links than --min-link-count")
            .or((score < config.min_dice).then_some("below --min-dice"))
    }
}

/// A token's strongest link to a group, or to a word that it was not grouped with.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Candidate {
    /// The token.
    pub id: u32,
    /// How often it was linked.
    pub links: u64,
    /// Its Dice score.
    pub score: f64,
    /// Why it was left out, if it was.
    pub reason: Option<&'static str>,
}

/// Why a token's group is as it is.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Evidence {
    /// Each member, with its best link to another.
    pub members: Vec<Candidate>,
    /// The token's best links outside the group.
    pub left_out: Vec<Candidate>,
}

/// The groups that a rule finds in some counts, with the evidence for them.
pub struct Assessment {
    grouping: Grouping,
    token_language: Vec<Option<String>>,
    /// The token that stands for each unit's word.
    heads: Vec<u32>,
    /// Strongest first.
    edges: Vec<Edge>,
    edges_of: FxHashMap<u32, Vec<usize>>,
}

/// Each unit's main language. Dividing by the root of a language's size lets neither the largest nor the
/// smallest claim all the shared tokens.
pub(super) fn main_languages(counts: &LinkCounts, units: usize) -> Vec<Option<usize>> {
    let mut uses: BTreeMap<usize, FxHashMap<u32, u64>> = BTreeMap::new();
    for (languages, section) in &counts.sections {
        for (language, occurrences) in languages.iter().zip(&section.occurrences) {
            let uses = uses.entry(*language).or_default();
            occurrences.iter().for_each(|(role, &count)| add_to(uses, role / 2, count));
        }
    }
    let mut best = vec![(0.0, None); units];
    for (language, uses) in uses {
        let scale = (uses.values().map(|&count| u128::from(count)).sum::<u128>() as f64).sqrt();
        for (id, count) in uses {
            if count as f64 / scale > best[id as usize].0 {
                best[id as usize] = (count as f64 / scale, Some(language));
            }
        }
    }
    best.into_iter().map(|(_, language)| language).collect()
}

/// The main language of most of the tokens on each side of a dictionary.
fn guess_languages(counts: &mut LinkCounts, units: usize, entries: &BTreeSet<[u32; 2]>) -> [usize; 2] {
    let languages = main_languages(counts, units);
    [0, 1].map(|side| {
        let mut votes = BTreeMap::new();
        for language in entries.iter().filter_map(|entry| languages[entry[side] as usize]) {
            *votes.entry(language).or_insert(0) += 1;
        }
        match votes.into_iter().max_by_key(|&(language, votes)| (votes, Reverse(language))) {
            Some((language, _)) => language,
            None => counts.language_index(&format!("und-dictionary-{}", side + 1)),
        }
    })
}

/// Counts each dictionary entry as the fewest links that can form a group. The corpus can outweigh it.
fn with_dictionaries(counts: &LinkCounts, units: usize, weight: u64) -> Cow<'_, LinkCounts> {
    let mut result = Cow::Borrowed(counts);
    for list in &counts.knowledge.dictionaries {
        let counts = result.to_mut();
        let key = match &list.languages {
            Some(names) => names.each_ref().map(|name| counts.language_index(name)),
            None => guess_languages(counts, units, &list.entries),
        };
        let section = counts.sections.entry(key).or_default();
        for roles in list.entries.iter().map(|entry| entry.map(|id| id * 2)) {
            add_to(&mut section.links, roles, weight);
            section
                .occurrences
                .iter_mut()
                .zip(roles)
                .for_each(|(occurrences, role)| add_to(occurrences, role, weight));
        }
    }
    result
}

impl Assessment {
    /// Applies `rule` to `counts`.
    pub fn new(
        counts: &LinkCounts,
        tokenizer: &dyn Tokenize,
        config: &GroupingConfig,
        rule: Rule,
    ) -> Result<Self> {
        config.validate()?;
        let units = tokenizer.unit_count();
        if let Some(id) = counts.last_id().filter(|&id| id as usize >= units) {
            fail!(
                Invalid,
                "the counts name the token {id}, so they belong to another vocabulary; count again with this tokenizer"
            );
        }
        let counts = with_dictionaries(counts, units, config.min_link_count);
        let languages = main_languages(&counts, units);
        let (grouping, heads, edges) = match rule {
            Rule::Classic => classic::apply(&counts, tokenizer, config)?,
            Rule::Mutual => rule::apply(&counts, tokenizer, &languages, config)?,
        };
        let mut edges_of: FxHashMap<u32, Vec<usize>> = FxHashMap::default();
        for (index, edge) in edges.iter().enumerate() {
            edge.ends.iter().for_each(|&end| edges_of.entry(end).or_default().push(index));
        }
        let token_language = languages[..tokenizer.vocab_size()]
            .iter()
            .map(|language| language.map(|index| counts.languages[index].clone()))
            .collect();
        Ok(Self { grouping, token_language, heads, edges, edges_of })
    }

    /// The groups.
    pub fn grouping(&self) -> &Grouping {
        &self.grouping
    }

    /// Each token's main language, if it occurred.
    pub fn token_language(&self) -> &[Option<String>] {
        &self.token_language
    }

    /// The words linked to the unit's word, strongest first.
    fn partners(&self, id: u32) -> impl Iterator<Item = (u32, &Edge)> {
        let head = self.heads[id as usize];
        let edges = self.edges_of.get(&head).into_iter().flatten().map(|&index| &self.edges[index]);
        edges.map(move |edge| (edge.ends[usize::from(edge.ends[0] == head)], edge))
    }

    /// The evidence for the group of `id`, or `None` if there is no such token.
    pub fn evidence(&self, id: u32) -> Option<Evidence> {
        let group = self.grouping.members(self.grouping.pair(id)?.0)?;
        let member = |&id: &u32| {
            let edge = self.partners(id).find(|(partner, _)| group.contains(partner)).map(|(_, edge)| edge);
            Candidate {
                id,
                links: edge.map_or(0, |edge| edge.links),
                score: edge.map_or(0.0, |edge| edge.score),
                reason: None,
            }
        };
        let mut left_out: Vec<Candidate> = Vec::new();
        for (other, edge) in self
            .partners(id)
            .filter(|(other, _)| !group.contains(other) && (*other as usize) < self.grouping.vocab_size())
        {
            if left_out.len() < LEFT_OUT_SHOWN && left_out.iter().all(|earlier| earlier.id != other) {
                let reason = edge.refusal.or(Some("another form of the word took the place"));
                left_out.push(Candidate { id: other, links: edge.links, score: edge.score, reason });
            }
        }
        Some(Evidence { members: group.iter().map(member).collect(), left_out })
    }

    /// The units past the vocabulary, such as CoBPE's modifiers, that are each other's best match.
    pub fn modifier_pairs(&self) -> Vec<([u32; 2], f64)> {
        let found = self.edges.iter().filter(|edge| edge.refusal == Some(rule::MATCHING_MODIFIERS));
        found.map(|edge| (edge.ends, edge.score)).collect()
    }
}
