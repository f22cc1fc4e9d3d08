//! The fourth round of the default rule, which attaches stems and inflected forms.
//!
//! In Zulu or Hebrew a word has many forms, most of them split into several tokens. Each has a low Dice score
//! with the translation that they share, yet most of its own links go there. So an ungrouped token t may join a
//! word w by its leave-one-out precision:
//!
//! ```text
//! (links(t,w) − 1) / occurrences(t)  >  lead × coverage
//! ```
//!
//! `coverage` is the share of the language's running tokens that are linked within their groups after three
//! rounds. A language that is covered well therefore accepts few tokens, and a heavily inflected one many.

use std::cmp::Reverse;

use kintok_base::error::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::mutual::{self, JOIN_SUPPORT, PartialGroups};
use super::{Edge, Outcome, Refusal};
use crate::grouping::counts::add_to;
use crate::grouping::evidence::RuleInput;

/// The `lead` for a token that starts a word. It is squared if the word to be joined is a fragment.
const INITIAL_LEAD: f64 = 2.0;
/// The `lead` for a token inside a word. It is lower because the links are shared among the word's tokens.
const INNER_LEAD: f64 = 0.2;
/// A fragment's precision must also reach this share of the coverage of the word that it would join.
const HOST_LEAD: f64 = 0.5;
/// The shares of `min_link_count` and `min_dice` that one form needs. They are low since a word has many forms.
const FORM_LINKS: f64 = 0.4;
const FORM_DICE: f64 = 0.05;

/// Occurrences in pairs with one other language: all of them, and those that are linked within their group.
#[derive(Clone, Copy, Default)]
struct Uses {
    all: f64,
    covered: f64,
}

impl Uses {
    fn coverage(self) -> f64 {
        self.covered / self.all.max(1.0)
    }
}

/// Statistics of the groups after three rounds. A token's two roles are summed, since a model sees only its id.
#[derive(Default)]
struct Tallies {
    /// Keyed by (language, other language). `tokens` is keyed by (token, other language).
    languages: FxHashMap<[usize; 2], Uses>,
    tokens: FxHashMap<(u32, usize), Uses>,
    /// The link counts between an ungrouped token and a word of another language.
    links: FxHashMap<[u32; 2], u64>,
}

impl Tallies {
    fn new(input: &RuleInput<'_>, partial: &PartialGroups) -> Self {
        let mut tallies = Self::default();
        let sections = input.counts.sections.iter().filter(|(languages, _)| languages[0] != languages[1]);
        for ((languages, section), side) in sections.flat_map(|section| [(section, 0), (section, 1)]) {
            let [main, other] = [languages[side], languages[1 - side]];
            let language = tallies.languages.entry([main, other]).or_default();
            for (role, &count) in &section.occurrences[side] {
                language.all += count as f64;
                if input.language(role.token()) == Some(main) {
                    tallies.tokens.entry((role.token(), other)).or_default().all += count as f64;
                }
            }

            for (roles, &count) in &section.links {
                let [token, host] =
                    [roles[side].token(), partial.words.heads[roles[1 - side].token() as usize]];
                if input.language(token) != Some(main) || input.language(host) != Some(other) {
                    continue;
                }
                // Skip links to a grouped token's other role: `old` is linked to the ` vie` of `vieux`, but `
                // vie` is grouped as the word for "life".
                let is_other_role =
                    partial.groups.is_grouped(host) && partial.words.token(roles[1 - side]).is_none();
                if !partial.groups.is_grouped(token) && !is_other_role {
                    add_to(&mut tallies.links, [token, host], count);
                } else if partial.words.heads[token as usize] == token
                    && partial.groups.members(&token).contains(&host)
                {
                    language.covered += count as f64;
                    tallies.tokens.entry((token, other)).or_default().covered += count as f64;
                }
            }
        }
        tallies
    }

    fn claim(&self, input: &RuleInput<'_>, [token, host]: [u32; 2], links: u64) -> Option<Claim> {
        let languages = [input.language(token)?, input.language(host)?];
        let uses = |id, other| self.tokens.get(&(id, other)).copied().unwrap_or_default();
        let [token_uses, hosts] = [uses(token, languages[1]), uses(host, languages[0])];
        let [occurrences, host_occurrences] =
            [token_uses.all, hosts.all].map(|count| count.max(links as f64));
        Some(Claim {
            token,
            host,
            links,
            precision: (links as f64 - 1.0) / occurrences,
            dice: 2.0 * links as f64 / (occurrences + host_occurrences),
            language_coverage: self.languages[&languages].coverage(),
            host_coverage: hosts.coverage(),
        })
    }

    /// Whether the token is linked to enough of the group's words in the host's language.
    fn is_supported(&self, claim: &Claim, input: &RuleInput<'_>, partial: &PartialGroups) -> bool {
        let members = partial.groups.members(&claim.host).iter();
        let same_language = members.filter(|&&id| input.language(id) == input.language(claim.host));
        let words = FxHashSet::from_iter(same_language.map(|&id| partial.words.heads[id as usize]));
        let least = input.config.min_link_count.min(2);
        let linked = words.iter().filter(|&&word| self.links.get(&[claim.token, word]) >= Some(&least));
        linked.count() as f64 >= JOIN_SUPPORT * words.len() as f64
    }
}

/// A candidate for the fourth round: an ungrouped token, and a word of another language that it is linked to.
struct Claim {
    token: u32,
    host: u32,
    links: u64,
    /// The leave-one-out precision of the link.
    precision: f64,
    dice: f64,
    language_coverage: f64,
    host_coverage: f64,
}

impl Claim {
    fn meets_settings(&self, input: &RuleInput<'_>) -> bool {
        let is_word = |id: u32| {
            (id as usize) < input.tokenizer.vocab_size() && input.text(id).contains(char::is_alphabetic)
        };
        (is_word(self.token) || input.tokenizer.splits_a_character(self.token))
            && is_word(self.host)
            && self.links as f64 >= FORM_LINKS * input.config.min_link_count as f64
            && self.dice >= FORM_DICE * input.config.min_dice
    }

    fn holds(&self, input: &RuleInput<'_>, partial: &PartialGroups) -> bool {
        let is_fragment = partial.words.is_fragment(self.token);
        let lead = if is_fragment && input.text(self.token).starts_with(|first| first != ' ') {
            INNER_LEAD
        } else if partial.words.is_fragment(self.host) {
            INITIAL_LEAD * INITIAL_LEAD
        } else {
            INITIAL_LEAD
        };
        let by_host = if is_fragment { HOST_LEAD * self.host_coverage } else { 0.0 };
        self.precision > by_host.max(lead * self.language_coverage)
    }
}

pub fn apply(input: &RuleInput<'_>) -> Result<Outcome> {
    let mut partial = mutual::first_three_rounds(input)?;
    let tallies = Tallies::new(input, &partial);
    let claims = tallies.links.iter().filter_map(|(&ends, &links)| tallies.claim(input, ends, links));
    let mut claims = Vec::from_iter(claims.filter(|claim| claim.meets_settings(input)));
    claims.sort_unstable_by_key(|claim| {
        (Reverse(claim.links), Reverse(claim.precision.to_bits()), claim.token, claim.host)
    });

    // Judge every claim against the groups of the third round, so that the order of joining does not matter.
    let verdicts = Vec::from_iter(claims.iter().map(|claim| {
        let unsupported = || (!tallies.is_supported(claim, input, &partial)).then_some(Refusal::Unsupported);
        if claim.holds(input, &partial) { unsupported() } else { Some(Refusal::SeldomRight) }
    }));
    // To start a new group, the forms together must reach `min_link_count`.
    let mut pooled = FxHashMap::default();
    for (claim, _) in claims.iter().zip(&verdicts).filter(|(_, refusal)| refusal.is_none()) {
        add_to(&mut pooled, claim.host, claim.links);
    }

    for (Claim { token, host, links, dice, .. }, verdict) in claims.into_iter().zip(verdicts) {
        let refusal = verdict.or_else(|| {
            if partial.groups.is_grouped(token) {
                Some(Refusal::Taken)
            } else if !partial.groups.is_grouped(host) && pooled[&host] < input.config.min_link_count {
                Some(Refusal::FewLinks)
            } else {
                partial.groups.unite(host, token).err()
            }
        });
        let ends = [partial.words.heads[token as usize], host];
        partial.edges.push(Edge { ends, links, score: dice, refusal, claimant: Some(token) });
    }
    partial.finish(input)
}
