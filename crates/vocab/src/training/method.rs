//! The trait that an algorithm implements for training, and the settings that several algorithms share.

use kintok_base::error::{Result, fail};
use kintok_base::settings;
use serde::{Deserialize, Serialize};

use super::trace::ReplayStep;
use super::{Reserved, Training};
use crate::tokenizer::{NormalForm, Saved, Tokenizer, TokenizerModel};

/// The exponent of temperature sampling. It upweights a small language without letting a few lines dominate the
/// vocabulary.
pub(crate) const DEFAULT_BALANCE: f64 = 0.3;

/// The settings that several algorithms share. An algorithm consumes those that it uses, and any that is left
/// over is an error.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
#[serde(default)]
#[non_exhaustive]
pub struct CommonSettings {
    /// Normalise all text to this Unicode form first
    #[cfg_attr(feature = "cli", arg(long, value_name = "FORM"))]
    pub normalize: Option<NormalForm>,
    /// Weight each language by its share of the text to the power ALPHA, from 0 (equal) to 1 (natural) [default:
    /// 0.3]
    #[cfg_attr(feature = "cli", arg(long, value_name = "ALPHA"))]
    pub balance: Option<f64>,
    /// Split numbers into single digits, or into threes from the right
    #[cfg_attr(feature = "cli", arg(long, value_name = "1|3"))]
    pub split_digits: Option<u8>,
    /// BPE, WordPiece: the fewest occurrences of a pair that is merged
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub min_pair_count: Option<u64>,
    /// Unigram, SentencePiece style: the longest piece, in characters [default: 16]
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub max_piece_length: Option<usize>,
}

impl CommonSettings {
    pub(crate) fn check(&self) -> Result<()> {
        settings::check_share("balance", self.balance)?;
        if self.split_digits.is_some_and(|digits| digits != 1 && digits != 3) {
            fail!(Config, "`split_digits` must be 1 or 3");
        }
        if self.min_pair_count == Some(0) {
            fail!(Config, "`min_pair_count` must be at least 1");
        }
        if self.max_piece_length.is_some_and(|length| !(1..=48).contains(&length)) {
            fail!(Config, "`max_piece_length` must be from 1 to 48");
        }
        Ok(())
    }
}

/// An algorithm with its settings.
pub(crate) trait Method: Send + Sync {
    /// The encoder for a saved file, if this algorithm supports it. A file that none supports is run by the
    /// `tokenizers` crate.
    fn load(saved: &Saved<'_>) -> anyhow::Result<Option<Box<dyn TokenizerModel>>>
    where
        Self: Sized;

    /// The first tokens, if they do not depend on the text. A size too small for them is refused at once.
    fn fixed_tokens(&self, _size: usize, _reserved: &Reserved) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Whether the algorithm counts words, so that languages can be weighed.
    fn counts_words(&self) -> bool {
        true
    }

    /// The power that languages are weighed by, unless the user sets one.
    fn default_balance(&self) -> f64 {
        DEFAULT_BALANCE
    }

    /// Whether its saved files can say that texts are normalised first.
    fn can_normalize(&self) -> bool {
        true
    }

    /// Learns a vocabulary, and returns the text of its `tokenizer.json`.
    fn train(&self, training: &mut Training<'_>) -> Result<String>;

    /// For `explain`: how `word` is encoded, step by step.
    fn replay(&self, tokenizer: &Tokenizer, word: &str) -> Result<Vec<ReplayStep>>;

    /// For `explain`: a vocabulary size that shows the algorithm at work, if the default size would not.
    fn size_to_explain(&self, _training: &Training<'_>) -> Result<Option<usize>> {
        Ok(None)
    }

    /// For `explain`: the same algorithm with word pre-tokenization, and the size at which to compare it.
    fn splitting_first(
        &self,
        _own: &Tokenizer,
        _merges: usize,
        _size: usize,
    ) -> Option<(Box<dyn Method>, usize)> {
        None
    }
}
