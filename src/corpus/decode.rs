//! Working out a text's encoding, and turning it into UTF-8.

use std::io::{self, BufRead, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use super::input::Input;
use crate::{Error, Result};

/// Stands for bytes that could not be decoded. It is never valid UTF-8, so the line that holds it is
/// refused with its number, like any other bad byte.
const UNDECODABLE: u8 = 0xFF;

/// A stream meant to be UTF-8, without a byte-order mark.
pub(super) struct Text {
    pub input: Input,
    /// The file's own encoding, or `None` if nothing but ASCII has been seen.
    pub encoding: Option<&'static Encoding>,
}

impl Text {
    pub fn new(mut input: Input, label: Option<&str>) -> Result<Self> {
        let named = label.map(|label| {
            Encoding::for_label(label.as_bytes()).ok_or_else(|| {
                Error::Config(format!(
                    "unknown encoding {label:?}; try utf-8, windows-1251, shift_jis or gbk"
                ))
            })
        });
        if input.head.starts_with(&[0xFF, 0xFE, 0, 0]) || input.head.starts_with(&[0, 0, 0xFE, 0xFF]) {
            return Err(Error::in_file(input.name, "is UTF-32; save it as UTF-8"));
        }
        let marked = Encoding::for_bom(&input.head).map(|(encoding, length)| {
            input.head.drain(..length);
            encoding
        });
        let encoding = match marked.or(named.transpose()?) {
            None => detect(&input.head).map_err(|message| Error::in_file(&input.name, message))?,
            known => known,
        };
        if let Some(encoding) = encoding.filter(|&encoding| encoding != UTF_8) {
            let (name, decoder) = (input.name.clone(), encoding.new_decoder_without_bom_handling());
            let transcoder = Transcoder {
                bytes: input.into_bytes(),
                decoder: Some(decoder),
                ready: io::Cursor::default(),
            };
            input = Input::peek(name, Box::new(transcoder), None)?;
        }
        Ok(Self { input, encoding })
    }
}

fn detect(head: &[u8]) -> Result<Option<&'static Encoding>, &'static str> {
    let zeros = |parity| head.iter().skip(parity).step_by(2).filter(|&&byte| byte == 0).count();
    let (even, odd) = (zeros(0), zeros(1));
    if even.max(odd) * 20 > head.len() && even.min(odd) * 4 < even.max(odd) {
        return Ok(Some(if odd > even { UTF_16LE } else { UTF_16BE }));
    }
    if let Some(declared) = declared(head) {
        return Ok(Some(declared));
    }
    let is_json =
        matches!(head.trim_ascii_start(), [b'{', ..] | [b'[', b'{' | b'[' | b'"' | b'\n' | b'\r', ..]);
    let sequences: usize =
        head.utf8_chunks().map(|chunk| chunk.valid().chars().filter(|c| !c.is_ascii()).count()).sum();
    let bad = head.utf8_chunks().filter(|chunk| !chunk.invalid().is_empty()).count();
    let is_cut_character =
        bad == 1 && head.len() > 4096 && str::from_utf8(head).is_err_and(|error| error.error_len().is_none());
    if is_json || is_cut_character || (sequences > 0 && sequences * 4 >= bad) {
        Ok(Some(UTF_8))
    } else if bad == 0 {
        Ok(None)
    } else if is_western(head) {
        Ok(Some(WINDOWS_1252))
    } else {
        Err(
            "is neither UTF-8 nor Western European text; name its encoding with --encoding, or check the format",
        )
    }
}

/// The encoding that an XML declaration or a PO header names.
fn declared(head: &[u8]) -> Option<&'static Encoding> {
    let start = String::from_utf8_lossy(&head[..head.len().min(4096)]);
    let label = if start.starts_with("<?xml") {
        start.split_once("?>")?.0.split_once("encoding")?.1
    } else {
        start.split_once("\"Content-Type: text/plain; charset")?.1
    };
    let label = label.trim_start_matches([' ', '=', '"', '\'']).split(['"', '\'', '\\']).next()?;
    // A declaration that can be read as ASCII is not UTF-16, whatever it says.
    Encoding::for_label(label.as_bytes()).map(Encoding::output_encoding)
}

/// Windows-1252 text has accents here and there. Other scripts give runs of high bytes, and Mac Roman
/// and Central European text put symbols inside words.
pub(super) fn is_western(bytes: &[u8]) -> bool {
    let high = bytes.iter().filter(|byte| !byte.is_ascii()).count();
    let in_runs = bytes.windows(4).filter(|run| run.iter().all(|byte| !byte.is_ascii())).count();
    let is_misplaced = |run: &&[u8]| {
        let is_symbol = matches!(run[1], 0x81..=0x84 | 0x86..=0x90 | 0x9D | 0xA1..=0xA9 | 0xAF..=0xB3 | 0xB9 | 0xBC..=0xBF);
        is_symbol && run[0].is_ascii_lowercase() && run[2].is_ascii_lowercase()
    };
    !bytes.contains(&0) && (in_runs + bytes.windows(3).filter(is_misplaced).count()) * 16 <= high
}

struct Transcoder<R> {
    bytes: R,
    /// `None` once the input has ended.
    decoder: Option<Decoder>,
    ready: io::Cursor<Vec<u8>>,
}

impl<R: BufRead> Read for Transcoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let (true, Some(decoder)) = (self.ready.fill_buf()?.is_empty(), &mut self.decoder) {
            let input = self.bytes.fill_buf()?;
            let input = &input[..input.len().min(4096)];
            let is_last = input.is_empty();
            let mut output = vec![0; input.len() * 4 + 16];
            let (result, read, written) =
                decoder.decode_to_utf8_without_replacement(input, &mut output, is_last);
            output.truncate(written);
            if matches!(result, DecoderResult::Malformed(..)) {
                output.push(UNDECODABLE);
            }
            self.bytes.consume(read);
            self.ready = io::Cursor::new(output);
            if is_last {
                self.decoder = None;
            }
        }
        self.ready.read(buffer)
    }
}
