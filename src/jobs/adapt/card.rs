//! The model card, `README.md`. The original's card describes another model, so only its licence and its credit are
//! kept, and none of its scores.

use std::fmt::Write;

use super::report::{Adapted, language_name};

pub const CARD_FILE: &str = "README.md";
/// The keys of the original's front matter that still hold.
const KEPT_KEYS: [&str; 5] = ["license", "license_name", "license_link", "library_name", "pipeline_tag"];
/// A section of the original is kept if its heading has one of these.
const KEPT_HEADINGS: [&str; 7] = ["citation", "citing", "bibtex", "author", "licen", "acknowledg", "credit"];

/// The lines of YAML `front_matter` that belong to one of [`KEPT_KEYS`].
fn kept_metadata(front_matter: &str) -> impl Iterator<Item = &str> {
    let mut is_kept = false;
    front_matter.lines().filter(move |line| {
        if !line.starts_with([' ', '-']) {
            is_kept = line.split_once(':').is_some_and(|(key, _)| KEPT_KEYS.contains(&key));
        }
        is_kept
    })
}

fn kept_sections(body: &str) -> impl Iterator<Item = &str> {
    let (mut is_kept, mut is_code) = (false, false);
    body.lines().filter(move |line| {
        is_code ^= line.starts_with("```");
        if line.starts_with('#') && !is_code {
            is_kept = KEPT_HEADINGS.iter().any(|word| line.to_lowercase().contains(word));
        }
        is_kept
    })
}

/// `text` as inline code, so that a file's name cannot be markup.
fn code(text: &str) -> String {
    format!("`{}`", text.replace(['`', '\n', '\r'], " "))
}

/// The card of an `adapted` model whose base model had the card `original`.
pub fn model_card(adapted: &Adapted, original: &str) -> String {
    let original = original.replace("\r\n", "\n");
    let parts = original.strip_prefix("---\n").and_then(|rest| rest.split_once("\n---"));
    let (front_matter, body) = parts.unwrap_or(("", &original));
    let (base, targets) = (&adapted.base, &adapted.targets);

    let mut card = String::from("---\n");
    card.extend(kept_metadata(front_matter).map(|line| format!("{line}\n")));
    let codes = [&adapted.source].into_iter().chain(targets.iter().map(|target| &target.language));
    let codes = Vec::from_iter(codes.filter(|code| !code.is_empty() && !code.starts_with("und")));
    let _ = writeln!(card, "language: {}", serde_json::json!(codes));
    if base.revision.is_some() {
        let _ = writeln!(card, "base_model: {}", serde_json::json!(base.name));
    }
    let names = Vec::from_iter(targets.iter().map(|target| language_name(&target.language))).join(", ");
    let _ = writeln!(card, "tags: [kintok]\n---\n\n# {} for {names}\n", code(&base.name));

    let origin = match &base.revision {
        Some(revision) => format!("[{0}](https://huggingface.co/{0}) at revision `{revision}`", base.name),
        None => code(&base.name),
    };
    let _ = writeln!(
        card,
        "This is {origin}, adapted with kintok. It has more tokens, with embeddings that were learned from"
    );
    let _ = writeln!(
        card,
        "translations. All its other weights are the original's, whose authors have the credit and whose licence applies.\n"
    );
    for target in targets {
        let _ = writeln!(
            card,
            "- Pairs and dictionary entries for {}: {}",
            language_name(&target.language),
            target.pairs
        );
    }
    let _ =
        writeln!(card, "- Data: {}", Vec::from_iter(adapted.data.iter().map(|name| code(name))).join(", "));
    let _ = writeln!(
        card,
        "- Settings: {}\n\n## Results\n\n```text",
        code(&serde_json::json!(adapted.settings).to_string())
    );
    card.extend(adapted.summary().into_iter().map(|line| line + "\n"));
    card.push_str("```\n\n");
    card.extend(kept_sections(body).map(|line| format!("{line}\n")));
    card
}
