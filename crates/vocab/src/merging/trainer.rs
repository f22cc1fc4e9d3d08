//! The merge trainer. `plain.rs` is its slow oracle, which recounts all pairs after each merge.

use kintok_base::error::Result;
use kintok_base::progress::Progress;
use rustc_hash::FxHashMap;

use super::Merge;
use super::text::{Contender, Pair, Priority, Text};

const MERGES_A_REPORT: usize = 64;

/// What an algorithm decides about merging.
pub struct Policy<'a> {
    pub priority: Priority,
    pub min_count: u64,
    /// The token that two others form, or `None` if they must stay apart.
    pub join: &'a dyn Fn(&str, &str) -> Option<String>,
}

impl Policy<'_> {
    fn joined(&self, tokens: &[String], [left, right]: Pair) -> Option<String> {
        (self.join)(&tokens[left as usize], &tokens[right as usize])
    }
}

pub struct MergeTrainer<'a> {
    pub tokens: Vec<String>,
    /// In the order learned.
    pub merges: Vec<Merge>,
    pub policy: Policy<'a>,
    ids: FxHashMap<String, u32>,
    /// The whole training text, followed by any subsets that are tracked separately. Every merge is applied to
    /// all.
    texts: Vec<Text>,
}

impl<'a> MergeTrainer<'a> {
    /// `words` gives each word's first ids and its count.
    pub fn new(
        tokens: Vec<String>,
        words: impl Iterator<Item = (Vec<u32>, u64)>,
        policy: Policy<'a>,
    ) -> Self {
        Self {
            ids: tokens.iter().cloned().zip(0..).collect(),
            texts: vec![Text::new(words, policy.priority, policy.min_count)],
            merges: Vec::new(),
            tokens,
            policy,
        }
    }

    /// Adds a text to which every merge is also applied, and returns its index. Call this before the first merge.
    pub fn follow(&mut self, words: impl Iterator<Item = (Vec<u32>, u64)>) -> usize {
        self.texts.push(Text::new(words, self.policy.priority, self.policy.min_count));
        self.texts.len() - 1
    }

    /// The current length in tokens of the text with this index.
    pub fn length(&self, text: usize) -> u64 {
        self.texts[text].length
    }

    /// Merges until there are `size` tokens or no pair is left.
    pub fn run(&mut self, size: usize, progress: &Progress) -> Result<()> {
        self.run_with(size, progress, Self::merge_next)
    }

    /// Like [`run`](Self::run), but `merge_next` chooses and makes each merge.
    pub fn run_with(
        &mut self,
        size: usize,
        progress: &Progress,
        mut merge_next: impl FnMut(&mut Self) -> Option<Merge>,
    ) -> Result<()> {
        let step = progress.step("learning the vocabulary", "tokens", Some(size as u64));
        step.advance(self.tokens.len() as u64)?;
        while self.tokens.len() < size && merge_next(self).is_some() {
            if self.merges.len().is_multiple_of(MERGES_A_REPORT) {
                step.advance(MERGES_A_REPORT as u64)?;
            }
        }
        Ok(())
    }

    pub fn merge_next(&mut self) -> Option<Merge> {
        self.merge_best_of(0)
    }

    /// Makes the merge that is best for the text with this number.
    pub fn merge_best_of(&mut self, text: usize) -> Option<Merge> {
        let ([left, right], token) =
            self.texts[text].take_best(|pair| self.policy.joined(&self.tokens, pair))?;
        // Two different pairs can spell the same token, which then keeps its first id.
        let known = self.ids.get(&token).copied();
        let merge = Merge { left, right, result: known.unwrap_or(self.tokens.len() as u32) };
        if known.is_none() {
            self.ids.insert(token.clone(), merge.result);
            self.tokens.push(token);
        }
        for text in &mut self.texts {
            text.merge(merge, known.is_some());
        }
        self.merges.push(merge);
        Some(merge)
    }

    /// The pairs that could be merged now, the next first.
    pub fn contenders(&self) -> Vec<Contender> {
        self.texts[0].contenders(|pair| self.policy.joined(&self.tokens, pair).is_some())
    }

    /// The current segmentation of each word.
    pub fn words(&self) -> Vec<Vec<String>> {
        let words = self.texts[0].words().into_iter();
        words.map(|ids| ids.iter().map(|&id| self.tokens[id as usize].clone()).collect()).collect()
    }
}
