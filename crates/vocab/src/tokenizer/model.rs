//! The trait that an algorithm implements for encoding.

use std::any::Any;
use std::ops::Range;

use kintok_base::error::{Result, fail};

use super::Tokenizer;
use super::encode::Recognise;
use super::position::Position;
use crate::file::{File, Tokens};

/// A token and the bytes of the text that it covers.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Token {
    /// The token's id.
    pub id: u32,
    /// A range of bytes. A byte-level token may start or end inside a character.
    pub span: Range<usize>,
}

/// A `tokenizer.json` that is being loaded.
pub(crate) struct Saved<'a> {
    pub json: &'a str,
    pub file: &'a File<'a>,
    pub tokens: &'a Tokens,
}

/// A pre-token: a span of text that no token crosses.
#[derive(Clone, Copy)]
pub(crate) enum Word<'a> {
    /// The pre-token in the vocabulary's notation.
    Spelled(&'a str),
    /// A literal `▁` in the text, which does not stand for a space.
    LiteralMark,
}

/// An algorithm's encoder and decoder. In each method, `tokenizer` is the [`Tokenizer`] that owns this model.
pub(crate) trait TokenizerModel: Any + Send + Sync {
    /// The bytes that a stored token stands for.
    fn spell(&self, token: &str) -> Vec<u8>;

    /// Visits the tokens of `text`, without looking for added tokens.
    fn visit_plain(&self, tokenizer: &Tokenizer, text: &str, visit: &mut dyn FnMut(Token)) -> Result<()>;

    /// Visits the tokens of any text.
    fn visit(
        &self,
        tokenizer: &Tokenizer,
        text: &str,
        recognise: Recognise,
        visit: &mut dyn FnMut(Token),
    ) -> Result<()> {
        for segment in tokenizer.segments(text, recognise) {
            let start = segment.span.start;
            match segment.reserved {
                Some(id) => visit(Token { id, span: segment.span }),
                None => self.visit_plain(tokenizer, &text[segment.span], &mut |Token { id, span }| {
                    visit(Token { id, span: start + span.start..start + span.end })
                })?,
            }
        }
        Ok(())
    }

    /// Appends the ids of any text. A model overrides this if ids alone can be had faster.
    fn encode(
        &self,
        tokenizer: &Tokenizer,
        text: &str,
        recognise: Recognise,
        ids: &mut Vec<u32>,
    ) -> Result<()> {
        self.visit(tokenizer, text, recognise, &mut |token| ids.push(token.id))
    }

    /// Encodes several texts. Token ids go to `ids`, and each text's end offset to `ends`.
    fn encode_all(
        &self,
        tokenizer: &Tokenizer,
        texts: &[&str],
        recognise: Recognise,
        ids: &mut Vec<u32>,
        ends: &mut Vec<usize>,
    ) -> Result<()> {
        texts
            .iter()
            .try_for_each(|text| self.encode(tokenizer, text, recognise, ids).map(|()| ends.push(ids.len())))
    }

    /// The text of ids that are in range.
    fn decode(&self, tokenizer: &Tokenizer, ids: &[u32]) -> Result<String> {
        Ok(tokenizer.spell_out(ids))
    }

    /// Each slot's name and number of values, if this model's positions carry modifiers.
    fn slots(&self) -> Option<Vec<(&str, usize)>> {
        None
    }

    /// The positions of any text.
    fn positions(&self, tokenizer: &Tokenizer, text: &str, recognise: Recognise) -> Result<Vec<Position>> {
        let mut positions = Vec::with_capacity(text.len() / 5);
        tokenizer
            .visit(text, recognise, &mut |token| positions.push(Position::plain(token.id, token.span, 0)))?;
        Ok(positions)
    }

    /// The text of positions that are in range.
    fn decode_positions(&self, tokenizer: &Tokenizer, positions: &[Position]) -> Result<String> {
        self.decode(tokenizer, &Vec::from_iter(positions.iter().map(|position| position.base)))
    }

    /// A position for people to read.
    fn describe(&self, tokenizer: &Tokenizer, position: &Position) -> String {
        tokenizer.id_to_token(position.base).unwrap_or("?").to_owned()
    }

    /// What can be linked in a text: its tokens, and any modifiers.
    fn units(&self, tokenizer: &Tokenizer, text: &str) -> Result<Vec<Token>> {
        tokenizer.tokens(text, Recognise::None)
    }

    /// The texts of the units that are not tokens. Their ids follow the vocabulary's.
    fn further_units(&self) -> Box<dyn Iterator<Item = &str> + '_> {
        Box::new(std::iter::empty())
    }

    /// For `extend`, dropout and sampling: the words of a text.
    fn visit_words(&self, _text: &str, _visit: &mut dyn FnMut(Word<'_>)) -> Result<()> {
        fail!(Config, "this applies to BPE and Unigram tokenizers, not to regex or CoBPE")
    }

    /// The token that follows each word's characters, if there is one.
    fn end_of_word(&self) -> Option<&'static str> {
        None
    }

    /// The files that other tools know this kind of tokenizer by, beside `tokenizer.json`.
    fn companion_files(&self, _tokenizer: &Tokenizer) -> Vec<(String, Vec<u8>)> {
        Vec::new()
    }
}
