//! The one place that lists the algorithms.

use std::mem::take;

use kintok_base::error::{Error, Result};
use kintok_base::files;
use serde::{Deserialize, Serialize};

use crate::algorithms::byte_bpe::{ByteBpe, ByteBpeSettings};
use crate::algorithms::classic_bpe::{ClassicBpe, ClassicBpeSettings};
use crate::algorithms::cobpe::{CobpeMethod, CobpeSettings};
use crate::algorithms::regex::{Regex, RegexSettings};
use crate::algorithms::sentencepiece::{SpBpe, SpBpeSettings, SpUnigram};
use crate::algorithms::unigram::{Unigram, UnigramSettings};
use crate::algorithms::wordpiece::{WordPiece, WordPieceSettings};
use crate::tokenizer::{Saved, Tokenizer, TokenizerModel};
use crate::training::{CommonSettings, Method};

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
        formatter.write_str(files::to_json(self).trim_matches('"'))
    }
}

impl Algorithm {
    /// The size of a vocabulary, unless the user sets one. A regex tokenizer has no pieces to fall back on.
    pub fn default_size(self) -> usize {
        if self == Self::Regex { 30_000 } else { 8192 }
    }
}

/// An algorithm with its settings. Each algorithm declares its own in its folder.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args), command(next_help_heading = "Vocabulary"))]
#[serde(default)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each part's type describes it")]
pub struct VocabOptions {
    /// The kind of tokenizer
    #[cfg_attr(feature = "cli", arg(long, default_value_t))]
    pub algorithm: Algorithm,
    #[cfg_attr(feature = "cli", command(flatten))]
    #[serde(flatten)]
    pub common: CommonSettings,
    #[cfg_attr(feature = "cli", command(flatten))]
    #[serde(flatten)]
    pub byte_bpe: ByteBpeSettings,
    #[cfg_attr(feature = "cli", command(flatten))]
    #[serde(flatten)]
    pub classic_bpe: ClassicBpeSettings,
    #[cfg_attr(feature = "cli", command(flatten))]
    #[serde(flatten)]
    pub wordpiece: WordPieceSettings,
    #[cfg_attr(feature = "cli", command(flatten))]
    #[serde(flatten)]
    pub unigram: UnigramSettings,
    #[cfg_attr(feature = "cli", command(flatten))]
    #[serde(flatten)]
    pub sp_bpe: SpBpeSettings,
    #[cfg_attr(feature = "cli", command(flatten))]
    #[serde(flatten)]
    pub regex: RegexSettings,
    #[cfg_attr(feature = "cli", command(flatten))]
    #[serde(flatten)]
    pub cobpe: CobpeSettings,
}

impl VocabOptions {
    /// With grouptok's choices for whatever is not set.
    pub fn classic(mut self) -> Self {
        if self.algorithm == Algorithm::ByteBpe {
            self.byte_bpe.pretokenizer.get_or_insert("gpt2".into());
        }
        if self.algorithm != Algorithm::Regex {
            self.common.balance.get_or_insert(1.0);
        }
        self
    }

    /// Builds the algorithm, consuming the settings that it uses.
    pub(crate) fn take_method(&mut self) -> Result<Box<dyn Method>> {
        let common = &mut self.common;
        Ok(match take(&mut self.algorithm) {
            Algorithm::ByteBpe => Box::new(ByteBpe::new(take(&mut self.byte_bpe), common)?),
            Algorithm::ClassicBpe => {
                Box::new(ClassicBpe::new(take(&mut self.classic_bpe), common.min_pair_count.take()))
            }
            Algorithm::Wordpiece => Box::new(WordPiece::new(take(&mut self.wordpiece), common)),
            Algorithm::Unigram => Box::new(Unigram::new(take(&mut self.unigram), common)),
            Algorithm::SpBpe => Box::new(SpBpe::new(take(&mut self.sp_bpe), common)),
            Algorithm::SpUnigram => Box::new(SpUnigram::new(Unigram::new(take(&mut self.unigram), common))),
            Algorithm::Regex => Box::new(Regex::new(take(&mut self.regex))?),
            Algorithm::Cobpe => Box::new(CobpeMethod::new(take(&mut self.cobpe), common)?),
        })
    }
}

/// One of kintok's fast encoders, if any supports the file.
fn own_model(saved: &Saved<'_>) -> anyhow::Result<Option<Box<dyn TokenizerModel>>> {
    let loaders = [
        ByteBpe::load,
        ClassicBpe::load,
        WordPiece::load,
        Unigram::load,
        SpBpe::load,
        SpUnigram::load,
        Regex::load,
        CobpeMethod::load,
    ];
    loaders.iter().find_map(|load| load(saved).transpose()).transpose()
}

impl Tokenizer {
    /// Loads the text of a `tokenizer.json`.
    pub fn from_json(json: String) -> Result<Self> {
        Self::parse(json, own_model).map_err(|error| Error::Invalid(format!("{error:#}")))
    }
}
