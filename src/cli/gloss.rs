//! What `inspect` shows of an adapted model.

use kintok_base::text::quoted;
use serde_json::{Value, json};

use super::output::table;
use crate::jobs::gloss::{Gloss, Glosser, Origin};

/// The confidences from which a token is called doubtful, and sure.
const CONFIDENCE_STEPS: [f32; 2] = [0.35, 0.6];

/// One row for each token: its text, how well it is known, and what it means.
pub fn gloss_lines(tokens: &[Gloss]) -> Vec<String> {
    let rows = tokens.iter().map(|token| {
        let known = match (token.origin, token.confidence) {
            (Origin::Source, _) => "the original model's token".into(),
            (Origin::Unknown, _) => "unknown".into(),
            (Origin::Unaligned, _) => "no meaning was learned".into(),
            (Origin::Aligned, None) => "aligned".into(),
            (Origin::Aligned, Some(confidence)) => {
                let step = CONFIDENCE_STEPS.partition_point(|&step| step <= confidence);
                format!("{confidence:.2} {}", ["unsure", "doubtful", "sure"][step])
            }
        };
        let meanings = token
            .meanings
            .iter()
            .take(3)
            .map(|(text, weight)| format!("{} {:.0}%", quoted(text), 100.0 * weight));
        vec![String::new(), quoted(&token.text), known, Vec::from_iter(meanings).join(", ")]
    });
    table(&Vec::from_iter(rows))
}

/// The data of the page for an adaptation. Each word is a list, to keep the page small.
pub fn adaptation_page(glosser: &Glosser) -> Value {
    let words = glosser
        .words()
        .into_iter()
        .map(|word| json!([word.gloss.text.trim(), word.count, word.gloss.confidence, word.gloss.meanings]));
    let report = glosser.report.as_ref();
    json!({
        "base": report.map(|report| &report.base.name),
        "report": report.map(|report| report.summary()),
        "words": Vec::from_iter(words),
    })
}
