//! Temporary on-disk storage for encoded documents.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};

use kintok_base::error::{Error, Result};

use super::npy::narrow;

/// A temporary file of keyed documents. It is unlinked, so it disappears however the process ends.
pub struct Spill {
    file: BufWriter<File>,
    prefix: PathBuf,
    pub documents: u64,
    pub bytes: u64,
    scratch: Vec<u8>,
}

impl Spill {
    /// Creates the file on the output's disk, since the system's temporary folder is often small or held in
    /// memory.
    pub fn beside(prefix: &Path) -> Result<Self> {
        let prefix = std::path::absolute(prefix).map_err(Error::io(prefix))?;
        let file = tempfile::tempfile_in(prefix.with_file_name("")).map_err(Error::io(&prefix))?;
        Ok(Self { file: BufWriter::new(file), prefix, documents: 0, bytes: 0, scratch: Vec::new() })
    }

    pub fn push(&mut self, key: u64, document: &[u32]) -> Result<()> {
        narrow(document.iter().copied(), size_of::<u32>(), &mut self.scratch);
        for part in [&key.to_le_bytes()[..], &(self.scratch.len() as u64).to_le_bytes(), &self.scratch] {
            self.file.write_all(part).map_err(Error::io(&self.prefix))?;
            self.bytes += part.len() as u64;
        }
        self.documents += 1;
        Ok(())
    }

    /// Visits each key and document, in the order that they were pushed.
    pub fn drain(mut self, mut visit: impl FnMut(u64, &[u32]) -> Result<()>) -> Result<()> {
        self.file.rewind().map_err(Error::io(&self.prefix))?;
        let (mut reader, mut document) = (BufReader::new(self.file.get_ref()), Vec::new());
        for _ in 0..self.documents {
            let key = read_record(&mut reader, &mut self.scratch).map_err(Error::io(&self.prefix))?;
            document.clear();
            document.extend(self.scratch.as_chunks().0.iter().map(|&number| u32::from_le_bytes(number)));
            visit(key, &document)?;
        }
        Ok(())
    }
}

fn read_record(reader: &mut impl Read, bytes: &mut Vec<u8>) -> io::Result<u64> {
    let (mut key, mut length) = ([0; 8], [0; 8]);
    reader.read_exact(&mut key)?;
    reader.read_exact(&mut length)?;
    bytes.resize(u64::from_le_bytes(length) as usize, 0);
    reader.read_exact(bytes)?;
    Ok(u64::from_le_bytes(key))
}
