//! WordPiece's encoding of one word: the longest token at each position, or `[UNK]` for all of it if one has none.

use super::trie::{Cursor, Trie};
use crate::file::{File, Tokens};

pub struct WordPiece {
    trie: Trie,
    /// The node of the prefix `##`, if any token has it.
    continuation: Option<Cursor>,
    unknown: u32,
    longest_word: usize,
}

impl WordPiece {
    pub fn new(file: &File<'_>, tokens: &Tokens) -> Option<Self> {
        let listed = Vec::from_iter(tokens.iter().zip(0..).filter(|(token, _)| !token.is_empty()));
        let trie = Trie::new(listed.into_iter())?;
        let prefix = file.model.continuing_subword_prefix.as_deref()?;
        let continuation =
            prefix.chars().try_fold(Cursor::ROOT, |cursor, character| trie.child(cursor, character));
        Some(Self {
            trie,
            continuation,
            unknown: tokens.id(file.model.unk_token.as_ref()?)?,
            longest_word: file.model.max_input_chars_per_word,
        })
    }

    pub fn encode(&self, word: &[char], ids: &mut Vec<u32>) {
        let (written, mut rest) = (ids.len(), word);
        let mut from = (word.len() <= self.longest_word).then_some(Cursor::ROOT);
        while !rest.is_empty() {
            let Some((id, length)) = from.and_then(|from| self.trie.longest(from, rest)) else {
                ids.truncate(written);
                return ids.push(self.unknown);
            };
            ids.push(id);
            (rest, from) = (&rest[length..], self.continuation);
        }
    }
}
