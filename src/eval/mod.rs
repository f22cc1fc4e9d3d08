//! Scores for groups, word links and tokenizers.

mod alignment;
mod groups;
mod reach;
mod stats;

pub use alignment::{AlignmentScore, Gold, read_links};
pub use groups::{GroupScore, score_groups, score_groups_with};
pub(crate) use reach::ReachSample;
pub use reach::{Reach, reach};
pub(crate) use stats::{Comparison, Excerpt};
pub use stats::{LanguageStats, compare, compare_with};

/// `part` of `whole` in percent.
fn percent(part: usize, whole: usize) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

fn one_decimal(value: f64) -> f64 {
    format!("{value:.1}").parse().unwrap_or(value)
}
