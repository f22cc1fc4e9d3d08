use std::ops::Range;

use crate::Result;

/// A token and the bytes of the text that it covers.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Token {
    /// The token's id.
    pub id: u32,
    /// A range of bytes. A byte-level token may start or end inside a character.
    pub span: Range<usize>,
}

/// All that linking and grouping see of a tokenizer, which is why every kind can be grouped.
pub trait Tokenize: Send + Sync {
    /// The units of `text` that can be linked. Reserved tokens in it are plain text.
    fn units(&self, text: &str) -> Result<Vec<Token>>;

    /// The number of tokens. Units from here on, such as CoBPE's modifiers, are linked but not grouped.
    fn vocab_size(&self) -> usize;

    /// The number of units, tokens included.
    fn unit_count(&self) -> usize {
        self.vocab_size()
    }

    /// What a unit spells, or `None` if it is reserved or not whole UTF-8, and so never grouped.
    fn unit_text(&self, id: u32) -> Option<&str>;
}
