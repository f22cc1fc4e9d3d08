//! Pools the variants of a word, such as `king`, ` king` and ` King`, so that their links are counted together.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::RuleInput;
use crate::grouping::counts::Role;

/// A token counts as a word if at least this share of its occurrences are whole words.
const WHOLE_SHARE: f64 = 0.1;

#[derive(Clone, Copy, Default)]
struct Uses {
    whole: u64,
    fragment: u64,
}

/// The pooling of tokens into words. Each word is represented by its head, which is its most frequent token.
/// Every token is grouped in one main role. Its other role is not pooled, but still competes for the best score.
pub struct WordPool {
    /// The main role of each unit.
    main_roles: Vec<Role>,
    /// The head of each unit's word.
    pub heads: Vec<u32>,
    /// How often each unit occurs in its main role.
    pub occurrences: Vec<u64>,
}

impl WordPool {
    pub(in crate::grouping) fn new(input: &RuleInput<'_>) -> Self {
        let mut uses = vec![Uses::default(); input.languages.len()];
        for (role, &count) in
            input.counts.sections.values().flat_map(|section| section.occurrences.iter().flatten())
        {
            let uses = &mut uses[role.token() as usize];
            let total = if role.is_fragment() { &mut uses.fragment } else { &mut uses.whole };
            *total = total.saturating_add(count);
        }
        let mut words = Self { main_roles: Vec::new(), heads: Vec::new(), occurrences: Vec::new() };
        for (id, Uses { whole, fragment }) in (0..).zip(uses) {
            let is_fragment = (whole as f64) < WHOLE_SHARE * (whole as f64 + fragment as f64);
            words.main_roles.push(Role::new(id, is_fragment));
            words.occurrences.push(if is_fragment { fragment } else { whole });
            words.heads.push(id);
        }
        words.pool(input);
        words
    }

    /// Pools the whole-word tokens of one language that differ only in letter case or in a leading space.
    fn pool(&mut self, input: &RuleInput<'_>) {
        // The first token in this order becomes the head. Prefer one with a space, the usual form in a sentence.
        let mut order = self.heads.clone();
        order.sort_by_key(|&id| Reverse((input.text(id).starts_with(' '), self.occurrences[id as usize])));
        let mut heads_by_spelling = FxHashMap::default();
        for id in order {
            let text = input.text(id).trim();
            if !text.is_empty() && !self.main_roles[id as usize].is_fragment() {
                let is_modifier = id as usize >= input.tokenizer.vocab_size();
                let spelling = (text.to_lowercase(), input.language(id), is_modifier);
                self.heads[id as usize] = *heads_by_spelling.entry(spelling).or_insert(id);
            }
        }
    }

    /// The word that an occurrence in this role counts for.
    pub fn of(&self, role: Role) -> Role {
        match self.token(role) {
            Some(id) => self.main_roles[self.heads[id as usize] as usize],
            None => role,
        }
    }

    /// Whether the token is nearly always a part of a word.
    pub fn is_fragment(&self, id: u32) -> bool {
        self.main_roles[id as usize].is_fragment()
    }

    /// The token whose main role is `word`, if there is one.
    pub fn token(&self, word: Role) -> Option<u32> {
        Some(word.token()).filter(|&id| self.main_roles[id as usize] == word)
    }
}
