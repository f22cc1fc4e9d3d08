//! A model's tensors, mapped or read from its file.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use half::{bf16, f16};
use memmap2::Mmap;
use safetensors::{Dtype, SafeTensors};

use crate::{Error, files};

/// Where a tensor lies in the file.
pub struct Stored {
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    pub bytes: Range<usize>,
}

pub struct Weights {
    path: PathBuf,
    map: Arc<Mmap>,
    file: Mutex<File>,
    tensors: HashMap<String, Stored>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// For tensors that are used where they lie.
    Map,
    /// For tensors that a backend copies. Mapped pages would stay in memory beside the copy.
    Read,
}

pub struct Tensor {
    pub shape: Vec<usize>,
    values: Values,
}

enum Values {
    Mapped(Arc<Mmap>, Range<usize>),
    Converted(Vec<f32>),
}

impl Deref for Tensor {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        match &self.values {
            Values::Mapped(map, bytes) => bytemuck::cast_slice(&map[bytes.clone()]),
            Values::Converted(values) => values,
        }
    }
}

#[allow(unsafe_code)]
fn map(file: &File) -> std::io::Result<Mmap> {
    // SAFETY: a mapping is sound unless the file changes under it. Hub caches replace files and never edit them.
    unsafe { Mmap::map(file) }
}

/// Without the model's own prefix, and with the old names of a layer norm's parts renewed.
fn plain_name(name: &str) -> String {
    let name = ["bert.", "roberta.", "distilbert."]
        .iter()
        .find_map(|prefix| name.strip_prefix(prefix))
        .unwrap_or(name);
    name.replace(".gamma", ".weight").replace(".beta", ".bias")
}

fn convert(dtype: Dtype, bytes: &[u8], values: &mut [f32]) -> Result<()> {
    let halves = values.iter_mut().zip(bytes.as_chunks().0);
    match dtype {
        Dtype::F16 => halves.for_each(|(value, bytes)| *value = f16::from_le_bytes(*bytes).to_f32()),
        Dtype::BF16 => halves.for_each(|(value, bytes)| *value = bf16::from_le_bytes(*bytes).to_f32()),
        Dtype::F32 => values
            .iter_mut()
            .zip(bytes.as_chunks().0)
            .for_each(|(value, bytes)| *value = f32::from_le_bytes(*bytes)),
        _ => anyhow::bail!("weights of the type {dtype} are not supported; use a model in f32, f16 or bf16"),
    }
    Ok(())
}

fn list_safetensors(bytes: &[u8]) -> Result<Vec<(String, Stored)>> {
    let (header, metadata) = SafeTensors::read_metadata(bytes)?;
    let start = size_of::<u64>() + header;
    let stored = |info: &safetensors::tensor::TensorInfo| Stored {
        dtype: info.dtype,
        shape: info.shape.clone(),
        bytes: start + info.data_offsets.0..start + info.data_offsets.1,
    };
    Ok(metadata.tensors().into_iter().map(|(name, info)| (name, stored(info))).collect())
}

impl Weights {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(Error::io(path))?;
        let map = map(&file).map_err(Error::io(path))?;
        let tensors = if path.extension().is_some_and(|suffix| suffix == "bin") {
            super::pickle::list(&map)
        } else {
            list_safetensors(&map)
        };
        let tensors =
            tensors.map_err(|cause| files::damaged(path, format!("it is damaged or cut short: {cause}")))?;
        let tensors = tensors.into_iter().map(|(name, stored)| (plain_name(&name), stored)).collect();
        Ok(Self { path: path.to_owned(), map: Arc::new(map), file: Mutex::new(file), tensors })
    }

    fn find(&self, name: &str) -> Result<&Stored> {
        self.tensors.get(name).with_context(|| {
            format!("{} has no tensor {name}; check that it belongs with config.json", self.path.display())
        })
    }

    pub fn tensor(&self, name: &str, shape: &[usize], access: Access) -> Result<Tensor> {
        let stored = self.find(name)?;
        ensure!(
            stored.shape == shape,
            "{}: {name} has the shape {:?}, and config.json implies {shape:?}",
            self.path.display(),
            stored.shape
        );
        let is_usable = stored.dtype == Dtype::F32 && stored.bytes.start.is_multiple_of(size_of::<f32>());
        let values = if is_usable && access == Access::Map {
            Values::Mapped(self.map.clone(), stored.bytes.clone())
        } else {
            let mut values = vec![0.0; shape.iter().product()];
            convert(stored.dtype, &self.read(stored.bytes.clone())?, &mut values)?;
            Values::Converted(values)
        };
        Ok(Tensor { shape: shape.to_vec(), values })
    }

    /// Reads past the mapping, which would bring the bytes' neighbours into memory too.
    fn read(&self, range: Range<usize>) -> Result<Vec<u8>> {
        let (mut bytes, mut file) = (vec![0; range.len()], self.file.lock().expect("no reader panicked"));
        file.seek(SeekFrom::Start(range.start as u64))
            .and_then(|_| file.read_exact(&mut bytes))
            .map_err(Error::io(&self.path))?;
        Ok(bytes)
    }

    pub fn read_row(&self, name: &str, row: usize, values: &mut [f32]) -> Result<()> {
        let Stored { dtype, shape, bytes } = self.find(name)?;
        let fits = matches!(shape[..], [rows, width] if row < rows && width == values.len());
        ensure!(
            fits,
            "{}: {name} has no row {row} of {} values; check that the model's files belong together",
            self.path.display(),
            values.len()
        );
        let size = bytes.len() / shape[0];
        convert(*dtype, &self.read(bytes.start + row * size..bytes.start + (row + 1) * size)?, values)
    }
}
