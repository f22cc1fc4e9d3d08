//! Finding a model, and checking the settings against it before its weights are fetched.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::weights::{Access, Tensor, Weights};
use super::{Affine, Layer};
use crate::aligners::{DEFAULT_MODEL, Device, Precision};
use crate::hub::Location;
use crate::simd::layer_norm;
use crate::{AlignerConfig, Error, Progress, files};

/// The layers that align best, by the last part of a model's name.
const BEST_LAYERS: [(&str, usize); 5] = [
    ("awesome-align-with-co", 8),
    ("bert-base-multilingual-cased", 8),
    ("xlm-roberta-base", 8),
    ("paraphrase-multilingual-MiniLM-L12-v2", 6),
    ("distilbert-base-multilingual-cased", 4),
];
const CLASSIC_LAYER: usize = 8;
const WEIGHT_FILES: [&str; 2] = ["model.safetensors", "pytorch_model.bin"];
const ONNX_FILES: [&str; 2] = ["onnx/model.onnx", "model.onnx"];

/// What `config.json` says.
#[derive(Clone, Copy)]
pub struct Shape {
    pub depth: usize,
    pub width: usize,
    pub inner: usize,
    pub heads: usize,
    pub epsilon: f32,
    pub pad_id: u32,
    /// Whether the family's activations are uneven enough that int8 must take a slower, more careful way.
    pub has_outliers: bool,
    /// XLM-R numbers its positions from past the padding id.
    first_position: usize,
    positions: usize,
    is_distilled: bool,
}

impl Shape {
    fn read(path: &Path) -> Result<Self> {
        let json: Value = files::read_json(path)?;
        let number = |keys: &[&str]| {
            let found = keys
                .iter()
                .find_map(|&key| json[key].as_u64())
                .filter(|number| (1..1 << 20).contains(number));
            found
                .map(|number| number as usize)
                .ok_or_else(|| files::damaged(path, format!("it has no usable {}", keys[0])))
        };
        let family = json["model_type"].as_str().unwrap_or("bert");
        let activation = json["hidden_act"].as_str().or(json["activation"].as_str()).unwrap_or("gelu");
        let is_roberta = matches!(family, "xlm-roberta" | "roberta" | "camembert");
        let is_absolute = json["position_embedding_type"].as_str().is_none_or(|kind| kind == "absolute");
        if !(is_roberta || matches!(family, "bert" | "distilbert")) || activation != "gelu" || !is_absolute {
            bail!(
                "the architecture {family} (with {activation}) is not supported; use a BERT, XLM-R or DistilBERT encoder, or a plugin"
            );
        }
        let pad_id = json["pad_token_id"].as_u64().unwrap_or(is_roberta.into()) as u32;
        let shape = Self {
            depth: number(&["num_hidden_layers", "n_layers"])?,
            width: number(&["hidden_size", "dim"])?,
            inner: number(&["intermediate_size", "hidden_dim"])?,
            heads: number(&["num_attention_heads", "n_heads"])?,
            positions: number(&["max_position_embeddings"])?,
            epsilon: json["layer_norm_eps"].as_f64().unwrap_or(1e-12) as f32,
            first_position: if is_roberta { pad_id as usize + 1 } else { 0 },
            is_distilled: family == "distilbert",
            has_outliers: family != "bert",
            pad_id,
        };
        let is_sound = shape.width.is_multiple_of(shape.heads) && shape.positions >= shape.first_position + 4;
        ensure!(is_sound, files::damaged(path, "its sizes do not fit together"));
        Ok(shape)
    }
}

pub struct Model {
    pub name: String,
    pub shape: Shape,
    pub layer: usize,
    pub max_length: usize,
    pub device: Device,
    pub precision: Precision,
    pub classic: bool,
    /// The weights, or the whole network if `is_exported`.
    pub weights_path: PathBuf,
    pub is_exported: bool,
    pub(super) location: Location,
    pub(super) progress: Progress,
}

impl Model {
    /// `export_suffix` is that of the whole networks which the backend can run.
    pub fn find(config: &AlignerConfig, export_suffix: Option<&str>, progress: &Progress) -> Result<Self> {
        config.refuse_options()?;
        let name = config.model.clone().unwrap_or_else(|| DEFAULT_MODEL.into());
        let export = Some(PathBuf::from(&name)).filter(|path| path.is_file());
        ensure!(
            export.is_none() || export_suffix.is_some(),
            "this backend takes a folder or a Hub name; an .onnx file needs --backend onnx"
        );
        let location = match &export {
            Some(path) => {
                let folder =
                    path.ancestors().skip(1).take(2).find(|folder| folder.join("config.json").is_file());
                Location::Folder(
                    folder
                        .context("put the model's config.json and tokenizer.json beside the file")?
                        .to_owned(),
                )
            }
            None => Location::find(Path::new(&name))?,
        };
        let shape = Shape::read(&location.require(&["config.json"], progress)?)?;
        let asked = config.layer.or(config.classic.then_some(CLASSIC_LAYER));
        if let Some(layer) = asked.filter(|&layer| layer > shape.depth) {
            bail!(Error::Config(format!(
                "{name} has no layer {layer}; choose --layer from 0 to {}",
                shape.depth
            )));
        }
        let longest = shape.positions - shape.first_position;
        if config.max_length.is_some_and(|length| length > longest.max(512)) {
            bail!(Error::Config(format!("{name} takes at most {longest} pieces; lower --max-length")));
        }
        let onnx_files = if export_suffix == Some("onnx") { &ONNX_FILES[..] } else { &[] };
        let weights_path =
            export.map_or_else(|| location.require(&[&WEIGHT_FILES, onnx_files].concat(), progress), Ok)?;
        let is_exported = !WEIGHT_FILES.iter().any(|file| weights_path.ends_with(file));
        let is_named =
            |own: &str| name.split('/').any(|part| part == own || part.ends_with(&format!("--{own}")));
        let best = BEST_LAYERS
            .iter()
            .find(|(own, layer)| is_named(own) && *layer <= shape.depth)
            .map(|&(_, layer)| layer);
        let device = config.device.unwrap_or(Device::Cpu);
        let is_half = device != Device::Cpu && config.fp16 != Some(false) && !is_exported;
        let precision = config.precision.unwrap_or(if is_half { Precision::F16 } else { Precision::F32 });
        ensure!(
            !is_exported || precision == Precision::F32,
            "an exported network keeps its own precision; remove --precision"
        );
        Ok(Self {
            layer: asked.unwrap_or(if is_exported {
                shape.depth
            } else {
                best.unwrap_or((2 * shape.depth).div_ceil(3))
            }),
            max_length: config.max_length.unwrap_or(512).min(longest),
            classic: config.classic,
            progress: progress.clone(),
            name,
            shape,
            device,
            precision,
            weights_path,
            is_exported,
            location,
        })
    }

    pub fn embeddings(&self) -> Result<Embeddings> {
        let (weights, shape) = (Weights::open(&self.weights_path)?, self.shape);
        let load =
            |name: &str, shape: &[usize]| weights.tensor(&format!("embeddings.{name}"), shape, Access::Read);
        let mut offsets = load("position_embeddings.weight", &[shape.positions, shape.width])?
            [shape.first_position * shape.width..]
            .to_vec();
        if !shape.is_distilled {
            let mut kind = vec![0.0; shape.width];
            weights.read_row("embeddings.token_type_embeddings.weight", 0, &mut kind)?;
            offsets.iter_mut().zip(kind.iter().cycle()).for_each(|(offset, kind)| *offset += kind);
        }
        let norm = Affine {
            weight: load("LayerNorm.weight", &[shape.width])?,
            bias: load("LayerNorm.bias", &[shape.width])?,
        };
        Ok(Embeddings { weights, offsets, norm, shape })
    }

    /// The layers up to the chosen one, with each tensor passed through `convert`.
    pub fn layers<W>(&self, access: Access, convert: impl Fn(Tensor) -> Result<W>) -> Result<Vec<Layer<W>>> {
        let (weights, Shape { width, inner, is_distilled, .. }) =
            (Weights::open(&self.weights_path)?, self.shape);
        let layer = |index: usize| {
            let load = |bert: &str, distilled: &str, shape: &[usize]| {
                let name = if is_distilled {
                    format!("transformer.layer.{index}.{distilled}")
                } else {
                    format!("encoder.layer.{index}.{bert}")
                };
                let part =
                    |part: &str, shape| convert(weights.tensor(&format!("{name}.{part}"), shape, access)?);
                anyhow::Ok(Affine { weight: part("weight", shape)?, bias: part("bias", &shape[..1])? })
            };
            Ok(Layer {
                attention: [
                    load("attention.self.query", "attention.q_lin", &[width, width])?,
                    load("attention.self.key", "attention.k_lin", &[width, width])?,
                    load("attention.self.value", "attention.v_lin", &[width, width])?,
                ],
                attention_out: load("attention.output.dense", "attention.out_lin", &[width, width])?,
                attention_norm: load("attention.output.LayerNorm", "sa_layer_norm", &[width])?,
                up: load("intermediate.dense", "ffn.lin1", &[inner, width])?,
                down: load("output.dense", "ffn.lin2", &[width, inner])?,
                norm: load("output.LayerNorm", "output_layer_norm", &[width])?,
            })
        };
        (0..self.layer).map(layer).collect()
    }
}

/// The input of the first layer. The table of word pieces is most of a multilingual model, so it stays on disk.
pub struct Embeddings {
    weights: Weights,
    /// What each position adds.
    offsets: Vec<f32>,
    norm: Affine<Tensor>,
    shape: Shape,
}

impl Embeddings {
    pub fn look_up(&self, sequences: &[&[u32]]) -> Result<Vec<f32>> {
        let width = self.shape.width;
        let mut vectors = vec![0.0; sequences.iter().map(|ids| ids.len() * width).sum()];
        let pieces = sequences.iter().flat_map(|ids| ids.iter().zip(self.offsets.chunks(width)));
        for (vector, (&id, offset)) in vectors.chunks_mut(width).zip(pieces) {
            self.weights.read_row("embeddings.word_embeddings.weight", id as usize, vector)?;
            vector.iter_mut().zip(offset).for_each(|(value, offset)| *value += offset);
            layer_norm(vector, &self.norm.weight, &self.norm.bias, self.shape.epsilon);
        }
        Ok(vectors)
    }
}
