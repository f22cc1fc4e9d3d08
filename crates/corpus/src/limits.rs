//! What the readers refuse, so that memory and time stay bounded.

/// The most bytes in one line or record.
pub const LINE_BYTES: usize = 64 << 20;
/// The most bytes in one side of a pair.
pub const SENTENCE_BYTES: usize = 8 << 20;
/// The most bytes in one document for sentence alignment. A Bible has 4 to 12 MiB, by its script.
pub const DOCUMENT_BYTES: u64 = 64 << 20;
/// The most fields in one record.
pub const FIELDS: usize = 16_384;
/// The most values in one JSON record, which may be a whole table.
pub const JSON_VALUES: usize = 2 << 20;
/// The deepest nesting of JSON or XML.
pub const NESTING: usize = 128;
/// The highest compression ratio that is accepted once the output exceeds [`FREE_EXPANSION_BYTES`].
pub const EXPANSION: u64 = 900;
/// The size to which any compressed file may expand, whatever its ratio.
pub const FREE_EXPANSION_BYTES: u64 = 256 << 20;
/// The most decompressed bytes in a spreadsheet or a Parquet row group, which cannot be streamed.
pub const UNSTREAMED_BYTES: u64 = 2 << 30;

/// The message for a line over [`LINE_BYTES`].
pub fn line_too_long() -> String {
    format!("the line or record is over the limit of {} MiB; split it, or check the format", LINE_BYTES >> 20)
}

pub(super) fn check_sentences(texts: &[impl AsRef<str>]) -> Result<(), String> {
    if texts.iter().any(|text| text.as_ref().len() > SENTENCE_BYTES) {
        return Err(format!("a sentence is over the limit of {} MiB; split it", SENTENCE_BYTES >> 20));
    }
    Ok(())
}
