//! Merging the bytes of single words, with a cache on each thread.

use std::cell::RefCell;

use thread_local::ThreadLocal;

use super::cache::WordCache;
use super::split::Split;
use super::to_token;
use crate::vocab::merging::{Merge, Merges, NO_RULE, Rule, SHORT};
use crate::vocab::tokens::Tokens;

/// Turns single words into ids.
pub(in crate::vocab) struct WordEncoder {
    byte_ids: [u32; 256],
    /// The rule for each two bytes, which spares a word's first lookups the hashing.
    byte_rules: Vec<Rule>,
    merges: Merges,
    caches: ThreadLocal<RefCell<WordCache>>,
}

impl WordEncoder {
    /// `None` if the vocabulary lacks a byte.
    pub fn new(tokens: &Tokens, merges: &[Merge]) -> Option<Self> {
        let merges = Merges::new(merges);
        let byte_ids: Vec<u32> =
            (0..=255).map(|byte| tokens.id(&to_token(&[byte]))).collect::<Option<_>>()?;
        let mut byte_rules = Vec::with_capacity(1 << 16);
        for &left in &byte_ids {
            byte_rules.extend(byte_ids.iter().map(|&right| merges.rule(left, right)));
        }
        Some(Self { byte_rules, byte_ids: byte_ids.try_into().ok()?, merges, caches: ThreadLocal::new() })
    }

    fn merge(&self, word: &[u8], ids: &mut Vec<u32>) {
        ids.extend(word.iter().map(|&byte| self.byte_ids[usize::from(byte)]));
        if word.len() > SHORT {
            return self.merges.apply(ids);
        }
        let mut rules = [NO_RULE; SHORT];
        for (rule, pair) in rules.iter_mut().zip(word.windows(2)) {
            *rule = self.byte_rules[usize::from(pair[0]) << 8 | usize::from(pair[1])];
        }
        self.merges.apply_short(ids, &mut rules);
    }

    pub fn encode_word(&self, word: &[u8], ids: &mut Vec<u32>) {
        self.caches
            .get_or_default()
            .borrow_mut()
            .encode(word, &[word.len()], 0, ids, |word, ids| self.merge(word, ids));
    }

    pub(super) fn encode_text(&self, split: Split, text: &str, ids: &mut Vec<u32>) {
        let mut cache = self.caches.get_or_default().borrow_mut();
        split.for_each_run(text, |start, ends| {
            cache.encode(text.as_bytes(), ends, start, ids, |word, ids| self.merge(word, ids))
        });
    }
}
