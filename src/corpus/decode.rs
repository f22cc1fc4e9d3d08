//! Bytes to UTF-8. `chardetng` names the encoding and `encoding_rs_io` converts it.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, ISO_8859_2, UTF_8, WINDOWS_1252};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::input::Input;
use crate::{Error, Result};

/// A stream meant to be UTF-8, without a byte-order mark.
pub(crate) struct Text {
    pub input: Input,
    /// The file's own encoding, or `None` if nothing but ASCII has been seen.
    pub encoding: Option<&'static Encoding>,
}

impl Text {
    /// `stated` is the encoding that the user or the format gives. Only a byte-order mark overrules it.
    pub fn new(input: Input, stated: Option<&'static Encoding>) -> Result<Self> {
        let marked = Encoding::for_bom(&input.head).map(|(encoding, _)| encoding);
        let encoding = marked.or(stated).or_else(|| guess(&input.head));
        let name = input.name.clone();
        let decoder = DecodeReaderBytesBuilder::new()
            // UTF-8 passes unchanged, so that a bad byte is found with its line.
            .encoding(encoding.filter(|&encoding| encoding != UTF_8))
            .utf8_passthru(true)
            .strip_bom(true)
            .build(input.into_bytes());
        let input = Input::peek(name, Box::new(decoder), None)?;
        if memchr::memchr_iter(0, &input.head).count() * 20 > input.head.len() {
            let advice =
                "save it as UTF-8, or if it is UTF-16 without a byte-order mark give --encoding utf-16le";
            return Err(Error::in_file(
                input.name,
                format!("is full of NUL bytes, so it is no text; {advice}"),
            ));
        }
        Ok(Self { input, encoding })
    }
}

pub(super) fn by_label(label: &str) -> Result<&'static Encoding> {
    let unknown = || format!("unknown encoding {label:?}; try utf-8, windows-1251, shift_jis or gbk");
    Encoding::for_label(label.as_bytes()).ok_or_else(|| Error::Config(unknown()))
}

fn guess(head: &[u8]) -> Option<&'static Encoding> {
    if head.is_ascii() {
        return None;
    }
    // The detector rules UTF-8 out at the first bad byte, and would then garble all the good ones.
    let good = head.utf8_chunks().flat_map(|chunk| chunk.valid().chars()).filter(|c| !c.is_ascii()).count();
    if good >= head.utf8_chunks().filter(|chunk| !chunk.invalid().is_empty()).count() {
        return Some(UTF_8);
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(head, false);
    let guessed = detector.guess(None, Utf8Detection::Allow);
    // In a short French text it takes « and » for Czech's Ť and ť.
    Some(if guessed == ISO_8859_2 && head.contains(&0xAB) && head.contains(&0xBB) {
        WINDOWS_1252
    } else {
        guessed
    })
}
