//! The description of a model's architecture: its sizes and the names of its tensors.

use std::ops::Range;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use kintok_base::files;
use serde_json::Value;

use super::families::FAMILIES;
use super::layers::{Affine, Block};

/// A bound on the number of layers, in case `config.json` is damaged.
const MAX_DEPTH: usize = 1024;

/// One family of encoders, as listed in `families/mod.rs`.
pub struct Description {
    /// The values of `model_type` that it serves.
    pub model_types: &'static [&'static str],
    /// The prefix of the tensors' names in a checkpoint that has a task head, such as `bert.`.
    pub prefix: &'static str,
    pub read: fn(&Config<'_>) -> Result<Architecture>,
    /// The extra keys that the `config.json` of a generated test model needs.
    pub tiny_settings: &'static [(&'static str, usize)],
}

/// A model's `config.json`.
pub struct Config<'a> {
    pub json: &'a Value,
    pub path: &'a Path,
}

impl Config<'_> {
    /// The value of the first of `keys` that is present.
    pub fn size(&self, keys: &[&str]) -> Result<usize> {
        match keys.iter().find_map(|&key| self.json[key].as_u64()) {
            Some(size @ 1..0x10_0000) => Ok(size as usize),
            _ => bail!(files::damaged(self.path, format!("it has no usable {}", keys[0]))),
        }
    }

    /// Refuses an unsupported variant of the family, in which `key` is set to anything but `expected`.
    pub fn require(&self, key: &str, expected: &str) -> Result<()> {
        let value = self.json[key].as_str().unwrap_or(expected);
        ensure!(
            value == expected,
            "a model with the {key} {value} is not supported; use another, or a plugin"
        );
        Ok(())
    }

    /// The sizes that all families have, under their usual keys or DistilBERT's.
    pub fn shape(&self) -> Result<Shape> {
        let shape = Shape {
            depth: self.size(&["num_hidden_layers", "n_layers"])?,
            width: self.size(&["hidden_size", "dim"])?,
            inner: self.size(&["intermediate_size", "hidden_dim"])?,
            heads: self.size(&["num_attention_heads", "n_heads"])?,
            longest: self.size(&["max_position_embeddings"])?,
            epsilon: self.json["layer_norm_eps"].as_f64().unwrap_or(1e-12) as f32,
            pad_id: self.json["pad_token_id"].as_u64().unwrap_or(0) as u32,
            has_outliers: true,
        };
        self.check(
            shape.width.is_multiple_of(shape.heads) && shape.longest >= 4 && shape.depth <= MAX_DEPTH,
        )?;
        Ok(shape)
    }

    pub fn check(&self, is_sound: bool) -> Result<()> {
        ensure!(is_sound, files::damaged(self.path, "its sizes do not fit together"));
        Ok(())
    }

    /// Finds the model's family, and has it describe the architecture.
    pub fn read(&self) -> Result<(&'static Description, Architecture)> {
        let model_type = self.json["model_type"].as_str().unwrap_or("bert");
        let Some(family) = FAMILIES.iter().find(|family| family.model_types.contains(&model_type)) else {
            let known = Vec::from_iter(FAMILIES.iter().map(|family| family.model_types[0])).join(", ");
            bail!("the architecture {model_type} is not supported; use one of {known}, or a plugin");
        };
        Ok((family, (family.read)(self)?))
    }
}

#[derive(Clone, Copy)]
pub struct Shape {
    pub depth: usize,
    pub width: usize,
    pub inner: usize,
    pub heads: usize,
    /// The maximum sequence length.
    pub longest: usize,
    pub epsilon: f32,
    pub pad_id: u32,
    /// Whether the activations have outliers, so that int8 needs a scale for each token and not for each batch.
    pub has_outliers: bool,
}

/// A range of rows of a stored tensor.
#[derive(Clone)]
pub struct Part {
    /// `None` for zeros, which stand in for a bias that the model lacks.
    pub name: Option<String>,
    pub stored_shape: Vec<usize>,
    pub rows: Range<usize>,
}

impl Part {
    pub fn whole(name: String, shape: &[usize]) -> Self {
        Self { name: Some(name), stored_shape: shape.to_vec(), rows: 0..shape[0] }
    }

    pub fn shape(&self) -> Vec<usize> {
        [&[self.rows.len()], &self.stored_shape[1..]].concat()
    }
}

impl Affine<Part> {
    /// The tensors `NAME.weight`, which has this `shape`, and `NAME.bias`.
    pub fn named(name: String, shape: &[usize]) -> Self {
        Self {
            weight: Part::whole(format!("{name}.weight"), shape),
            bias: Part::whole(format!("{name}.bias"), &shape[..1]),
        }
    }

    pub fn with_bias(mut self, has_bias: bool) -> Self {
        self.bias.name.take_if(|_| !has_bias);
        self
    }

    /// Splits a fused linear layer, such as a combined QKV projection, into `N` equal parts.
    pub fn split<const N: usize>(self) -> [Self; N] {
        let size = self.weight.rows.len() / N;
        std::array::from_fn(|index| {
            let rows = index * size..(index + 1) * size;
            Self {
                weight: Part { rows: rows.clone(), ..self.weight.clone() },
                bias: Part { rows, ..self.bias.clone() },
            }
        })
    }
}

/// The tensors of the embedding layer: `norm(word + position + token type 0)`.
pub struct EmbeddingParts {
    /// The name of the word embedding matrix.
    pub words: &'static str,
    pub positions: Option<Part>,
    /// The name of the token type embedding matrix.
    pub token_types: Option<&'static str>,
    pub norm: Affine<Part>,
}

pub struct Architecture {
    pub shape: Shape,
    pub embeddings: EmbeddingParts,
    /// The blocks of each layer.
    pub layers: Vec<Vec<Block<Part>>>,
}
