//! Evaluates an [`Extension`] on the held-out pairs: retrieval for each target language, and changes to source text.
//!
//! An embedder is run itself. For any other model, whose hidden states are not meant for retrieval, a sentence is the
//! sum of its centred token embeddings, each weighted by its smooth inverse frequency a / (a + p(t)).

use kintok_base::error::{Result, fail};
use kintok_base::progress::Progress;
use kintok_vocab::Tokenizer;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::align::{AlignedData, AlignedTokens};
use super::counts::{AlignmentCounts, WordReader};
use super::extension::Extension;
use super::model::Pretrained;
use super::report::{ChangedText, HeldOut, SourceChange, language_name};
use crate::embedder::{Embedder, Sentences};
use crate::simd::{dot, normalise};
use crate::traits::runtime::EmbeddingOverrides;

/// With fewer held-out pairs than this in a language, nothing is reported for it.
const FEWEST_TESTED: usize = 10;
/// With fewer than this, a run that learned nothing cannot be told from one that learned little.
const FEWEST_JUDGED: usize = 30;
/// Shuffled pairs exceed this t-value in about one run of 200.
const LEAST_T_VALUE: f32 = 2.6;
/// The a of the smooth inverse frequency: a token of this relative frequency gets half weight.
const COMMON: f32 = 1e-3;
const WORST_SHOWN: usize = 3;

pub fn percent(part: usize, whole: usize) -> f64 {
    (1000.0 * part as f64 / whole.max(1) as f64).round() / 10.0
}

/// The held-out pairs of each target language.
fn by_language<'a>(aligned: &'a AlignedData<'a>) -> Vec<Vec<&'a AlignedTokens<'a>>> {
    let mut pairs = Vec::from_iter(aligned.held_out());
    pairs.sort_by_key(|pair| pair.languages[1]);
    pairs.chunk_by(|a, b| a.languages[1] == b.languages[1]).map(<[_]>::to_vec).collect()
}

/// Refuses a run whose training pairs say nothing about the held-out ones. It is a t-test: a held-out sentence's words
/// must have more of their translations in its own source sentence than in the others.
pub fn check_learned(
    aligned: &AlignedData<'_>,
    counts: &AlignmentCounts,
    reader: WordReader<'_>,
    languages: &[String],
) -> Result<()> {
    for pairs in by_language(aligned).into_iter().filter(|pairs| pairs.len() >= FEWEST_JUDGED) {
        let translations = Vec::from_iter(pairs.iter().map(|pair| {
            let words = reader
                .splitter
                .words(pair.target_text)
                .into_iter()
                .map(|span| reader.folding.form(&pair.target_text[span]));
            FxHashSet::from_iter(
                words.filter_map(|word| Some(counts.forms.get(word.as_ref())?.links.strongest()?.0)),
            )
        }));
        let matches = |target: usize, source: usize| {
            translations[target]
                .iter()
                .filter(|&&id| pairs[source].source.iter().any(|token| token.id == id))
                .count()
        };
        let count = pairs.len() as f32;
        let excess = Vec::from_iter((0..pairs.len()).map(|target| {
            matches(target, target) as f32
                - (0..pairs.len()).map(|source| matches(target, source)).sum::<usize>() as f32 / count
        }));
        let mean = excess.iter().sum::<f32>() / count;
        let variance = excess.iter().map(|value| (value - mean).powi(2)).sum::<f32>() / (count - 1.0);
        if mean <= LEAST_T_VALUE * (variance / count).sqrt() {
            let language = language_name(&languages[pairs[0].languages[1]]);
            fail!(
                Invalid,
                "nothing was learned for {language}: its held-out pairs match no better than random ones. The two sides are probably not translations of each other, or their lines are in another order; look at them with `kintok pairs`"
            );
        }
    }
    Ok(())
}

/// The number of `sentences` whose nearest neighbour among `translations` has the same index.
fn retrieved(sentences: &[Vec<f32>], translations: &[Vec<f32>]) -> usize {
    let hits = sentences.par_iter().zip(translations).filter(|(sentence, translation)| {
        let score = dot(sentence, translation);
        score > 0.0 && translations.iter().all(|other| dot(sentence, other) <= score)
    });
    hits.count()
}

/// The results of one [`Extension`].
pub struct Evaluation {
    /// By the index of the target language.
    pub targets: Vec<(usize, HeldOut)>,
    /// The mean cosine of a target sentence and its translation. It varies far less by chance than retrieval does.
    pub mean_cosine: f32,
    pub source: SourceChange,
}

/// The held-out pairs of one language, with what does not depend on the extension.
struct TestSet<'a> {
    language: usize,
    texts: [Vec<&'a str>; 2],
    source_ids: Vec<Vec<u32>>,
    source_vectors: Vec<Vec<f32>>,
    found_before: usize,
}

pub struct Evaluator<'a> {
    model: &'a Pretrained,
    embedder: Option<&'a Embedder<'a>>,
    progress: &'a Progress,
    sets: Vec<TestSet<'a>>,
    /// The centre of the source embeddings, for sentences that are sums of token embeddings.
    centre: Vec<f32>,
}

impl<'a> Evaluator<'a> {
    /// Returns `None` if there are too few held-out pairs.
    pub fn new(
        model: &'a Pretrained,
        original: &Tokenizer,
        embedder: Option<&'a Embedder<'a>>,
        aligned: &'a AlignedData<'a>,
        progress: &'a Progress,
    ) -> Result<Option<Self>> {
        let centre = model
            .weights
            .input_matrix()
            .read(aligned.held_out().flat_map(|pair| &pair.source).map(|token| token.id))?
            .centre;
        let mut evaluator = Self { model, embedder, progress, sets: Vec::new(), centre };
        let none = EmbeddingOverrides::new();
        for pairs in by_language(aligned).into_iter().filter(|pairs| pairs.len() >= FEWEST_TESTED) {
            let texts: (Vec<_>, Vec<_>) =
                pairs.iter().map(|pair| (pair.source_text, pair.target_text)).unzip();
            let source = evaluator.tokenize(original, &texts.0)?;
            let source_vectors = evaluator.vectors(&source, &none)?;
            let before =
                evaluator.vectors(&evaluator.tokenize(model.tokenizer.tokenizer(), &texts.1)?, &none)?;
            let (language, found_before) = (pairs[0].languages[1], retrieved(&before, &source_vectors));
            evaluator.sets.push(TestSet {
                language,
                texts: texts.into(),
                source_ids: source.ids,
                source_vectors,
                found_before,
            });
        }
        Ok((!evaluator.sets.is_empty()).then_some(evaluator))
    }

    fn tokenize(&self, tokenizer: &Tokenizer, texts: &[&str]) -> Result<Sentences> {
        Sentences::new(tokenizer, &self.model.modules.default_prompt, texts)
    }

    fn vectors(&self, sentences: &Sentences, overrides: &EmbeddingOverrides) -> Result<Vec<Vec<f32>>> {
        if let Some(embedder) = self.embedder {
            return embedder.embed(sentences, overrides, self.progress);
        }
        let mut counts: FxHashMap<u32, f32> = FxHashMap::default();
        sentences.ids.iter().flatten().for_each(|&id| *counts.entry(id).or_default() += 1.0);
        let total = sentences.ids.iter().map(Vec::len).sum::<usize>() as f32;
        let saved = self
            .model
            .weights
            .input_matrix()
            .read(counts.keys().copied().filter(|id| !overrides.contains_key(id)))?;
        let vectors = sentences.ids.par_iter().map(|ids| {
            let mut sum = vec![0.0; self.centre.len()];
            for id in ids {
                let embedding = overrides.get(id).map_or_else(|| saved.get(*id), Vec::as_slice);
                let weight = COMMON / (COMMON + counts[id] / total);
                for ((sum, value), centre) in sum.iter_mut().zip(embedding).zip(&self.centre) {
                    *sum += weight * (value - centre);
                }
            }
            normalise(&mut sum);
            sum
        });
        Ok(vectors.collect())
    }

    /// Evaluates `extension`, with the `trained` embeddings in place of its initial ones.
    pub fn evaluate_trained(
        &self,
        extension: &Extension,
        trained: &EmbeddingOverrides,
    ) -> Result<Evaluation> {
        let tokenizer = &extension.tokenizer;
        let overrides = |sentences: &Sentences| {
            let mut overrides = extension.overrides(sentences.ids.iter().flatten().copied());
            overrides.iter_mut().for_each(|(id, embedding)| {
                trained.get(id).into_iter().for_each(|new| embedding.clone_from(new))
            });
            overrides
        };
        let (mut targets, mut cosines, mut changed, mut texts) = (Vec::new(), Vec::new(), Vec::new(), 0);
        for set in &self.sets {
            let target = self.tokenize(tokenizer, &set.texts[1])?;
            let vectors = self.vectors(&target, &overrides(&target))?;
            cosines
                .extend(vectors.iter().zip(&set.source_vectors).map(|(target, source)| dot(target, source)));
            let (ids, pairs) = (target.ids.concat(), vectors.len());
            let held_out = HeldOut {
                pairs,
                found_before: percent(set.found_before, pairs),
                found_after: percent(retrieved(&vectors, &set.source_vectors), pairs),
                found_after_training: None,
                unknown_tokens: percent(
                    ids.iter().filter(|&&id| Some(id) == tokenizer.unk_id()).count(),
                    ids.len(),
                ),
            };
            targets.push((set.language, held_out));

            let source = self.tokenize(tokenizer, &set.texts[0])?;
            let different =
                Vec::from_iter((0..pairs).filter(|&index| source.ids[index] != set.source_ids[index]));
            let mut compared =
                Sentences::from(Vec::from_iter(different.iter().map(|&index| source.ids[index].clone())));
            // A sum of token embeddings is weighted by the frequencies in all the sentences, so it needs them all.
            if self.embedder.is_none() && !different.is_empty() {
                compared.ids.extend(
                    (0..pairs)
                        .filter(|index| !different.contains(index))
                        .map(|index| source.ids[index].clone()),
                );
            }
            for (&index, vector) in different.iter().zip(self.vectors(&compared, &overrides(&compared))?) {
                let cosine = (f64::from(dot(&vector, &set.source_vectors[index])) * 1000.0).round() / 1000.0;
                changed.push(ChangedText { text: set.texts[0][index].to_owned(), cosine });
            }
            texts += pairs;
        }
        changed.sort_by(|a, b| a.cosine.total_cmp(&b.cosine));
        let lowest_cosine = changed.first().map_or(1.0, |worst| worst.cosine);
        let source = SourceChange {
            texts,
            changed: changed.len(),
            lowest_cosine,
            worst: changed.into_iter().take(WORST_SHOWN).collect(),
        };
        Ok(Evaluation { targets, mean_cosine: cosines.iter().sum::<f32>() / cosines.len() as f32, source })
    }

    pub fn evaluate(&self, extension: &Extension) -> Result<Evaluation> {
        self.evaluate_trained(extension, &EmbeddingOverrides::new())
    }
}
