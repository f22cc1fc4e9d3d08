//! Writing numpy's `.npy` files of unsigned integers, whose length is known only at the end.

use std::path::Path;

use crate::Result;
use crate::output::OutputFile;

const MAGIC: &[u8] = b"\x93NUMPY\x01\x00";
/// Room for any shape, so that the header can be written last.
const HEADER_BYTES: usize = 128;

#[derive(Clone, Copy)]
pub struct Shape {
    /// The bytes of one number.
    width: usize,
    /// Set for an array of two dimensions.
    columns: Option<usize>,
}

impl Shape {
    /// For the smallest type that holds `0..count`.
    pub fn holding(count: usize, columns: Option<usize>) -> Self {
        Self { width: [1, 2].into_iter().find(|width| count <= 1 << (8 * width)).unwrap_or(4), columns }
    }

    pub fn bytes_of(self, values: impl Iterator<Item = u32>) -> Vec<u8> {
        match self.width {
            1 => values.map(|value| value as u8).collect(),
            2 => values.flat_map(|value| (value as u16).to_le_bytes()).collect(),
            _ => values.flat_map(u32::to_le_bytes).collect(),
        }
    }

    pub fn create(path: &Path) -> Result<OutputFile> {
        let mut file = OutputFile::create(path)?;
        file.write(&[0; HEADER_BYTES])?;
        Ok(file)
    }

    pub fn write_header(self, file: &mut OutputFile, rows: u64) -> Result<()> {
        let columns = self.columns.map(|columns| columns.to_string()).unwrap_or_default();
        let header =
            format!("{{'descr': '<u{}', 'fortran_order': False, 'shape': ({rows}, {columns})}}", self.width);
        let length = HEADER_BYTES - MAGIC.len() - size_of::<u16>();
        file.rewind()?;
        file.write(
            &[MAGIC, &(length as u16).to_le_bytes(), format!("{header:0$}\n", length - 1).as_bytes()]
                .concat(),
        )
    }
}
