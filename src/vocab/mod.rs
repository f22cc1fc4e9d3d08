//! Training and running each kind of tokenizer, behind the one type [`Tokenizer`].

mod byte_level;
mod classic_bpe;
pub mod cobpe;
mod encode;
mod explain;
mod extend;
mod file;
mod merges;
mod pretrained;
mod regex;
mod sampling;
mod sentencepiece;
mod standard;
mod tokenizer;
mod tokens;
mod train;

use serde::{Deserialize, Serialize};

pub(crate) use explain::{Explanation, Shown};
pub use extend::NewToken;
pub use regex::{RegexTokenizer, SpecialTokens};
pub use sampling::Segmentation;
pub use tokenizer::Tokenizer;
pub(crate) use train::check_trainable;
#[cfg(feature = "neural")]
pub(crate) use {pretrained::vocab_txt_json, standard::Standard};

/// A kind of tokenizer.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Algorithm {
    /// BPE over bytes, inside words.
    #[default]
    ByteBpe,
    /// BPE over characters, with `</w>` ending each word.
    ClassicBpe,
    /// BERT's WordPiece.
    Wordpiece,
    /// A unigram language model, inside words.
    Unigram,
    /// BPE over raw characters, with no split into words.
    SpBpe,
    /// A unigram language model over raw characters.
    SpUnigram,
    /// Each match of a pattern is a token.
    Regex,
    /// Compositional BPE: small words and punctuation become modifiers of a base token.
    Cobpe,
}

impl std::fmt::Display for Algorithm {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(crate::files::to_json(self).trim_matches('"'))
    }
}

/// How WordPiece ranks pairs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Score {
    /// `P(ab) / (P(a) P(b))`, the default.
    Likelihood,
    /// The pair's count, which compresses better.
    Frequency,
}

/// What SentencePiece writes for a space.
const SPACE_MARK: char = '▁';
/// What ends a word in classic BPE.
const END_OF_WORD: &str = "</w>";

/// The token that stands for one byte where a character is not in the vocabulary.
fn fallback_token(byte: u8) -> String {
    format!("<0x{byte:02X}>")
}

fn fallback_byte(token: &str) -> Option<u8> {
    u8::from_str_radix(token.strip_prefix("<0x")?.strip_suffix('>').filter(|hex| hex.len() == 2)?, 16).ok()
}
