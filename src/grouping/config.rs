//! The settings of the grouping rules.

use clap::Args;
use kintok_base::error::{Result, fail};
use kintok_base::settings;
use serde::{Deserialize, Serialize};

use super::{LinkCounts, Rule};

/// The smallest default for `max_group_size`. The default also allows two members for each language.
const MIN_DEFAULT_SIZE: usize = 8;
const MAX_GROUP_SIZE: usize = 65_535;

/// The thresholds for forming groups. An unset field keeps the value of an existing tokenizer, or else has its
/// default.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, Args)]
#[command(next_help_heading = "Groups")]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct GroupingConfig {
    /// The largest number of tokens in a group [default: two for each language, and at least 8]
    #[arg(long, value_name = "N")]
    pub max_group_size: Option<usize>,
    /// The fewest links that two tokens need to be grouped [default: 3, or 5 for the classic rule]
    #[arg(long, value_name = "N")]
    pub min_link_count: Option<u64>,
    /// The lowest Dice score for grouping: 2 * links / (occurrences of both tokens) [default: 0.1]
    #[arg(long, value_name = "SCORE")]
    pub min_dice: Option<f64>,
}

/// A [`GroupingConfig`] with its defaults filled in.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
#[expect(missing_docs, reason = "`GroupingConfig` describes each field")]
pub struct Limits {
    pub max_group_size: usize,
    pub min_link_count: u64,
    pub min_dice: f64,
}

/// The default `min_link_count`. It is lower for the default rule, which has other ways to reject a wrong link.
fn usual_link_count(rule: Rule) -> u64 {
    if rule == Rule::Stems { 3 } else { 5 }
}

impl GroupingConfig {
    /// Refuses a setting that is out of range.
    pub fn validate(&self) -> Result<()> {
        if self.max_group_size.is_some_and(|size| !(2..=MAX_GROUP_SIZE).contains(&size)) {
            fail!(Config, "`max_group_size` must be at least 2, and at most {MAX_GROUP_SIZE}");
        }
        if self.min_link_count == Some(0) {
            fail!(Config, "`min_link_count` must be at least 1");
        }
        settings::check_share("min_dice", self.min_dice)
    }

    /// Fills the unset fields from `earlier`, the settings that were saved with `earlier_rule`.
    pub(crate) fn or(&self, earlier: &Self, earlier_rule: Rule) -> Self {
        // A saved value that equals its rule's default was not the user's choice, so it is not carried over.
        let chosen_link_count =
            earlier.min_link_count.filter(|&count| count != usual_link_count(earlier_rule));
        Self {
            max_group_size: self.max_group_size.or(earlier.max_group_size),
            min_link_count: self.min_link_count.or(chosen_link_count),
            min_dice: self.min_dice.or(earlier.min_dice),
        }
    }

    pub(crate) fn limits(&self, counts: &LinkCounts, rule: Rule) -> Limits {
        // In grouptok the default group size does not depend on the number of languages.
        let languages = if rule == Rule::Classic { 0 } else { counts.languages().len() };
        Limits {
            max_group_size: self
                .max_group_size
                .unwrap_or((2 * languages).clamp(MIN_DEFAULT_SIZE, MAX_GROUP_SIZE)),
            min_link_count: self.min_link_count.unwrap_or(usual_link_count(rule)),
            min_dice: self.min_dice.unwrap_or(0.1),
        }
    }
}
