//! Opening a file or standard input, and decompressing it by its first bytes.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use kintok_base::error::{Error, Result};

use crate::limits;

/// Formats and encodings are detected from this many leading bytes.
const HEAD_BYTES: u64 = 256 << 10;
const MAX_LAYERS: usize = 3;
pub(super) const COMPRESSED_SUFFIXES: [&str; 5] = [".gz", ".zst", ".zstd", ".xz", ".bz2"];

pub(super) type Bytes = Box<dyn Read + Send>;

/// A stream of decompressed bytes whose start can be inspected.
pub struct Input {
    /// The file's name in error messages.
    pub name: String,
    pub(super) head: Vec<u8>,
    rest: Bytes,
    /// Set if the bytes are those of a file that can be opened again.
    file: Option<PathBuf>,
}

impl Input {
    /// Opens a file, or standard input for `-`, and unpacks it.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if path == Path::new("-") {
            return Self::new("standard input".into(), Box::new(io::stdin()), None);
        }
        if path.is_dir() {
            return Err(Error::in_file(path, "is a folder; name a file in it"));
        }
        let file = File::open(path).map_err(Error::io(path))?;
        Self::new(path.display().to_string(), Box::new(file), path.is_file().then(|| path.to_owned()))
    }

    pub(super) fn new(name: String, bytes: Bytes, file: Option<PathBuf>) -> Result<Self> {
        let packed = Arc::new(AtomicU64::new(0));
        let mut input = Self::peek(name, Box::new(Counted { bytes, count: packed.clone() }), file)?;
        for _ in 0..=MAX_LAYERS {
            let Some(unpack) = unpacker(&input.head) else { return Ok(input) };
            let name = input.name.clone();
            let bytes = unpack(Box::new(input.into_bytes())).map_err(|error| Error::in_file(&name, error))?;
            input = Self::peek(name, Box::new(Unpacked { bytes, packed: packed.clone(), count: 0 }), None)?;
        }
        Err(Error::in_file(
            input.name,
            format!("is compressed more than {MAX_LAYERS} times over; unpack it first"),
        ))
    }

    pub(super) fn peek(name: String, mut rest: Bytes, file: Option<PathBuf>) -> Result<Self> {
        let mut head = Vec::new();
        rest.by_ref()
            .take(HEAD_BYTES)
            .read_to_end(&mut head)
            .map_err(|error| Error::in_file(&name, error))?;
        Ok(Self { name, head, rest, file })
    }

    /// The file's extension in lower case, ignoring a compression suffix such as `.gz`.
    pub(super) fn suffix(&self) -> String {
        let name = self.name.to_lowercase();
        let name = COMPRESSED_SUFFIXES.iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(&name);
        Path::new(name).extension().map(|suffix| suffix.to_string_lossy().into_owned()).unwrap_or_default()
    }

    /// The unpacked bytes.
    pub fn into_bytes(self) -> impl BufRead + Send {
        BufReader::with_capacity(1 << 16, Cursor::new(self.head).chain(self.rest))
    }

    /// Returns a seekable file, for formats with an index at the end. A stream is copied to a temporary file.
    #[cfg_attr(not(any(feature = "parquet", feature = "compression")), expect(dead_code))]
    pub(super) fn into_file(self) -> Result<File> {
        let name = self.name.clone();
        let copy = |input: Self| {
            let mut file = tempfile::tempfile()?;
            io::copy(&mut input.into_bytes(), &mut file)?;
            file.rewind().map(|()| file)
        };
        self.file.clone().map_or_else(|| copy(self), File::open).map_err(Error::io(name))
    }
}

fn unpacker(head: &[u8]) -> Option<fn(Bytes) -> io::Result<Bytes>> {
    let unpack: fn(Bytes) -> io::Result<Bytes> = match head {
        [0x1f, 0x8b, ..] => |bytes| Ok(Box::new(flate2::read::MultiGzDecoder::new(bytes))),
        #[cfg(feature = "compression")]
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            |bytes| {
                let mut decoder = zstd::Decoder::new(bytes)?;
                // The largest window that `zstd --long` writes.
                decoder.window_log_max(31)?;
                Ok(Box::new(decoder))
            }
        }
        #[cfg(feature = "compression")]
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => |bytes| {
            let stream =
                liblzma::stream::Stream::new_stream_decoder(256 << 20, liblzma::stream::CONCATENATED)?;
            Ok(Box::new(liblzma::read::XzDecoder::new_stream(bytes, stream)))
        },
        #[cfg(feature = "compression")]
        [b'B', b'Z', b'h', b'1'..=b'9', 0x31 | 0x17, ..] => {
            |bytes| Ok(Box::new(bzip2::read::MultiBzDecoder::new(bytes)))
        }
        #[cfg(not(feature = "compression"))]
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0xfd, b'7', b'z', ..] | [b'B', b'Z', b'h', _, 0x31, ..] => {
            |_| Err(io::Error::other(Error::needs_feature("this kind of compression", "compression")))
        }
        _ => return None,
    };
    Some(unpack)
}

struct Counted {
    bytes: Bytes,
    count: Arc<AtomicU64>,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.bytes.read(buffer).inspect(|&read| _ = self.count.fetch_add(read as u64, Ordering::Relaxed))
    }
}

/// Wraps a decompressor to explain its errors, and to stop a decompression bomb.
struct Unpacked {
    bytes: Bytes,
    packed: Arc<AtomicU64>,
    count: u64,
}

impl Read for Unpacked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.bytes.read(buffer).map_err(cut_archive)?;
        self.count += read as u64;
        check_expansion(self.packed.load(Ordering::Relaxed), self.count).map(|()| read)
    }
}

/// An error that already says what to do, and passes through outer layers as it is.
fn refusal(message: String) -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, message)
}

pub(super) fn cut_archive(cause: io::Error) -> io::Error {
    match cause.kind() {
        io::ErrorKind::Unsupported => cause,
        _ => refusal(format!("the archive is cut short or damaged ({cause}); download it again")),
    }
}

pub(super) fn check_expansion(packed: u64, unpacked: u64) -> io::Result<()> {
    if unpacked > limits::FREE_EXPANSION_BYTES.max(packed.saturating_mul(limits::EXPANSION)) {
        let limit = limits::EXPANSION;
        return Err(refusal(format!(
            "it expands past the limit of {limit} times its size; if that is right, unpack it first"
        )));
    }
    Ok(())
}
