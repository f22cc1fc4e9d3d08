//! numpy's `.npy` files of unsigned integers, whose length is known only at the end.

use std::path::Path;

use kintok_base::error::Result;
use kintok_base::output::OutputFile;

use super::layout::{Opened, Writer};
use crate::grouping::Grouping;
use crate::tokenizer::GroupedTokenizer;

pub const SUFFIXES: [&str; 5] = ["ids.npy", "modifiers.npy", "groups.npy", "members.npy", "bounds.npy"];

const MAGIC: &[u8] = b"\x93NUMPY\x01\x00";
/// Room for any shape, so that the header can be written last.
const HEADER_BYTES: usize = 128;
/// Ids and groups take two bytes even in a tiny vocabulary, so that programs can count on `uint16`.
const PAST_ONE_BYTE: usize = 257;

/// Replaces the content of `bytes` with `values`, each written in `width` bytes.
pub fn narrow(values: impl Iterator<Item = u32>, width: usize, bytes: &mut Vec<u8>) {
    bytes.clear();
    match width {
        1 => bytes.extend(values.map(|value| value as u8)),
        2 => bytes.extend(values.flat_map(|value| (value as u16).to_le_bytes())),
        _ => bytes.extend(values.flat_map(u32::to_le_bytes)),
    }
}

/// The size in bytes of the smallest unsigned type that holds `0..count`.
fn width_for(count: usize) -> usize {
    [1, 2].into_iter().find(|width| count <= 1 << (8 * width)).unwrap_or(4)
}

struct NpyFile {
    file: OutputFile,
    /// The bytes of one number.
    width: usize,
    /// Set for an array of two dimensions.
    columns: Option<usize>,
}

impl NpyFile {
    fn create(path: &Path, width: usize, columns: Option<usize>) -> Result<Self> {
        let mut file = OutputFile::create(path)?;
        file.write(&[0; HEADER_BYTES])?;
        Ok(Self { file, width, columns })
    }

    fn finish(mut self, rows: u64) -> Result<OutputFile> {
        let columns = self.columns.map(|columns| columns.to_string()).unwrap_or_default();
        let header =
            format!("{{'descr': '<u{}', 'fortran_order': False, 'shape': ({rows}, {columns})}}", self.width);
        let length = HEADER_BYTES - MAGIC.len() - size_of::<u16>();
        let padded = format!("{header:0$}\n", length - 1);
        self.file.rewind()?;
        self.file.write(&[MAGIC, &(length as u16).to_le_bytes(), padded.as_bytes()].concat())?;
        Ok(self.file)
    }
}

#[derive(Clone, Copy)]
enum Array {
    Ids,
    Modifiers,
    Groups,
    Members,
}

struct Arrays<'a> {
    grouping: &'a Grouping,
    slots: usize,
    files: Vec<(Array, NpyFile)>,
    /// Where each document starts, and then where the last one ends.
    bounds: NpyFile,
    documents: u64,
    tokens: u64,
    scratch: Vec<u8>,
}

pub fn open<'a>(prefix: &Path, tokenizer: &'a GroupedTokenizer, with_pairs: bool) -> Result<Opened<'a>> {
    let grouping = tokenizer.grouping();
    let slots = tokenizer.tokenizer().slot_sizes().unwrap_or_default();
    let mut wanted = vec![(Array::Ids, tokenizer.vocab_size().max(PAST_ONE_BYTE), None)];
    if tokenizer.tokenizer().modifiers().is_some() {
        let largest = slots.iter().copied().max().unwrap_or(0);
        wanted.push((Array::Modifiers, largest, Some(slots.len())));
    }
    if with_pairs {
        wanted.push((Array::Groups, grouping.num_groups().max(PAST_ONE_BYTE), None));
        wanted.push((Array::Members, grouping.max_group_size(), None));
    }
    let (mut files, mut paths) = (Vec::new(), Vec::new());
    for (array, count, columns) in wanted {
        let suffix = SUFFIXES[array as usize];
        let path = prefix.with_added_extension(suffix);
        files.push((array, NpyFile::create(&path, width_for(count), columns)?));
        paths.push((suffix.trim_end_matches(".npy"), path));
    }
    let bounds_path = prefix.with_added_extension("bounds.npy");
    let mut bounds = NpyFile::create(&bounds_path, size_of::<u64>(), None)?;
    bounds.file.write(&0u64.to_le_bytes())?;
    let writer =
        Arrays { grouping, slots: slots.len(), files, bounds, documents: 0, tokens: 0, scratch: Vec::new() };
    Ok(Opened { writer: Box::new(writer), arrays: paths.into_iter().collect(), bounds: bounds_path })
}

impl Writer for Arrays<'_> {
    fn write(&mut self, document: &[u32]) -> Result<()> {
        let (positions, bytes) = (document.chunks_exact(1 + self.slots), &mut self.scratch);
        let (groups, members) = (self.grouping.token_group(), self.grouping.token_member());
        for (array, NpyFile { file, width, .. }) in &mut self.files {
            let ids = positions.clone().map(|position| position[0]);
            match array {
                // The common case, in a form that the compiler can vectorise.
                Array::Ids if self.slots == 0 => narrow(document.iter().copied(), *width, bytes),
                Array::Ids => narrow(ids, *width, bytes),
                Array::Modifiers => {
                    narrow(positions.clone().flat_map(|position| &position[1..]).copied(), *width, bytes)
                }
                Array::Groups => narrow(ids.map(|id| groups[id as usize]), *width, bytes),
                Array::Members => narrow(ids.map(|id| members[id as usize]), *width, bytes),
            }
            file.write(bytes)?;
        }
        self.documents += 1;
        self.tokens += positions.len() as u64;
        self.bounds.file.write(&self.tokens.to_le_bytes())
    }

    fn finish(self: Box<Self>) -> Result<Vec<OutputFile>> {
        let arrays = self.files.into_iter().map(|(_, file)| file.finish(self.tokens));
        arrays.chain([self.bounds.finish(self.documents + 1)]).collect()
    }
}
