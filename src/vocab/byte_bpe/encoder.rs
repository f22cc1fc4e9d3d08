//! Merging the bytes of single words, with a cache on each thread.

use std::cell::RefCell;

use rustc_hash::FxHashMap;
use thread_local::ThreadLocal;

use super::cache::WordCache;
use super::split::Split;
use super::{to_bytes, to_token};
use crate::vocab::file::AddedToken;
use crate::vocab::merging::{Merge, Merges, NO_RULE, Rule, SHORT};
use crate::vocab::tokens::Tokens;

/// In place of the id of a byte that has no token.
const MISSING: u32 = u32::MAX;

/// Turns single words into ids.
pub(in crate::vocab) struct WordEncoder {
    /// SmolLM2's vocabulary lacks some control bytes, which `tokenizers` then leaves out of a text.
    pub lacks_bytes: bool,
    byte_ids: [u32; 256],
    /// The rule for each two bytes, which spares a word's first lookups the hashing.
    byte_rules: Vec<Rule>,
    merges: Merges,
    /// The words that are one token whatever the merges would make of them.
    whole_words: FxHashMap<Vec<u8>, u32>,
    caches: ThreadLocal<RefCell<WordCache>>,
}

impl WordEncoder {
    pub fn new(tokens: &Tokens, merges: &[Merge]) -> Self {
        let merges = Merges::new(merges);
        let byte_ids = std::array::from_fn(|byte| tokens.id(&to_token(&[byte as u8])).unwrap_or(MISSING));
        let mut byte_rules = Vec::with_capacity(1 << 16);
        for &left in &byte_ids {
            byte_rules.extend(byte_ids.iter().map(|&right| merges.rule(left, right)));
        }
        Self {
            lacks_bytes: byte_ids.contains(&MISSING),
            byte_ids,
            byte_rules,
            merges,
            whole_words: FxHashMap::default(),
            caches: ThreadLocal::new(),
        }
    }

    /// Takes a word that is a token for that token, as tiktoken and Llama 3 do.
    pub fn keep_whole(&mut self, tokens: &Tokens, added: &[AddedToken]) {
        self.whole_words =
            tokens.iter().zip(0..).filter_map(|(token, id)| Some((to_bytes(token)?, id))).collect();
        for token in added {
            self.whole_words.remove(token.content.as_bytes());
        }
    }

    fn merge(&self, word: &[u8], ids: &mut Vec<u32>) {
        if let Some(&id) = self.whole_words.get(word) {
            return ids.push(id);
        }
        ids.extend(word.iter().map(|&byte| self.byte_ids[usize::from(byte)]));
        if word.len() > SHORT || (self.lacks_bytes && ids.contains(&MISSING)) {
            ids.retain(|&id| id != MISSING);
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

    pub(super) fn encode_text(&self, split: &Split, text: &str, ids: &mut Vec<u32>) {
        let mut cache = self.caches.get_or_default().borrow_mut();
        split.for_each_run(text, |start, ends| {
            cache.encode(text.as_bytes(), ends, start, ids, |word, ids| self.merge(word, ids))
        });
    }
}
