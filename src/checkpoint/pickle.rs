//! Finding the tensors in a `pytorch_model.bin`. The pickle is parsed, never run.

use std::collections::HashMap;
use std::io::Cursor;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use candle_core::DType;
use candle_core::pickle::{Object, Stack, TensorInfo};
use safetensors::Dtype;

use super::tensors::Stored;

/// The pickled magic number that files from before PyTorch 1.6 start with.
const LEGACY_MAGIC: &[u8] = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.";

fn unpickle(bytes: &mut &[u8]) -> Result<Object> {
    let mut stack = Stack::empty();
    stack.read_loop(bytes)?;
    Ok(stack.finalize()?)
}

fn tensors(state: Object) -> Result<Vec<TensorInfo>> {
    let entries = state.dict().ok().context("it is no dictionary of tensors")?;
    Ok(entries
        .into_iter()
        .filter_map(|(name, value)| value.into_tensor_info(name, Path::new("")).ok()?)
        .collect())
}

fn storage_key(path: &str) -> String {
    path.rsplit('/').next().unwrap_or(path).to_owned()
}

/// The tensors, and where each storage starts.
type Listing = (Vec<TensorInfo>, HashMap<String, usize>);

fn list_zip(file: &[u8]) -> Result<Listing> {
    let (mut archive, mut starts) = (zip::ZipArchive::new(Cursor::new(file))?, HashMap::new());
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index)?;
        ensure!(entry.compression() == zip::CompressionMethod::Stored, "it is compressed");
        starts.insert(storage_key(&entry.name()?), entry.data_start().unwrap_or(0) as usize);
    }
    let mut pickle =
        starts.get("data.pkl").and_then(|&start| file.get(start..)).context("it has no data.pkl")?;
    Ok((tensors(unpickle(&mut pickle)?)?, starts))
}

fn list_legacy(file: &[u8], mut rest: &[u8]) -> Result<Listing> {
    let (_protocol, _system) = (unpickle(&mut rest)?, unpickle(&mut rest)?);
    let tensors = tensors(unpickle(&mut rest)?)?;
    let Object::List(keys) = unpickle(&mut rest)? else { anyhow::bail!("it lists no storages") };
    let mut starts = HashMap::new();
    for key in keys.into_iter().flat_map(Object::unicode) {
        let tensor = tensors
            .iter()
            .find(|tensor| storage_key(&tensor.path) == key)
            .context("a storage has no tensor")?;
        let (count, values) = rest.split_first_chunk().context("a storage is missing")?;
        starts.insert(key, file.len() - values.len());
        rest = values
            .get((u64::from_le_bytes(*count) as usize).saturating_mul(tensor.dtype.size_in_bytes())..)
            .context("a storage is cut")?;
    }
    Ok((tensors, starts))
}

pub fn list(file: &[u8]) -> Result<Vec<(String, Stored)>> {
    let (tensors, starts) =
        file.strip_prefix(LEGACY_MAGIC).map_or_else(|| list_zip(file), |rest| list_legacy(file, rest))?;
    let mut listed = Vec::new();
    for TensorInfo { name, dtype, layout, path, .. } in tensors {
        let dtype_found = [(DType::F32, Dtype::F32), (DType::F16, Dtype::F16), (DType::BF16, Dtype::BF16)]
            .into_iter()
            .find(|pair| pair.0 == dtype);
        let Some((_, dtype_found)) = dtype_found else { continue };
        // Candle reports this offset in bytes, not in elements.
        let start = starts.get(&storage_key(&path)).context("a storage is missing")? + layout.start_offset();
        let bytes = start..start + layout.shape().elem_count() * dtype.size_in_bytes();
        let is_transposed =
            !layout.is_contiguous() && layout.dims().len() == 2 && layout.is_fortran_contiguous();
        ensure!(
            (layout.is_contiguous() || is_transposed) && bytes.end <= file.len(),
            "{name} is cut or not contiguous"
        );
        listed
            .push((name, Stored { dtype: dtype_found, shape: layout.dims().to_vec(), bytes, is_transposed }));
    }
    Ok(listed)
}
