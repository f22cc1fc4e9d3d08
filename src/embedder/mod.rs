//! Sentence embeddings from a pretrained model, as sentence-transformers computes them.
//!
//! A model of a family that kintok's own encoder supports runs in this process. Any other goes through the caller's
//! [`ModelRuntime`], which is PyTorch in the Python package.

mod fit;
mod pooling;

use std::cmp::Reverse;

use kintok_base::error::{Error, Result, fail};
use kintok_base::progress::Progress;
use kintok_vocab::Tokenizer;
use rayon::prelude::*;

use crate::aligners::NativeEncoder;
use crate::traits::runtime::{Checkpoint, EmbeddingOverrides, ModelRuntime};

/// The tokens in one forward pass, which then fits a core's cache.
const BATCH_TOKENS: usize = 512;

enum Engine<'a> {
    Native(Box<NativeEncoder>),
    Runtime(&'a dyn ModelRuntime),
}

pub struct Embedder<'a> {
    engine: Engine<'a>,
    model: Checkpoint<'a>,
    /// The special tokens before and after each text.
    template: [Vec<u32>; 2],
    /// The most tokens of a text, without those.
    longest: usize,
}

/// Tokenized texts.
pub struct Sentences {
    pub ids: Vec<Vec<u32>>,
    /// The number of tokens of the prompt that each starts with.
    prompt_tokens: usize,
}

impl From<Vec<Vec<u32>>> for Sentences {
    fn from(ids: Vec<Vec<u32>>) -> Self {
        Self { ids, prompt_tokens: 0 }
    }
}

impl Sentences {
    /// Tokenizes each text after the `prompt`.
    pub fn new(tokenizer: &Tokenizer, prompt: &str, texts: &[&str]) -> Result<Self> {
        let ids = texts.par_iter().map(|text| tokenizer.encode_special(&format!("{prompt}{text}")));
        Ok(Self {
            ids: ids.collect::<Result<_>>()?,
            prompt_tokens: tokenizer.encode_special(prompt.trim_end())?.len(),
        })
    }
}

impl<'a> Embedder<'a> {
    /// Loads `model`, whose texts are truncated to `max_length` tokens. The error says what it needs to run.
    pub fn load(
        model: Checkpoint<'a>,
        tokenizer: &Tokenizer,
        max_length: usize,
        runtime: Option<&'a dyn ModelRuntime>,
    ) -> Result<Self> {
        if let Some(class) = model.modules.unsupported.first() {
            fail!(
                Unavailable,
                "kintok cannot run this model's module {class}; run it with sentence-transformers"
            );
        }
        let (engine, positions) = match (NativeEncoder::load(model.folder), runtime) {
            (Ok(encoder), _) => {
                let positions = encoder.longest();
                (Engine::Native(Box::new(encoder)), positions)
            }
            (Err(_), Some(runtime)) if runtime.is_available() => (Engine::Runtime(runtime), usize::MAX),
            (Err(cause), _) => {
                let cause = format!("{cause:#}");
                let cause = cause.split(';').next().unwrap_or_default();
                fail!(
                    Unavailable,
                    "this model needs PyTorch ({cause}); run `python -m kintok` with the same flags"
                )
            }
        };
        let template = tokenizer.template_ids();
        let longest = max_length.min(positions).saturating_sub(template[0].len() + template[1].len());
        Ok(Self { engine, model, template, longest })
    }

    /// A text's ids, truncated and with the special tokens around them.
    fn sequence(&self, ids: &[u32]) -> Vec<u32> {
        [&self.template[0], &ids[..ids.len().min(self.longest)], &self.template[1]].concat()
    }

    /// The unit-length embedding of each sentence. `overrides` stand in for embeddings that the checkpoint lacks.
    pub fn embed(
        &self,
        sentences: &Sentences,
        overrides: &EmbeddingOverrides,
        progress: &Progress,
    ) -> Result<Vec<Vec<f32>>> {
        let ids = &sentences.ids;
        let encoder = match &self.engine {
            _ if ids.is_empty() => return Ok(Vec::new()),
            Engine::Native(encoder) => encoder,
            Engine::Runtime(runtime) => {
                let truncated =
                    Vec::from_iter(ids.iter().map(|ids| ids[..ids.len().min(self.longest)].to_vec()));
                let values = runtime.embed(&self.model, &truncated, overrides).map_err(Error::Caller)?;
                return Ok(values.chunks(values.len() / ids.len()).map(<[f32]>::to_vec).collect());
            }
        };
        let skipped = match sentences.prompt_tokens {
            tokens @ 1.. if !self.model.modules.pools_prompt => self.template[0].len() + tokens,
            _ => 0,
        };

        // The longest go first, so that no thread is left with a long batch at the end.
        let mut sequences = Vec::from_iter(ids.iter().map(|ids| self.sequence(ids)).enumerate());
        sequences.sort_by_key(|(_, ids)| Reverse(ids.len()));
        let mut held = 0;
        let batches = Vec::from_iter(sequences.split_inclusive(|(_, ids)| {
            held = if held >= BATCH_TOKENS { 0 } else { held } + ids.len();
            held >= BATCH_TOKENS
        }));
        let step = progress.step("running the model", "texts", Some(ids.len() as u64));
        let embedded = batches.into_par_iter().with_max_len(1).map(|batch| {
            let sequences = Vec::from_iter(batch.iter().map(|(_, ids)| ids.as_slice()));
            let states = if sequences[0].is_empty() {
                Ok(Vec::new())
            } else {
                encoder.hidden_states(&sequences, overrides)
            };
            let (states, width) = (states.map_err(Error::Caller)?, encoder.width());
            let mut rest = states.as_slice();
            let embeddings = Vec::from_iter(batch.iter().map(|(index, ids)| {
                let states = rest.split_off(..ids.len() * width).expect("each token has a state");
                (*index, pooling::embedding(self.model.modules, states, width, skipped))
            }));
            step.advance(batch.len() as u64).map(|()| embeddings)
        });
        let mut embedded = embedded.collect::<Result<Vec<_>>>()?.concat();
        embedded.sort_by_key(|(index, _)| *index);
        Ok(embedded.into_iter().map(|(_, embedding)| embedding).collect())
    }
}
