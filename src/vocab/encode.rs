//! Text to ids and back, for every kind of [`Tokenizer`].

use std::ops::Range;

use rayon::prelude::*;

use super::tokenizer::{Model, Notation};
use super::{END_OF_WORD, SPACE_MARK, Tokenizer, byte_level, classic_bpe, fallback_token, standard};
use crate::Result;
use crate::error::fail;
use crate::traits::Token;

impl Tokenizer {
    /// The ids of `text`. Reserved tokens in it are recognised.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        self.ids_of(text, true)
    }

    /// The ids of `text`, in which reserved tokens are plain text. Use it for text that you do not trust.
    pub fn encode_ordinary(&self, text: &str) -> Result<Vec<u32>> {
        self.ids_of(text, false)
    }

    /// [`encode`](Self::encode) for each text, on all cores.
    pub fn encode_batch(&self, texts: &[impl AsRef<str> + Sync]) -> Result<Vec<Vec<u32>>> {
        texts.par_iter().map(|text| self.encode(text.as_ref())).collect()
    }

    /// [`encode`](Self::encode), with the bytes of `text` that each token covers.
    pub fn encode_with_offsets(&self, text: &str) -> Result<Vec<Token>> {
        self.tokens(text, true)
    }

    fn ids_of(&self, text: &str, reserved: bool) -> Result<Vec<u32>> {
        let mut ids = Vec::with_capacity(text.len() / 3 + 4);
        self.encode_into(text, reserved, &mut ids).map(|()| ids)
    }

    pub(crate) fn encode_into(&self, text: &str, reserved: bool, ids: &mut Vec<u32>) -> Result<()> {
        let Model::ByteBpe(split, words) = &self.0.model else {
            ids.extend(self.tokens(text, reserved)?.iter().map(|token| token.id));
            return Ok(());
        };
        for (span, id) in self.segments(text, reserved) {
            match id {
                Some(id) => ids.push(id),
                None => words.encode_text(*split, &text[span], ids),
            }
        }
        Ok(())
    }

    /// Stretches of plain text, and between them the reserved tokens with their ids.
    pub(super) fn segments<'a>(
        &'a self,
        text: &'a str,
        reserved: bool,
    ) -> impl Iterator<Item = (Range<usize>, Option<u32>)> + 'a {
        let found = self.0.added_matcher.find_iter(if reserved { text } else { "" });
        let found = found.map(|found| (found.range(), Some(self.0.added[found.pattern()].id)));
        let mut start = 0;
        found
            .chain([(text.len()..text.len(), None)])
            .flat_map(move |(span, id)| {
                [(std::mem::replace(&mut start, span.end)..span.start, None), (span, id)]
            })
            .filter(|(span, _)| !span.is_empty())
    }

    pub(crate) fn tokens(&self, text: &str, reserved: bool) -> Result<Vec<Token>> {
        let mut tokens = Vec::new();
        let mut append = |start: usize, found: Vec<Token>| {
            tokens.extend(
                found
                    .into_iter()
                    .map(|Token { id, span }| Token { id, span: start + span.start..start + span.end }),
            );
        };
        if let (Model::Standard(standard), false) = (&self.0.model, self.keeps_literal_mark()) {
            return standard.tokens(text, reserved, |id| self.is_reserved(id));
        }
        for (span, id) in self.segments(text, reserved) {
            append(
                span.start,
                id.map_or_else(
                    || self.plain_tokens(&text[span.clone()]),
                    |id| Ok(vec![Token { id, span: 0..span.len() }]),
                )?,
            );
        }
        Ok(tokens)
    }

    fn plain_tokens(&self, text: &str) -> Result<Vec<Token>> {
        let ids = match &self.0.model {
            Model::ClassicBpe(merges) => return Ok(classic_bpe::tokens(self, merges, text)),
            Model::Regex(chunker) => {
                return chunker.tokens(text, |chunk| {
                    self.token_to_id(chunk).filter(|&id| !self.is_reserved(id)).or(self.0.unk_id)
                });
            }
            Model::Cobpe(_) => fail!(Invalid, "CoBPE gives positions, not plain ids; use encode_positions"),
            Model::ByteBpe(..) => self.encode_ordinary(text)?,
            // The crate's own merging is slower on very long lines.
            Model::Standard(_) if let Ok(merges) = self.merges() => {
                self.merge_words(text, |symbols| merges.apply(symbols))?
            }
            Model::Standard(standard) => {
                let mut ids = Vec::new();
                for (index, part) in text.split(SPACE_MARK).enumerate() {
                    ids.extend(self.fallback(SPACE_MARK).filter(|_| index > 0));
                    ids.extend(
                        standard.tokens(part, false, |id| self.is_reserved(id))?.iter().map(|token| token.id),
                    );
                }
                ids
            }
        };
        // These kinds lose nothing, so each token's length gives its place.
        let (spellings, mut start) = (self.spellings(), 0);
        let place = |id: u32| {
            let end = (start + spellings.get(id as usize).map_or(0, Vec::len)).min(text.len());
            Token { id, span: std::mem::replace(&mut start, end)..end }
        };
        Ok(ids.into_iter().map(place).collect())
    }

    fn keeps_literal_mark(&self) -> bool {
        self.0.notation == Notation::SpaceMark { exact: true }
    }

    /// The ids of a character that the vocabulary lacks.
    pub(super) fn fallback(&self, character: char) -> impl Iterator<Item = u32> + use<> {
        let by_byte = |byte| self.token_to_id(&fallback_token(byte)).filter(|_| self.0.byte_fallback);
        let bytes: Option<Vec<u32>> = character.to_string().bytes().map(by_byte).collect();
        bytes.unwrap_or_else(|| Vec::from_iter(self.0.unk_id)).into_iter()
    }

    /// Visits the words that merges and pieces stay inside, as the vocabulary writes them. `None` is a
    /// literal `▁`.
    pub(super) fn for_each_word(&self, text: &str, mut visit: impl FnMut(Option<&str>)) -> Result<()> {
        match &self.0.model {
            Model::ByteBpe(split, _) => {
                split.for_each_word(text, |word| visit(Some(&byte_level::to_token(word.as_bytes()))))
            }
            Model::ClassicBpe(_) => text.split_whitespace().map(Some).for_each(visit),
            Model::Standard(standard) => {
                for (index, part) in
                    text.split(|character| character == SPACE_MARK && self.keeps_literal_mark()).enumerate()
                {
                    if index > 0 {
                        visit(None);
                    }
                    standard.for_each_word(part, |word| visit(Some(word)))?;
                }
            }
            Model::Regex(_) | Model::Cobpe(_) => {
                fail!(Config, "this applies to BPE and Unigram tokenizers, not to regex or CoBPE")
            }
        }
        Ok(())
    }

    /// The ids that `merge` makes of each word's symbols.
    pub(super) fn merge_words(&self, text: &str, mut merge: impl FnMut(&mut Vec<u32>)) -> Result<Vec<u32>> {
        let mut ids = Vec::new();
        self.for_each_word(text, |word| {
            let mut symbols = self.word_symbols(word);
            merge(&mut symbols);
            ids.append(&mut symbols);
        })?;
        Ok(ids)
    }

    /// The ids before any merge of what [`for_each_word`](Self::for_each_word) visits.
    pub(super) fn word_symbols(&self, word: Option<&str>) -> Vec<u32> {
        word.map_or_else(|| self.fallback(SPACE_MARK).collect(), |word| self.symbols(word))
    }

    /// A word's ids before any merge.
    pub(super) fn symbols(&self, word: &str) -> Vec<u32> {
        let mut symbols = Vec::with_capacity(word.len());
        for character in word.chars() {
            match self.token_to_id(character.encode_utf8(&mut [0; 4])) {
                Some(id) => symbols.push(id),
                None => symbols.extend(self.fallback(character)),
            }
        }
        symbols.extend(self.token_to_id(END_OF_WORD).filter(|_| self.0.notation == Notation::EndOfWord));
        symbols
    }

    /// The text of `ids`, reserved tokens included. Invalid UTF-8 becomes U+FFFD.
    pub fn decode(&self, ids: &[u32]) -> Result<String> {
        self.check_ids(ids.iter().copied())?;
        let spelled = || ids.iter().map(|&id| self.spellings()[id as usize].as_slice()).collect::<Vec<_>>();
        let bytes = match (&self.0.model, self.0.notation) {
            (_, Notation::ByteLevel | Notation::SpaceMark { exact: true }) => spelled().concat(),
            (Model::Standard(standard), _) => return standard.0.decode(ids, false).map_err(standard::failed),
            (_, Notation::EndOfWord) => spelled().concat().trim_ascii_end().to_vec(),
            _ => spelled().join(&b' '),
        };
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub(crate) fn check_ids(&self, ids: impl Iterator<Item = u32>) -> Result<()> {
        match ids.enumerate().find(|&(_, id)| id as usize >= self.vocab_size()) {
            Some((position, id)) => fail!(
                OutOfRange,
                "position {position}: the id {id} is out of range; there are {} tokens",
                self.vocab_size()
            ),
            None => Ok(()),
        }
    }
}
