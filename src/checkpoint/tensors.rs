//! The tensors of a weights file: where each is stored, and how its bytes convert to and from `f32`.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{Read, Seek};
use std::ops::Range;
use std::path::Path;

use anyhow::ensure;
use half::{bf16, f16};
use kintok_base::error::{Error, Result};
use kintok_base::files;
use safetensors::Dtype;
use serde_json::{Map, Value};

/// The safetensors format's own limit on the size of a header.
const LONGEST_HEADER: u64 = 100_000_000;

/// Where and how a tensor is stored in its file.
#[derive(Clone)]
pub struct Stored {
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    /// Offsets from the start of the file.
    pub bytes: Range<usize>,
    /// Whether the matrix is stored column-major, as PyTorch saves a transposed view.
    pub is_transposed: bool,
}

/// The header of a safetensors file.
pub struct Header {
    /// The header as it was written, with its metadata.
    pub json: Map<String, Value>,
    /// The tensors, in the order in which they are stored.
    pub tensors: Vec<(String, Stored)>,
}

fn damaged(path: &Path, cause: anyhow::Error) -> Error {
    files::damaged(path, format!("it is damaged or cut short: {cause}"))
}

impl Header {
    /// Reads and validates the header, without reading any tensor.
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(File::open(path).map_err(Error::io(path))?).map_err(|cause| damaged(path, cause))
    }

    fn parse(mut file: File) -> anyhow::Result<Self> {
        let mut length = [0; size_of::<u64>()];
        file.read_exact(&mut length)?;
        let length = u64::from_le_bytes(length);
        ensure!(length <= LONGEST_HEADER, "it has no header");
        let mut bytes = vec![0; length as usize];
        file.read_exact(&mut bytes)?;

        // The library checks that the tensors are contiguous and have the bytes that their shapes need.
        let metadata: safetensors::tensor::Metadata = serde_json::from_slice(&bytes)?;
        let start = file.stream_position()? as usize;
        ensure!(
            (start + metadata.data_len()) as u64 == file.metadata()?.len(),
            "its size is not what its header says"
        );
        let mut tensors = Vec::new();
        for (name, info) in metadata.tensors() {
            let bytes = start + info.data_offsets.0..start + info.data_offsets.1;
            tensors.push((
                name,
                Stored { dtype: info.dtype, shape: info.shape.clone(), bytes, is_transposed: false },
            ));
        }
        tensors.sort_by_key(|(name, stored)| (stored.bytes.start, stored.bytes.end, name.clone()));
        Ok(Self { json: serde_json::from_slice(&bytes)?, tensors })
    }
}

/// The tensors of the safetensors or PyTorch file at `path`, whose content is `bytes`.
#[cfg_attr(not(feature = "neural"), expect(unused_variables))]
pub fn list(path: &Path, bytes: &[u8]) -> Result<Vec<(String, Stored)>> {
    if path.extension().is_none_or(|suffix| suffix != "bin") {
        return Ok(Header::read(path)?.tensors);
    }
    #[cfg(feature = "neural")]
    return super::pickle::list(bytes).map_err(|cause| damaged(path, cause));
    #[cfg(not(feature = "neural"))]
    Err(Error::needs_feature("reading pickled weights", "candle"))
}

/// The names of the shards that `index`, the content of the file at `path`, lists.
pub fn shard_names<'a>(index: &'a Value, path: &Path) -> Result<BTreeSet<&'a str>> {
    let shards =
        index["weight_map"].as_object().into_iter().flatten().filter_map(|(_, shard)| shard.as_str());
    let shards = BTreeSet::from_iter(shards);
    if shards.iter().any(|shard| shard.contains(['/', '\\'])) {
        return Err(files::damaged(path, "it names another folder"));
    }
    Ok(shards)
}

/// Whether [`decode`] and [`encode`] support this type.
pub fn is_float(dtype: Dtype) -> bool {
    matches!(dtype, Dtype::F64 | Dtype::F32 | Dtype::F16 | Dtype::BF16)
}

/// Converts little-endian floats of any supported type.
pub fn decode(dtype: Dtype, bytes: &[u8]) -> Result<Vec<f32>> {
    Ok(match dtype {
        Dtype::F16 => bytes.as_chunks().0.iter().map(|bytes| f16::from_le_bytes(*bytes).to_f32()).collect(),
        Dtype::BF16 => bytes.as_chunks().0.iter().map(|bytes| bf16::from_le_bytes(*bytes).to_f32()).collect(),
        Dtype::F32 => bytes.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)).collect(),
        Dtype::F64 => bytes.as_chunks().0.iter().map(|bytes| f64::from_le_bytes(*bytes) as f32).collect(),
        _ => {
            let advice = "use a model in f32, f16 or bf16";
            return Err(Error::Invalid(format!("weights of the type {dtype} are not supported; {advice}")));
        }
    })
}

/// The inverse of [`decode`], for a type that [`is_float`].
pub fn encode(dtype: Dtype, values: &[f32]) -> Vec<u8> {
    match dtype {
        Dtype::F16 => values.iter().flat_map(|&value| f16::from_f32(value).to_le_bytes()).collect(),
        Dtype::BF16 => values.iter().flat_map(|&value| bf16::from_f32(value).to_le_bytes()).collect(),
        Dtype::F64 => values.iter().flat_map(|&value| f64::from(value).to_le_bytes()).collect(),
        _ => values.iter().flat_map(|value| value.to_le_bytes()).collect(),
    }
}
