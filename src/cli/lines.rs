//! Converting a file line by line, as `encode` and `decode` do with `--input`.

use std::io::{BufRead, Read};

use anyhow::Result;
use kintok_base::error::Error;
use kintok_corpus::{Input, limits};

use super::output::Output;
use crate::parallel::ordered_map;

const BLOCK_BYTES: u64 = 256 << 10;

/// Converts each line of a file, on all cores. Only LF ends a line, and a last line without one stays so.
/// Each block of lines gets a clone of `convert`, which may hold scratch space.
pub fn convert_lines(
    input: Input,
    output: &mut Output,
    convert: impl FnMut(&str, u64, &mut Vec<u8>) -> Result<(), Error> + Clone + Sync,
) -> Result<()> {
    let (name, mut bytes, mut next_line) = (input.name.clone(), input.into_bytes(), 1);
    let mut next_block = || {
        let mut block = Vec::with_capacity(BLOCK_BYTES as usize + 4096);
        bytes.by_ref().take(BLOCK_BYTES).read_to_end(&mut block).map_err(Error::io(&name))?;
        let rest = bytes
            .by_ref()
            .take(limits::LINE_BYTES as u64)
            .read_until(b'\n', &mut block)
            .map_err(Error::io(&name))?;
        let first = next_line;
        next_line += memchr::memchr_iter(b'\n', &block).count() as u64;
        if rest == limits::LINE_BYTES {
            return Err(Error::at_line(&name, next_line, limits::line_too_long()).into());
        }
        Ok((!block.is_empty()).then_some((first, block)))
    };
    let work = |(first, block): (u64, Vec<u8>)| {
        let (mut convert, mut converted, mut start) =
            (convert.clone(), Vec::with_capacity(block.len() * 4), 0);
        for (number, end) in (first..)
            .zip(memchr::memchr_iter(b'\n', &block).chain((!block.ends_with(b"\n")).then_some(block.len())))
        {
            let line = simdutf8::basic::from_utf8(&block[start..end]).map_err(|_| {
                Error::at_line(&name, number, "the text is not valid UTF-8; convert the file to UTF-8")
            })?;
            convert(line, number, &mut converted).map_err(|error| {
                if matches!(error, Error::Config(_)) { error } else { Error::at_line(&name, number, error) }
            })?;
            converted.extend((end < block.len()).then_some(b'\n'));
            start = end + 1;
        }
        anyhow::Ok(converted)
    };
    ordered_map(std::iter::from_fn(|| next_block().transpose()), work, |text| Ok(output.write(&text)?))
}

/// A table of each id's decimal digits and a space, with their length in the last byte. Looking an id up is much
/// faster than formatting it.
pub struct Numerals(Vec<[u8; 8]>);

impl Numerals {
    /// `None` if the ids would not fit.
    pub fn new(count: usize) -> Option<Self> {
        let numeral = |id: usize| {
            let (mut numeral, mut buffer) = ([b' '; 8], itoa::Buffer::new());
            let digits = buffer.format(id).as_bytes();
            numeral[..digits.len()].copy_from_slice(digits);
            numeral[7] = digits.len() as u8 + 1;
            numeral
        };
        (count <= 1_000_000).then(|| Self((0..count).map(numeral).collect()))
    }

    /// Appends `ids`, with spaces between.
    pub fn write(&self, ids: &[u32], line: &mut Vec<u8>) {
        let (start, mut length) = (line.len(), 0);
        line.resize(start + ids.len() * 8, 0);
        let room = &mut line[start..];
        for numeral in ids.iter().map(|&id| self.0[id as usize]) {
            room[length..length + 8].copy_from_slice(&numeral);
            length += usize::from(numeral[7]);
        }
        line.truncate(start + length.saturating_sub(1));
    }
}
