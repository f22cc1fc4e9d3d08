//! Turns link counts into groups: `counts` stores them, `evidence` scores them, and `rules` forms the groups.
//! Nothing here depends on a model or a corpus.

#[cfg(feature = "train")]
mod assessment;
#[cfg(feature = "train")]
mod config;
#[cfg(feature = "train")]
mod counts;
#[cfg(feature = "train")]
mod evidence;
mod map;
#[cfg(feature = "train")]
mod renumber;
#[cfg(feature = "train")]
mod rules;
#[cfg(feature = "train")]
mod sharing;

#[cfg(feature = "train")]
pub(crate) use counts::{Knowledge, Portion, Run, WordList};
pub use map::Grouping;
pub(crate) use map::{GROUPS_FILE, GroupsFile};
#[cfg(feature = "train")]
pub use {
    assessment::{Assessment, Candidate, Evidence, Joined},
    config::{GroupingConfig, Limits},
    counts::{LinkCounts, Shard},
    rules::Rule,
    sharing::Sharing,
};
