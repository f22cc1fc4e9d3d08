//! The command that shows an algorithm at work.

use anyhow::Result;
use clap::Args;
use kintok_base::text::quoted;
use kintok_vocab::explain::{ExplainOptions, Explanation, Shown};

use super::output::{Html, Output};
use super::report::Page;

#[derive(Args)]
pub struct Explain {
    /// A short text to train on
    text: String,

    #[command(flatten)]
    html: Html,
    #[command(flatten)]
    options: ExplainOptions,
}

fn labels(tokens: &[Shown]) -> String {
    Vec::from_iter(tokens.iter().map(|token| token.label.as_str())).join(" ")
}

fn lines(explanation: &Explanation) -> Vec<String> {
    let mut lines = Vec::new();
    for word in &explanation.words {
        let bytes = word.bytes.as_ref().map(|bytes| format!("  (bytes {bytes})")).unwrap_or_default();
        lines.push(format!("{} x{}: {}{bytes}", quoted(&word.text), word.count, word.symbols.join(" ")));
    }
    for (number, merge) in (1..).zip(&explanation.merges) {
        let pairs = merge
            .candidates
            .iter()
            .map(|pair| format!("{}+{} {}", pair.left, pair.right, (pair.score * 1e3).round() / 1e3));
        lines.push(format!("\nstep {number}: {} + {} -> {}", merge.left, merge.right, merge.token));
        lines.push(format!("  pairs: {}", Vec::from_iter(pairs).join(", ")));
        lines.extend((merge.tied > 1).then(|| format!("  {} pairs tie; {}", merge.tied, merge.tie_rule)));
        lines.push(format!(
            "  text: {}",
            Vec::from_iter(merge.words.iter().map(|word| word.join(" "))).join(" | ")
        ));
        let is_gone = |token: &&String| !merge.words.iter().flatten().any(|other| other == *token);
        let gone = Vec::from_iter(
            explanation.merges[..number].iter().map(|earlier| &earlier.token).filter(is_gone).cloned(),
        );
        lines.extend(
            (!gone.is_empty())
                .then(|| format!("  in the history but no longer in the text: {}", gone.join(" "))),
        );
    }
    for (number, round) in (1..).zip(&explanation.rounds) {
        lines.push(format!("\nround {number}: {} candidates", round.pieces.len()));
        for (label, is_pruned) in [("kept", false), ("pruned", true)] {
            let pieces =
                round.pieces.iter().filter(|piece| piece.is_pruned == is_pruned && piece.loss.is_some());
            let pieces = pieces.map(|piece| {
                format!("{} (p {:.4}, loss {:.3})", piece.text, piece.probability, piece.loss.unwrap_or(0.0))
            });
            lines.push(format!("  {label}: {}", Vec::from_iter(pieces).join(", ")));
        }
    }
    lines.push(format!("\nstop: {}\nresult: {}", explanation.stop, labels(&explanation.result)));
    lines.extend(
        explanation.split_first.iter().map(|tokens| format!("with words split first: {}", labels(tokens))),
    );
    if let Some(replay) = &explanation.replay {
        lines.push(format!("\nencoding {}", quoted(&replay.word)));
        lines.extend(replay.steps.iter().map(|step| format!("  {}: {}", step.0, step.1.join(" "))));
        lines.push(format!(
            "  tokens: {}\n  ids: {:?}",
            labels(&replay.result),
            Vec::from_iter(replay.result.iter().map(|token| token.id))
        ));
    }
    lines
}

impl Explain {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let explanation = kintok_vocab::explain::run(&self.text, &self.options)?;
        match &self.html.html {
            Some(path) => output.page(path, Page::Explain, &explanation),
            None => output.report(&explanation, lines(&explanation)),
        }
    }
}
