//! Merging neighbouring tokens, which every kind of BPE and WordPiece do: learning merges, and applying them.

#[cfg(test)]
mod plain;
mod rules;
mod short;
mod symbols;
mod table;
mod text;
mod trainer;

use rustc_hash::FxHashMap;

pub(crate) use rules::Merges;
pub(crate) use short::{SHORT, ShortWord};
pub(crate) use table::{NO_RULE, Rule, rank_of};
pub(crate) use text::Priority;
pub(crate) use trainer::{MergeTrainer, Policy};

/// Two tokens that become a third, as ids.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Merge {
    pub left: u32,
    pub right: u32,
    pub result: u32,
}

/// The ids of the base alphabet, into which words are split before any merge.
pub(crate) struct FirstIds(FxHashMap<String, u32>);

impl FirstIds {
    pub fn new(tokens: &[String]) -> Self {
        Self(tokens.iter().cloned().zip(0..).collect())
    }

    pub fn of(&self, token: &str) -> u32 {
        self.0[token]
    }

    pub fn of_characters(&self, word: &str) -> Vec<u32> {
        word.chars().map(|character| self.of(character.encode_utf8(&mut [0; 4]))).collect()
    }
}
