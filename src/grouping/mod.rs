//! Link counts in, groups out: what was seen (`counts`), how strong it is (`evidence`), and who joins whom
//! (`rules`). Nothing here touches a model or a corpus.

mod assessment;
mod counts;
mod evidence;
mod map;
mod renumber;
mod rules;
mod sharing;

use serde::{Deserialize, Serialize};

pub use assessment::{Assessment, Candidate, Evidence};
pub(crate) use counts::{Knowledge, Portion, WordList};
pub use counts::{LinkCounts, Shard};
pub use map::Grouping;
pub(crate) use map::{GROUPS_FILE, GroupsFile};
pub use rules::Rule;
pub use sharing::Sharing;

use crate::Result;
use crate::error::fail;

/// How links become groups.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct GroupingConfig {
    /// The most members that a group can have.
    pub max_group_size: usize,
    /// How often two tokens must be linked.
    pub min_link_count: u64,
    /// The lowest Dice score, `2 * links / (occurrences(a) + occurrences(b))`.
    pub min_dice: f64,
}

impl Default for GroupingConfig {
    fn default() -> Self {
        Self { max_group_size: 8, min_link_count: 5, min_dice: 0.1 }
    }
}

impl GroupingConfig {
    pub(crate) fn validate(&self) -> Result<()> {
        if !(2..=65_535).contains(&self.max_group_size) {
            fail!(Config, "--max-group-size must be at least 2, and at most 65535");
        }
        if self.min_link_count == 0 {
            fail!(Config, "--min-link-count must be at least 1");
        }
        if !(0.0..=1.0).contains(&self.min_dice) {
            fail!(Config, "--min-dice must be from 0 to 1");
        }
        Ok(())
    }
}
