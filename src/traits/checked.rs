//! Calling an aligner that anyone may have written.

use kintok_base::error::{Error, Result, excerpt};

use super::{Aligner, Encoding};

/// Calls the aligner, and names it in any error.
pub(crate) fn encode_checked(aligner: &dyn Aligner, texts: &[&str]) -> Result<Encoding> {
    let encoding = aligner.encode(texts).and_then(|encoding| check_texts(encoding, texts));
    encoding.map_err(|cause| Error::Aligner { name: aligner.name(), cause })
}

/// An encoding's constructor checked it against some texts, which need not have been these.
fn check_texts(encoding: Encoding, texts: &[&str]) -> anyhow::Result<Encoding> {
    let (rows, count) = (encoding.len(), texts.len());
    anyhow::ensure!(rows == count, "wrong shape: {rows} rows for {count} texts");
    for (index, text) in texts.iter().enumerate() {
        let end = encoding.pieces(index).map(|(span, _)| span.end).max().unwrap_or(0);
        anyhow::ensure!(end <= text.chars().count(), "a span ends at {end}, outside {}", excerpt(text));
    }
    Ok(encoding)
}
