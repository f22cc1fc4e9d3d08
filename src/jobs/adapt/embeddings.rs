//! The embedding matrices of a safetensors checkpoint: finding them, reading some embeddings, and copying a file
//! with larger matrices. No other tensor is ever loaded into memory.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use kintok_base::error::{Error, Result};
use kintok_base::files;
use kintok_base::folder::Folder;
use rayon::prelude::*;
use safetensors::Dtype;
use serde_json::{Value, json};

use super::weights::total;
use crate::checkpoint::tensors::{self, Header};
use crate::simd::{dot, widest};

const SINGLE_FILE: &str = "model.safetensors";
pub const INDEX_FILE: &str = "model.safetensors.index.json";
const ROWS_AT_ONCE: usize = 1024;

/// Substrings of the names of input embedding matrices. `OUTPUT_NAMES` has those of output embeddings and biases.
const INPUT_NAMES: [&str; 9] = [
    "word_embeddings",
    "embed_tokens",
    "wte",
    "embed_in",
    "tok_embeddings",
    "shared",
    "word_embedding",
    "embeddings.weight",
    "embedding.weight",
];
const OUTPUT_NAMES: [&str; 6] =
    ["lm_head.weight", "head.bias", "decoder.", "embed_out", "predictions.bias", "vocab_projector"];

/// A tensor with one row for each token. A bias is a matrix of width 1.
#[derive(Clone)]
pub struct EmbeddingMatrix {
    pub name: String,
    pub path: PathBuf,
    /// The byte offset of its first row in the file.
    pub offset: u64,
    pub dtype: Dtype,
    pub rows: usize,
    pub width: usize,
}

/// What an [`EmbeddingMatrix`] is used for.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Input,
    /// The extra input embeddings that Gemma 4 adds in each layer.
    PerLayerInput,
    Output,
    OutputBias,
}

/// Some embeddings of a matrix, in memory.
pub struct Embeddings {
    /// For each token id, its index among these embeddings.
    indices: Vec<Option<u32>>,
    values: Vec<f32>,
    /// Each embedding's distance from `centre`.
    distances: Vec<f32>,
    /// The mean of these embeddings.
    pub centre: Vec<f32>,
    /// The mean of `distances`.
    pub mean_distance: f32,
}

impl Embeddings {
    fn index(&self, id: u32) -> usize {
        self.indices[id as usize].expect("only embeddings that were read are asked for") as usize
    }

    pub fn get(&self, id: u32) -> &[f32] {
        &self.values[self.index(id) * self.centre.len()..][..self.centre.len()]
    }

    /// Σ_s w(s) (e(s) − μ), where μ is the centre.
    pub fn centred_sum(&self, weights: &[(u32, f32)]) -> Vec<f32> {
        let all = total(weights);
        widest(
            #[inline(always)]
            || {
                let mut sum = Vec::from_iter(self.centre.iter().map(|centre| -all * centre));
                for &(id, weight) in weights {
                    sum.iter_mut().zip(self.get(id)).for_each(|(sum, value)| *sum += weight * value);
                }
                sum
            },
        )
    }

    /// The length of [`centred_sum`](Self::centred_sum).
    pub fn centred_length(&self, weights: &[(u32, f32)]) -> f32 {
        let sum = self.centred_sum(weights);
        dot(&sum, &sum).sqrt()
    }

    /// Σ_s w(s) |e(s) − μ|.
    pub fn weighted_distance(&self, weights: &[(u32, f32)]) -> f32 {
        weights.iter().map(|&(id, weight)| weight * self.distances[self.index(id)]).sum()
    }

    pub fn ids(&self) -> impl Iterator<Item = u32> {
        (0..).zip(&self.indices).filter(|(_, index)| index.is_some()).map(|(id, _)| id)
    }
}

impl EmbeddingMatrix {
    fn row_bytes(&self) -> usize {
        self.width * self.dtype.bitsize() / 8
    }

    pub fn read(&self, ids: impl Iterator<Item = u32>) -> Result<Embeddings> {
        let mut file = File::open(&self.path).map_err(Error::io(&self.path))?;
        let mut indices = Vec::new();
        for id in ids.map(|id| id as usize) {
            indices.resize(indices.len().max(id + 1), None);
            indices[id] = Some(0);
        }
        let (mut values, mut bytes) = (Vec::new(), vec![0; self.row_bytes()]);
        for (id, index) in indices.iter_mut().enumerate().filter(|(_, index)| index.is_some()) {
            let row = id.min(self.rows - 1);
            file.seek(SeekFrom::Start(self.offset + (row * bytes.len()) as u64))
                .and_then(|_| file.read_exact(&mut bytes))
                .map_err(Error::io(&self.path))?;
            *index = Some((values.len() / self.width) as u32);
            values.extend(self.decode_finite(&bytes, row)?);
        }

        let (mut centre, count) = (vec![0.0; self.width], (values.len() / self.width).max(1) as f32);
        for row in values.chunks(self.width) {
            centre.iter_mut().zip(row).for_each(|(centre, value)| *centre += value / count);
        }
        let distances = Vec::from_iter(values.chunks(self.width).map(|row| {
            let centred = Vec::from_iter(row.iter().zip(&centre).map(|(value, centre)| value - centre));
            dot(&centred, &centred).sqrt()
        }));
        let mean_distance = (distances.iter().sum::<f32>() / count).max(f32::MIN_POSITIVE);
        Ok(Embeddings { indices, values, distances, centre, mean_distance })
    }

    /// Decodes the embeddings in `bytes`, the first of which is that of the token `first`. A single NaN would spread to
    /// every new embedding that is initialised from it, so it is refused.
    fn decode_finite(&self, bytes: &[u8], first: usize) -> Result<Vec<f32>> {
        let values = tensors::decode(self.dtype, bytes)?;
        // An output bias may be −∞, to forbid a token.
        let is_bad = |value: &f32| value.is_nan() || (value.is_infinite() && self.width > 1);
        if values.iter().fold(false, |found, value| found | is_bad(value)) {
            let id = first + values.iter().position(is_bad).unwrap_or_default() / self.width;
            let message = format!(
                "{} has a value that is not finite for the token {id}; the model is damaged, so get another copy",
                self.name
            );
            return Err(Error::in_file(&self.path, message));
        }
        Ok(values)
    }

    /// Overwrites the embeddings of `ids` in the file with `values`, which has one row for each.
    pub fn overwrite(&self, ids: &[u32], values: &[f32]) -> Result<()> {
        let mut file = File::options().write(true).open(&self.path).map_err(Error::io(&self.path))?;
        for (&id, embedding) in ids.iter().zip(values.chunks(self.width)) {
            file.seek(SeekFrom::Start(self.offset + (id as usize * self.row_bytes()) as u64))
                .and_then(|_| file.write_all(&tensors::encode(self.dtype, embedding)))
                .map_err(Error::io(&self.path))?;
        }
        Ok(())
    }

    /// What the matrix is used for, in a model whose main input matrix is `input`.
    pub fn role(&self, input: &Self) -> Role {
        match self.width {
            1 => Role::OutputBias,
            _ if self.name.contains("per_layer") => Role::PerLayerInput,
            _ if self.name == input.name || INPUT_NAMES.iter().any(|part| self.name.contains(part)) => {
                Role::Input
            }
            _ => Role::Output,
        }
    }

    /// Copies the matrix from `source`, resized to `rows` rows. `new_row` gives the embeddings that change. Any
    /// other added row is padding and repeats the last row, which a padded model has learned never to predict.
    fn copy(
        &self,
        source: &mut File,
        target: &mut impl Write,
        rows: usize,
        new_row: &NewEmbeddings<'_>,
        path: &Path,
    ) -> Result<()> {
        let (size, mut last_row) = (self.row_bytes(), Vec::new());
        for first in (0..rows).step_by(ROWS_AT_ONCE) {
            let mut block = vec![0; self.rows.saturating_sub(first).min(ROWS_AT_ONCE) * size];
            source.read_exact(&mut block).map_err(Error::io(&self.path))?;
            self.decode_finite(&block, first)?;
            if let Some(last) = block.rchunks(size).next() {
                last_row = last.to_vec();
            }
            block.extend(last_row.repeat(ROWS_AT_ONCE.min(rows - first) - block.len() / size));
            block.par_chunks_mut(size).enumerate().for_each(|(at, row)| {
                if let Some(embedding) = new_row((first + at) as u32) {
                    row.copy_from_slice(&tensors::encode(self.dtype, &embedding));
                }
            });
            target.write_all(&block).map_err(Error::io(path))?;
        }
        Ok(())
    }
}

/// Returns the new embedding of an id, or `None` if it does not change.
pub type NewEmbeddings<'a> = dyn Fn(u32) -> Option<Vec<f32>> + Sync + 'a;

/// One safetensors file.
pub struct WeightFile {
    pub name: String,
    path: PathBuf,
    header: Header,
    pub matrices: Vec<EmbeddingMatrix>,
}

impl WeightFile {
    fn open(name: &str, path: PathBuf) -> Result<Self> {
        Ok(Self { name: name.to_owned(), header: Header::read(&path)?, path, matrices: Vec::new() })
    }

    /// Finds the tensors with `rows` rows. If `is_ambiguous`, another dimension of the model has that size too,
    /// so a tensor must also have an embedding matrix's name.
    fn find_matrices(&mut self, rows: usize, is_ambiguous: bool) -> Result<()> {
        for (name, info) in &self.header.tensors {
            // BART's bias has the shape [1, tokens].
            let shape = info.shape.strip_prefix(&[1]).unwrap_or(&info.shape);
            let is_named = INPUT_NAMES.iter().chain(&OUTPUT_NAMES).any(|part| name.contains(part))
                && !["position", "layer."]
                    .iter()
                    .any(|part| name.contains(part) && !name.contains("embed_tokens"));
            // A layer's name has its number. Its sizes may be implied, as GPT-2's inner size is four times its width.
            let is_in_layer =
                name.split('.').skip(1).any(|part| part.parse::<u32>().is_ok()) && !name.contains("head");
            if shape.first() != Some(&rows) || shape.len() > 2 || is_in_layer || (is_ambiguous && !is_named) {
                continue;
            }
            if !tensors::is_float(info.dtype) {
                let message = format!(
                    "{name} is quantised to {}; adapt the model in f32, f16 or bf16, and quantise the result",
                    info.dtype
                );
                return Err(Error::in_file(&self.path, message));
            }
            let offset = info.bytes.start as u64;
            let width = shape.get(1).copied().unwrap_or(1).max(1);
            self.matrices.push(EmbeddingMatrix {
                name: name.clone(),
                path: self.path.clone(),
                offset,
                dtype: info.dtype,
                rows,
                width,
            });
        }
        Ok(())
    }

    /// The header of a copy at `path` whose matrices have `rows` rows, and those matrices' locations in it.
    fn resized(&self, rows: usize, path: &Path) -> (Vec<u8>, Vec<EmbeddingMatrix>) {
        let mut header = self.header.json.clone();
        let mut matrices = Vec::new();
        let mut end = 0;
        for (name, info) in &self.header.tensors {
            let mut length = info.bytes.len();
            if let Some(matrix) = self.matrices.iter().find(|matrix| matrix.name == *name) {
                length = rows * matrix.row_bytes();
                header[name]["shape"][usize::from(info.shape[0] != matrix.rows)] = rows.into();
                matrices.push(EmbeddingMatrix {
                    path: path.to_owned(),
                    offset: end as u64,
                    rows,
                    ..matrix.clone()
                });
            }
            header[name]["data_offsets"] = json!([end, end + length]);
            end += length;
        }

        // Readers map the tensors, so the header is padded to a multiple of eight bytes.
        let mut text = files::to_json(&header).into_bytes();
        text.resize(text.len().next_multiple_of(8), b' ');
        let bytes = [&(text.len() as u64).to_le_bytes()[..], &text].concat();
        for matrix in &mut matrices {
            matrix.offset += bytes.len() as u64;
        }
        (bytes, matrices)
    }

    /// Copies the file to `path` with each embedding matrix resized to `rows` rows, and returns the copy's
    /// matrices.
    pub fn copy_to<'a>(
        &self,
        path: &Path,
        rows: usize,
        new_rows: impl Fn(&EmbeddingMatrix) -> Result<Box<NewEmbeddings<'a>>>,
    ) -> Result<Vec<EmbeddingMatrix>> {
        let (header, matrices) = self.resized(rows, path);
        let mut source = File::open(&self.path).map_err(Error::io(&self.path))?;
        let mut target = BufWriter::with_capacity(1 << 20, File::create(path).map_err(Error::io(path))?);
        target.write_all(&header).map_err(Error::io(path))?;
        for (name, info) in &self.header.tensors {
            source.seek(SeekFrom::Start(info.bytes.start as u64)).map_err(Error::io(&self.path))?;
            match self.matrices.iter().find(|matrix| matrix.name == *name) {
                Some(matrix) => matrix.copy(&mut source, &mut target, rows, &*new_rows(matrix)?, path)?,
                None => {
                    _ = io::copy(&mut (&source).take(info.bytes.len() as u64), &mut target)
                        .map_err(Error::io(path))?
                }
            }
        }
        target.flush().map_err(Error::io(path))?;
        Ok(matrices)
    }
}

/// All of a model's weights.
pub struct Weights {
    pub files: Vec<WeightFile>,
    /// The shard index, if the model is sharded.
    index: Option<Value>,
    input: EmbeddingMatrix,
}

impl Weights {
    pub fn open(folder: &dyn Folder, listed: &[String], rows: usize, is_ambiguous: bool) -> Result<Self> {
        let has = |name: &str| listed.iter().any(|file| file == name);
        if !has(SINGLE_FILE) && !has(INDEX_FILE) {
            let is_pickled = listed.iter().any(|file| file.starts_with("pytorch_model"));
            let cause = if is_pickled {
                "has pickled weights, and no model.safetensors"
            } else {
                "has no model.safetensors"
            };
            return Err(Error::in_file(
                folder.to_string(),
                format!("{cause}; load it in transformers and call save_pretrained"),
            ));
        }
        let index = if has(SINGLE_FILE) { None } else { Some(folder.json(INDEX_FILE)?) };
        let names: BTreeSet<&str> = match &index {
            Some(index) => tensors::shard_names(index, Path::new(INDEX_FILE))?,
            None => [SINGLE_FILE].into(),
        };

        let mut files = Vec::new();
        for name in names {
            if !has(name) {
                return Err(Error::in_file(
                    folder.to_string(),
                    format!("lacks {name}, which {INDEX_FILE} lists; restore it"),
                ));
            }
            let mut file = WeightFile::open(name, folder.require(&[name])?)?;
            file.find_matrices(rows, is_ambiguous)?;
            files.push(file);
        }

        // Prefer the main matrix to Gemma 4's per-layer embeddings.
        let matrices = files.iter().flat_map(|file| &file.matrices).filter(|matrix| matrix.width > 1);
        let input = matrices.min_by_key(|matrix| {
            (!INPUT_NAMES.iter().any(|part| matrix.name.contains(part)), matrix.name.contains("per_layer"))
        });
        let Some(input) = input.cloned() else {
            let message = format!(
                "has no embedding matrix with {rows} rows, one for each token; check that its tokenizer, config.json and weights belong together"
            );
            return Err(Error::in_file(folder.to_string(), message));
        };
        Ok(Self { files, index, input })
    }

    /// The input embedding matrix.
    pub fn input_matrix(&self) -> &EmbeddingMatrix {
        &self.input
    }

    /// The text of the shard index, with its totals updated for matrices of `rows` rows.
    pub fn resized_index(&self, rows: usize) -> Option<String> {
        let mut index = self.index.clone()?;
        for matrix in self.files.iter().flat_map(|file| &file.matrices) {
            for (key, per_row) in
                [("/metadata/total_size", matrix.row_bytes()), ("/metadata/total_parameters", matrix.width)]
            {
                if let Some(total) = index.pointer_mut(key)
                    && let Some(old) = total.as_u64()
                {
                    *total = (old + ((rows - matrix.rows) * per_row) as u64).into();
                }
            }
        }
        Some(format!("{index:#}\n"))
    }
}
