//! Access to a model's tensors, by memory-mapping or by reading.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use kintok_base::error::Error;
use memmap2::Mmap;
use safetensors::Dtype;

use super::architecture::Part;
use crate::checkpoint::tensors::{self, Stored};

/// One file of weights.
struct Shard {
    path: PathBuf,
    map: Arc<Mmap>,
    file: Mutex<File>,
}

pub struct Weights {
    shards: Vec<Shard>,
    /// Each tensor, with the index of its shard.
    tensors: HashMap<String, (usize, Stored)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// Memory-map the tensor, for a backend that uses it in place.
    Map,
    /// Read the tensor, for a backend that copies it. Mapped pages would stay resident beside the copy.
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

/// Strips the model's prefix from a tensor name, and renames the legacy `gamma` and `beta` of a layer norm.
fn plain_name(name: &str, prefix: &str) -> String {
    name.strip_prefix(prefix).unwrap_or(name).replace(".gamma", ".weight").replace(".beta", ".bias")
}

impl Stored {
    /// The bytes of some rows of a tensor that is not transposed.
    fn bytes_of(&self, rows: &Range<usize>) -> Range<usize> {
        let size = self.bytes.len() / self.shape[0];
        self.bytes.start + rows.start * size..self.bytes.start + rows.end * size
    }
}

impl Shard {
    /// Reads from the file and not from the mapping, whose read-ahead would make neighbouring pages resident.
    fn read(&self, range: Range<usize>) -> Result<Vec<u8>> {
        let (mut bytes, mut file) = (vec![0; range.len()], self.file.lock().expect("no reader panicked"));
        file.seek(SeekFrom::Start(range.start as u64)).map_err(Error::io(&self.path))?;
        file.read_exact(&mut bytes).map_err(Error::io(&self.path))?;
        Ok(bytes)
    }

    fn read_rows(&self, stored: &Stored, rows: &Range<usize>) -> Result<Vec<f32>> {
        if !stored.is_transposed {
            return Ok(tensors::decode(stored.dtype, &self.read(stored.bytes_of(rows))?)?);
        }
        let (size, mut bytes) = (stored.dtype.bitsize() / 8, Vec::new());
        for row in rows.clone() {
            for column in 0..stored.shape[1] {
                bytes.extend_from_slice(
                    &self.map[stored.bytes.start + (column * stored.shape[0] + row) * size..][..size],
                );
            }
        }
        Ok(tensors::decode(stored.dtype, &bytes)?)
    }
}

impl Weights {
    pub fn open(paths: &[PathBuf], prefix: &str) -> Result<Self> {
        let (mut shards, mut tensors) = (Vec::new(), HashMap::new());
        for path in paths {
            let file = File::open(path).map_err(Error::io(path))?;
            let map = map(&file).map_err(Error::io(path))?;
            for (name, stored) in tensors::list(path, &map)? {
                tensors.insert(plain_name(&name, prefix), (shards.len(), stored));
            }
            shards.push(Shard { path: path.clone(), map: Arc::new(map), file: Mutex::new(file) });
        }
        Ok(Self { shards, tensors })
    }

    fn find(&self, name: &str) -> Result<(&Shard, &Stored)> {
        let (index, stored) = self.tensors.get(name).with_context(|| {
            let path = self.shards.first().map_or(Path::new("the model"), |shard| &shard.path);
            format!("{} has no tensor {name}; check that it belongs with config.json", path.display())
        })?;
        Ok((&self.shards[*index], stored))
    }

    pub fn tensor(&self, part: &Part, access: Access) -> Result<Tensor> {
        let Some(name) = &part.name else {
            return Ok(Tensor { shape: part.shape(), values: Values::Converted(vec![0.0; part.rows.len()]) });
        };
        let (shard, stored) = self.find(name)?;
        let (path, found, implied) = (shard.path.display(), &stored.shape, &part.stored_shape);
        ensure!(
            found == implied,
            "{path}: {name} has the shape {found:?}, and config.json implies {implied:?}"
        );

        let is_aligned = stored.bytes.start.is_multiple_of(size_of::<f32>());
        let values =
            if access == Access::Map && stored.dtype == Dtype::F32 && is_aligned && !stored.is_transposed {
                Values::Mapped(shard.map.clone(), stored.bytes_of(&part.rows))
            } else {
                Values::Converted(shard.read_rows(stored, &part.rows)?)
            };
        Ok(Tensor { shape: part.shape(), values })
    }

    pub fn row_count(&self, name: &str) -> Result<usize> {
        Ok(self.find(name)?.1.shape.first().copied().unwrap_or(0))
    }

    /// All the values of a matrix with rows of this `width`.
    pub fn all_rows(&self, name: &str, width: usize) -> Result<Vec<f32>> {
        Ok(self
            .tensor(&Part::whole(name.to_owned(), &[self.row_count(name)?, width]), Access::Read)?
            .to_vec())
    }

    pub fn read_row(&self, name: &str, row: usize, values: &mut [f32]) -> Result<()> {
        let (shard, stored) = self.find(name)?;
        ensure!(
            matches!(stored.shape[..], [rows, width] if row < rows && width == values.len()),
            "{}: {name} has no row {row} of {} values; check that the model's files belong together",
            shard.path.display(),
            values.len()
        );
        values.copy_from_slice(&shard.read_rows(stored, &(row..row + 1))?);
        Ok(())
    }
}
