//! The result of applying a grouping rule to link counts, with the reason for each decision.

use kintok_base::error::{Result, fail};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::counts::{LinkCounts, add_to};
use super::evidence::RuleInput;
use super::map::Grouping;
use super::rules::{Edge, Outcome, Refusal, Rule};
use super::{GroupingConfig, Limits};
use crate::traits::Tokenize;

const LEFT_OUT_SHOWN: usize = 5;

/// One token's links with a group: as a member, or as a candidate that was left out.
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
    /// For a member: how it joined, and to which token.
    pub joined: Option<(Joined, u32)>,
}

/// How a token came into its group.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Joined {
    /// It and the other token are linked as words. The link count and score pool all cases of each word.
    Linked,
    /// It differs from the other token only in letter case or in a leading space.
    Form,
    /// Most of its links go to the other token's word. This is the fourth round, which needs fewer links.
    OwnLinks,
    /// The other token joined this one in the fourth round.
    Host,
}

/// The links that explain a token's group.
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
    limits: Limits,
    grouping: Grouping,
    token_language: Vec<Option<String>>,
    /// For each unit, the head token of its word. See `evidence/words.rs`.
    heads: Vec<u32>,
    /// Every linked pair of words, by descending score.
    edges: Vec<Edge>,
    edges_of: FxHashMap<u32, Vec<usize>>,
    self_links: FxHashMap<u32, u64>,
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
        let limits = config.limits(counts, rule);
        let input = RuleInput::gather(counts, tokenizer, &limits);
        let Outcome { grouping, heads, edges } = rule.apply(&input)?;
        let mut edges_of: FxHashMap<u32, Vec<usize>> = FxHashMap::default();
        for (index, edge) in edges.iter().enumerate() {
            for end in edge.ends {
                edges_of.entry(end).or_default().push(index);
            }
        }
        let languages = input.languages[..tokenizer.vocab_size()].iter();
        let token_language =
            languages.map(|language| language.map(|index| input.counts.languages[index].clone())).collect();
        let mut self_links = FxHashMap::default();
        for ([first, second], &links) in counts.sections.values().flat_map(|section| &section.links) {
            if first.token() == second.token() {
                add_to(&mut self_links, first.token(), links);
            }
        }
        Ok(Self { limits: limits.clone(), grouping, token_language, heads, edges, edges_of, self_links })
    }

    /// Replaces the groups with `grouping`, which must have the same groups under other numbers.
    pub(crate) fn numbered_as(self, grouping: Grouping) -> Self {
        Self { grouping, ..self }
    }

    /// The settings that the rule was applied with.
    pub fn limits(&self) -> &Limits {
        &self.limits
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

    fn member(&self, id: u32, group: &[u32]) -> Candidate {
        let inside = Vec::from_iter(self.partners(id).filter(|(partner, _)| group.contains(partner)));
        // Groups that were saved by an earlier rule may have a member whose claim the current rule refuses.
        let claims = inside.iter().filter(|(_, edge)| edge.claimant == Some(id));
        let claim = claims.min_by_key(|(_, edge)| edge.refusal.is_some());
        let joining = inside.iter().find(|(_, edge)| edge.refusal.is_none());
        let best = claim.or(joining).or(inside.first());
        let head = self.heads[id as usize];
        let joined = match best {
            Some(&(host, _)) if claim.is_some() => Some((Joined::OwnLinks, host)),
            _ if head != id && group.contains(&head) => Some((Joined::Form, head)),
            Some(&(partner, edge)) => {
                Some(edge.claimant.map_or((Joined::Linked, partner), |claimant| (Joined::Host, claimant)))
            }
            None => None,
        };
        let (links, score) = best.map_or((0, 0.0), |(_, edge)| (edge.links, edge.score));
        Candidate { id, links, score, reason: None, joined }
    }

    /// Whether the token is often linked to itself in the other language, as names are.
    pub fn is_own_translation(&self, id: u32) -> bool {
        let others = self.edges_of.get(&id).into_iter().flatten().map(|&edge| self.edges[edge].links);
        // Names and quotations link most words to themselves a few times.
        let least = others.fold(self.limits.min_link_count, |most, links| most.max(links + 1));
        self.self_links.get(&id).is_some_and(|&links| links >= least)
    }

    /// The evidence for the group of `id`, or `None` if there is no such token.
    pub fn evidence(&self, id: u32) -> Option<Evidence> {
        let group = self.grouping.members(self.grouping.pair(id)?.0)?;
        let mut members = Vec::new();
        for &id in group {
            members.push(self.member(id, group));
        }
        let mut left_out: Vec<Candidate> = Vec::new();
        for (other, edge) in self.partners(id) {
            // Two words may be linked in several language pairs. Only the strongest is listed.
            let is_listed = group.contains(&other) || left_out.iter().any(|earlier| earlier.id == other);
            if !is_listed && (other as usize) < self.grouping.vocab_size() && left_out.len() < LEFT_OUT_SHOWN
            {
                let reason = Some(edge.refusal.unwrap_or(Refusal::OtherForm).reason());
                left_out.push(Candidate {
                    id: other,
                    links: edge.links,
                    score: edge.score,
                    reason,
                    joined: None,
                });
            }
        }
        Some(Evidence { members, left_out })
    }

    /// The token with the highest Dice score for the word of `id`, and that score.
    pub fn best_match(&self, id: u32) -> Option<(u32, f64)> {
        self.heads.get(id as usize)?;
        self.partners(id).next().map(|(partner, edge)| (partner, edge.score))
    }

    /// The pairs of CoBPE modifiers that are each other's best match. Their ids lie beyond the vocabulary.
    pub fn modifier_pairs(&self) -> Vec<([u32; 2], f64)> {
        let found = self.edges.iter().filter(|edge| edge.refusal == Some(Refusal::MatchingModifiers));
        found.map(|edge| (edge.ends, edge.score)).collect()
    }
}
