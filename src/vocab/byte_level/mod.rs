//! Byte-level BPE, and why it is fast: words are split off without a regex engine (`split`), and nearly
//! all of them are then found in a cache (`cache`) and never merged.

mod cache;
mod split;

use std::cell::RefCell;
use std::sync::LazyLock;

use thread_local::ThreadLocal;

use super::merges::{Merges, NO_RULE, Rule, SHORT};
use cache::WordCache;
pub(super) use split::{Split, digits_pattern};

/// The printable character that vocabularies write for each byte.
pub(super) static BYTE_CHARS: LazyLock<[char; 256]> = LazyLock::new(|| {
    let mut stand_ins = '\u{100}'..;
    std::array::from_fn(|byte| match byte as u8 {
        printable @ (33..=126 | 161..=172 | 174..=255) => char::from(printable),
        _ => stand_ins.next().expect("an endless range"),
    })
});

pub(super) fn to_token(bytes: &[u8]) -> String {
    bytes.iter().map(|&byte| BYTE_CHARS[usize::from(byte)]).collect()
}

pub(super) fn to_bytes(token: &str) -> Option<Vec<u8>> {
    static BYTES: LazyLock<Vec<Option<u8>>> = LazyLock::new(|| {
        ('\0'..'\u{144}')
            .map(|wanted| BYTE_CHARS.iter().position(|&own| own == wanted).map(|byte| byte as u8))
            .collect()
    });
    token.chars().map(|character| *BYTES.get(character as usize)?).collect()
}

/// Turns single words into ids.
pub(super) struct WordEncoder {
    byte_ids: [u32; 256],
    /// The rule for each two bytes, which spares a word's first lookups the hashing.
    byte_rules: Vec<Rule>,
    merges: Merges,
    caches: ThreadLocal<RefCell<WordCache>>,
}

impl WordEncoder {
    /// `None` if the vocabulary lacks a byte.
    pub fn new(id_of: impl Fn(&str) -> Option<u32>, merges: Merges) -> Option<Self> {
        let byte_ids: Vec<u32> = (0..=255).map(|byte| id_of(&to_token(&[byte]))).collect::<Option<_>>()?;
        let byte_rules = byte_ids
            .iter()
            .flat_map(|&left| byte_ids.iter().map(move |&right| (left, right)))
            .map(|(left, right)| merges.rule(left, right))
            .collect();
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

    pub fn encode_text(&self, split: Split, text: &str, ids: &mut Vec<u32>) {
        let mut cache = self.caches.get_or_default().borrow_mut();
        split.for_each_run(text, |start, ends| {
            cache.encode(text.as_bytes(), ends, start, ids, |word, ids| self.merge(word, ids))
        });
    }
}
