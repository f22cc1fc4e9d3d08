use kintok_base::error::Result;
use kintok_vocab::{Token, Tokenizer};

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

    /// What a unit spells, or `None` if it is reserved or not whole UTF-8.
    fn unit_text(&self, id: u32) -> Option<&str>;

    /// Whether the token has some letters, and also a part of a character, as many of byte-level BPE's do.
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
        stretches().any(|own| !own.invalid().is_empty())
            && stretches().any(|own| own.valid().contains(char::is_alphabetic))
    }
}
