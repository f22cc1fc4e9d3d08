use kintok_base::error::Result;
use kintok_vocab::{Token, Tokenizer};

/// The interface through which linking and grouping use a tokenizer, whatever its algorithm.
pub trait Tokenize: Send + Sync {
    /// Splits `text` into the units that can be linked, which are normally its tokens. Special tokens are read as
    /// plain text.
    fn units(&self, text: &str) -> Result<Vec<Token>>;

    /// The number of tokens. Units with higher ids, such as CoBPE's modifiers, are linked but not grouped.
    fn vocab_size(&self) -> usize;

    /// The number of units, tokens included.
    fn unit_count(&self) -> usize {
        self.vocab_size()
    }

    /// The text of a unit, or `None` if it is a special token or is not valid UTF-8.
    fn unit_text(&self, id: u32) -> Option<&str>;

    /// Whether the token has whole letters and also an incomplete UTF-8 character, as is common in byte-level
    /// BPE.
    fn splits_a_character(&self, _id: u32) -> bool {
        false
    }
}

impl Tokenize for Tokenizer {
    fn units(&self, text: &str) -> Result<Vec<Token>> {
        self.units(text)
    }

    fn vocab_size(&self) -> usize {
        self.vocab_size()
    }

    fn unit_count(&self) -> usize {
        self.unit_count()
    }

    fn unit_text(&self, id: u32) -> Option<&str> {
        self.unit_text(id)
    }

    fn splits_a_character(&self, id: u32) -> bool {
        let stretches = || self.token_bytes(id).unwrap_or_default().utf8_chunks();
        stretches().any(|chunk| !chunk.invalid().is_empty())
            && stretches().any(|chunk| chunk.valid().contains(char::is_alphabetic))
    }
}
