//! Documents in, arrays that numpy can map out.

mod npy;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;

use crate::corpus::{Documents, ReadOptions, Source};
use crate::output::{self, OutputFile};
use crate::parallel::ordered_map;
use crate::tokenizer::{EncodeOptions, GroupedTokenizer};
use crate::{Error, Progress, Result, files};
use npy::Shape;

const FORMAT_VERSION: u32 = 1;
const BLOCK_BYTES: usize = 256 << 10;
/// Ids and groups take two bytes even in a tiny vocabulary, so that programs can count on `uint16`.
const PAST_ONE_BYTE: usize = 257;

/// What to pack.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct PackOptions {
    /// Writes each token's group and member too.
    pub pairs: bool,
    /// The token after each document, as it is stored. The eos token if unset.
    pub end_token: Option<String>,
    /// How the documents are read.
    pub read: ReadOptions,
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

#[derive(Clone, Copy, PartialEq)]
enum Array {
    Ids,
    Modifiers,
    Groups,
    Members,
}

impl Array {
    const ALL: [Self; 4] = [Self::Ids, Self::Modifiers, Self::Groups, Self::Members];

    fn name(self) -> &'static str {
        ["ids", "modifiers", "groups", "members"][self as usize]
    }

    fn path(self, prefix: &Path) -> PathBuf {
        prefix.with_added_extension(format!("{}.npy", self.name()))
    }
}

/// Turns blocks of documents into the bytes of each array.
struct Packer<'a> {
    tokenizer: &'a GroupedTokenizer,
    end_id: u32,
    arrays: Vec<(Array, Shape)>,
}

struct Block {
    documents: u64,
    bytes: u64,
    tokens: u64,
    arrays: Vec<Vec<u8>>,
}

impl<'a> Packer<'a> {
    fn new(tokenizer: &'a GroupedTokenizer, options: &PackOptions) -> Result<Self> {
        let end_id =
            options.end_token.as_ref().map_or(tokenizer.eos_id(), |token| tokenizer.token_to_id(token));
        let end_id = end_id.ok_or_else(|| {
            Error::Config(
                "the tokenizer has no such end token; name one of its tokens with --end-token".into(),
            )
        })?;
        let (grouping, slots) = (tokenizer.grouping(), tokenizer.tokenizer().slots());
        let mut arrays = vec![(Array::Ids, Shape::holding(tokenizer.vocab_size().max(PAST_ONE_BYTE), None))];
        if tokenizer.tokenizer().modifiers().is_some() {
            let largest = slots.iter().map(|slot| slot.size()).max().unwrap_or(0);
            arrays.push((Array::Modifiers, Shape::holding(largest, Some(slots.len()))));
        }
        if options.pairs {
            arrays.push((Array::Groups, Shape::holding(grouping.num_groups().max(PAST_ONE_BYTE), None)));
            arrays.push((Array::Members, Shape::holding(grouping.max_group_size(), None)));
        }
        Ok(Self { tokenizer, end_id, arrays })
    }

    fn nothing_packed(&self, prefix: &Path) -> Packed {
        let (tokenizer, grouping) = (self.tokenizer.tokenizer(), self.tokenizer.grouping());
        let names = self.arrays.iter().map(|(array, _)| {
            (array.name(), array.path(prefix).file_name().unwrap_or_default().to_string_lossy().into_owned())
        });
        Packed {
            format_version: FORMAT_VERSION,
            documents: 0,
            bytes: 0,
            tokens: 0,
            end_id: self.end_id,
            vocab_size: tokenizer.vocab_size(),
            vocab_hash: tokenizer.vocab_hash(),
            num_groups: grouping.num_groups(),
            max_group_size: grouping.max_group_size(),
            slot_sizes: tokenizer.slots().iter().map(|slot| slot.size()).collect(),
            arrays: names.collect(),
        }
    }

    fn encode(&self, documents: Vec<String>) -> Result<Block> {
        let (ordinary, plain) = (EncodeOptions::default().with_ordinary(true), self.tokenizer.tokenizer());
        let (mut ids, mut modifiers) = (Vec::with_capacity(BLOCK_BYTES / 2), Vec::new());
        let is_cobpe = plain.modifiers().is_some();
        for document in &documents {
            if is_cobpe {
                for position in self.tokenizer.encode_positions(document, ordinary)? {
                    ids.push(position.base);
                    modifiers.extend_from_slice(position.modifiers());
                }
                // The end token has none.
                modifiers.resize(modifiers.len() + plain.slots().len(), 0);
            } else {
                self.tokenizer.encode_into(document, ordinary, &mut ids)?;
            }
            ids.push(self.end_id);
        }
        let grouping = self.tokenizer.grouping();
        let arrays = self.arrays.iter().map(|&(array, shape)| match array {
            Array::Ids => shape.bytes_of(ids.iter().copied()),
            Array::Modifiers => shape.bytes_of(modifiers.iter().map(|&value| u32::from(value))),
            Array::Groups => shape.bytes_of(ids.iter().map(|&id| grouping.token_group()[id as usize])),
            Array::Members => shape.bytes_of(ids.iter().map(|&id| grouping.token_member()[id as usize])),
        });
        Ok(Block {
            documents: documents.len() as u64,
            bytes: documents.iter().map(|document| document.len() as u64).sum(),
            tokens: ids.len() as u64,
            arrays: arrays.collect(),
        })
    }
}

/// The metadata of an earlier run to the same prefix, or null. Any other file there is someone's work.
fn earlier_metadata(path: &Path) -> Result<Value> {
    if !path.is_file() {
        return Ok(Value::Null);
    }
    let is_small = path.metadata().is_ok_and(|file| file.len() < 1 << 20);
    let earlier = is_small.then(|| files::read_json::<Value>(path).ok()).flatten().unwrap_or_default();
    if earlier.get("arrays").is_none() || earlier.get("format_version").is_none() {
        return Err(Error::in_file(
            path,
            "was not written by pack and would be overwritten; choose another --out",
        ));
    }
    Ok(earlier)
}

/// Encodes `sources` in order, on all cores, into `PREFIX.ids.npy` and its companions. Special and additional
/// tokens in the text are plain text.
pub fn pack(
    tokenizer: &GroupedTokenizer,
    sources: &[Source],
    prefix: impl AsRef<Path>,
    options: &PackOptions,
    progress: &Progress,
) -> Result<Packed> {
    let (prefix, packer) = (prefix.as_ref(), Packer::new(tokenizer, options)?);
    // A mistake in the last file must not show only after hours.
    for source in sources.iter().skip(1).filter(|source| source.can_be_reopened()) {
        Documents::open_with(source, &options.read, &Progress::default())?;
    }
    let (metadata, inputs) =
        (prefix.with_added_extension("json"), Vec::from_iter(sources.iter().flat_map(Source::files)));
    for path in Array::ALL.map(|array| array.path(prefix)).iter().chain([&metadata]) {
        output::refuse_input(path, &inputs)?;
    }
    let earlier = earlier_metadata(&metadata)?;

    let mut packed = packer.nothing_packed(prefix);
    let mut files: Vec<OutputFile> =
        packer.arrays.iter().map(|(array, _)| Shape::create(&array.path(prefix))).collect::<Result<_>>()?;
    let step = progress.step("packing", "bytes", None);
    Documents::for_each_source(sources, &options.read, progress, |_, documents| {
        let blocks = std::iter::from_fn(|| {
            documents.next_block(BLOCK_BYTES).map(|block| (!block.is_empty()).then_some(block)).transpose()
        });
        ordered_map(
            blocks,
            |documents| packer.encode(documents),
            |block| {
                for (file, bytes) in files.iter_mut().zip(&block.arrays) {
                    file.write(bytes)?;
                }
                packed.documents += block.documents;
                packed.bytes += block.bytes;
                packed.tokens += block.tokens;
                step.advance(block.bytes)
            },
        )
    })?;
    for (file, (_, shape)) in files.iter_mut().zip(&packer.arrays) {
        shape.write_header(file, packed.tokens)?;
    }
    let mut description = OutputFile::create(&metadata)?;
    description.write(format!("{:#}\n", serde_json::json!(packed)).as_bytes())?;
    files.push(description);
    OutputFile::commit_all(files)?;

    for array in Array::ALL {
        if earlier["arrays"].get(array.name()).is_some() && !packed.arrays.contains_key(array.name()) {
            // It would not match the new ids. The user may have removed it already.
            let _ = std::fs::remove_file(array.path(prefix));
        }
    }
    Ok(packed)
}
