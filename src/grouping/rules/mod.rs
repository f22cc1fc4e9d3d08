//! The rules that decide which tokens share a group.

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
use super::evidence::RuleInput;
use super::map::Grouping;

/// A way to turn counts into groups.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rule {
    /// The first three rounds of `Stems`. It is used only to explain tokenizers that were saved with it.
    Mutual,
    /// The rule of grouptok: Dice scores pooled over all languages, taken greedily.
    Classic,
    /// The default rule. It joins mutual best matches, and then attaches the stems and inflected forms that are
    /// left.
    #[default]
    Stems,
}

impl Rule {
    pub(crate) fn new(is_classic: bool) -> Self {
        if is_classic { Self::Classic } else { Self::default() }
    }

    pub(super) fn apply(self, input: &RuleInput<'_>) -> Result<Outcome> {
        match self {
            Self::Mutual => mutual::first_three_rounds(input)?.finish(input),
            Self::Stems => stems::apply(input),
            Self::Classic => greedy::apply(input),
        }
    }
}

/// What a rule decided.
pub(super) struct Outcome {
    pub grouping: Grouping,
    /// For each unit, the head token of its word.
    pub heads: Vec<u32>,
    /// Every linked pair of words, by descending score.
    pub edges: Vec<Edge>,
}

/// Two linked words, each represented by its head token.
pub(super) struct Edge {
    pub ends: [u32; 2],
    pub links: u64,
    pub score: f64,
    /// Why the two words were not joined, or `None` if they were.
    pub refusal: Option<Refusal>,
    /// For an edge of the fourth round: the token that tried to join the other word.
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
