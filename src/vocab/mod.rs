//! Training and running each kind of tokenizer, behind the one type [`Tokenizer`].

// A folder for each algorithm.
mod byte_bpe;
mod classic_bpe;
pub mod cobpe;
mod regex;
mod sentencepiece;
mod unigram;
mod wordpiece;

// What they share.
mod encode;
mod explain;
mod extend;
mod fair;
mod file;
mod merging;
mod method;
mod normal_form;
mod pretrained;
mod space_mark;
mod standard;
mod tokenizer;
mod tokens;
mod training;
mod words;

use serde::{Deserialize, Serialize};

pub use byte_bpe::RankFile;
pub(crate) use encode::{Draw, Recognise};
pub(crate) use explain::{Explanation, Shown};
pub use extend::{ExtendOptions, Extension, NewToken, TextChange};
pub(crate) use method::Options;
pub use normal_form::NormalForm;
pub(crate) use pretrained::location;
pub use regex::{RegexTokenizer, SpecialTokens};
pub use tokenizer::Tokenizer;
pub(crate) use training::{Reserved, VocabSettings};
pub use unigram::Segmentation;
pub use wordpiece::Score;
#[cfg(feature = "neural")]
pub(crate) use {standard::parse_with_crate, wordpiece::vocab_txt_json};

/// Makes the public list of algorithms and the private one from the same rows.
macro_rules! algorithms {
    ($($(#[$attribute:meta])* $name:ident => $method:ty,)*) => {
        /// A kind of tokenizer.
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
        #[serde(rename_all = "kebab-case")]
        #[non_exhaustive]
        pub enum Algorithm {
            $($(#[$attribute])* $name,)*
        }

        /// In the order of [`Algorithm`]'s variants.
        const METHODS: &[method::Entry] = &[$(method::Entry::of::<$method>(),)*];
    };
}

algorithms! {
    /// BPE over bytes, inside words.
    #[default]
    ByteBpe => byte_bpe::ByteBpe,
    /// BPE over characters, with `</w>` ending each word.
    ClassicBpe => classic_bpe::ClassicBpe,
    /// BERT's WordPiece.
    Wordpiece => wordpiece::WordPiece,
    /// A unigram language model, inside words.
    Unigram => unigram::Unigram,
    /// BPE over raw characters, with no split into words.
    SpBpe => sentencepiece::SpBpe,
    /// A unigram language model over raw characters.
    SpUnigram => sentencepiece::SpUnigram,
    /// Each match of a pattern is a token.
    Regex => regex::Regex,
    /// Compositional BPE: small words and punctuation become modifiers of a base token.
    Cobpe => cobpe::CobpeMethod,
}

impl std::fmt::Display for Algorithm {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(crate::files::to_json(self).trim_matches('"'))
    }
}
