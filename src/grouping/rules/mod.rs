//! Who joins whom.

mod greedy;
mod groups;
mod mutual;
#[cfg(test)]
mod plain;
#[cfg(test)]
mod plain_stems;
mod stems;

use kintok_base::error::Result;

use super::Limits;
use super::evidence::Findings;
use super::map::Grouping;

/// A way to turn counts into groups.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rule {
    /// The first three rounds of `Stems`. Nothing is grouped by it any more, but it explains the folders that were.
    Mutual,
    /// grouptok's: pooled Dice scores, taken greedily.
    Classic,
    /// Joins the words that prefer each other, and then each stem or form that is still alone.
    #[default]
    Stems,
}

impl Rule {
    pub(crate) fn new(is_classic: bool) -> Self {
        if is_classic { Self::Classic } else { Self::default() }
    }

    pub(super) fn apply(self, findings: &Findings<'_>) -> Result<Outcome> {
        match self {
            Self::Mutual => mutual::draft(findings)?.finish(findings),
            Self::Stems => stems::apply(findings),
            Self::Classic => greedy::apply(findings),
        }
    }
}

/// What a rule decided.
pub(super) struct Outcome {
    pub grouping: Grouping,
    /// The token that stands for each unit's word.
    pub heads: Vec<u32>,
    /// Strongest first.
    pub edges: Vec<Edge>,
}

/// Two words that were linked, each standing as its most frequent token.
pub(super) struct Edge {
    pub ends: [u32; 2],
    pub links: u64,
    pub score: f64,
    /// Why it did not join them, or nothing if it did.
    pub refusal: Option<Refusal>,
    /// In the last round, the one token whose own links these are.
    pub claimant: Option<u32>,
}

/// Why two linked tokens are not in one group.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Refusal {
    FewLinks,
    LowScore,
    MatchingModifiers,
    Modifier,
    WordWithPunctuation,
    WeakFragment,
    Foreign,
    FarBelowBest,
    BothHaveBetter,
    Taken,
    Unsupported,
    LanguageFull,
    GroupFull,
    Forbidden,
    OtherForm,
    SeldomRight,
}

impl Refusal {
    fn below_minimum(links: u64, score: f64, config: &Limits) -> Option<Self> {
        if links < config.min_link_count {
            return Some(Self::FewLinks);
        }
        (score < config.min_dice).then_some(Self::LowScore)
    }

    pub fn reason(self) -> &'static str {
        match self {
            Self::FewLinks => "fewer links than `min_link_count`",
            Self::LowScore => "below `min_dice`",
            Self::MatchingModifiers => "both are modifiers",
            Self::Modifier => "one is a modifier",
            Self::WordWithPunctuation => "one is a word and the other punctuation",
            Self::WeakFragment => "too weak for a part of a word",
            Self::Foreign => "one mostly belongs to another language",
            Self::FarBelowBest => "far below the best match of one of them",
            Self::BothHaveBetter => "both have a better match",
            Self::Taken => "both are in groups already",
            Self::Unsupported => "too few of the other members agree",
            Self::LanguageFull => "its language has its share of the group",
            Self::GroupFull => "the group is full",
            Self::Forbidden => "`never` forbids it",
            Self::OtherForm => "another form of the word took the place",
            Self::SeldomRight => "too few of its occurrences have this link",
        }
    }
}
