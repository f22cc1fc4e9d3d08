//! The optional stages that need gradients: `Distill` for an encoder, and `FitHead` for a language model.
//!
//! This module prepares a typed task, a [`ModelRuntime`] computes embeddings for it, and those are written into the
//! staged checkpoint here.

use std::path::Path;

use indexmap::IndexMap;
use kintok_base::error::{Error, Result, fail};
use kintok_base::text::trimmed;
use kintok_vocab::{NewToken, Token, Tokenizer};

use super::AdaptOptions;
use super::align::{AlignedData, AlignedTokens};
use super::embeddings::Role;
use super::init::EmbeddingInits;
use super::model::Pretrained;
use super::ngrams::for_each_ngram;
use super::staged::StagedCheckpoint;
use super::vocabulary::{VocabularyCorpus, sample};
use crate::context::Context;
use crate::segmenter::Segmenter;
use crate::traits::Device;
use crate::traits::runtime::{
    AlignedExample, Change, Checkpoint, DistillTask, FitHeadTask, ModelKind, ModelRuntime, TrainedToken,
};

/// A language model's head is fitted on a sample of at most this size. The vocabulary sees all the text.
const SAMPLE_BYTES: u64 = 32 << 20;
/// The default of `fit_tokens`.
const FIT_TOKENS: usize = 16_384;
/// An existing token is trained only if it kept at most this share of its original embedding.
const MOST_KEPT: f32 = 0.15;
/// The lengths, in characters, of the n-grams through which tokens share gradients.
const SHARED_NGRAM_LENGTHS: std::ops::RangeInclusive<usize> = 4..=6;

/// Whether this run has a stage that needs the runtime.
pub fn is_needed(kind: ModelKind, options: &AdaptOptions) -> bool {
    kind.is_language_model() || options.steps > 0
}

/// Fails if the options do not suit this kind of model, or if it needs a runtime that is missing.
pub fn check(kind: ModelKind, options: &AdaptOptions, context: &Context) -> Result<()> {
    if options.fit_tokens.is_some() && !kind.is_language_model() {
        fail!(Config, "`fit_tokens` applies only to a language model; remove it");
    }
    if is_needed(kind, options) && !context.runtime.as_ref().is_some_and(|runtime| runtime.is_available()) {
        let what = if kind.is_language_model() { "fitting a language model's head" } else { "`steps`" };
        let advice = "install kintok's wheel or folder with its extra, as in `pip install '.[torch]'`, and then run `python -m kintok adapt` with the same flags";
        fail!(Unavailable, "{what} needs PyTorch; {advice}");
    }
    Ok(())
}

/// For each token, the position of the first token of its word.
fn word_starts(text: &str, tokens: &[Token]) -> Vec<u32> {
    let words = Segmenter::Unicode.spans(text);
    let mut starts: Vec<u32> = Vec::new();
    let mut previous_word = None;
    for (position, token) in (0..).zip(tokens) {
        let start = trimmed(text, &token.span).start;
        let word = Some(words.partition_point(|word| word.end <= start));
        starts.push(if word == previous_word { starts[position as usize - 1] } else { position });
        previous_word = word;
    }
    starts
}

fn example(pair: &AlignedTokens<'_>) -> AlignedExample {
    let target = pair.fine();
    AlignedExample {
        ids: [&pair.source, &target.tokens].map(|tokens| tokens.iter().map(|token| token.id).collect()),
        word_starts: [
            word_starts(pair.source_text, &pair.source),
            word_starts(pair.target_text, &target.tokens),
        ],
        links: target.links.clone(),
    }
}

/// The greedy longest-match segmentation of the token `id` into shorter tokens, or none if there is none.
fn fallback_pieces(tokenizer: &Tokenizer, id: u32) -> Vec<u32> {
    let prefix = if tokenizer.token_to_id("##s").is_some() { "##" } else { "" };
    let mut rest = tokenizer.id_to_token(id).unwrap_or_default().to_owned();
    let mut pieces = Vec::new();
    while rest != prefix {
        let shortest = if rest.starts_with(prefix) { prefix.len() } else { 0 };
        let ends = (shortest + 1..=rest.len()).rev().filter(|&end| rest.is_char_boundary(end));
        let mut matches = ends.filter_map(|end| Some((end, tokenizer.token_to_id(&rest[..end])?)));
        let Some((end, piece)) = matches.find(|&(_, piece)| piece != id) else { return Vec::new() };
        pieces.push(piece);
        rest = format!("{prefix}{}", &rest[end..]);
    }
    pieces
}

fn trained_tokens(tokenizer: &Tokenizer, inits: &EmbeddingInits) -> Vec<TrainedToken> {
    let mut tokens = Vec::new();
    let mut tokens_by_ngram: IndexMap<String, Vec<usize>> = IndexMap::new();
    for (&id, init) in inits.iter().filter(|(_, init)| init.kept <= MOST_KEPT) {
        let spelling = tokenizer.unit_text(id).unwrap_or_default().trim().to_lowercase();
        for_each_ngram(&spelling, |span| {
            if SHARED_NGRAM_LENGTHS.contains(&spelling[span.clone()].chars().count()) {
                tokens_by_ngram.entry(spelling[span].to_owned()).or_default().push(tokens.len());
            }
            true
        });
        let pieces = if init.kept == 0.0 { fallback_pieces(tokenizer, id) } else { Vec::new() };
        tokens.push(TrainedToken { id, ngrams: Vec::new(), pieces });
    }
    for (ngram, holders) in (0..).zip(tokens_by_ngram.into_values().filter(|holders| holders.len() > 1)) {
        holders.into_iter().for_each(|token| tokens[token].ngrams.push(ngram));
    }
    tokens
}

/// Runs the stages that need gradients on a staged checkpoint.
pub struct Training<'a> {
    pub runtime: &'a dyn ModelRuntime,
    pub model: &'a Pretrained,
    pub staged: &'a StagedCheckpoint,
    pub options: &'a AdaptOptions,
}

impl Training<'_> {
    /// The original model, and the adapted one.
    pub fn checkpoints(&self) -> [Checkpoint<'_>; 2] {
        let device = self.options.aligner.device.filter(|&device| device != Device::Auto);
        let folders: [&Path; 2] = [&self.model.path, self.staged.path()];
        folders.map(|folder| Checkpoint {
            folder,
            kind: self.model.kind,
            modules: &self.model.modules,
            device,
        })
    }

    /// Trains an encoder's target embeddings by distillation from the original model.
    pub fn distill(
        &self,
        tokenizer: &Tokenizer,
        inits: &EmbeddingInits,
        aligned: &AlignedData<'_>,
    ) -> Result<()> {
        let [teacher, student] = self.checkpoints();
        let examples =
            aligned.training().map(example).filter(|example| example.ids.iter().all(|ids| !ids.is_empty()));
        let tokens = trained_tokens(tokenizer, inits);
        let ids = Vec::from_iter(tokens.iter().map(|token| token.id));
        let task =
            DistillTask { teacher, student, tokens, examples: examples.collect(), steps: self.options.steps };
        let embeddings = self.runtime.distill(&task).map_err(Error::Caller)?;
        self.staged.overwrite(self.model, Role::Input, &ids, &embeddings)
    }

    /// Fits a language model's output embeddings, and returns the effect on held-out text.
    pub fn fit_head(&self, added: &[NewToken], corpus: &VocabularyCorpus<'_>) -> Result<Vec<Change>> {
        let [original, adapted] = self.checkpoints();
        let (source_name, source_text) = corpus.source_sample(SAMPLE_BYTES)?;
        let task = FitHeadTask {
            original,
            adapted,
            ids: added.iter().map(|token| token.id).collect(),
            pieces: added.iter().map(|token| token.pieces.clone()).collect(),
            is_aligned: added.iter().map(|token| !token.taught.is_empty()).collect(),
            target_text: sample(&corpus.target, SAMPLE_BYTES)?,
            source_text,
            source_name,
            fit_tokens: self.options.fit_tokens.map_or(FIT_TOKENS, usize::from),
            steps: self.options.steps,
        };
        let head = self.runtime.fit_head(&task).map_err(Error::Caller)?;
        for (role, values) in
            [(Role::Input, head.inputs), (Role::Output, head.outputs), (Role::OutputBias, head.biases)]
        {
            self.staged.overwrite(self.model, role, &task.ids, &values)?;
        }
        Ok(head.changes)
    }
}
