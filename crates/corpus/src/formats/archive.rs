//! Zip files, which may hold OPUS's Moses files, one file of any other format, or an Excel workbook.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::{Arc, Mutex};

use flate2::CrcReader;
use kintok_base::error::{Error, Result};
use kintok_base::progress::Progress;
use zip::{CompressionMethod, ZipArchive};

use super::{Opened, moses};
use crate::input::{Bytes, Input, check_expansion, cut_archive};
use crate::source::{Source, is_data};
use crate::{View, language};

struct Member {
    name: String,
    start: u64,
    packed: u64,
    size: u64,
    crc: u32,
    method: Option<CompressionMethod>,
}

fn members(file: &File) -> io::Result<Vec<Member>> {
    let mut archive = ZipArchive::new(io::BufReader::new(file))?;
    let describe = |index| {
        let entry = archive.by_index_raw(index)?;
        Ok(Member {
            name: String::from_utf8_lossy(entry.name_raw()).into_owned(),
            start: entry.data_start().unwrap_or(0),
            packed: entry.compressed_size(),
            size: entry.size(),
            crc: entry.crc32(),
            method: (!entry.encrypted()).then(|| entry.compression()),
        })
    };
    let count = ZipArchive::new(io::BufReader::new(file))?.len();
    (0..count).map(describe).collect()
}

pub fn open(input: Input, source: &Source, view: View, progress: &Progress) -> Result<Opened> {
    let name = input.name.clone();
    let file = input.into_file()?;
    let mut members =
        members(&file).map_err(|error| Error::in_file(&name, cut_archive(io::Error::other(error))))?;
    let workbook = members.iter().any(|member| member.name == "xl/workbook.xml");
    let file = Arc::new(Mutex::new(file));
    let unpack = |member: &Member| {
        let name = format!("{name}/{}", member.name);
        let bytes = stream(&file, member).map_err(|error| Error::in_file(&name, error))?;
        Input::new(name, bytes, None)
    };
    if workbook {
        return open_workbook(name, &file, &members, source);
    }
    members.retain(|member| is_data(&member.name));
    if let [only] = members.as_slice() {
        let input = unpack(only)?;
        if input.head.starts_with(b"PK\x03\x04") {
            return Err(Error::in_file(input.name, "is an archive inside an archive; unpack the outer one"));
        }
        return super::open_input(input, source, view, progress);
    }
    let suffix = |member: &Member| member.name.rsplit('.').next().unwrap_or("").to_owned();
    let mut languages = source.columns.clone();
    if languages.is_empty() {
        let is_language = |suffix: &String| suffix != "xml" && language::of_column(suffix).is_some();
        languages = members.iter().map(suffix).filter(is_language).collect();
    }
    let find = |language: &String| {
        let mut found = members.iter().filter(|member| suffix(member).eq_ignore_ascii_case(language));
        let first = found.next();
        if found.next().is_none() { first } else { None }
    };
    let Some(found) = languages
        .iter()
        .map(find)
        .collect::<Option<Vec<_>>>()
        .filter(|found| found.len() > usize::from(view != View::Documents))
    else {
        let present: Vec<&str> = members.iter().take(20).map(|member| member.name.as_str()).collect();
        let advice = "name two of their suffixes as FILE.zip:en,fr, or unpack it";
        return Err(Error::in_file(
            &name,
            format!("has no single file for each language: it holds {}; {advice}", present.join(", ")),
        ));
    };
    let inputs = languages.into_iter().zip(found).map(|(language, member)| Ok((language, unpack(member)?)));
    moses::from_inputs(inputs.collect::<Result<_>>()?, source)
}

#[cfg(feature = "xlsx")]
fn open_workbook(
    name: String,
    file: &Arc<Mutex<File>>,
    members: &[Member],
    source: &Source,
) -> Result<Opened> {
    let limit = crate::limits::UNSTREAMED_BYTES;
    if members.iter().fold(0, |sum: u64, member| sum.saturating_add(member.size)) > limit {
        return Err(Error::in_file(
            name,
            format!("unpacks past the limit of {} GiB; save it as CSV", limit >> 30),
        ));
    }
    // The workbook reader trusts the sizes, so they are verified first.
    let verify = |member| io::copy(&mut stream(file, member)?, &mut io::sink()).map(drop);
    let verified = members
        .iter()
        .try_for_each(verify)
        .and_then(|()| file.lock().expect("no reader panicked").try_clone());
    let file = verified.map_err(|error| Error::in_file(&name, error))?;
    super::xlsx::open(&name, file, source)
}

#[cfg(not(feature = "xlsx"))]
fn open_workbook(_: String, _: &Arc<Mutex<File>>, _: &[Member], _: &Source) -> Result<Opened> {
    Err(Error::needs_feature("reading workbooks", "xlsx"))
}

/// Streams one member. The zip crate can borrow only one member at a time, but Moses files are read in parallel.
fn stream(file: &Arc<Mutex<File>>, member: &Member) -> io::Result<Bytes> {
    check_expansion(member.packed, member.size)?;
    let packed = Window { file: file.clone(), at: member.start }.take(member.packed);
    let bytes: Bytes = match member.method {
        Some(CompressionMethod::Stored) => Box::new(packed),
        Some(CompressionMethod::Deflated) => Box::new(flate2::read::DeflateDecoder::new(packed)),
        _ => {
            return Err(io::Error::other(
                "is encrypted or packed in an unusual way; unpack the archive first",
            ));
        }
    };
    Ok(Box::new(Verified { bytes: CrcReader::new(bytes), crc: member.crc, left: member.size }))
}

struct Window {
    file: Arc<Mutex<File>>,
    at: u64,
}

impl Read for Window {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.file.lock().expect("no reader panicked");
        file.seek(SeekFrom::Start(self.at))?;
        file.read(buffer).inspect(|&read| self.at += read as u64)
    }
}

struct Verified {
    bytes: CrcReader<Bytes>,
    crc: u32,
    left: u64,
}

impl Read for Verified {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.bytes.read(buffer).map_err(cut_archive)?;
        let has_ended = read == 0 && !buffer.is_empty();
        if read as u64 > self.left || (has_ended && self.bytes.crc().sum() != self.crc) {
            return Err(cut_archive(io::Error::other("its size or checksum is wrong")));
        }
        self.left -= read as u64;
        Ok(read)
    }
}
