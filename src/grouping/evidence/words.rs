//! Pooling tokens into words, so that `king`, ` king` and ` King` speak with one voice.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::Findings;
use crate::grouping::counts::Role;

/// A token counts as a word if at least this share of its occurrences are whole words.
const WHOLE_SHARE: f64 = 0.1;

#[derive(Clone, Copy, Default)]
struct Uses {
    whole: u64,
    fragment: u64,
}

/// A word is named by the role of its head, which is its most frequent token. A token's other role stays
/// apart under its own name, where it still competes for links.
pub struct Words {
    /// The role in which each unit is grouped.
    own_roles: Vec<Role>,
    /// The head of each unit's word.
    pub heads: Vec<u32>,
    /// How often each unit occurs in its own role.
    pub occurrences: Vec<u64>,
}

impl Words {
    pub(in crate::grouping) fn new(findings: &Findings<'_>) -> Self {
        let mut uses = vec![Uses::default(); findings.languages.len()];
        for (role, &count) in
            findings.counts.sections.values().flat_map(|section| section.occurrences.iter().flatten())
        {
            let uses = &mut uses[role.token() as usize];
            let total = if role.is_fragment() { &mut uses.fragment } else { &mut uses.whole };
            *total = total.saturating_add(count);
        }
        let mut words = Self { own_roles: Vec::new(), heads: Vec::new(), occurrences: Vec::new() };
        for (id, Uses { whole, fragment }) in (0..).zip(uses) {
            let is_fragment = (whole as f64) < WHOLE_SHARE * (whole as f64 + fragment as f64);
            words.own_roles.push(Role::new(id, is_fragment));
            words.occurrences.push(if is_fragment { fragment } else { whole });
            words.heads.push(id);
        }
        words.pool(findings);
        words
    }

    /// Whole words of one language pool their cases, and their forms with and without a space.
    fn pool(&mut self, findings: &Findings<'_>) {
        // The first token met becomes the head, and one with a space is how a word stands in a sentence.
        let mut order = self.heads.clone();
        order.sort_by_key(|&id| Reverse((findings.text(id).starts_with(' '), self.occurrences[id as usize])));
        let mut heads_by_spelling = FxHashMap::default();
        for id in order {
            let text = findings.text(id).trim();
            if !text.is_empty() && !self.own_roles[id as usize].is_fragment() {
                let is_modifier = id as usize >= findings.tokenizer.vocab_size();
                let spelling = (text.to_lowercase(), findings.language(id), is_modifier);
                self.heads[id as usize] = *heads_by_spelling.entry(spelling).or_insert(id);
            }
        }
    }

    /// The word that an occurrence in this role counts for.
    pub fn of(&self, role: Role) -> Role {
        match self.token(role) {
            Some(id) => self.own_roles[self.heads[id as usize] as usize],
            None => role,
        }
    }

    /// Whether the token is nearly always a part of a word.
    pub fn is_fragment(&self, id: u32) -> bool {
        self.own_roles[id as usize].is_fragment()
    }

    /// The token that can be grouped for `word`, if there is one.
    pub fn token(&self, word: Role) -> Option<u32> {
        Some(word.token()).filter(|&id| self.own_roles[id as usize] == word)
    }
}
