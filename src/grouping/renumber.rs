//! Renumbers new groups to match old ones, so that a trained model's group and member embeddings stay valid.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use kintok_base::error::{Result, fail};
use rustc_hash::FxHashSet;

use super::map::Grouping;

impl Grouping {
    /// The same groups, numbered so that as many tokens as possible keep their (group, member) pair in `old`.
    ///
    /// Group numbers have no gaps. So if there are fewer groups than before, those with the highest numbers are
    /// moved to the numbers that became free.
    pub fn numbered_like(&self, old: &Self) -> Result<Self> {
        if self.vocab_size() != old.vocab_size() {
            fail!(Invalid, "the groupings have {} and {} tokens", self.vocab_size(), old.vocab_size());
        }
        let (mut token_group, mut token_member) = (vec![0; self.vocab_size()], vec![0; self.vocab_size()]);
        for (members, number) in self.groups().iter().zip(self.group_numbers(old)) {
            let (staying, moving): (Vec<u32>, Vec<u32>) = members.iter().partition(|&&id| {
                old.token_group()[id as usize] == number
                    && (old.token_member()[id as usize] as usize) < self.max_group_size()
            });
            let taken: Vec<u32> = staying.iter().map(|&id| old.token_member()[id as usize]).collect();
            let free = (0..).filter(|member| !taken.contains(member));
            for (&id, member) in staying.iter().zip(taken.iter().copied()).chain(moving.iter().zip(free)) {
                (token_group[id as usize], token_member[id as usize]) = (number, member);
            }
        }
        Self::new(token_group, token_member, Some(self.max_group_size()))
    }

    /// Whether the same tokens share groups, whatever their numbers.
    pub(crate) fn has_groups_of(&self, other: &Self) -> bool {
        let is_one_there = |members: &Vec<u32>| {
            members
                .iter()
                .all(|&id| other.token_group()[id as usize] == other.token_group()[members[0] as usize])
        };
        self.vocab_size() == other.vocab_size()
            && self.num_groups() == other.num_groups()
            && self.groups().iter().all(is_one_there)
    }

    /// Appends tokens up to `vocab_size`, each in a group of its own.
    pub(crate) fn extended(&self, vocab_size: usize) -> Result<Self> {
        let added = vocab_size - self.vocab_size();
        let mut token_group = self.token_group().to_vec();
        token_group.extend((self.num_groups() as u32..).take(added));
        let mut token_member = self.token_member().to_vec();
        token_member.resize(vocab_size, 0);
        Self::new(token_group, token_member, Some(self.max_group_size()))
    }

    /// Takes each of `ids` out of its group, and keeps the other numbers as they are.
    pub(crate) fn setting_apart(self, ids: &FxHashSet<u32>) -> Result<Self> {
        if self
            .groups()
            .iter()
            .all(|members| members.len() == 1 || !members.iter().any(|id| ids.contains(id)))
        {
            return Ok(self);
        }
        let mut groups = Vec::new();
        for members in self.groups() {
            let (leaving, staying): (Vec<u32>, Vec<u32>) = members.iter().partition(|id| ids.contains(id));
            groups.extend((!staying.is_empty()).then_some(staying));
            groups.extend(leaving.into_iter().map(|id| vec![id]));
        }
        Self::from_groups(&groups, Some(self.max_group_size()))?.numbered_like(&self)
    }

    /// Gives each group the number of the old group with which it shares the most tokens, or else a free number.
    fn group_numbers(&self, old: &Self) -> Vec<u32> {
        let mut shared: BTreeMap<(u32, u32), usize> = BTreeMap::new();
        for (&group, &earlier) in self.token_group().iter().zip(old.token_group()) {
            *shared.entry((group, earlier)).or_default() += 1;
        }
        let mut claims = Vec::from_iter(shared);
        claims.sort_by_key(|&((_, earlier), tokens)| (Reverse(tokens), earlier));
        let (mut numbers, mut is_taken) = (vec![None; self.num_groups()], vec![false; self.num_groups()]);
        for ((group, earlier), _) in claims {
            if numbers[group as usize].is_none() && is_taken.get(earlier as usize) == Some(&false) {
                numbers[group as usize] = Some(earlier);
                is_taken[earlier as usize] = true;
            }
        }
        let mut free = (0..).zip(is_taken).filter(|&(_, is_taken)| !is_taken).map(|(number, _)| number);
        numbers.into_iter().filter_map(|number| number.or_else(|| free.next())).collect()
    }
}
