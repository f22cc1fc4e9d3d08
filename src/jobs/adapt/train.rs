//! The optional stages that need gradients: `Distill` for an encoder, and `FitHead` for a language model.
//!
//! This module prepares a typed task, a [`ModelRuntime`] computes embeddings for it, and those are written into the
//! staged checkpoint here.

use indexmap::IndexMap;
use kintok_base::error::{Error, Result, fail};
use kintok_base::text::trimmed;
use kintok_vocab::{NewToken, Token, Tokenizer};
use rayon::prelude::*;

use super::AdaptOptions;
use super::align::{AlignedData, AlignedTokens};
use super::embeddings::Role;
use super::extension::Extension;
use super::model::Pretrained;
use super::ngrams::for_each_ngram;
use super::staged::StagedCheckpoint;
use super::vocabulary::{VocabularyCorpus, sample};
use crate::context::Context;
use crate::segmenter::Segmenter;
use crate::traits::Link;
use crate::traits::runtime::{
    AlignedExample, Change, Checkpoint, DistillTask, EmbeddingOverrides, FitHeadTask, ModelKind,
    ModelRuntime, TrainedToken,
};

/// A language model's head is fitted on a sample of at most this size. The vocabulary sees all the text.
const SAMPLE_BYTES: u64 = 32 << 20;
/// The default of `fit_tokens`.
const FIT_TOKENS: usize = 16_384;
/// Only so many pairs for each step are tokenized, which is more than a step can use.
const MOST_PAIRS_A_STEP: usize = 128;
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

/// A pair under the extended `tokenizer`. A link to a word is shared among the tokens that spell the word.
fn example(pair: &AlignedTokens<'_>, tokenizer: &Tokenizer) -> Result<AlignedExample> {
    let (text, fine) = (pair.target_text, pair.fine());
    let target = tokenizer.units(text)?;
    let spans = Vec::from_iter(target.iter().map(|token| trimmed(text, &token.span)));
    let links = fine.links.iter().flat_map(|link| {
        let word = trimmed(text, &fine.tokens[link.second].span);
        let tokens = spans.partition_point(|span| span.end <= word.start)
            ..spans.partition_point(|span| span.start < word.end);
        let confidence = link.confidence / tokens.len() as f32;
        tokens.map(move |position| Link::new(link.first, position, confidence))
    });
    Ok(AlignedExample {
        ids: [&pair.source, &target].map(|tokens| tokens.iter().map(|token| token.id).collect()),
        word_starts: [word_starts(pair.source_text, &pair.source), word_starts(text, &target)],
        links: links.collect(),
    })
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

/// The target tokens but those of the glossary, whose meaning the user fixed.
fn trained_tokens(Extension { tokenizer, inits, fixed, .. }: &Extension) -> Vec<TrainedToken> {
    let mut tokens = Vec::new();
    let mut tokens_by_ngram: IndexMap<String, Vec<usize>> = IndexMap::new();
    for &id in inits.keys().filter(|id| !fixed.contains(id)) {
        let spelling = tokenizer.unit_text(id).unwrap_or_default().trim().to_lowercase();
        for_each_ngram(&spelling, |span| {
            if SHARED_NGRAM_LENGTHS.contains(&spelling[span.clone()].chars().count()) {
                tokens_by_ngram.entry(spelling[span].to_owned()).or_default().push(tokens.len());
            }
        });
        let pieces = fallback_pieces(tokenizer, id);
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
        let original = self.model.checkpoint(self.options.aligner.device);
        [original, Checkpoint { folder: self.staged.path(), ..original }]
    }

    /// Trains an encoder's target embeddings by distillation from the original model, and returns them.
    pub fn distill(&self, extension: &Extension, aligned: &AlignedData<'_>) -> Result<EmbeddingOverrides> {
        let [teacher, student] = self.checkpoints();
        let pairs = Vec::from_iter(aligned.training());
        let stride = pairs.len().div_ceil(self.options.steps as usize * MOST_PAIRS_A_STEP);
        let examples = pairs.par_iter().step_by(stride).map(|pair| example(pair, &extension.tokenizer));
        let mut examples = examples.collect::<Result<Vec<_>>>()?;
        examples.retain(|example| example.ids.iter().all(|ids| !ids.is_empty()));

        let tokens = trained_tokens(extension);
        let ids = Vec::from_iter(tokens.iter().map(|token| token.id));
        let task = DistillTask { teacher, student, tokens, examples, steps: self.options.steps };
        let embeddings = self.runtime.distill(&task).map_err(Error::Caller)?;
        self.staged.overwrite(self.model, Role::Input, &ids, &embeddings)?;
        Ok(ids
            .into_iter()
            .zip(embeddings.chunks(self.model.weights.input_matrix().width).map(<[f32]>::to_vec))
            .collect())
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
