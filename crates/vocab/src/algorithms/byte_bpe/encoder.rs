//! Merging the bytes of single words, with a cache on each thread.

use std::cell::RefCell;

use rustc_hash::FxHashMap;
use thread_local::ThreadLocal;

use super::cache::{NewWord, WordCache};
use super::split::Split;
use crate::file::{AddedToken, Tokens};
use crate::merging::{Merge, Merges, Rule, SHORT, ShortWord};
use crate::notation::{to_bytes, to_token};

/// In place of the id of a byte that has no token.
const MISSING: u32 = u32::MAX;

/// Turns single words into ids.
pub(crate) struct WordEncoder {
    /// SmolLM2's vocabulary lacks some control bytes, which `tokenizers` then leaves out of a text.
    pub lacks_bytes: bool,
    byte_ids: [u32; 256],
    /// The rule for each two bytes, which spares a word's first lookups the hashing.
    byte_rules: Vec<Rule>,
    merges: Merges,
    /// The words that are one token, though the merges would make something else of them.
    whole_words: FxHashMap<Vec<u8>, u32>,
    workspaces: ThreadLocal<RefCell<Workspace>>,
}

/// What a thread keeps between texts.
#[derive(Default)]
struct Workspace {
    cache: WordCache,
    new: Vec<NewWord>,
    merging: [ShortWord; Merges::TOGETHER],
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
            workspaces: ThreadLocal::new(),
        }
    }

    /// Takes a word that is a token for that token, as tiktoken and Llama 3 do.
    pub fn keep_whole(&mut self, tokens: &Tokens, added: &[AddedToken]) {
        for (token, id) in tokens.iter().zip(0..) {
            // Nearly all tokens are what the merges make of their bytes, and need no entry.
            if let Some(word) = to_bytes(token).filter(|word| self.merge_alone(word) != [id]) {
                self.whole_words.insert(word, id);
            }
        }
        for token in added {
            self.whole_words.remove(token.content.as_bytes());
        }
    }

    fn merge_alone(&self, word: &[u8]) -> Vec<u32> {
        if let Some(&id) = self.whole_words.get(word) {
            return vec![id];
        }
        let mut ids = Vec::from_iter(self.byte_symbols(word).filter(|&id| id != MISSING));
        self.merges.apply(&mut ids);
        ids
    }

    fn byte_symbols(&self, word: &[u8]) -> impl ExactSizeIterator<Item = u32> {
        word.iter().map(|&byte| self.byte_ids[usize::from(byte)])
    }

    fn is_ordinary(&self, word: &[u8]) -> bool {
        word.len() <= SHORT
            && !self.whole_words.contains_key(word)
            && !(self.lacks_bytes && self.byte_symbols(word).any(|id| id == MISSING))
    }

    /// Merges the run's new words, and hands their ids to the cache.
    #[inline(never)]
    fn learn_new_words(&self, text: &[u8], Workspace { cache, new, merging }: &mut Workspace) {
        for word in new.extract_if(.., |word| !self.is_ordinary(&text[word.span.clone()])) {
            cache.learn(text, &word, self.merge_alone(&text[word.span.clone()]).into_iter());
        }
        for words in new.chunks(Merges::TOGETHER) {
            for (word, short) in words.iter().zip(merging.iter_mut()) {
                let bytes = &text[word.span.clone()];
                let rule =
                    |at: usize| self.byte_rules[usize::from(bytes[at]) << 8 | usize::from(bytes[at + 1])];
                short.reset(self.byte_symbols(bytes), rule);
            }
            self.merges.apply_together(&mut merging[..words.len()]);
            for (word, merged) in words.iter().zip(merging.iter()) {
                cache.learn(text, word, merged.symbols());
            }
        }
        new.clear();
    }

    /// Appends the ids of the consecutive words that end at `ends`.
    #[inline]
    fn encode_run(&self, text: &[u8], start: usize, ends: &[usize], own: &mut Workspace, ids: &mut Vec<u32>) {
        own.cache.look_up(text, start, ends, &mut own.new);
        if !own.new.is_empty() {
            self.learn_new_words(text, own);
        }
        own.cache.append_run(ends.len(), ids);
    }

    pub fn encode_word(&self, word: &[u8], ids: &mut Vec<u32>) {
        self.encode_run(word, 0, &[word.len()], &mut self.workspaces.get_or_default().borrow_mut(), ids);
    }

    pub(crate) fn encode_text(&self, split: &Split, text: &str, ids: &mut Vec<u32>) {
        let mut own = self.workspaces.get_or_default().borrow_mut();
        split.for_each_run(text, |start, ends| self.encode_run(text.as_bytes(), start, ends, &mut own, ids));
    }
}
