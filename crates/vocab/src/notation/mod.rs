//! The notations in which vocabularies store their tokens.

mod bytes;

pub use bytes::{push_bytes, spell_bytes, to_bytes, to_token};

pub const SPACE_MARK: char = '▁';

pub const UNKNOWN: &str = "<unk>";

/// WordPiece's prefix for a piece that continues a word.
pub const CONTINUES: &str = "##";

/// The Unigram score of tokens that ordinary text must never match.
pub const NEVER: f64 = -1000.0;

/// The token that stands for one byte.
pub fn fallback_token(byte: u8) -> String {
    format!("<0x{byte:02X}>")
}

pub fn fallback_byte(token: &str) -> Option<u8> {
    u8::from_str_radix(token.strip_prefix("<0x")?.strip_suffix('>').filter(|hex| hex.len() == 2)?, 16).ok()
}

/// The bytes of a token in which `▁` stands for a space.
pub fn spell_marked(token: &str, byte_fallback: bool) -> Vec<u8> {
    match fallback_byte(token) {
        Some(byte) if byte_fallback => vec![byte],
        _ => token.replace(SPACE_MARK, " ").into_bytes(),
    }
}

/// The bytes of a WordPiece token. One that starts a word gets its space.
pub fn spell_wordpiece(token: &str) -> Vec<u8> {
    token.strip_prefix(CONTINUES).map_or_else(|| format!(" {token}"), String::from).into_bytes()
}
