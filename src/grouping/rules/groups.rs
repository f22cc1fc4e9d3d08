//! Groups under construction, subject to the size limit and to the user's `always` and `never` lists.

use kintok_base::error::{Result, fail};
use rustc_hash::FxHashSet;

use super::Refusal;
use crate::grouping::evidence::RuleInput;
use crate::grouping::map::Grouping;

pub struct Groups {
    /// Each group's members, with groups in order of creation. A group that was merged into another is empty.
    lists: Vec<Vec<u32>>,
    group_of: Vec<Option<usize>>,
    /// The pairs that must not share a group, in both orders.
    never: FxHashSet<[u32; 2]>,
    max_size: usize,
}

impl Groups {
    /// Starts from the pairs that must share a group.
    pub fn new(input: &RuleInput<'_>) -> Result<Self> {
        let (knowledge, tokenizer) = (&input.counts.knowledge, input.tokenizer);
        let mut groups = Self {
            lists: Vec::new(),
            group_of: vec![None; tokenizer.unit_count()],
            never: knowledge.never.iter().flat_map(|&[a, b]| [[a, b], [b, a]]).collect(),
            max_size: input.config.max_group_size,
        };
        for &[a, b] in knowledge
            .always
            .iter()
            .filter(|pair| pair.iter().all(|&id| (id as usize) < tokenizer.vocab_size()))
        {
            if let Err(refusal) = groups.unite(a, b) {
                let (a, b, reason) = (input.text(a), input.text(b), refusal.reason());
                fail!(
                    Config,
                    "`always` cannot join {a:?} and {b:?}: {reason}; shorten the lists, or raise `max_group_size`"
                );
            }
        }
        Ok(groups)
    }

    pub fn is_grouped(&self, id: u32) -> bool {
        self.group_of[id as usize].is_some()
    }

    /// The token's group, or the token alone.
    pub fn members<'a>(&'a self, id: &'a u32) -> &'a [u32] {
        self.group_of[*id as usize].map_or(std::slice::from_ref(id), |group| &self.lists[group])
    }

    /// The Cartesian product of the two tokens' groups.
    pub fn crossings<'a>(&'a self, a: &'a u32, b: &'a u32) -> impl Iterator<Item = [u32; 2]> {
        self.members(a).iter().flat_map(move |&a| self.members(b).iter().map(move |&b| [a, b]))
    }

    /// Merges the groups of two tokens, unless that breaks a constraint.
    pub fn unite(&mut self, a: u32, b: u32) -> Result<(), Refusal> {
        if self.members(&a).contains(&b) {
            return Ok(());
        }
        if self.members(&a).len() + self.members(&b).len() > self.max_size {
            return Err(Refusal::GroupFull);
        }
        if !self.never.is_empty() && self.crossings(&a, &b).any(|pair| self.never.contains(&pair)) {
            return Err(Refusal::Forbidden);
        }
        // The older group keeps its number.
        let oldest = [a, b].into_iter().filter_map(|id| self.group_of[id as usize]).min();
        let target = oldest.unwrap_or_else(|| {
            self.lists.push(Vec::new());
            self.lists.len() - 1
        });
        self.move_into(target, a);
        self.move_into(target, b);
        Ok(())
    }

    /// Moves a token, and any group that it is in.
    fn move_into(&mut self, target: usize, id: u32) {
        let moved = match self.group_of[id as usize] {
            Some(group) if group == target => return,
            Some(group) => std::mem::take(&mut self.lists[group]),
            None => vec![id],
        };
        for id in moved {
            self.group_of[id as usize] = Some(target);
            self.lists[target].push(id);
        }
    }

    /// Numbers the groups in order of creation, with members sorted by `rank`. Ungrouped tokens follow, one per
    /// group.
    pub fn finish<Rank: Ord>(mut self, vocab_size: usize, rank: impl Fn(u32) -> Rank) -> Result<Grouping> {
        self.lists.retain(|members| !members.is_empty());
        for members in &mut self.lists {
            members.sort_by_key(|&id| rank(id));
        }
        let alone = (0..vocab_size as u32).filter(|&id| self.group_of[id as usize].is_none());
        self.lists.extend(alone.map(|id| vec![id]));
        Grouping::from_groups(&self.lists, Some(self.max_size))
    }
}
