//! A vocabulary's tokens, by id and by text.

use std::hash::BuildHasher;
use std::ops::{Index, Range};

use anyhow::ensure;
use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

use super::MAX_VOCAB_SIZE;

/// All tokens are stored in one string, since allocating each separately would dominate loading time. An id that
/// the file does not list has an empty token.
pub struct Tokens {
    text: String,
    spans: Vec<Range<u32>>,
    ids: HashTable<u32>,
    /// Ids stay below this, so that a damaged file cannot claim much memory.
    limit: usize,
}

fn spanned<'a>(text: &'a str, span: &Range<u32>) -> &'a [u8] {
    &text.as_bytes()[span.start as usize..span.end as usize]
}

impl Tokens {
    /// With room for `count` tokens.
    pub fn with_capacity(count: usize) -> Self {
        Self {
            text: String::new(),
            spans: Vec::with_capacity(count),
            ids: HashTable::with_capacity(count),
            limit: MAX_VOCAB_SIZE.min(count * 2 + 1024),
        }
    }

    /// A token that is given twice encodes as its later id.
    pub fn insert(&mut self, token: &str, id: u32) -> anyhow::Result<()> {
        let Self { text, spans, ids, limit } = self;
        ensure!((id as usize) < *limit, "the id {id} is far past its number of tokens");
        spans.resize(spans.len().max(id as usize + 1), 0..0);
        ensure!(spans[id as usize].is_empty(), "two tokens have the id {id}");
        spans[id as usize] = text.len() as u32..u32::try_from(text.len() + token.len())?;
        text.push_str(token);
        let bytes = |id: &u32| spanned(text, &spans[*id as usize]);
        let hash = |id: &u32| FxBuildHasher.hash_one(bytes(id));
        ids.entry(hash(&id), |other| bytes(other) == token.as_bytes(), hash).insert(id);
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.spans.len()
    }

    pub fn id(&self, token: &str) -> Option<u32> {
        let is_it = |id: &u32| spanned(&self.text, &self.spans[*id as usize]) == token.as_bytes();
        self.ids.find(FxBuildHasher.hash_one(token.as_bytes()), is_it).copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        (0..self.len() as u32).map(|id| &self[id])
    }
}

impl Index<u32> for Tokens {
    type Output = str;

    fn index(&self, id: u32) -> &str {
        let span = &self.spans[id as usize];
        &self.text[span.start as usize..span.end as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_may_come_in_any_order_with_gaps_but_not_twice() {
        let mut tokens = Tokens::with_capacity(4);
        for (token, id) in [("é", 3), ("a", 0), ("a", 1)] {
            tokens.insert(token, id).unwrap();
        }
        assert_eq!(Vec::from_iter(tokens.iter()), ["a", "a", "", "é"]);
        assert_eq!(["a", "é", ""].map(|token| tokens.id(token)), [Some(1), Some(3), None]);
        assert!(tokens.insert("b", 3).is_err() && tokens.insert("b", 1 << 20).is_err());
    }
}
