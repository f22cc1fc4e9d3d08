//! Filters out pairs that are not translations.

use std::path::Path;

use clap::Args;
use kintok_base::error::{Error, Result, fail};
use kintok_base::progress::Progress;
use kintok_base::settings;
use kintok_corpus::Corpus;
use serde::{Deserialize, Serialize};

use super::{AlignedPair, Segmenter, WordAligner};
use crate::aligners::AlignerConfig;
use crate::context::Context;

/// How sentences are split into words, and which pairs are dropped.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, Args)]
#[command(next_help_heading = "Words and scores")]
#[serde(default)]
#[non_exhaustive]
pub struct ScoreOptions {
    /// How sentences are split into words [default: at white space, or by Unicode's rules for text without
    /// spaces]
    #[arg(long)]
    pub words: Option<Segmenter>,
    /// Drop pairs whose alignment score (0 to 1) is lower: mismatched or shifted lines, and untranslated copies
    #[arg(long, value_name = "SCORE")]
    pub min_score: Option<f32>,
}

impl ScoreOptions {
    pub(super) fn validate(&self) -> Result<()> {
        settings::check_share("min_score", self.min_score)
    }

    /// Validates the options for a job that uses words only to filter pairs.
    pub fn validate_for_filtering(&self) -> Result<()> {
        if self.words.is_some() && self.min_score.is_none() {
            fail!(Config, "`words` has no effect without `min_score`; remove it");
        }
        self.validate()
    }

    /// Returns the corpus without the pairs below `min_score`, if that is set. In a multilingual row, a sentence
    /// is blanked if none of its pairs remains. Row numbers do not change.
    pub fn filtered(&self, corpus: &Corpus, progress: &Progress) -> Result<Option<Corpus>> {
        if self.min_score.is_none() {
            return Ok(None);
        }
        let mut is_kept = Vec::new();
        self.judge(corpus, None, progress, |pair| {
            is_kept.push(!pair.is_dropped);
            Result::<()>::Ok(())
        })?;
        corpus.keeping(&is_kept).map(Some)
    }

    /// Visits each pair with its score. Scores always come from the statistical aligner, either a `saved` one or
    /// one fitted on these pairs, whichever aligner links them afterwards.
    pub fn judge<E: From<Error>>(
        &self,
        corpus: &Corpus,
        saved: Option<&Path>,
        progress: &Progress,
        mut visit: impl FnMut(AlignedPair) -> Result<(), E>,
    ) -> Result<(), E> {
        let context = Context::statistical(progress.clone());
        let mut aligner = WordAligner::new(AlignerConfig::default(), self.clone(), &context)?;
        match saved {
            Some(path) => aligner.load(path, corpus)?,
            None => aligner.fit(corpus, &[])?,
        }

        let mut dropped = 0;
        aligner.for_each(corpus, |pair| {
            dropped += u64::from(pair.is_dropped && pair.has_both_sides());
            visit(pair)
        })?;
        progress
            .note(format!("{dropped} pairs score below {} and are dropped", self.min_score.unwrap_or(0.0)));
        Ok(())
    }
}
