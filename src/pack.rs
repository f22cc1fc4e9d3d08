//! Documents in, arrays that numpy can map out.

use std::collections::BTreeMap;
use std::io::Seek;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::corpus::Documents;
use crate::files::{self, AtomicFile};
use crate::parallel::ordered_map;
use crate::{EncodeOptions, Error, GroupedTokenizer, Progress, Result, Source};

const FORMAT_VERSION: u32 = 1;
const BLOCK_BYTES: usize = 256 << 10;
/// Room for any shape, so that the header can be written last.
const HEADER_BYTES: usize = 128;

/// What to pack.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct PackOptions {
    /// Writes each token's group and member too.
    pub pairs: bool,
    /// The token after each document, as it is stored. The eos token if unset.
    pub end_token: Option<String>,
}

/// What was packed: the content of `PREFIX.json`.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Packed {
    format_version: u32,
    /// The number of documents.
    pub documents: u64,
    /// Their bytes.
    pub bytes: u64,
    /// The length of each array, end tokens included.
    pub tokens: u64,
    /// The id that follows each document.
    pub end_id: u32,
    vocab_size: usize,
    vocab_hash: String,
    num_groups: usize,
    max_group_size: usize,
    slot_sizes: Vec<usize>,
    /// The `.npy` file of each array, beside the metadata.
    pub arrays: BTreeMap<&'static str, String>,
}

struct Array {
    file: AtomicFile,
    path: PathBuf,
    width: usize,
    columns: Option<usize>,
}

/// The bytes of the smallest unsigned type that holds `0..count`.
fn width(count: usize) -> usize {
    [1, 2].into_iter().find(|width| count <= 1 << (8 * width)).unwrap_or(4)
}

fn to_bytes(values: impl Iterator<Item = u32>, width: usize) -> Vec<u8> {
    match width {
        1 => values.map(|value| value as u8).collect(),
        2 => values.flat_map(|value| (value as u16).to_le_bytes()).collect(),
        _ => values.flat_map(u32::to_le_bytes).collect(),
    }
}

impl Array {
    fn create(path: PathBuf, width: usize, columns: Option<usize>) -> Result<Self> {
        let mut file = AtomicFile::create(&path)?;
        file.write(&[0; HEADER_BYTES])?;
        Ok(Self { file, path, width, columns })
    }

    fn finish(mut self, rows: u64) -> Result<()> {
        let columns = self.columns.map(|columns| columns.to_string()).unwrap_or_default();
        let header =
            format!("{{'descr': '<u{}', 'fortran_order': False, 'shape': ({rows}, {columns})}}", self.width);
        let length = HEADER_BYTES - 10;
        self.file.writer.rewind().map_err(Error::io(&self.path))?;
        self.file.write(
            &[b"\x93NUMPY\x01\x00", &[length as u8, 0][..], format!("{header:0$}\n", length - 1).as_bytes()]
                .concat(),
        )?;
        self.file.commit()
    }
}

/// The documents of all `sources`, in blocks.
fn blocks(sources: &[Source]) -> impl Iterator<Item = Result<Vec<String>>> + Send {
    let (mut sources, mut current) = (sources.iter(), None::<Documents>);
    let mut next_block = move || {
        let (mut block, mut bytes) = (Vec::new(), 0);
        while bytes < BLOCK_BYTES {
            match current.as_mut().and_then(Iterator::next).transpose()? {
                Some(document) => {
                    bytes += document.len() + size_of::<String>();
                    block.push(document);
                }
                None => match sources.next() {
                    Some(source) => current = Some(Documents::open(source)?),
                    None => break,
                },
            }
        }
        Ok(Some(block).filter(|block| !block.is_empty()))
    };
    std::iter::from_fn(move || next_block().transpose())
}

/// Encodes `sources` in order, on all cores, into `PREFIX.ids.npy` and its companions. Reserved tokens in
/// the text are plain text.
pub fn pack(
    tokenizer: &GroupedTokenizer,
    sources: &[Source],
    prefix: impl AsRef<Path>,
    options: &PackOptions,
    progress: &Progress,
) -> Result<Packed> {
    let end_id = options.end_token.as_ref().map_or(tokenizer.eos_id(), |token| tokenizer.token_to_id(token));
    let end_id = end_id.ok_or_else(|| {
        Error::Config("the tokenizer has no such end token; name one of its tokens with --end-token".into())
    })?;
    let sizes = sources.iter().map(|source| std::fs::metadata(&source.path).map_err(Error::io(&source.path)));
    sources
        .iter()
        .zip(sizes)
        .try_for_each(|(source, size)| if source.path == "-" { Ok(()) } else { size.map(drop) })?;
    let (grouping, slots) = (tokenizer.grouping(), tokenizer.tokenizer().slots());
    let mut packed = Packed {
        format_version: FORMAT_VERSION,
        documents: 0,
        bytes: 0,
        tokens: 0,
        end_id,
        vocab_size: tokenizer.vocab_size(),
        vocab_hash: tokenizer.tokenizer().vocab_hash(),
        num_groups: grouping.num_groups(),
        max_group_size: grouping.max_group_size(),
        slot_sizes: slots.iter().map(|slot| slot.size()).collect(),
        arrays: BTreeMap::new(),
    };
    let is_cobpe = tokenizer.tokenizer().modifiers().is_some();
    let mut layout = vec![("ids", width(packed.vocab_size).max(2), None)];
    layout.extend(is_cobpe.then(|| {
        ("modifiers", width(packed.slot_sizes.iter().copied().max().unwrap_or(0)), Some(slots.len()))
    }));
    layout.extend(
        [("groups", width(packed.num_groups).max(2), None), ("members", width(packed.max_group_size), None)]
            .iter()
            .filter(|_| options.pairs),
    );
    let mut arrays = Vec::new();
    for &(name, width, columns) in &layout {
        let path = prefix.as_ref().with_added_extension(format!("{name}.npy"));
        packed.arrays.insert(name, path.file_name().unwrap_or_default().to_string_lossy().into_owned());
        arrays.push(Array::create(path, width, columns)?);
    }
    let metadata = prefix.as_ref().with_added_extension("json");
    if sources.iter().any(|source| {
        std::fs::canonicalize(&source.path)
            .is_ok_and(|path| metadata.canonicalize().is_ok_and(|own| own == path))
    }) {
        return Err(Error::in_file(metadata, "is an input and would be overwritten; choose another --out"));
    }

    let ordinary = EncodeOptions::default().with_ordinary(true);
    let encode = |block: Vec<String>| {
        let (mut ids, mut modifiers) = (Vec::with_capacity(BLOCK_BYTES / 2), Vec::new());
        for document in &block {
            if is_cobpe {
                let positions = tokenizer.encode_positions(document, ordinary)?;
                ids.extend(positions.iter().map(|position| position.base));
                modifiers.extend(
                    positions
                        .iter()
                        .flat_map(|position| position.modifiers())
                        .chain(slots.iter().map(|_| &0))
                        .map(|&value| u32::from(value)),
                );
            } else {
                tokenizer.encode_into(document, ordinary, &mut ids)?;
            }
            ids.push(end_id);
        }
        let column = |&(name, width, _): &(&str, usize, _)| match name {
            "modifiers" => to_bytes(modifiers.iter().copied(), width),
            "groups" => to_bytes(ids.iter().map(|&id| grouping.token_group()[id as usize]), width),
            "members" => to_bytes(ids.iter().map(|&id| grouping.token_member()[id as usize]), width),
            _ => to_bytes(ids.iter().copied(), width),
        };
        Ok((
            Vec::from_iter(layout.iter().map(column)),
            [block.len(), block.iter().map(String::len).sum(), ids.len()].map(|count| count as u64),
        ))
    };
    let step = progress.step("packing", "bytes", None);
    ordered_map(blocks(sources), encode, |(columns, [documents, bytes, tokens])| {
        arrays.iter_mut().zip(&columns).try_for_each(|(array, bytes)| array.file.write(bytes))?;
        (packed.documents, packed.bytes, packed.tokens) =
            (packed.documents + documents, packed.bytes + bytes, packed.tokens + tokens);
        step.advance(bytes)
    })?;
    arrays.into_iter().try_for_each(|array| array.finish(packed.tokens))?;
    files::write_atomic(&metadata, format!("{:#}\n", serde_json::json!(packed)))?;
    Ok(packed)
}
