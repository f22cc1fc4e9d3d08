//! Decodes bytes to UTF-8. `chardetng` detects the encoding and `encoding_rs_io` converts it.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use kintok_base::error::{Error, Result};

use crate::input::Input;

/// A stream converted to UTF-8, without a byte-order mark. It has not been validated yet.
pub struct Text {
    /// The bytes, once converted.
    pub input: Input,
    /// The file's own encoding.
    pub encoding: &'static Encoding,
}

impl Text {
    /// `stated` is the encoding that the user or the format gives. Only a byte-order mark overrules it.
    pub fn new(input: Input, stated: Option<&'static Encoding>) -> Result<Self> {
        let marked = Encoding::for_bom(&input.head).map(|(encoding, _)| encoding);
        let encoding = marked.or(stated).unwrap_or_else(|| guess(&input.head));
        let name = input.name.clone();
        let decoder = DecodeReaderBytesBuilder::new()
            // UTF-8 is not converted, so that an invalid byte can be reported with its line.
            .encoding((encoding != UTF_8).then_some(encoding))
            .utf8_passthru(true)
            .strip_bom(true)
            .build(input.into_bytes());
        let input = Input::peek(name, Box::new(decoder), None)?;
        if memchr::memchr_iter(0, &input.head).count() * 20 > input.head.len() {
            let advice =
                "save it as UTF-8, or if it is UTF-16 without a byte-order mark set `encoding` to utf-16le";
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

fn guess(head: &[u8]) -> &'static Encoding {
    // The detector gives UTF-8 up at the first bad byte, and a damaged file would then be misread from end to end.
    let lines = head.split(|byte| matches!(byte, b'\n' | b'\r')).filter(|line| !line.is_ascii());
    if lines.map(|line| if str::from_utf8(line).is_ok() { 2 } else { -1 }).sum::<i64>() > 0 {
        return UTF_8;
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(head, false);
    detector.guess(None, Utf8Detection::Allow)
}
