//! Checks that an [`Aligner`] keeps the trait's promises.

use anyhow::{Result, ensure};
use serde::Serialize;

use super::Precision;
use crate::simd::dot;
use crate::traits::{Aligner, Encoding, encode_checked};

/// One check, and what went wrong if it failed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// What was checked.
    pub name: &'static str,
    /// Why it failed.
    pub failure: Option<String>,
}

/// The least cosine between a piece's vectors in two different batches.
pub fn tolerance(precision: Precision) -> f32 {
    match precision {
        Precision::F32 => 0.9999,
        Precision::F16 => 0.999,
        Precision::Int8 => 0.9,
    }
}

/// Runs every check. An aligner conforms if none has a failure.
pub fn check(aligner: &dyn Aligner, precision: Precision) -> Vec<Check> {
    let encode = |texts: &[&str]| Ok(encode_checked(aligner, texts)?);
    let ends_in_house = |text: &str| encode(&[text]).and_then(|encoding| covers_last_word(&encoding, text));
    let long = "the king is in the house ".repeat(150) + "house";
    let (short, longer) = ("the king", "the king and the queen are in the old house by the water");
    let shapes = || {
        let (one, two) = (encode(&[short])?, encode(&[short, longer])?);
        ensure!(
            one.dim() == two.dim(),
            "vectors had {} values in one call and {} in another",
            one.dim(),
            two.dim()
        );
        covers_last_word(&encode(&["the house"])?, "the house")
    };
    let padding = || {
        let spans = |encoding: Encoding| Vec::from_iter(encoding.pieces(0).map(|(span, _)| span));
        let (alone, padded) = (spans(encode(&[short])?), spans(encode(&[short, longer])?));
        ensure!(
            alone == padded,
            "a text has the spans {alone:?} alone and {padded:?} beside a longer one; give padding empty spans"
        );
        Ok(())
    };
    let empty = || {
        ensure!(
            encode(&["", short])?.pieces(0).len() + encode(&[""])?.pieces(0).len() == 0,
            "an empty text has pieces"
        );
        encode(&[]).and(encode(&[" "])).map(drop)
    };
    let batches = || {
        let (alone, among) = (encode(&[short])?, encode(&[longer, short, "house"])?);
        for ((span, a), (_, b)) in alone.pieces(0).zip(among.pieces(1)).filter(|((_, a), (_, b))| a != b) {
            ensure!(a.len() == b.len(), "the vectors at {span:?} differ in length");
            let cosine = dot(a, b) / (dot(a, a) * dot(b, b)).sqrt();
            ensure!(
                cosine >= tolerance(precision),
                "the vector at {span:?} changes with the batch: cosine {cosine}"
            );
        }
        Ok(())
    };
    let results: [(&str, Result<()>); 8] = [
        ("shapes", shapes()),
        ("empty spans for padding", padding()),
        ("spans after accents", ends_in_house("été à côté e\u{301} house")),
        ("spans after CJK", ends_in_house("国王 の 家 house")),
        ("spans after emoji", ends_in_house("👑 👩‍👩‍👧 house")),
        ("empty texts", empty()),
        ("long texts", ends_in_house(&long)),
        ("independence of the batch", batches()),
    ];
    results
        .into_iter()
        .map(|(name, result)| Check { name, failure: result.err().map(|error| format!("{error:#}")) })
        .collect()
}

/// Spans in bytes or UTF-16 units, or a text cut short, show at its last word.
fn covers_last_word(encoding: &Encoding, text: &str) -> Result<()> {
    let end = text.chars().count();
    let start = end - " house".len();
    let covers = |at: usize| encoding.pieces(0).any(|(span, _)| span.start >= start && span.contains(&at));
    ensure!(
        (start + 1..end).all(covers),
        "no pieces cover the last word, characters {}..{end}; spans count Unicode scalar values",
        start + 1
    );
    Ok(())
}
