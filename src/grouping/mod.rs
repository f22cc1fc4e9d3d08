//! Link counts in, groups out: what was seen (`counts`), how strong it is (`evidence`), and who joins whom
//! (`rules`). Nothing here touches a model or a corpus.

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
