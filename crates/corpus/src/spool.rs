//! Blocks of bytes that can be read again in any order: in memory at first, then in a temporary file.

use std::io::{Read, Seek, SeekFrom, Write};
use std::sync::Mutex;

use kintok_base::error::{Error, Result};
use tempfile::SpooledTempFile;

const IN_MEMORY_BYTES: usize = 32 << 20;

/// Blocks of bytes, in memory while they are few and else in a temporary file.
pub struct Spool {
    file: Mutex<SpooledTempFile>,
    /// Where each block starts, and where the last ends.
    starts: Vec<u64>,
}

impl Default for Spool {
    fn default() -> Self {
        Self { file: Mutex::new(SpooledTempFile::new(IN_MEMORY_BYTES)), starts: vec![0] }
    }
}

fn failed(cause: std::io::Error) -> Error {
    Error::in_file(
        std::env::temp_dir(),
        format!("cannot hold a copy of the input ({cause}); set TMPDIR to a folder with room"),
    )
}

impl Spool {
    pub(crate) fn len(&self) -> usize {
        self.starts.len() - 1
    }

    /// Appends a block.
    pub fn push(&mut self, block: &[u8]) -> Result<()> {
        let end = self.starts[self.len()];
        let file = self.file.get_mut().expect("no reader panicked");
        file.seek(SeekFrom::Start(end)).and_then(|_| file.write_all(block)).map_err(failed)?;
        self.starts.push(end + block.len() as u64);
        Ok(())
    }

    /// Reads one back.
    pub fn get(&self, index: usize) -> Result<Vec<u8>> {
        let mut block = vec![0; (self.starts[index + 1] - self.starts[index]) as usize];
        let mut file = self.file.lock().expect("no reader panicked");
        file.seek(SeekFrom::Start(self.starts[index]))
            .and_then(|_| file.read_exact(&mut block))
            .map_err(failed)?;
        Ok(block)
    }
}
