//! Megatron's indexed dataset: `PREFIX.bin` holds the ids, and `PREFIX.idx` says where each document lies.
//!
//! After its header the index has three lists: each sequence's length, its first byte, and the first sequence
//! of each document. Here a document is one sequence.

use std::path::Path;

use kintok_base::error::{Error, Result, fail};
use kintok_base::output::OutputFile;

use super::layout::{Opened, Writer};
use super::npy::narrow;
use super::spill::Spill;
use crate::tokenizer::GroupedTokenizer;

pub const SUFFIXES: [&str; 2] = ["bin", "idx"];

const MAGIC: &[u8] = b"MMIDIDX\0\0";
const VERSION: u64 = 1;
/// From this many tokens on, Megatron's own tools store ids in 32 bits.
const WIDE_VOCABULARY: usize = 65_500;

/// A type of number, with Megatron's code for it.
#[derive(Clone, Copy)]
struct Number {
    code: u8,
    bytes: usize,
}

const UINT16: Number = Number { code: 8, bytes: 2 };
const INT32: Number = Number { code: 4, bytes: 4 };

struct Dataset {
    ids: OutputFile,
    index: OutputFile,
    number: Number,
    /// Each document's byte offset. The index stores these after all the lengths, so they wait in a temporary
    /// file.
    starts: Spill,
    documents: u64,
    bytes: u64,
    scratch: Vec<u8>,
}

pub fn open<'a>(prefix: &Path, tokenizer: &GroupedTokenizer, with_pairs: bool) -> Result<Opened<'a>> {
    if with_pairs || tokenizer.tokenizer().modifiers().is_some() {
        fail!(Config, "Megatron's files hold ids alone; use the `layout` npy for `pairs_out` and for CoBPE");
    }
    let [ids, index] = SUFFIXES.map(|suffix| prefix.with_added_extension(suffix));
    let mut dataset = Dataset {
        ids: OutputFile::create(&ids)?,
        index: OutputFile::create(&index)?,
        number: if tokenizer.vocab_size() < WIDE_VOCABULARY { UINT16 } else { INT32 },
        starts: Spill::beside(prefix)?,
        documents: 0,
        bytes: 0,
        scratch: Vec::new(),
    };
    // A placeholder for the header, which is rewritten once the count is known.
    dataset.index.write(&header(dataset.number, 0))?;
    Ok(Opened { writer: Box::new(dataset), arrays: [("ids", ids)].into(), bounds: index })
}

fn header(number: Number, documents: u64) -> Vec<u8> {
    [MAGIC, &VERSION.to_le_bytes(), &[number.code], &documents.to_le_bytes(), &(documents + 1).to_le_bytes()]
        .concat()
}

impl Writer for Dataset {
    fn write(&mut self, document: &[u32]) -> Result<()> {
        let length = i32::try_from(document.len())
            .map_err(|_| Error::Invalid("a document is too long for Megatron's index; split it".into()))?;
        narrow(document.iter().copied(), self.number.bytes, &mut self.scratch);
        self.ids.write(&self.scratch)?;
        self.index.write(&length.to_le_bytes())?;
        self.starts.push(self.bytes, &[])?;
        self.bytes += self.scratch.len() as u64;
        self.documents += 1;
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Vec<OutputFile>> {
        let Self { ids, mut index, number, starts, documents, .. } = *self;
        starts.drain(|start, _| index.write(&start.to_le_bytes()))?;
        for sequence in 0..=documents {
            index.write(&sequence.to_le_bytes())?;
        }
        index.rewind()?;
        index.write(&header(number, documents))?;
        Ok(vec![ids, index])
    }
}
