//! Alignment by contextual embeddings: links the tokens whose vectors are most similar.

pub(super) mod vectors;

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use indexmap::IndexMap;
use kintok_base::error::{Error, Result};
use kintok_base::files;
use kintok_base::text::{char_spans, trimmed};
use rayon::prelude::*;

use super::LinkRule;
use crate::aligners::{AlignerConfig, VectorSettings};
use crate::traits::{Aligner, Batch, BatchLimits, Encoding, Linked, Linker, Sentence, encode_checked};
use vectors::Vectors;

/// The most batches whose embeddings are cached for reuse.
const MOST_KEPT: usize = 4;

/// Embeddings of the batches on which a model's trust was estimated, cached so that linking need not compute them
/// again.
pub(crate) type KeptVectors = Mutex<HashMap<String, Arc<Embedded>>>;

/// A [`Linker`] over any [`Aligner`].
pub struct EmbeddingLinker {
    aligner: Arc<dyn Aligner>,
    limits: BatchLimits,
    settings: VectorSettings,
    links_pieces: bool,
    kept: Arc<KeptVectors>,
}

/// An estimate of a sentence's length in the model's tokens. Text without spaces has few words, so its bytes
/// count too.
fn length(sentence: &Sentence<'_>) -> usize {
    sentence.tokens.len().max(sentence.text.len() / 6)
}

impl EmbeddingLinker {
    /// Links by the rule, threshold and batch sizes in `config`.
    pub fn new(aligner: Arc<dyn Aligner>, config: &AlignerConfig) -> Self {
        let (settings, mut limits) = (config.vector_settings(), aligner.batch_limits());
        limits.texts = limits.texts.min(settings.batch_size.unwrap_or(usize::MAX));
        limits.tokens = limits.tokens.min(settings.batch_tokens.unwrap_or(usize::MAX));
        Self { aligner, limits, settings, links_pieces: false, kept: Arc::default() }
    }

    /// Links the model's own subword pieces, and then links two tokens if any of their pieces are linked. This
    /// works better than mean pooling when the tokens are whole words.
    pub fn linking_pieces(self) -> Self {
        Self { links_pieces: true, ..self }
    }

    pub(crate) fn keeping_in(self, kept: Arc<KeptVectors>) -> Self {
        Self { kept, ..self }
    }

    pub(super) fn links_pieces(&self) -> bool {
        self.links_pieces
    }

    /// Groups the sentences' indices into calls of the model, by similar length so as to minimise padding.
    fn plan_calls(&self, sentences: &[&Sentence<'_>]) -> Vec<Vec<usize>> {
        let mut order: Vec<usize> = (0..sentences.len()).collect();
        order.sort_by_key(|&index| Reverse(length(sentences[index])));
        let (mut calls, mut rest) = (Vec::new(), order.as_slice());
        while let Some(&longest) = rest.first() {
            let fitting = self.limits.tokens / length(sentences[longest]).max(1);
            let count = fitting.min(self.limits.texts).clamp(1, rest.len());
            calls.push(rest[..count].to_vec());
            rest = &rest[count..];
        }
        calls
    }

    fn run_call(&self, sentences: &[&Sentence<'_>], call: &[usize]) -> Result<Vec<Vectors>> {
        let texts: Vec<&str> = call.iter().map(|&index| sentences[index].text).collect();
        let encoding = encode_checked(self.aligner.as_ref(), &texts)?;
        Ok(call.iter().enumerate().map(|(row, &index)| self.pool(sentences[index], &encoding, row)).collect())
    }

    /// Each sentence's vectors.
    fn embed(&self, sentences: &[&Sentence<'_>]) -> Result<Vec<Vectors>> {
        let calls = self.plan_calls(sentences);
        let results: Vec<Vec<Vectors>> = if self.limits.concurrent {
            calls
                .par_iter()
                .with_max_len(1)
                .map(|call| self.run_call(sentences, call))
                .collect::<Result<_>>()?
        } else {
            calls.iter().map(|call| self.run_call(sentences, call)).collect::<Result<_>>()?
        };
        let mut all: Vec<Vectors> = sentences.iter().map(|_| Vectors::default()).collect();
        for (&index, vectors) in calls.iter().flatten().zip(results.into_iter().flatten()) {
            all[index] = vectors;
        }
        Ok(all)
    }

    /// Mean pooling: a token's vector is the mean of the model's pieces whose spans overlap it.
    fn pool(&self, Sentence { text, tokens, .. }: &Sentence<'_>, encoding: &Encoding, row: usize) -> Vectors {
        let keeps_spaces = self.settings.keeps_spaces;
        let spans = tokens
            .iter()
            .map(|token| if keeps_spaces { token.span.clone() } else { trimmed(text, &token.span) });
        let spans = char_spans(text, spans);
        let mut overlaps: Vec<(usize, &[f32])> = Vec::new();
        for (piece, vector) in encoding.pieces(row) {
            let first = spans.partition_point(|span| span.end <= piece.start);
            for (token, span) in
                spans.iter().enumerate().skip(first).take_while(|(_, span)| span.start < piece.end)
            {
                if !span.is_empty() {
                    overlaps.push((token, vector));
                }
            }
        }
        overlaps.sort_by_key(|&(token, _)| token);

        let mut vectors = Vectors::with_capacity(encoding.dim(), overlaps.len().min(spans.len()));
        for pieces in overlaps.chunk_by(|a, b| a.0 == b.0 && !self.links_pieces) {
            vectors.push_mean(pieces[0].0, pieces.iter().map(|&(_, vector)| vector));
        }
        if self.settings.rule != LinkRule::Softmax && !vectors.owners.is_empty() {
            vectors.centre();
        }
        vectors
    }

    /// The embeddings of a batch. If they are `needed_again`, they are cached until the next call for that batch.
    pub(super) fn embed_batch(&self, batch: &Batch<'_>, needed_again: bool) -> Result<Arc<Embedded>> {
        let kept = || self.kept.lock().unwrap_or_else(PoisonError::into_inner);
        if !needed_again && kept().is_empty() {
            return self.embed_distinct(batch).map(Arc::new);
        }
        let sentences =
            Vec::from_iter(batch.sentences.iter().map(|sentence| (sentence.text, sentence.tokens.len())));
        let key = files::hash(files::to_json(&(self.fingerprint(), sentences)));
        let earlier = kept().remove(&key);
        let embedded = earlier.map_or_else(|| self.embed_distinct(batch).map(Arc::new), Ok)?;
        if needed_again && kept().len() < MOST_KEPT {
            kept().insert(key, embedded.clone());
        }
        Ok(embedded)
    }

    /// Embeds a batch, running the model once for each distinct sentence.
    fn embed_distinct(&self, batch: &Batch<'_>) -> Result<Embedded> {
        let mut distinct = IndexMap::new();
        let places =
            batch.sentences.iter().map(|sentence| distinct.insert_full(sentence.text, sentence).0).collect();
        let distinct = self.embed(&Vec::from_iter(distinct.into_values()))?;
        let mut dims =
            distinct.iter().filter(|vectors| !vectors.owners.is_empty()).map(|vectors| vectors.dim);
        if let Some(a) = dims.next()
            && let Some(b) = dims.find(|&dim| dim != a)
        {
            let cause =
                anyhow::anyhow!("wrong shape: its vectors had {a} values in one call and {b} in another");
            return Err(Error::Aligner { name: self.aligner.name(), cause });
        }
        Ok(Embedded { distinct, places })
    }
}

pub(crate) struct Embedded {
    distinct: Vec<Vectors>,
    /// For each sentence of the batch, its index in `distinct`.
    places: Vec<usize>,
}

impl Embedded {
    pub(super) fn of(&self, sentence: usize) -> &Vectors {
        &self.distinct[self.places[sentence]]
    }
}

impl Linker for EmbeddingLinker {
    fn link(&self, batch: &Batch<'_>) -> Result<Linked> {
        let (embedded, VectorSettings { rule, threshold, .. }) =
            (self.embed_batch(batch, false)?, self.settings);
        let links = batch.pairs.par_iter().map(|pair| {
            vectors::link(embedded.of(pair.sides[0]), embedded.of(pair.sides[1]), rule, threshold)
        });
        let mut linked = Linked::from(links.collect::<Vec<_>>());
        for (index, sentence) in batch.sentences.iter().enumerate() {
            let vectors = embedded.of(index);
            let unseen =
                (0..sentence.tokens.len()).filter(|token| vectors.owners.binary_search(token).is_err());
            linked.unseen.extend(unseen.map(|token| (index, token)));
        }
        Ok(linked)
    }

    fn fingerprint(&self) -> String {
        format!("{} {:?}", self.aligner.fingerprint(), (self.limits, self.settings, self.links_pieces))
    }

    /// With two batches in flight, one is tokenized or linked while the model encodes the other. A single batch
    /// has enough model calls to use every core.
    fn concurrency(&self) -> usize {
        if self.limits.concurrent { 2 } else { 1 }
    }
}
