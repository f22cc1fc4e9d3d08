//! Initialises a target token's embedding as a weighted mean of source embeddings:
//!
//! ```text
//! e(t) = Σ_s w(t,s) e(s) / Σ_s w(t,s)        w = links(t,s) + λ(t) ngrams(t,s) + ε pieces(t,s)
//! ```
//!
//! `links` is the expected number of alignment links, as in trans-tokenization. `ngrams` is the same for the
//! character n-grams of t, pooled over all words as in fastText, so that a rare form borrows from its relatives.
//! `pieces` is uniform over the source tokens that spell t.
//!
//! An n-gram g has a distribution p(s|g) over source tokens, and a weight that grows with its length and with the
//! agreement of those tokens' embeddings. An affix is linked to anything, so it gets almost none:
//!
//! ```text
//! a(g) = (|Σ_s p(s|g) (e(s) − μ)| / mean |e(s) − μ|)^4 · (bytes(g) / 4)²
//! λ(t) ngrams(t,s) = 10 Σ_g a(g) p(s|g) / (Σ_g a(g) + 0.02 √(number of n-grams))
//! ```
//!
//! A mean is shorter than the vectors that it averages, so it is finally rescaled to their mean distance from μ.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use kintok_base::text::is_letter;
use kintok_vocab::{NewToken, Tokenizer};
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::counts::AlignmentCounts;
use super::embeddings::Embeddings;
use super::model::Pretrained;
use super::ngrams::for_each_ngram;
use crate::simd::{dot, widest};

/// Source tokens, each with a weight.
type SourceWeights = Vec<(u32, f32)>;

/// The hyperparameters of the module's formula.
struct InitParameters {
    /// The largest λ: the n-gram prior counts as this many observed links.
    ngram_prior_links: f32,
    /// ε. It is small, so that the spelling decides only for a token without links.
    spelling_links: f32,
    /// The exponent of an n-gram's agreement in a(g).
    agreement_power: f32,
    /// The length in bytes at which a(g) equals the n-gram's agreement term.
    reference_ngram_bytes: f32,
    /// Added to the denominator of p(s|g), so that an n-gram with a single link is not trusted fully.
    ngram_smoothing: f32,
    /// The value of Σ a(g) / √(number of n-grams) at which λ is half of its maximum.
    half_prior_weight: f32,
    /// When an existing token occurs in both languages, its source frequency counts this many times.
    source_frequency_factor: f32,
    /// An existing embedding is left alone unless it would move by at least this share.
    least_change: f32,
}

/// These were chosen with all-MiniLM-L6-v2 on Zulu.
const PARAMETERS: InitParameters = InitParameters {
    ngram_prior_links: 10.0,
    spelling_links: 0.1,
    agreement_power: 4.0,
    reference_ngram_bytes: 4.0,
    ngram_smoothing: 0.7,
    half_prior_weight: 0.02,
    source_frequency_factor: 5.0,
    least_change: 0.1,
};

/// Only the source tokens with the largest weights are kept, since the rest are alignment noise.
const MOST_SOURCES: usize = 48;
/// An n-gram's source token is ignored if it has less than this share of a token's n-gram prior.
const LEAST_SHARE: f32 = 1e-3;
/// The number of source tokens that `new-tokens.json` records for each target token.
const SOURCES_RECORDED: usize = 5;
/// A vocabulary is taken to be multilingual if this share of its tokens is not ASCII.
const MULTILINGUAL_SHARE: f64 = 0.1;

/// How one token's embedding is computed. The same weights apply to each of the model's embedding matrices.
pub struct EmbeddingInit {
    /// The weights sum to 1, and the largest comes first.
    weights: SourceWeights,
    /// Whether any alignment link contributed.
    pub is_aligned: bool,
    /// For a token that the model already had, the share of its previous embedding that it keeps.
    pub kept: f32,
}

pub type EmbeddingInits = BTreeMap<u32, EmbeddingInit>;

fn norm(values: &[f32]) -> f32 {
    dot(values, values).sqrt()
}

/// Σ_s w(s) (e(s) − μ).
fn centred_sum(weights: &[(u32, f32)], embeddings: &Embeddings) -> Vec<f32> {
    let all = total(weights);
    let mut sum = Vec::from_iter(embeddings.centre.iter().map(|centre| -all * centre));
    widest(
        #[inline(always)]
        || {
            for &(id, weight) in weights {
                for (sum, value) in sum.iter_mut().zip(embeddings.get(id)) {
                    *sum += weight * value;
                }
            }
        },
    );
    sum
}

/// Sums the weights of each source token, and keeps the largest.
fn merged(mut weights: SourceWeights) -> SourceWeights {
    weights.sort_by_key(|&(id, _)| id);
    let mut merged = Vec::from_iter(weights.chunk_by(|a, b| a.0 == b.0).map(|same| (same[0].0, total(same))));
    merged.sort_by(|a, b| b.1.total_cmp(&a.1));
    merged.truncate(MOST_SOURCES);
    merged.shrink_to_fit();
    merged
}

fn total(weights: &[(u32, f32)]) -> f32 {
    weights.iter().map(|(_, weight)| weight).sum()
}

impl EmbeddingInit {
    /// The token's embedding, from one matrix's source `embeddings` and the token's `previous` embedding in it.
    pub fn embedding<'a>(&self, embeddings: &Embeddings, previous: impl FnOnce() -> &'a [f32]) -> Vec<f32> {
        let mut embedding = centred_sum(&self.weights, embeddings);
        let wanted: f32 = self.weights.iter().map(|&(id, weight)| weight * embeddings.distance(id)).sum();
        let found = norm(&embedding);
        let scale = if embedding.len() > 1 && found > 0.0 { wanted / found } else { 1.0 };
        for (value, centre) in embedding.iter_mut().zip(&embeddings.centre) {
            *value = centre + scale * *value;
        }
        if self.kept > 0.0 {
            for (value, source) in embedding.iter_mut().zip(previous()) {
                *value += self.kept * (source - *value);
            }
        }
        embedding
    }

    /// The source tokens with the largest weights, rounded for display.
    pub fn strongest(&self) -> SourceWeights {
        let strongest = self.weights.iter().take(if self.is_aligned { SOURCES_RECORDED } else { 0 });
        strongest
            .map(|&(id, weight)| (id, (weight * 100.0).round() / 100.0))
            .filter(|&(_, weight)| weight > 0.0)
            .collect()
    }
}

/// The alignment of one character n-gram, pooled over all words that contain it.
struct NgramAlignment {
    /// p(s|g), with the largest first.
    weights: SourceWeights,
    /// The sum of `weights`, which smoothing keeps below 1.
    mass: f32,
    /// The first factor of a(g).
    agreement: f32,
}

pub struct EmbeddingInitializer<'a> {
    pub vocabulary: &'a Tokenizer,
    added: &'a [NewToken],
    pub embeddings: &'a Embeddings,
    moves_existing_tokens: bool,
}

fn is_multilingual(tokenizer: &Tokenizer) -> bool {
    let texts = (0..tokenizer.vocab_size() as u32).filter_map(|id| tokenizer.unit_text(id));
    let foreign = texts.filter(|text| text.chars().filter(|letter| !letter.is_ascii()).count() > 1).count();
    foreign as f64 > MULTILINGUAL_SHARE * tokenizer.vocab_size() as f64
}

impl<'a> EmbeddingInitializer<'a> {
    pub fn new(
        model: &Pretrained,
        vocabulary: &'a Tokenizer,
        added: &'a [NewToken],
        embeddings: &'a Embeddings,
    ) -> Self {
        // Moving an embedding would change what a language model writes in the source language. In a multilingual
        // model, the pairs do not show how its other languages use the token.
        let moves_existing_tokens =
            !model.kind.is_language_model() && !is_multilingual(model.tokenizer.tokenizer());
        Self { vocabulary, added, embeddings, moves_existing_tokens }
    }

    /// The initialisation of each token that gets a new embedding and `is_wanted`.
    pub fn initialise(&self, counts: &AlignmentCounts, is_wanted: impl Fn(u32) -> bool) -> EmbeddingInits {
        let mut targets =
            Vec::from_iter(self.added.iter().map(|token| (token.id, token.pieces.as_slice(), 0.0)));
        if self.moves_existing_tokens {
            targets.extend(self.mostly_target_tokens(counts).map(|(id, kept)| (id, &[][..], kept)));
        }

        targets.retain(|&(id, ..)| is_wanted(id));

        let mut ngrams: IndexSet<&str, FxBuildHasher> = IndexSet::default();
        let spellings = Vec::from_iter(
            targets
                .iter()
                .map(|&(id, ..)| counts.spelling(self.vocabulary.unit_text(id).unwrap_or_default())),
        );
        for spelling in &spellings {
            for_each_ngram(spelling, |ngram| {
                ngrams.insert(&spelling[ngram]);
                true
            });
        }
        let alignments = self.align_ngrams(&ngrams, counts);

        let inits = targets.par_iter().zip(&spellings).filter_map(|(&(id, pieces, kept), spelling)| {
            let mut weights =
                Vec::from_iter(counts.tokens[id as usize].iter().map(|(&source, &weight)| (source, weight)));
            weights.extend(ngram_prior(spelling, &ngrams, &alignments));
            let is_aligned = !weights.is_empty();
            weights
                .extend(pieces.iter().map(|&piece| (piece, PARAMETERS.spelling_links / pieces.len() as f32)));

            let mut weights = merged(weights);
            let sum = total(&weights);
            for (_, weight) in &mut weights {
                *weight /= sum;
            }
            (is_aligned || kept == 0.0).then_some((id, EmbeddingInit { weights, is_aligned, kept }))
        });
        inits.collect()
    }

    /// The existing tokens that are far more frequent in the target language, each with the share of its embedding
    /// that it keeps.
    fn mostly_target_tokens(&self, counts: &AlignmentCounts) -> impl Iterator<Item = (u32, f32)> {
        let [source, target] = &counts.occurrences;
        let [source_total, target_total] =
            [source, target].map(|counts| counts.iter().map(|&count| count as f32).sum::<f32>().max(1.0));
        let added: FxHashSet<u32> = self.added.iter().map(|token| token.id).collect();
        let words = (0..source.len() as u32).filter(move |id| {
            !added.contains(id) && self.vocabulary.unit_text(*id).is_some_and(|text| text.contains(is_letter))
        });
        let shares = words.map(move |id| {
            // Add-half smoothing: a token that the source side happens to lack is still used now and then.
            let in_source =
                PARAMETERS.source_frequency_factor * (source[id as usize] as f32 + 0.5) / source_total;
            (id, in_source / (in_source + target[id as usize] as f32 / target_total))
        });
        shares.filter(|&(_, kept)| kept < 1.0 - PARAMETERS.least_change)
    }

    fn align_ngrams(
        &self,
        ngrams: &IndexSet<&str, FxBuildHasher>,
        counts: &AlignmentCounts,
    ) -> Vec<NgramAlignment> {
        let mut links: Vec<SourceWeights> = vec![Vec::new(); ngrams.len()];
        for (text, word) in &counts.words {
            // Count word types and not occurrences, since an unseen word resembles the rare words.
            let spans = word.links.iter().map(|(link, weight)| (link, weight / word.occurrences as f32));
            let spans = Vec::from_iter(spans.filter(|&(_, weight)| weight > 0.01));
            for_each_ngram(text, |ngram| {
                let Some(index) = ngrams.get_index_of(&text[ngram.clone()]) else { return false };
                for &(link, weight) in &spans {
                    let shared =
                        ngram.end.min(link.end as usize).saturating_sub(ngram.start.max(link.start as usize));
                    if shared > 0 {
                        links[index].push((link.source, weight * shared as f32 / ngram.len() as f32));
                    }
                }
                true
            });
        }

        let mean_distance = self.embeddings.mean_distance();
        let alignments = links.into_par_iter().map(|links| {
            let sum = total(&links) + PARAMETERS.ngram_smoothing;
            let mut weights = merged(links);
            for (_, weight) in &mut weights {
                *weight /= sum;
            }
            let agreement = norm(&centred_sum(&weights, self.embeddings)) / mean_distance;
            NgramAlignment {
                mass: total(&weights),
                weights,
                agreement: agreement.powf(PARAMETERS.agreement_power),
            }
        });
        alignments.collect()
    }
}

/// λ(t) ngrams(t,s) for the token with this `spelling`.
fn ngram_prior(
    spelling: &str,
    ngrams: &IndexSet<&str, FxBuildHasher>,
    alignments: &[NgramAlignment],
) -> SourceWeights {
    let mut weighted = Vec::new();
    for_each_ngram(spelling, |ngram| {
        let alignment = &alignments[ngrams
            .get_index_of(&spelling[ngram.clone()])
            .expect("every n-gram of a target token is listed")];
        weighted.push((
            alignment,
            alignment.agreement * (ngram.len() as f32 / PARAMETERS.reference_ngram_bytes).powi(2),
        ));
        true
    });

    // Overlapping n-grams are not independent evidence, so the threshold grows with the root of their number.
    let sum: f32 = weighted.iter().map(|(alignment, a)| alignment.mass * a).sum();
    let scale =
        PARAMETERS.ngram_prior_links / (sum + PARAMETERS.half_prior_weight * (weighted.len() as f32).sqrt());
    let sources = weighted.into_iter().flat_map(|(alignment, a)| {
        let weights = alignment.weights.iter().map(move |&(id, weight)| (id, weight * a));
        weights.take_while(|&(_, weight)| weight > LEAST_SHARE * sum)
    });
    sources.map(|(id, weight)| (id, weight * scale)).collect()
}
