//! The report of a run, which is also saved as `adaptation.json`.

use kintok_base::progress::Progress;
use serde::Serialize;

use super::data::ParallelData;
use super::init::EmbeddingInits;
use crate::tokenizer::GroupedTokenizer;
use crate::traits::runtime::{Change, ModelKind};

/// With fewer pairs and dictionary entries than this, most words get no link.
const FEWEST_OF_USE: usize = 1000;

/// The report of a run.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Adapted {
    /// The kind of model that was detected.
    pub kind: ModelKind,
    /// The number of new tokens.
    pub added: usize,
    /// The number of existing tokens whose embeddings moved towards their meaning in the target language.
    pub moved: usize,
    /// The size of the extended vocabulary.
    pub vocab_size: usize,
    /// The number of training steps.
    pub steps: u32,
    /// The results on held-out pairs, if there were enough.
    #[serde(rename = "held_back")]
    pub held_out: Option<HeldOut>,
    /// For a language model, the effect on held-out text in each language.
    pub changes: Vec<Change>,
    /// The model's files that were not copied, because they hold the old vocabulary or embeddings.
    pub left_out: Vec<String>,
}

/// Results in percent, on pairs that the vocabulary and the embeddings were not learned from.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct HeldOut {
    /// The number of held-out pairs.
    pub pairs: usize,
    /// The top-1 accuracy of retrieving a target sentence's translation, with the original embeddings.
    pub found_before: f64,
    /// The top-1 retrieval accuracy with the adapted embeddings.
    pub found_after: f64,
    /// The top-1 retrieval accuracy of the whole model, before and after distillation, if there was any.
    pub found_by_model: Option<[f64; 2]>,
    /// The share of the target side's letters that are in tokens with alignment links.
    pub linked_text: f64,
    /// The mean cosine between a source sentence's vectors before and after.
    pub old_language_kept: f64,
}

impl Adapted {
    pub(super) fn new(
        kind: ModelKind,
        tokenizer: &GroupedTokenizer,
        inits: &EmbeddingInits,
        held_out: Option<HeldOut>,
        steps: u32,
        left_out: Vec<String>,
    ) -> Self {
        let moved = inits.values().filter(|init| init.kept > 0.0).count();
        Self {
            kind,
            added: inits.len() - moved,
            moved,
            vocab_size: tokenizer.vocab_size(),
            steps,
            held_out,
            changes: Vec::new(),
            left_out,
        }
    }
}

pub(super) fn warn_of_few_pairs(data: &ParallelData, progress: &Progress) {
    let count = data.pairs();
    match count {
        0 => progress
            .note("without `pairs`, the new embeddings start from their spelling, which teaches no meaning"),
        1..FEWEST_OF_USE => progress.warn(format!(
            "{count} pairs are too few to be of much use; give a few thousand, or add a `dictionary`"
        )),
        _ => {}
    }
}
