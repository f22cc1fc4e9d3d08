//! Annotation projection: maps a sentence's labelled spans through the links onto its translation.
//!
//! Each word of the translation gains the confidence of its link into the span, or else pays a cost. The
//! projected span is the contiguous range with the highest sum, found by Kadane's algorithm.

use std::ops::Range;

use kintok_base::error::{Result, fail};
use serde::Serialize;

use super::AlignedPair;
use crate::traits::Link;

/// A span is projected only if one of its links has this confidence.
const SURE: f32 = 0.5;
/// The cost of including an unlinked word. `FOREIGN_COST` is that of a word linked only outside the span.
const UNLINKED_COST: f32 = 0.3;
const FOREIGN_COST: f32 = 0.6;

/// A contiguous range of words, with its label.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Span<Label = String> {
    /// The indices of the words, from 0.
    #[serde(flatten)]
    pub words: Range<usize>,
    /// The label, such as `PER`.
    pub label: Label,
}

/// The result of projecting a sentence's spans.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Projection<Label = String> {
    /// The spans in the translation, in order and without overlaps.
    pub spans: Vec<Span<Label>>,
    /// The spans of the first sentence that have no confident link.
    pub lost: Vec<Span<Label>>,
}

/// The highest-scoring range of the translation for `words` that has a confident link, with its score.
fn best_stretch(words: &Range<usize>, links: &[Link], is_taken: &[bool]) -> Option<(f32, Range<usize>)> {
    let mut gains = vec![-UNLINKED_COST; is_taken.len()];
    for link in links {
        let gain = &mut gains[link.second];
        if words.contains(&link.first) {
            *gain = gain.max(link.confidence);
        } else if *gain < 0.0 {
            *gain = -FOREIGN_COST;
        }
    }

    let mut best: Option<(f32, Range<usize>)> = None;
    let (mut start, mut worth, mut is_sure) = (0, 0.0, false);
    for (at, gain) in gains.into_iter().enumerate() {
        worth += gain;
        is_sure |= gain >= SURE;
        if is_taken[at] || worth <= 0.0 {
            (start, worth, is_sure) = (at + 1, 0.0, false);
        } else if is_sure && best.as_ref().is_none_or(|(most, _)| worth > *most) {
            best = Some((worth, start..at + 1));
        }
    }
    best
}

impl<Label: Clone> Projection<Label> {
    /// Projects `spans` through the `links` between two sentences of these `lengths`.
    pub fn new(spans: &[Span<Label>], links: &[Link], lengths: [usize; 2]) -> Result<Self> {
        if let Some(Span { words, .. }) =
            spans.iter().find(|span| span.words.is_empty() || span.words.end > lengths[0])
        {
            let count = lengths[0];
            fail!(
                OutOfRange,
                "the span {words:?} is empty or outside the sentence's {count} words; count words from 0"
            );
        }
        if links.iter().any(|link| link.first >= lengths[0] || link.second >= lengths[1]) {
            fail!(OutOfRange, "a link lies outside its sentences");
        }

        // If two spans compete for the same words, the one with the higher score is placed first.
        let mut is_taken = vec![false; lengths[1]];
        let worth =
            |span: &Span<Label>| best_stretch(&span.words, links, &is_taken).map_or(0.0, |(worth, _)| worth);
        let mut order = Vec::from_iter(spans.iter().map(|span| (worth(span), span)));
        order.sort_by(|a, b| b.0.total_cmp(&a.0));

        let mut projection = Self { spans: Vec::new(), lost: Vec::new() };
        for (_, span) in order {
            match best_stretch(&span.words, links, &is_taken) {
                Some((_, words)) => {
                    is_taken[words.clone()].fill(true);
                    projection.spans.push(Span { words, label: span.label.clone() });
                }
                None => projection.lost.push(span.clone()),
            }
        }
        projection.spans.sort_by_key(|span| span.words.start);
        projection.lost.sort_by_key(|span| span.words.start);
        Ok(projection)
    }
}

impl AlignedPair {
    /// Projects labelled `spans` of the first sentence's words onto the second. Each becomes one contiguous span.
    pub fn project<Label: Clone>(&self, spans: &[Span<Label>]) -> Result<Projection<Label>> {
        Projection::new(spans, &self.links, self.spans.each_ref().map(Vec::len))
    }
}
