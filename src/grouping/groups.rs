//! Groups while they are being formed, and the user's say in them.

use rustc_hash::FxHashSet;

use super::{Grouping, Knowledge};
use crate::Result;
use crate::error::fail;
use crate::traits::Tokenize;

pub const FULL: &str = "the group is full";
pub const NEVER: &str = "--never forbids it";
pub const TAKEN: &str = "both are in groups already";

pub struct Groups {
    /// In order of creation. One that was merged into another is left empty.
    lists: Vec<Vec<u32>>,
    group_of: Vec<Option<usize>>,
    never: FxHashSet<[u32; 2]>,
    max_size: usize,
}

impl Groups {
    /// Starts from the pairs that must share a group.
    pub fn new(tokenizer: &dyn Tokenize, knowledge: &Knowledge, max_size: usize) -> Result<Self> {
        let never = knowledge.never.iter().flat_map(|&[a, b]| [[a, b], [b, a]]).collect();
        let mut groups =
            Self { lists: Vec::new(), group_of: vec![None; tokenizer.unit_count()], never, max_size };
        for &[a, b] in knowledge
            .always
            .iter()
            .filter(|pair| pair.iter().all(|&id| (id as usize) < tokenizer.vocab_size()))
        {
            if let Err(reason) = groups.unite(a, b) {
                let [a, b] = [a, b].map(|id| tokenizer.unit_text(id).unwrap_or("?"));
                fail!(
                    Config,
                    "--always cannot join {a:?} and {b:?}: {reason}; shorten the lists, or raise --max-group-size"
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

    /// Puts two tokens, with any groups that they are in, together.
    pub fn unite(&mut self, a: u32, b: u32) -> Result<(), &'static str> {
        let (first, second) = (self.members(&a), self.members(&b));
        if first.contains(&b) {
            return Ok(());
        }
        if first.len() + second.len() > self.max_size {
            return Err(FULL);
        }
        if !self.never.is_empty()
            && first.iter().any(|&a| second.iter().any(|&b| self.never.contains(&[a, b])))
        {
            return Err(NEVER);
        }
        let [group_a, group_b] = [a, b].map(|id| self.group_of[id as usize]);
        let target = group_a.into_iter().chain(group_b).min().unwrap_or(self.lists.len());
        self.lists.resize(self.lists.len().max(target + 1), Vec::new());
        for (id, group) in
            [(a, group_a), (b, group_b)].into_iter().filter(|&(_, group)| group != Some(target))
        {
            for moved in group.map_or(vec![id], |group| std::mem::take(&mut self.lists[group])) {
                self.group_of[moved as usize] = Some(target);
                self.lists[target].push(moved);
            }
        }
        Ok(())
    }

    /// Groups come first, in order of creation, with members sorted by `rank`; then each other token.
    pub fn finish<Rank: Ord>(mut self, vocab_size: usize, rank: impl Fn(u32) -> Rank) -> Result<Grouping> {
        self.lists.retain(|members| !members.is_empty());
        self.lists.iter_mut().for_each(|members| members.sort_by_key(|&id| rank(id)));
        self.lists.extend(
            (0..vocab_size as u32).filter(|&id| self.group_of[id as usize].is_none()).map(|id| vec![id]),
        );
        Grouping::from_groups(&self.lists, Some(self.max_size))
    }
}
