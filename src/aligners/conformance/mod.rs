//! Conformance checks for implementations of [`Aligner`] and [`PairLinker`](crate::traits::PairLinker).

mod links;

use std::ops::Range;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::config::Precision;
use crate::simd::dot;
use crate::traits::{Aligner, encode_checked};

pub use links::check_linker;

const SHORT: &str = "the king";
const LONGER: &str = "the king and the queen are in the old house by the water";

/// One check, and what went wrong if it failed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// What was checked.
    pub name: &'static str,
    /// Why it failed.
    pub failure: Option<String>,
}

impl Check {
    fn new(name: &'static str, result: Result<()>) -> Self {
        Self { name, failure: result.err().map(|error| format!("{error:#}")) }
    }
}

/// The lowest cosine allowed between a piece's vectors when its text is in two different batches.
pub fn tolerance(precision: Precision) -> f32 {
    match precision {
        Precision::F32 => 0.9999,
        Precision::F16 => 0.999,
        Precision::Int8 => 0.9,
    }
}

/// Runs every check. An aligner conforms if none has a failure.
pub fn check(aligner: &dyn Aligner, precision: Precision) -> Vec<Check> {
    let long = "the king is in the house ".repeat(150) + "house";
    let results = [
        ("shapes", keeps_its_shape(aligner)),
        ("empty spans for padding", pads_with_empty_spans(aligner)),
        ("spans after accents", covers_last_word(aligner, "été à côté e\u{301} house")),
        ("spans after CJK", covers_last_word(aligner, "国王 の 家 house")),
        ("spans after emoji", covers_last_word(aligner, "👑 👩‍👩‍👧 house")),
        ("empty texts", takes_empty_texts(aligner)),
        ("long texts", covers_last_word(aligner, &long)),
        ("independence of the batch", ignores_the_batch(aligner, precision)),
    ];
    results.map(|(name, result)| Check::new(name, result)).into()
}

fn keeps_its_shape(aligner: &dyn Aligner) -> Result<()> {
    let (one, two) =
        (encode_checked(aligner, &[SHORT])?.dim(), encode_checked(aligner, &[SHORT, LONGER])?.dim());
    ensure!(one == two, "vectors had {one} values in one call and {two} in another");
    covers_last_word(aligner, "the house")
}

fn first_spans(aligner: &dyn Aligner, texts: &[&str]) -> Result<Vec<Range<usize>>> {
    Ok(encode_checked(aligner, texts)?.pieces(0).map(|(span, _)| span).collect())
}

fn pads_with_empty_spans(aligner: &dyn Aligner) -> Result<()> {
    let (alone, padded) = (first_spans(aligner, &[SHORT])?, first_spans(aligner, &[SHORT, LONGER])?);
    ensure!(
        alone == padded,
        "a text has the spans {alone:?} alone and {padded:?} beside a longer one; give padding empty spans"
    );
    Ok(())
}

fn takes_empty_texts(aligner: &dyn Aligner) -> Result<()> {
    for texts in [&["", SHORT][..], &[""]] {
        ensure!(first_spans(aligner, texts)?.is_empty(), "an empty text has pieces");
    }
    encode_checked(aligner, &[])?;
    encode_checked(aligner, &[" "])?;
    Ok(())
}

fn ignores_the_batch(aligner: &dyn Aligner, precision: Precision) -> Result<()> {
    let (alone, among) =
        (encode_checked(aligner, &[SHORT])?, encode_checked(aligner, &[LONGER, SHORT, "house"])?);
    for ((span, a), (_, b)) in alone.pieces(0).zip(among.pieces(1)) {
        ensure!(a.len() == b.len(), "the vectors at {span:?} differ in length");
        // Two vectors of zeros are equal, but have no cosine.
        let cosine = if a == b { 1.0 } else { dot(a, b) / (dot(a, a) * dot(b, b)).sqrt() };
        ensure!(
            cosine >= tolerance(precision),
            "the vector at {span:?} changes with the batch: cosine {cosine}"
        );
    }
    Ok(())
}

/// Checks the span of the text's last word. That catches truncation, and spans counted in bytes or UTF-16 units.
fn covers_last_word(aligner: &dyn Aligner, text: &str) -> Result<()> {
    let spans = first_spans(aligner, &[text])?;
    let end = text.chars().count();
    let start = end - " house".len();
    ensure!(
        (start + 1..end).all(|at| spans.iter().any(|span| span.start >= start && span.contains(&at))),
        "no pieces cover the last word, characters {}..{end}; spans count Unicode scalar values",
        start + 1
    );
    Ok(())
}
