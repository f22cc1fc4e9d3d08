//! The trait through which `adapt` runs and trains a model. The Python package implements it with PyTorch.
//!
//! A runtime reads checkpoints and returns arrays. It never writes a file.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Device, Link};
use crate::checkpoint::SentenceModules;

/// Word embeddings by token id, which are used in place of a checkpoint's, or beyond the end of its matrix.
pub type EmbeddingOverrides = std::collections::BTreeMap<u32, Vec<f32>>;

/// Runs transformers models, for the stages of `adapt` that need gradients or an architecture that kintok lacks.
pub trait ModelRuntime: Send + Sync {
    /// Whether the libraries that it needs are installed.
    fn is_available(&self) -> bool;

    /// The unit-length sentence embedding of each of `sentences`, concatenated. Special tokens are still to be added.
    fn embed(
        &self,
        model: &Checkpoint<'_>,
        sentences: &[Vec<u32>],
        overrides: &EmbeddingOverrides,
    ) -> anyhow::Result<Vec<f32>>;

    /// A classifier's logits for each of `sentences`, concatenated.
    fn classify(&self, model: &Checkpoint<'_>, sentences: &[Vec<u32>]) -> anyhow::Result<Vec<f32>>;

    /// Trains an encoder's target embeddings, and returns them in the order of [`DistillTask::tokens`].
    fn distill(&self, task: &DistillTask<'_>) -> anyhow::Result<Vec<f32>>;

    /// Fits a language model's output embeddings for the target tokens.
    fn fit_head(&self, task: &FitHeadTask<'_>) -> anyhow::Result<FittedHead>;
}

/// The task that a model's head performs.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ModelKind {
    /// An encoder that returns embeddings.
    Embedder,
    /// Sequence classification, which includes rerankers.
    Classifier,
    /// Token classification.
    Tagger,
    /// A masked language model.
    Masked,
    /// A causal language model.
    Causal,
}

impl ModelKind {
    /// Whether the model predicts tokens, and so has output embeddings.
    pub fn is_language_model(self) -> bool {
        matches!(self, Self::Masked | Self::Causal)
    }
}

/// A model on disk, and how to run it.
#[derive(Clone, Copy)]
pub struct Checkpoint<'a> {
    /// The model's folder.
    pub folder: &'a Path,
    /// Which head to load.
    pub kind: ModelKind,
    /// How its hidden states become a sentence embedding.
    pub modules: &'a SentenceModules,
    /// Where to run it, or `None` for the best device present.
    pub device: Option<Device>,
}

/// A sentence pair as token ids, with its alignment.
pub struct AlignedExample {
    /// The source sentence under the original tokenizer, and the target sentence under the extended one.
    pub ids: [Vec<u32>; 2],
    /// For each token of each side, the position of its word's first token, at which a tagger predicts.
    pub word_starts: [Vec<u32>; 2],
    /// The links from source positions to target positions.
    pub links: Vec<Link>,
}

/// A target token whose embedding is trained.
pub struct TrainedToken {
    /// The token's id.
    pub id: u32,
    /// The indices, from 0, of the character n-grams that it shares with other trained tokens.
    pub ngrams: Vec<u32>,
    /// The tokens that would spell it if the vocabulary lacked it. It is empty if there are none.
    pub pieces: Vec<u32>,
}

/// Knowledge distillation: makes the student's output for a target sentence match the teacher's for its source.
pub struct DistillTask<'a> {
    /// The original model.
    pub teacher: Checkpoint<'a>,
    /// The adapted model, with its initial embeddings.
    pub student: Checkpoint<'a>,
    /// The tokens whose embeddings may change.
    pub tokens: Vec<TrainedToken>,
    /// The training pairs.
    pub examples: Vec<AlignedExample>,
    /// The number of optimizer steps.
    pub steps: u32,
}

/// Fits the output embeddings of a language model's new tokens, and then trains them for `steps`.
pub struct FitHeadTask<'a> {
    /// The original model, which is only measured.
    pub original: Checkpoint<'a>,
    /// The adapted model, with its initial embeddings.
    pub adapted: Checkpoint<'a>,
    /// The ids of the new tokens.
    pub ids: Vec<u32>,
    /// For each new token, the original tokens that spell it.
    pub pieces: Vec<Vec<u32>>,
    /// For each new token, whether its input embedding comes from alignment links.
    pub is_aligned: Vec<bool>,
    /// Documents in the target language.
    pub target_text: Vec<String>,
    /// Documents in the source language.
    pub source_text: Vec<String>,
    /// The name of `source_text` in the report.
    pub source_name: &'static str,
    /// The number of target tokens whose hidden states the head is fitted on.
    pub fit_tokens: usize,
    /// The number of optimizer steps through the whole model.
    pub steps: u32,
}

/// The result of a [`FitHeadTask`]. The matrices are row-major, in the order of its `ids`.
pub struct FittedHead {
    /// The input embeddings.
    pub inputs: Vec<f32>,
    /// The output embeddings, which equal the inputs if the two are tied.
    pub outputs: Vec<f32>,
    /// The output biases. It is empty for a head without them.
    pub biases: Vec<f32>,
    /// The effect on held-out text in each language.
    pub changes: Vec<Change>,
}

/// How one text scores under the original and the adapted language model. The head was not fitted on it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names say it")]
pub struct Change {
    pub text: String,
    pub tokens_before: u64,
    pub tokens_after: u64,
    pub bits_per_byte_before: f64,
    pub bits_per_byte_after: f64,
}
