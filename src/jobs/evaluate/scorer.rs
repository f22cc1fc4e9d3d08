//! Runs one model on a [`Test`]. A classifier ranks the labels by its logits. An embedder ranks them by the cosine
//! with the mean embedding of each label's texts, which for a single text is nearest-neighbour search.

use indexmap::IndexSet;
use kintok_base::error::{Error, Result, fail};
use kintok_vocab::Tokenizer;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::test_sets::Test;
use crate::context::Context;
use crate::embedder::{Embedder, Sentences};
use crate::jobs::adapt::model::Pretrained;
use crate::simd::{dot, normalise};
use crate::traits::Device;
use crate::traits::runtime::{EmbeddingOverrides, ModelKind};

/// The model's answer to one query, with labels as indices.
pub struct Choice {
    pub expected: usize,
    pub found: usize,
    /// The expected label's place, from 1.
    pub rank: usize,
}

fn best(scores: &[f32]) -> usize {
    (0..scores.len()).rev().max_by(|&a, &b| scores[a].total_cmp(&scores[b])).unwrap_or_default()
}

impl Choice {
    fn new(scores: &[f32], expected: usize) -> Self {
        let is_ahead =
            |&other: &usize| scores[other].total_cmp(&scores[expected]).then(expected.cmp(&other)).is_gt();
        Self { expected, found: best(scores), rank: 1 + (0..scores.len()).filter(is_ahead).count() }
    }
}

pub struct Scorer<'a> {
    model: &'a Pretrained,
    /// It is `None` for a classifier.
    embedder: Option<Embedder<'a>>,
    device: Option<Device>,
    context: &'a Context,
    /// The output for each sequence of ids so far. Source text has the same ids with a gate and without.
    outputs: FxHashMap<Vec<u32>, Vec<f32>>,
}

impl<'a> Scorer<'a> {
    pub fn new(model: &'a Pretrained, device: Option<Device>, context: &'a Context) -> Result<Self> {
        let embedder =
            (model.kind != ModelKind::Classifier).then(|| model.embedder(context, device)).transpose()?;
        Ok(Self { model, embedder, device, context, outputs: FxHashMap::default() })
    }

    fn logits(&self, sentences: &[Vec<u32>]) -> Result<Vec<Vec<f32>>> {
        let Some(runtime) = self.context.runtime.as_ref().filter(|runtime| runtime.is_available()) else {
            fail!(Unavailable, "a classifier needs PyTorch; run `python -m kintok` with the same flags")
        };
        let logits =
            runtime.classify(&self.model.checkpoint(self.device), sentences).map_err(Error::Caller)?;
        Ok(logits.chunks(logits.len() / sentences.len()).map(<[f32]>::to_vec).collect())
    }

    /// The embedding or the logits of each text, with the first of the `prompts` that the model has.
    fn outputs(&mut self, tokenizer: &Tokenizer, prompts: &[&str], texts: &[&str]) -> Result<Vec<Vec<f32>>> {
        let modules = &self.model.modules;
        let prompt =
            prompts.iter().find_map(|&name| modules.prompts.get(name).filter(|prompt| !prompt.is_empty()));
        let mut sentences = Sentences::new(tokenizer, prompt.unwrap_or(&modules.default_prompt), texts)?;
        let all = std::mem::take(&mut sentences.ids);
        let missing: IndexSet<&Vec<u32>> =
            all.iter().filter(|ids| !self.outputs.contains_key(*ids)).collect();
        sentences.ids = missing.into_iter().cloned().collect();
        let computed = match &self.embedder {
            _ if sentences.ids.is_empty() => Vec::new(),
            Some(embedder) => {
                embedder.embed(&sentences, &EmbeddingOverrides::new(), &self.context.progress)?
            }
            None => self.logits(&sentences.ids)?,
        };
        self.outputs.extend(sentences.ids.into_iter().zip(computed));
        Ok(all.iter().map(|ids| self.outputs[ids].clone()).collect())
    }

    /// Answers the test's queries, or with `in_source` their translations.
    pub fn choose(&mut self, tokenizer: &Tokenizer, test: &Test, in_source: bool) -> Result<Vec<Choice>> {
        let translations =
            Vec::from_iter(test.queries.iter().filter_map(|query| query.translation.as_deref()));
        let texts = if in_source {
            translations.clone()
        } else {
            test.queries.iter().map(|query| query.text.as_str()).collect()
        };
        // The two sides of a pair are of one kind, so neither gets the prompt of a query or of a document.
        let prompts: [&[&str]; 2] = if test.has_translations() {
            [&[], &[]]
        } else {
            [&["query"], &["document", "passage", "corpus"]]
        };
        let outputs = self.outputs(tokenizer, prompts[0], &texts)?;
        let mut expected = Vec::from_iter(test.queries.iter().filter_map(|query| query.label));

        if self.embedder.is_none() {
            if expected.is_empty() {
                expected =
                    self.outputs(tokenizer, &[], &translations)?.iter().map(|logits| best(logits)).collect();
            }
            return Ok(outputs
                .iter()
                .zip(expected)
                .map(|(logits, expected)| Choice::new(logits, expected))
                .collect());
        }
        let examples = &test.candidates.texts;
        let embedded = self.outputs(
            tokenizer,
            prompts[1],
            &Vec::from_iter(examples.iter().map(|(text, _)| text.as_str())),
        )?;
        let mut centroids = vec![vec![0.0; outputs[0].len()]; test.candidates.labels.len()];
        for (embedding, (_, label)) in embedded.iter().zip(examples) {
            centroids[*label].iter_mut().zip(embedding).for_each(|(sum, value)| *sum += value);
        }
        centroids.iter_mut().for_each(|centroid| normalise(centroid));
        let choices = outputs.par_iter().zip(expected).map(|(query, expected)| {
            Choice::new(&Vec::from_iter(centroids.iter().map(|centroid| dot(query, centroid))), expected)
        });
        Ok(choices.collect())
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    const ORACLE: &str = "import json, sys; from sentence_transformers import SentenceTransformer as Model; \
        print(json.dumps(Model(sys.argv[1], device='cpu').encode(sys.argv[2:], normalize_embeddings=True).tolist()))";

    /// `KINTOK_EMBEDDERS` may name other models to check, with commas between them.
    #[test]
    #[ignore = "downloads a model, and needs sentence-transformers"]
    fn embeddings_are_those_of_sentence_transformers() {
        let long = "The king crosses the bridge. ".repeat(120);
        let texts =
            ["Where is my card?", "Ngifuna ukuvula i-akhawunti.", "Café  au lait, 東京 2024!", "a", &long];
        let names =
            std::env::var("KINTOK_EMBEDDERS").unwrap_or("sentence-transformers/all-MiniLM-L6-v2".into());
        let context = Context::default();
        for name in names.split(',') {
            let printed = Command::new("python3").args(["-c", ORACLE, name]).args(texts).output().unwrap();
            assert!(printed.status.success(), "{}", String::from_utf8_lossy(&printed.stderr));
            let expected: Vec<Vec<f32>> = serde_json::from_slice(&printed.stdout).unwrap();

            let model = Pretrained::open(name.as_ref(), &context.progress).unwrap();
            let mut scorer = Scorer::new(&model, None, &context).unwrap();
            let found = scorer.outputs(model.tokenizer.tokenizer(), &[], &texts).unwrap();
            for (index, expected) in expected.iter().enumerate() {
                let cosine = dot(&found[index], expected);
                assert!(cosine >= 0.9999, "{name}, text {index}: {cosine}");
            }
        }
    }
}
