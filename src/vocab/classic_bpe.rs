//! Encoding with classic BPE.

use super::merges::Merges;
use super::{END_OF_WORD, Tokenizer};
use crate::text::word_spans;
use crate::traits::Token;

pub(super) fn tokens(tokenizer: &Tokenizer, merges: &Merges, text: &str) -> Vec<Token> {
    let mut tokens = Vec::new();
    for word in word_spans(text) {
        let mut symbols = tokenizer.symbols(&text[word.clone()]);
        merges.apply(&mut symbols);
        let mut start = word.start;
        for id in symbols {
            let token = tokenizer.id_to_token(id).unwrap_or_default();
            let length = if Some(id) == tokenizer.unk_id() {
                1
            } else {
                token.strip_suffix(END_OF_WORD).unwrap_or(token).len()
            };
            let end = text.ceil_char_boundary((start + length).min(word.end));
            tokens.push(Token { id, span: std::mem::replace(&mut start, end)..end });
        }
    }
    tokens
}
