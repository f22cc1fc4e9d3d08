//! The settings of a rule.

use clap::Args;
use kintok_base::error::{Result, fail};
use kintok_base::settings;
use serde::{Deserialize, Serialize};

use super::{LinkCounts, Rule};

/// A group has room for at least so many members, and for two of each language.
const LEAST_ROOM: usize = 8;
const MOST_ROOM: usize = 65_535;

/// How links become groups. What is unset stays as an existing tokenizer has it, or else takes its default.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, Args)]
#[command(next_help_heading = "Groups")]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct GroupingConfig {
    /// The most members of a group [default: two for each language, and at least 8]
    #[arg(long, value_name = "N")]
    pub max_group_size: Option<usize>,
    /// How often two tokens must be linked [default: 3, or 5 for the classic rule]
    #[arg(long, value_name = "N")]
    pub min_link_count: Option<u64>,
    /// The lowest Dice score: twice two tokens' links, over the sum of their occurrences [default: 0.1]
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

/// The stems rule has other tests of a link, so it can do with fewer.
fn usual_link_count(rule: Rule) -> u64 {
    if rule == Rule::Stems { 3 } else { 5 }
}

impl GroupingConfig {
    /// Refuses a setting that is out of range.
    pub fn validate(&self) -> Result<()> {
        if self.max_group_size.is_some_and(|size| !(2..=MOST_ROOM).contains(&size)) {
            fail!(Config, "`max_group_size` must be at least 2, and at most {MOST_ROOM}");
        }
        if self.min_link_count == Some(0) {
            fail!(Config, "`min_link_count` must be at least 1");
        }
        settings::check_share("min_dice", self.min_dice)
    }

    /// These settings, and for what they leave unset the `earlier` ones, which `earlier_rule` had.
    pub(crate) fn or(&self, earlier: &Self, earlier_rule: Rule) -> Self {
        // One rule's default must not pass for a choice under the other.
        let chosen_link_count =
            earlier.min_link_count.filter(|&count| count != usual_link_count(earlier_rule));
        Self {
            max_group_size: self.max_group_size.or(earlier.max_group_size),
            min_link_count: self.min_link_count.or(chosen_link_count),
            min_dice: self.min_dice.or(earlier.min_dice),
        }
    }

    pub(crate) fn limits(&self, counts: &LinkCounts, rule: Rule) -> Limits {
        // grouptok has the same room for any number of languages.
        let languages = if rule == Rule::Classic { 0 } else { counts.languages().len() };
        Limits {
            max_group_size: self.max_group_size.unwrap_or((2 * languages).clamp(LEAST_ROOM, MOST_ROOM)),
            min_link_count: self.min_link_count.unwrap_or(usual_link_count(rule)),
            min_dice: self.min_dice.unwrap_or(0.1),
        }
    }
}
