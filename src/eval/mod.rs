//! Scores for groups and word links.

mod alignment;
mod groups;
mod reach;

pub use alignment::{AlignmentScore, Gold, read_links};
pub use groups::{GroupScore, score_groups};
pub(crate) use reach::ReachSample;
pub use reach::{Reach, reach};

/// `part` of `whole` in percent.
fn percent(part: usize, whole: usize) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

fn one_decimal(value: f64) -> f64 {
    format!("{value:.1}").parse().unwrap_or(value)
}
