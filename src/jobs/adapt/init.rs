//! Initialises a target token's embedding as a weighted mean of source embeddings:
//!
//! ```text
//! e(t) = Σ_s w(t,s) e(s) / Σ_s w(t,s)        w = links(t,s) + λ(t) ngrams(t,s) + ε pieces(t,s)
//! ```
//!
//! `links` is the expected number of alignment links, as in trans-tokenization. `ngrams` is the same for the
//! character n-grams of t, pooled over all words as in fastText, so that a rare form borrows from its relatives.
//! `pieces` is uniform over the source tokens that spell t, and is used only without a gate.
//!
//! ```text
//! a(g) = agreement(g)² · (length(g) / 4)²
//! λ(t) ngrams(t,s) = 10 Σ_g a(g) p(s|g) / (Σ_g a(g) + 0.02 √(number of n-grams))
//! ```
//!
//! A mean is nearer to the centre μ than the vectors that it averages, so it is rescaled to their mean distance from
//! μ. Behind a gate, a piece of a word whose source tokens disagree is then moved towards the neutral embedding, which
//! the model ignores. Otherwise the affixes and stray letters of an unseen word would drown its stem.

use std::collections::BTreeMap;

use kintok_base::text::is_unspaced;
use kintok_vocab::NewToken;
use kintok_vocab::gate::{WORD_END, WORD_START};
use rustc_hash::FxHashMap;

use super::counts::{AlignmentCounts, Tally};
use super::embeddings::Embeddings;
use super::ngrams::{NgramAlignment, NgramTable, for_each_ngram, length};
use super::weights::{Accumulator, SourceWeights, total};
use super::words::{Folding, bounded, unbounded};
use crate::simd::dot;

/// The hyperparameters of the module's formula.
struct InitParameters {
    /// The largest λ: the n-gram prior counts as this many observed links.
    ngram_prior_links: f32,
    /// ε. It is small, so that the spelling decides only for a token without links.
    spelling_links: f32,
    /// The length at which a(g) equals the square of the n-gram's agreement.
    reference_length: f32,
    /// The value of Σ a(g) / √(number of n-grams) at which λ is half of its maximum.
    half_prior_weight: f32,
    /// A form with an accent or a capital gets all forms of its word as a prior, which counts as this many links.
    word_prior_links: f32,
    /// The most that a piece's own links as an n-gram count for.
    piece_links: f32,
    /// A piece is neutral up to the first of these agreements, and has its full meaning from the second.
    neutral_agreements: [f32; 2],
    /// A piece of at most this length is always neutral.
    neutral_length: f32,
}

/// These were chosen with all-MiniLM-L6-v2 on Zulu and Yoruba.
const PARAMETERS: InitParameters = InitParameters {
    ngram_prior_links: 10.0,
    spelling_links: 0.1,
    reference_length: 4.0,
    half_prior_weight: 0.02,
    word_prior_links: 3.0,
    piece_links: 3.0,
    neutral_agreements: [0.2, 0.5],
    neutral_length: 2.0,
};

/// An n-gram's source token is ignored if it has less than this share of a token's n-gram prior.
const LEAST_SHARE: f32 = 1e-3;
/// The number of source tokens that `new-tokens.json` records for each target token.
const SOURCES_RECORDED: usize = 5;

/// How one token's embedding is computed. The same weights apply to each of the model's embedding matrices.
#[derive(Default)]
pub struct EmbeddingInit {
    /// The weights sum to 1, and the largest comes first.
    weights: SourceWeights,
    /// The share of the neutral embedding in the result.
    neutral_share: f32,
    /// From 0 to 1: the agreement of its source tokens, discounted if it has few links. It is 0 without any link.
    pub confidence: f32,
    /// What a fit or earlier training adds to the input embedding.
    pub offset: Option<Vec<f32>>,
}

pub type EmbeddingInits = BTreeMap<u32, EmbeddingInit>;

impl EmbeddingInit {
    /// The mean of `tokens`, which a user gave as the translation.
    pub fn translation(tokens: &[u32]) -> Self {
        let weights = tokens.iter().map(|&id| (id, 1.0 / tokens.len() as f32)).collect();
        Self { weights, confidence: 1.0, ..Self::default() }
    }

    /// The weighted mean in one matrix, whose source `embeddings` these are.
    pub fn mean(&self, embeddings: &Embeddings) -> Vec<f32> {
        let mut embedding = embeddings.centred_sum(&self.weights);
        let found = dot(&embedding, &embedding).sqrt();
        let scale = if embedding.len() > 1 && found > 0.0 {
            embeddings.weighted_distance(&self.weights) / found
        } else {
            1.0
        };
        embedding
            .iter_mut()
            .zip(&embeddings.centre)
            .for_each(|(value, centre)| *value = centre + scale * *value);
        embedding
    }

    /// The token's input embedding.
    pub fn input_embedding(&self, embeddings: &Embeddings, neutral: &[f32]) -> Vec<f32> {
        let mut embedding = self.mean(embeddings);
        if self.neutral_share > 0.0 {
            embedding
                .iter_mut()
                .zip(neutral)
                .for_each(|(value, neutral)| *value += self.neutral_share * (neutral - *value));
        }
        embedding.iter_mut().zip(self.offset.iter().flatten()).for_each(|(value, offset)| *value += offset);
        embedding
    }

    /// The source tokens with the largest weights, rounded for display.
    pub fn strongest(&self) -> SourceWeights {
        let strongest = self.weights.iter().take(if self.confidence > 0.0 { SOURCES_RECORDED } else { 0 });
        strongest
            .map(|&(id, weight)| (id, (weight * 100.0).round() / 100.0))
            .filter(|&(_, weight)| weight > 0.0)
            .collect()
    }
}

/// a(g).
pub fn ngram_weight(ngram: &str, alignment: &NgramAlignment) -> f32 {
    (alignment.agreement * length(ngram) / PARAMETERS.reference_length).powi(2)
}

pub struct EmbeddingInitializer<'a> {
    counts: &'a AlignmentCounts,
    embeddings: &'a Embeddings,
    pub ngrams: NgramTable<'a>,
    folding: Folding,
    /// For each word, the links of all its forms that are not copied from the source.
    pooled: Vec<Tally<u32>>,
    /// The stems of a glossary's words, each with the tokens of its translation.
    stems: &'a FxHashMap<String, Vec<u32>>,
}

impl<'a> EmbeddingInitializer<'a> {
    pub fn new(
        counts: &'a AlignmentCounts,
        embeddings: &'a Embeddings,
        folding: Folding,
        stems: &'a FxHashMap<String, Vec<u32>>,
    ) -> Self {
        let mut pooled = vec![Tally::default(); counts.words.len()];
        for form in counts.forms.values().filter(|form| !form.is_copied()) {
            pooled[form.word].0.extend(&form.links.0);
        }
        Self { counts, embeddings, ngrams: NgramTable::new(counts, embeddings), folding, pooled, stems }
    }

    /// Adds λ(t) ngrams(t,s) for the token with this `key`. `word` is the index of the word that the token is, if any.
    fn add_ngram_prior(&self, key: &str, word: Option<usize>, sums: &mut Accumulator) {
        let whole = word
            .filter(|&word| self.counts.words[word].count > 0)
            .map(|word| self.ngrams.of_word(word, sums));
        let (mut weighted, mut whole_weight, mut count) = (Vec::new(), 0.0, 0_f32);
        // Once an n-gram is not listed, no longer one from the same start is.
        let mut unlisted_start = None;
        for_each_ngram(key, |span| {
            let ngram = &key[span.clone()];
            let listed = if unlisted_start == Some(span.start) { None } else { self.ngrams.get(ngram) };
            count += 1.0;
            match listed {
                Some(alignment) => weighted.push((alignment, ngram_weight(ngram, alignment))),
                None => {
                    unlisted_start = Some(span.start);
                    whole_weight += whole.as_ref().map_or(0.0, |whole| ngram_weight(ngram, whole));
                }
            }
        });
        weighted.extend(whole.as_ref().map(|whole| (whole, whole_weight)));

        // Overlapping n-grams are not independent evidence, so the threshold grows with the root of their number.
        let sum: f32 = weighted.iter().map(|(alignment, a)| alignment.mass * a).sum();
        let scale = PARAMETERS.ngram_prior_links / (sum + PARAMETERS.half_prior_weight * count.sqrt());
        for (alignment, a) in weighted {
            let large = alignment.weights.iter().take_while(|(_, weight)| weight * a > LEAST_SHARE * sum);
            large.for_each(|&(id, weight)| sums.add(id, weight * a * scale));
        }
    }

    /// Adds the translation of the longest glossary stem in `key`, with twice the weight of the n-gram prior.
    fn add_glossary_prior(&self, key: &str, sums: &mut Accumulator) {
        if self.stems.is_empty() {
            return;
        }
        let bounds = Vec::from_iter(key.char_indices().map(|(at, _)| at).chain([key.len()]));
        let spans =
            bounds.iter().flat_map(|&start| bounds.iter().filter_map(move |&end| key.get(start..end)));
        if let Some((_, tokens)) =
            spans.filter_map(|span| self.stems.get_key_value(span)).max_by_key(|(stem, _)| stem.len())
        {
            tokens
                .iter()
                .for_each(|&id| sums.add(id, 2.0 * PARAMETERS.ngram_prior_links / tokens.len() as f32));
        }
    }

    /// Normalises `weights`, of which `links` were observed and not borrowed.
    fn finish(&self, mut weights: SourceWeights, links: f32) -> (EmbeddingInit, f32) {
        let sum = total(&weights);
        weights.iter_mut().for_each(|(_, weight)| *weight /= sum);
        let distance = self.embeddings.weighted_distance(&weights).max(f32::MIN_POSITIVE);
        let agreement = (self.embeddings.centred_length(&weights) / distance).min(1.0);
        let confidence = agreement * (links + 0.5) / (links + 1.5);
        (EmbeddingInit { weights, confidence, ..EmbeddingInit::default() }, agreement)
    }

    /// The initialisation of a token behind the gate. `has_ends` says whether such tokens show where a word ends.
    pub fn gated(&self, spelling: &str, has_ends: bool, sums: &mut Accumulator) -> EmbeddingInit {
        let text = unbounded(spelling);
        let is_unspaced = text.starts_with(is_unspaced);
        let may_be_word =
            is_unspaced || (spelling.starts_with(WORD_START) && (spelling.ends_with(WORD_END) || !has_ends));
        let word_key = bounded(&self.folding.key(text));
        let word = self.counts.words.get_index_of(&word_key).filter(|_| may_be_word);
        let key = if word.is_some() || is_unspaced { word_key } else { self.folding.key(spelling) };

        self.add_ngram_prior(&key, word, sums);
        self.add_glossary_prior(&key, sums);
        let word_links = word.map(|word| &self.pooled[word]).filter(|links| !links.0.is_empty());
        let mut links = 0.0;
        if let Some(word_links) = word_links {
            links = word_links.total();
            sums.add_scaled(&word_links.0, 1.0);
            let form = self
                .counts
                .forms
                .get(text)
                .filter(|form| text != unbounded(&key) && form.links.total() < links);
            if let Some(form) = form {
                let prior = sums.take_largest();
                sums.add_scaled(&prior, (PARAMETERS.word_prior_links / total(&prior)).min(1.0));
                sums.add_scaled(&form.links.0, 1.0);
            }
        } else if let Some(alignment) = self.ngrams.get(&key) {
            links = alignment.links.min(PARAMETERS.piece_links);
            sums.add_scaled(&alignment.weights, links);
        }

        let (mut init, agreement) = self.finish(sums.take_largest(), links);
        if word_links.is_none() {
            let [least, full] = PARAMETERS.neutral_agreements;
            let is_short = length(text) <= PARAMETERS.neutral_length;
            init.neutral_share =
                if is_short { 1.0 } else { ((full - agreement) / (full - least)).clamp(0.0, 1.0) };
            init.confidence *= 1.0 - init.neutral_share;
        }
        init
    }

    /// The initialisation of a token that was added without a gate, and whose text is `text`.
    pub fn plain(&self, token: &NewToken, text: &str, sums: &mut Accumulator) -> EmbeddingInit {
        let letters = self.folding.key(&self.folding.form(text.trim()));
        let starts_word = text.starts_with(' ') && !letters.starts_with(is_unspaced);
        let word = self.counts.words.get_index_of(&bounded(&letters)).filter(|_| starts_word);
        let key = if starts_word { format!("{WORD_START}{letters}") } else { letters };
        self.add_ngram_prior(&key, word, sums);
        self.add_glossary_prior(&key, sums);
        let links = self.counts.tokens.get(&token.id).map_or(&[][..], |links| &links.0);
        sums.add_scaled(links, 1.0);

        let aligned = sums.take_largest();
        sums.add_scaled(&aligned, 1.0);
        token
            .pieces
            .iter()
            .for_each(|&piece| sums.add(piece, PARAMETERS.spelling_links / token.pieces.len() as f32));
        let (init, _) = self.finish(sums.take_largest(), total(links));
        EmbeddingInit { confidence: if aligned.is_empty() { 0.0 } else { init.confidence }, ..init }
    }
}
