//! A model's safetensors files: finding the tables that have a row for each token, reading some rows, and
//! copying a file with longer tables. No other tensor is ever in memory.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anyhow::ensure;
use half::{bf16, f16};
use kintok_base::error::{Error, Result};
use kintok_base::files;
use kintok_base::folder::Folder;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use safetensors::Dtype;
use safetensors::tensor::TensorInfo;
use serde::Serialize;
use serde_json::{Map, Value, json};

const SINGLE_FILE: &str = "model.safetensors";
pub const INDEX_FILE: &str = "model.safetensors.index.json";
/// The format's own limit.
const LONGEST_HEADER: u64 = 100_000_000;
const ROWS_AT_ONCE: usize = 1024;

/// Parts of the names of the tables that tokens are read through, and of those that predict them.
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

/// A tensor that has a row for each token. A bias has rows of one value.
#[derive(Clone, Serialize)]
pub struct Table {
    pub name: String,
    pub path: PathBuf,
    /// Where its first row is in the file.
    pub offset: u64,
    pub dtype: Dtype,
    pub rows: usize,
    pub width: usize,
}

/// Some rows of a table.
pub struct Rows {
    places: FxHashMap<u32, usize>,
    values: Vec<f32>,
    /// How far each is from the centre.
    distances: Vec<f32>,
    /// The mean row, which is what all have in common.
    pub centre: Vec<f32>,
}

impl Rows {
    pub fn get(&self, id: u32) -> &[f32] {
        &self.values[self.places[&id] * self.centre.len()..][..self.centre.len()]
    }

    pub fn distance(&self, id: u32) -> f32 {
        self.distances[self.places[&id]]
    }

    pub fn usual_distance(&self) -> f32 {
        (self.distances.iter().sum::<f32>() / self.distances.len() as f32).max(f32::MIN_POSITIVE)
    }

    pub fn ids(&self) -> impl Iterator<Item = u32> {
        self.places.keys().copied()
    }
}

impl Table {
    fn row_bytes(&self) -> usize {
        self.width * self.dtype.bitsize() / 8
    }

    pub fn read(&self, ids: impl Iterator<Item = u32>) -> Result<Rows> {
        let mut file = File::open(&self.path).map_err(Error::io(&self.path))?;
        let mut rows = Rows {
            places: FxHashMap::default(),
            values: Vec::new(),
            distances: Vec::new(),
            centre: vec![0.0; self.width],
        };
        let mut bytes = vec![0; self.row_bytes()];
        for (place, id) in BTreeSet::from_iter(ids).into_iter().enumerate() {
            let row = (id as usize).min(self.rows - 1);
            file.seek(SeekFrom::Start(self.offset + (row * bytes.len()) as u64))
                .and_then(|_| file.read_exact(&mut bytes))
                .map_err(Error::io(&self.path))?;
            rows.places.insert(id, place);
            match self.dtype {
                Dtype::F16 => rows
                    .values
                    .extend(bytes.as_chunks().0.iter().map(|own| f16::from_le_bytes(*own).to_f32())),
                Dtype::BF16 => rows
                    .values
                    .extend(bytes.as_chunks().0.iter().map(|own| bf16::from_le_bytes(*own).to_f32())),
                _ => rows.values.extend(bytes.as_chunks().0.iter().map(|own| f32::from_le_bytes(*own))),
            }
        }
        for row in rows.values.chunks(self.width) {
            for (centre, value) in rows.centre.iter_mut().zip(row) {
                *centre += value / rows.places.len() as f32;
            }
        }
        for row in rows.values.chunks(self.width) {
            rows.distances.push(
                row.iter()
                    .zip(&rows.centre)
                    .map(|(value, centre)| (value - centre).powi(2))
                    .sum::<f32>()
                    .sqrt(),
            );
        }
        Ok(rows)
    }

    fn encode(&self, row: &[f32]) -> Vec<u8> {
        match self.dtype {
            Dtype::F16 => row.iter().flat_map(|&value| f16::from_f32(value).to_le_bytes()).collect(),
            Dtype::BF16 => row.iter().flat_map(|&value| bf16::from_f32(value).to_le_bytes()).collect(),
            _ => row.iter().flat_map(|value| value.to_le_bytes()).collect(),
        }
    }

    /// Copies the table from `source` with `rows` rows. `new_row` gives those that differ. Any other that is added
    /// is padding, and repeats the last row, which a model with padding has learned never to predict.
    fn copy(
        &self,
        source: &mut File,
        target: &mut impl Write,
        rows: usize,
        new_row: &NewRows<'_>,
    ) -> io::Result<()> {
        let mut bytes = vec![0; self.row_bytes()];
        let mut source = io::BufReader::new(source);
        for first in (0..rows).step_by(ROWS_AT_ONCE) {
            let block = first..rows.min(first + ROWS_AT_ONCE);
            let changed: Vec<_> =
                block.clone().into_par_iter().map(|id| Some(self.encode(&new_row(id as u32)?))).collect();
            for (id, changed) in block.zip(changed) {
                if id < self.rows {
                    source.read_exact(&mut bytes)?;
                }
                target.write_all(changed.as_ref().unwrap_or(&bytes))?;
            }
        }
        Ok(())
    }
}

/// The new row of an id, if it has one.
pub type NewRows<'a> = dyn Fn(u32) -> Option<Vec<f32>> + Sync + 'a;

/// One safetensors file.
pub struct WeightFile {
    pub name: String,
    path: PathBuf,
    header: Map<String, Value>,
    /// Where the header ends.
    start: u64,
    /// In the order in which they are stored.
    tensors: Vec<(String, TensorInfo)>,
    pub tables: Vec<Table>,
}

impl WeightFile {
    fn open(name: &str, path: PathBuf) -> Result<Self> {
        let file = File::open(&path).map_err(Error::io(&path))?;
        Self::parse(name, &path, file)
            .map_err(|cause| files::damaged(&path, format!("it is damaged or cut short: {cause}")))
    }

    fn parse(name: &str, path: &Path, mut file: File) -> anyhow::Result<Self> {
        let mut length = [0; size_of::<u64>()];
        file.read_exact(&mut length)?;
        let length = u64::from_le_bytes(length);
        ensure!(length <= LONGEST_HEADER, "it has no header");
        let mut bytes = vec![0; length as usize];
        file.read_exact(&mut bytes)?;

        // The library checks that the tensors follow each other and have the bytes that their shapes need.
        let metadata: safetensors::tensor::Metadata = serde_json::from_slice(&bytes)?;
        let start = file.stream_position()?;
        ensure!(
            start + metadata.data_len() as u64 == file.metadata()?.len(),
            "its size is not what its header says"
        );
        let mut tensors =
            Vec::from_iter(metadata.tensors().into_iter().map(|(name, info)| (name, info.clone())));
        tensors.sort_by_key(|(name, info)| (info.data_offsets, name.clone()));
        Ok(Self {
            name: name.to_owned(),
            path: path.to_owned(),
            header: serde_json::from_slice(&bytes)?,
            start,
            tensors,
            tables: Vec::new(),
        })
    }

    /// If the model has another size that `is_ambiguous`ly `rows` too, a table must also be named like one.
    fn find_tables(&mut self, rows: usize, is_ambiguous: bool) -> Result<()> {
        for (name, info) in &self.tensors {
            // BART's bias has the shape [1, tokens].
            let shape = info.shape.strip_prefix(&[1]).unwrap_or(&info.shape);
            let is_named = INPUT_NAMES.iter().chain(&OUTPUT_NAMES).any(|part| name.contains(part))
                && !["position", "layer."]
                    .iter()
                    .any(|part| name.contains(part) && !name.contains("embed_tokens"));
            if shape.first() != Some(&rows) || shape.len() > 2 || (is_ambiguous && !is_named) {
                continue;
            }
            if !matches!(info.dtype, Dtype::F32 | Dtype::F16 | Dtype::BF16) {
                let message = format!(
                    "{name} is quantised to {}; adapt the model in f32, f16 or bf16, and quantise the result",
                    info.dtype
                );
                return Err(Error::in_file(&self.path, message));
            }
            let offset = self.start + info.data_offsets.0 as u64;
            let width = shape.get(1).copied().unwrap_or(1).max(1);
            self.tables.push(Table {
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

    /// The header of a copy whose tables have `rows` rows, and those tables as they lie in the file `path`.
    fn resized(&self, rows: usize, path: &Path) -> (Vec<u8>, Vec<Table>) {
        let mut header = self.header.clone();
        let mut tables = Vec::new();
        let mut end = 0;
        for (name, info) in &self.tensors {
            let mut length = info.data_offsets.1 - info.data_offsets.0;
            if let Some(table) = self.tables.iter().find(|table| table.name == *name) {
                length = rows * table.row_bytes();
                header[name]["shape"][usize::from(info.shape[0] != table.rows)] = rows.into();
                tables.push(Table { path: path.to_owned(), offset: end as u64, rows, ..table.clone() });
            }
            header[name]["data_offsets"] = json!([end, end + length]);
            end += length;
        }

        // Readers map the tensors, so the header is padded to a multiple of eight bytes.
        let mut text = files::to_json(&header).into_bytes();
        text.resize(text.len().next_multiple_of(8), b' ');
        let bytes = [&(text.len() as u64).to_le_bytes()[..], &text].concat();
        for table in &mut tables {
            table.offset += bytes.len() as u64;
        }
        (bytes, tables)
    }

    /// Copies the file to `path`, with `rows` rows in each table, and returns the copy's tables.
    pub fn copy_to<'a>(
        &self,
        path: &Path,
        rows: usize,
        new_rows: impl Fn(&Table) -> Result<Box<NewRows<'a>>>,
    ) -> Result<Vec<Table>> {
        let (header, tables) = self.resized(rows, path);
        let mut source = File::open(&self.path).map_err(Error::io(&self.path))?;
        let mut target = BufWriter::with_capacity(1 << 20, File::create(path).map_err(Error::io(path))?);
        target.write_all(&header).map_err(Error::io(path))?;
        for (name, TensorInfo { data_offsets: (start, end), .. }) in &self.tensors {
            source.seek(SeekFrom::Start(self.start + *start as u64)).map_err(Error::io(&self.path))?;
            let copied = match self.tables.iter().find(|table| table.name == *name) {
                Some(table) => table.copy(&mut source, &mut target, rows, &*new_rows(table)?),
                None => io::copy(&mut (&source).take((end - start) as u64), &mut target).map(drop),
            };
            copied.map_err(Error::io(path))?;
        }
        target.flush().map_err(Error::io(path))?;
        Ok(tables)
    }
}

/// All of a model's weights.
pub struct Weights {
    pub files: Vec<WeightFile>,
    /// The list of a sharded model's files.
    index: Option<Value>,
    input: Table,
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
            Some(index) => index["weight_map"]
                .as_object()
                .into_iter()
                .flatten()
                .filter_map(|(_, file)| file.as_str())
                .collect(),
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
            file.find_tables(rows, is_ambiguous)?;
            files.push(file);
        }

        // Gemma 4 also reads tokens through a wider table in each layer.
        let matrices = files.iter().flat_map(|file| &file.tables).filter(|table| table.width > 1);
        let input = matrices.min_by_key(|table| {
            (!INPUT_NAMES.iter().any(|part| table.name.contains(part)), table.name.contains("per_layer"))
        });
        let Some(input) = input.cloned() else {
            let message = format!(
                "has no table with {rows} rows, one for each token; check that its tokenizer, config.json and weights belong together"
            );
            return Err(Error::in_file(folder.to_string(), message));
        };
        Ok(Self { files, index, input })
    }

    /// The table that tokens are read through.
    pub fn input_table(&self) -> &Table {
        &self.input
    }

    /// The text of the index, for tables of `rows` rows.
    pub fn resized_index(&self, rows: usize) -> Option<String> {
        let mut index = self.index.clone()?;
        for table in self.files.iter().flat_map(|file| &file.tables) {
            for (key, per_row) in
                [("/metadata/total_size", table.row_bytes()), ("/metadata/total_parameters", table.width)]
            {
                if let Some(total) = index.pointer_mut(key)
                    && let Some(old) = total.as_u64()
                {
                    *total = (old + ((rows - table.rows) * per_row) as u64).into();
                }
            }
        }
        Some(format!("{index:#}\n"))
    }
}
