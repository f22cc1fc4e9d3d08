//! Linking tokens whose vectors lie close.

use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexMap;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::simd::{dot, softmax, widest};
use crate::text::{char_spans, trimmed};
use crate::traits::{Aligner, Batch, BatchLimits, Encoding, Link, Linked, Linker, Sentence, encode_checked};
use crate::{AlignerConfig, Error, Result};

const SOFTMAX_THRESHOLD: f32 = 1e-3;
/// Below this, being each other's best match is chance.
const COSINE_THRESHOLD: f32 = 0.15;

/// How two sentences' vectors become links.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum LinkRule {
    /// The softmax of the dot products passes the threshold in both directions.
    Softmax,
    /// Each is the other's closest by cosine, once its sentence's mean is taken off.
    Cosine,
}

/// A [`Linker`] over any [`Aligner`].
pub struct EmbeddingLinker {
    aligner: Arc<dyn Aligner>,
    limits: BatchLimits,
    rule: LinkRule,
    threshold: f32,
    /// Whether a token's leading space counts as a part of it.
    keeps_spaces: bool,
    links_pieces: bool,
}

/// A sentence's vectors, and the token that each belongs to.
#[derive(Default)]
struct Vectors {
    dim: usize,
    values: Vec<f32>,
    owners: Vec<usize>,
}

impl EmbeddingLinker {
    /// Links by the rule, threshold and batch sizes in `config`.
    pub fn new(aligner: Arc<dyn Aligner>, config: &AlignerConfig) -> Self {
        let mut limits = aligner.batch_limits();
        limits.texts = limits.texts.min(config.batch_size.unwrap_or(usize::MAX));
        limits.tokens = limits.tokens.min(config.batch_tokens.unwrap_or(usize::MAX));
        let is_softmax = config.classic || config.threshold.is_some();
        let rule = config.link_rule.unwrap_or(if is_softmax { LinkRule::Softmax } else { LinkRule::Cosine });
        let threshold = config.threshold.unwrap_or(if rule == LinkRule::Softmax {
            SOFTMAX_THRESHOLD
        } else {
            COSINE_THRESHOLD
        });
        Self { aligner, limits, rule, threshold, keeps_spaces: config.classic, links_pieces: false }
    }

    /// Links the aligner's own pieces and lifts the links to the tokens, which suits whole words.
    pub fn linking_pieces(self) -> Self {
        Self { links_pieces: true, ..self }
    }

    /// Each distinct sentence's vectors. Sentences of like length share a call, so little is padding.
    fn embed(&self, sentences: &[&Sentence<'_>]) -> Result<Vec<Vectors>> {
        // Unspaced text has few words but many pieces.
        let length = |index: usize| sentences[index].tokens.len().max(sentences[index].text.len() / 6);
        let mut order: Vec<usize> = (0..sentences.len()).collect();
        order.sort_by_key(|&index| std::cmp::Reverse(length(index)));
        let (mut calls, mut rest) = (Vec::new(), order.as_slice());
        while let Some(&longest) = rest.first() {
            let call;
            (call, rest) = rest.split_at(
                (self.limits.tokens / length(longest).max(1)).min(self.limits.texts).clamp(1, rest.len()),
            );
            calls.push(call);
        }
        let encode = |call: &&[usize]| {
            let encoding = encode_checked(
                self.aligner.as_ref(),
                &Vec::from_iter(call.iter().map(|&index| sentences[index].text)),
            )?;
            Ok(Vec::from_iter(
                call.iter()
                    .enumerate()
                    .map(|(row, &index)| (index, self.pool(sentences[index], &encoding, row))),
            ))
        };
        let encoded: Result<Vec<_>> = if self.limits.concurrent {
            calls.par_iter().with_max_len(1).map(encode).collect()
        } else {
            calls.iter().map(encode).collect()
        };
        let mut vectors: Vec<_> = encoded?.into_iter().flatten().collect();
        vectors.sort_unstable_by_key(|&(index, _)| index);
        Ok(vectors.into_iter().map(|(_, vectors)| vectors).collect())
    }

    /// A token's vector is the mean of the pieces that overlap it.
    fn pool(&self, sentence: &Sentence<'_>, encoding: &Encoding, row: usize) -> Vectors {
        let span =
            |span: &Range<usize>| if self.keeps_spaces { span.clone() } else { trimmed(sentence.text, span) };
        let spans = char_spans(sentence.text, sentence.tokens.iter().map(|token| span(&token.span)));
        let mut overlaps: Vec<(usize, &[f32])> = Vec::new();
        for (piece, vector) in encoding.pieces(row) {
            let first = spans.partition_point(|span| span.end <= piece.start);
            let owners = (first..spans.len())
                .take_while(|&token| spans[token].start < piece.end)
                .filter(|&token| !spans[token].is_empty());
            overlaps.extend(owners.map(|token| (token, vector)));
        }
        overlaps.sort_by_key(|&(token, _)| token);
        let mut vectors = Vectors { dim: encoding.dim(), ..Vectors::default() };
        vectors.values.reserve(overlaps.len().min(spans.len()) * vectors.dim);
        for pieces in overlaps.chunk_by(|a, b| a.0 == b.0 && !self.links_pieces) {
            let start = vectors.values.len();
            vectors.values.extend_from_slice(pieces[0].1);
            let mean = &mut vectors.values[start..];
            pieces[1..]
                .iter()
                .for_each(|(_, vector)| mean.iter_mut().zip(*vector).for_each(|(sum, value)| *sum += value));
            mean.iter_mut().for_each(|sum| *sum /= pieces.len() as f32);
            vectors.owners.push(pieces[0].0);
        }
        if self.rule == LinkRule::Cosine && !vectors.owners.is_empty() {
            vectors.centre();
        }
        vectors
    }

    fn link_pair(&self, first: &Vectors, second: &Vectors) -> Result<Vec<Link>> {
        let (rows, columns) = (first.owners.len(), second.owners.len());
        if rows == 0 || columns == 0 {
            return Ok(Vec::new());
        }
        if first.dim != second.dim {
            let cause = anyhow::anyhow!(
                "wrong shape: its vectors had {} values in one call and {} in another",
                first.dim,
                second.dim
            );
            return Err(Error::Aligner { name: self.aligner.name(), cause });
        }
        let mut forward = Vec::with_capacity(rows * columns);
        widest(
            #[inline(always)]
            || {
                for a in first.values.chunks(first.dim) {
                    for b in second.values.chunks(first.dim) {
                        forward.push(dot(a, b));
                    }
                }
            },
        );
        let mut backward: Vec<f32> =
            (0..columns).flat_map(|column| forward[column..].iter().step_by(columns).copied()).collect();
        let keep_best = |scores: &mut [f32]| {
            let best = (0..scores.len()).rev().max_by(|&a, &b| scores[a].total_cmp(&scores[b]));
            scores
                .iter_mut()
                .enumerate()
                .filter(|&(at, _)| Some(at) != best)
                .for_each(|(_, score)| *score = 0.0);
        };
        for scores in forward.chunks_mut(columns).chain(backward.chunks_mut(rows)) {
            if self.rule == LinkRule::Softmax { softmax(scores) } else { keep_best(scores) }
        }
        let cells = (0..rows).flat_map(|row| (0..columns).map(move |column| (row, column)));
        let link = |(row, column): (usize, usize)| {
            let confidence = forward[row * columns + column].min(backward[column * rows + row]);
            (confidence > self.threshold)
                .then(|| Link::new(first.owners[row], second.owners[column], confidence.min(1.0)))
        };
        let mut links: Vec<Link> = cells.filter_map(link).collect();
        links.sort_by(|a, b| {
            (a.first, a.second).cmp(&(b.first, b.second)).then(b.confidence.total_cmp(&a.confidence))
        });
        links.dedup_by_key(|link| (link.first, link.second));
        Ok(links)
    }
}

impl Vectors {
    /// Takes off what the whole sentence shares, which is mostly its language, and scales to length 1.
    fn centre(&mut self) {
        let mut mean = vec![0.0; self.dim];
        // One more in the divisor leaves something of a sentence's only token.
        let share = 1.0 / (self.owners.len() + 1) as f32;
        self.values
            .chunks(self.dim)
            .for_each(|vector| mean.iter_mut().zip(vector).for_each(|(mean, value)| *mean += value * share));
        for vector in self.values.chunks_mut(self.dim) {
            vector.iter_mut().zip(&mean).for_each(|(value, mean)| *value -= mean);
            let scale = 1.0 / dot(vector, vector).sqrt().max(f32::MIN_POSITIVE);
            vector.iter_mut().for_each(|value| *value *= scale);
        }
    }
}

impl Linker for EmbeddingLinker {
    fn link(&self, batch: &Batch<'_>) -> Result<Linked> {
        let mut distinct = IndexMap::new();
        let places: Vec<usize> =
            batch.sentences.iter().map(|sentence| distinct.insert_full(sentence.text, sentence).0).collect();
        let vectors = self.embed(&Vec::from_iter(distinct.into_values()))?;
        let links = batch
            .pairs
            .par_iter()
            .map(|pair| self.link_pair(&vectors[places[pair.sides[0]]], &vectors[places[pair.sides[1]]]));
        let mut linked = Linked::from(links.collect::<Result<Vec<_>>>()?);
        for (index, (sentence, &place)) in batch.sentences.iter().zip(&places).enumerate() {
            let unseen = (0..sentence.tokens.len())
                .filter(|token| vectors[place].owners.binary_search(token).is_err());
            linked.unseen.extend(unseen.map(|token| (index, token)));
        }
        Ok(linked)
    }

    fn fingerprint(&self) -> String {
        format!(
            "{} {:?}",
            self.aligner.fingerprint(),
            (self.limits, self.rule, self.threshold, self.keeps_spaces, self.links_pieces)
        )
    }

    /// Two batches let tokenizing and linking overlap with encoding. The calls within one fill the cores.
    fn concurrency(&self) -> usize {
        if self.limits.concurrent { 2 } else { 1 }
    }
}
