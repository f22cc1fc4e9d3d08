//! Finding a model, and checking the settings against it before its weights are fetched.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use kintok_base::error::Error;
use kintok_base::files;
use kintok_base::folder::{Folder, LocalFolder};
use kintok_base::progress::Progress;
use serde_json::Value;

use super::architecture::{Architecture, Config, Shape};
use super::layers::{Affine, Block};
use super::weights::{Access, Tensor, Weights};
use crate::aligners::Device;
use crate::aligners::config::{ModelSettings, Precision};
use crate::checkpoint::tensors;
use crate::simd::layer_norm;
use crate::traits::runtime::EmbeddingOverrides;

/// The layers that align best, by the last part of a model's name.
const BEST_LAYERS: [(&str, usize); 6] = [
    ("awesome-align-with-co", 8),
    ("bert-base-multilingual-cased", 8),
    ("xlm-roberta-base", 8),
    ("LaBSE", 6),
    ("paraphrase-multilingual-MiniLM-L12-v2", 6),
    ("distilbert-base-multilingual-cased", 4),
];
/// The files that hold the weights or the shard index, in order of preference.
const WEIGHT_FILES: [&str; 4] = [
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
];
const ONNX_FILES: [&str; 2] = ["onnx/model.onnx", "model.onnx"];
const WINDOW: usize = 512;

pub struct EncoderModel {
    pub name: String,
    pub shape: Shape,
    pub layer: usize,
    pub max_length: usize,
    pub device: Device,
    pub precision: Precision,
    pub keeps_blank_pieces: bool,
    /// The weights, their shard index, or an exported graph if `is_exported`.
    pub weights_path: PathBuf,
    pub is_exported: bool,
    architecture: Architecture,
    prefix: &'static str,
    pub(super) folder: Box<dyn Folder>,
}

/// An exported file's `config.json` is beside it or one folder up.
fn folder_of_export(path: &Path) -> Result<Box<dyn Folder>> {
    let folder = path.ancestors().skip(1).take(2).find(|folder| folder.join("config.json").is_file());
    let folder = folder.context("put the model's config.json and tokenizer.json beside the file")?;
    Ok(Box::new(LocalFolder(folder.to_owned())))
}

fn best_layer(name: &str, depth: usize) -> usize {
    // In a Hub cache the folder's name ends in `--NAME`.
    let mut known = BEST_LAYERS
        .iter()
        .filter(|(known_name, _)| name.split('/').any(|part| part.rsplit("--").next() == Some(known_name)));
    known.find(|(_, layer)| *layer <= depth).map_or((2 * depth).div_ceil(3), |&(_, layer)| layer)
}

fn check_settings(settings: &ModelSettings, Shape { depth, longest, .. }: Shape) -> Result<(), Error> {
    let name = &settings.name;
    if let Some(layer) = settings.layer.filter(|&layer| layer > depth) {
        return Err(Error::Config(format!("{name} has no layer {layer}; choose `layer` from 0 to {depth}")));
    }
    if settings.max_length.is_some_and(|length| length > longest.max(WINDOW)) {
        return Err(Error::Config(format!("{name} takes at most {longest} pieces; lower `max_length`")));
    }
    Ok(())
}

impl EncoderModel {
    /// Finds the model. `export_suffix` is the file extension of the exported graphs that the backend can run.
    pub fn find(settings: &ModelSettings, export_suffix: Option<&str>, progress: &Progress) -> Result<Self> {
        let export = Some(PathBuf::from(&settings.name)).filter(|path| path.is_file());
        let folder = match &export {
            Some(_) if export_suffix.is_none() => {
                bail!("this backend takes a folder or a Hub name; an .onnx file needs the `backend` onnx")
            }
            Some(path) => folder_of_export(path)?,
            None => kintok_corpus::hub::find(Path::new(&settings.name), progress)?,
        };
        let path = folder.require(&["config.json"])?;
        let (family, architecture) = Config { json: &files::read_json(&path)?, path: &path }.read()?;
        let shape = architecture.shape;
        check_settings(settings, shape)?;

        let onnx_files = if export_suffix == Some("onnx") { &ONNX_FILES[..] } else { &[] };
        let weights_path =
            export.map_or_else(|| folder.require(&[&WEIGHT_FILES, onnx_files].concat()), Ok)?;
        let is_exported = !WEIGHT_FILES.iter().any(|file| weights_path.ends_with(file));
        let precision = match (settings.precision, is_exported) {
            (Some(Precision::F32) | None, true) => Precision::F32,
            (Some(_), true) => bail!("an exported network keeps its own precision; remove `precision`"),
            (asked, false) => asked.unwrap_or(settings.default_precision),
        };
        Ok(Self {
            name: settings.name.clone(),
            layer: settings.layer.unwrap_or(if is_exported {
                shape.depth
            } else {
                best_layer(&settings.name, shape.depth)
            }),
            max_length: settings.max_length.unwrap_or(WINDOW).min(shape.longest),
            device: settings.device,
            keeps_blank_pieces: settings.keeps_blank_pieces,
            prefix: family.prefix,

            shape,
            precision,
            weights_path,
            is_exported,
            architecture,
            folder,
        })
    }

    /// The files that hold the weights.
    pub fn weight_files(&self) -> Result<Vec<PathBuf>> {
        if self.weights_path.extension().is_none_or(|suffix| suffix != "json") {
            return Ok(vec![self.weights_path.clone()]);
        }
        let index: Value = files::read_json(&self.weights_path)?;
        let shards = tensors::shard_names(&index, &self.weights_path)?;
        shards.into_iter().map(|shard| Ok(self.folder.require(&[shard])?)).collect()
    }

    /// A fingerprint of the weight files.
    pub fn stamp(&self) -> Result<String> {
        Ok(self.weight_files()?.iter().map(|path| files::stamp(path)).collect())
    }

    pub fn embeddings(&self) -> Result<Embeddings> {
        let (weights, parts) =
            (Weights::open(&self.weight_files()?, self.prefix)?, &self.architecture.embeddings);
        let mut offsets = match &parts.positions {
            Some(positions) => weights.tensor(positions, Access::Read)?.to_vec(),
            None => vec![0.0; self.max_length * self.shape.width],
        };
        let mut type_offsets = Vec::new();
        if let Some(name) = parts.token_types {
            let types = weights.all_rows(name, self.shape.width)?;
            let first_type = &types[..self.shape.width.min(types.len())];
            type_offsets
                .extend(types.iter().zip(first_type.iter().cycle()).map(|(value, first)| value - first));
            for (offset, value) in offsets.iter_mut().zip(first_type.iter().cycle()) {
                *offset += value;
            }
        }
        let norm = parts.norm.try_map(&mut |part| weights.tensor(part, Access::Read))?;
        Ok(Embeddings {
            rows: weights.row_count(parts.words)?,
            table: parts.words,
            weights,
            offsets,
            type_offsets,
            norm,
            shape: self.shape,
        })
    }

    /// The blocks up to the chosen layer, with each tensor passed through `convert`.
    pub fn blocks<W>(&self, access: Access, convert: impl Fn(Tensor) -> Result<W>) -> Result<Vec<Block<W>>> {
        let weights = Weights::open(&self.weight_files()?, self.prefix)?;
        let blocks = self.architecture.layers[..self.layer].iter().flatten();
        blocks.map(|block| block.try_map(&mut |part| convert(weights.tensor(part, access)?))).collect()
    }
}

/// The embedding layer. The word embedding matrix is most of a multilingual model, so its rows are read from disk
/// on demand.
pub struct Embeddings {
    weights: Weights,
    table: &'static str,
    rows: usize,
    /// For each position, the sum of its position embedding and the token type embedding.
    pub offsets: Vec<f32>,
    /// For each token type, its embedding minus that of the first type.
    pub type_offsets: Vec<f32>,
    pub norm: Affine<Tensor>,
    shape: Shape,
}

impl Embeddings {
    /// A tokenizer may have this many added tokens beyond the embedding matrix. More mean that it belongs to
    /// another model.
    const SPARE_IDS: usize = 16;

    /// The whole word embedding matrix.
    pub fn matrix(&self) -> Result<Vec<f32>> {
        self.weights.all_rows(self.table, self.shape.width)
    }

    pub fn look_up(&self, sequences: &[&[u32]]) -> Result<Vec<f32>> {
        self.look_up_with(sequences, &EmbeddingOverrides::new())
    }

    pub fn look_up_with(&self, sequences: &[&[u32]], overrides: &EmbeddingOverrides) -> Result<Vec<f32>> {
        let mut vectors = self.sums(sequences, overrides)?;
        for vector in vectors.chunks_mut(self.shape.width) {
            layer_norm(vector, &self.norm.weight, &self.norm.bias, self.shape.epsilon);
        }
        Ok(vectors)
    }

    /// Each token's word embedding plus its position's, before the layer norm.
    pub fn sums(&self, sequences: &[&[u32]], overrides: &EmbeddingOverrides) -> Result<Vec<f32>> {
        let width = self.shape.width;
        let mut vectors = vec![0.0; sequences.iter().map(|ids| ids.len() * width).sum()];
        let pieces = sequences.iter().flat_map(|ids| ids.iter().zip(self.offsets.chunks(width)));
        for (vector, (&id, offsets)) in vectors.chunks_mut(width).zip(pieces) {
            if let Some(embedding) = overrides.get(&id) {
                vector.copy_from_slice(embedding);
            } else if !(self.rows..self.rows + Self::SPARE_IDS).contains(&(id as usize)) {
                self.weights.read_row(self.table, id as usize, vector)?;
            }
            for (value, offset) in vector.iter_mut().zip(offsets) {
                *value += offset;
            }
        }
        Ok(vectors)
    }
}
