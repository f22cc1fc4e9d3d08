//! The default rule's last round. In Zulu or Hebrew a word has many forms, and most fall into pieces. None of
//! them is the best match of their one translation, but that is the best match of each. So a token that is still
//! alone is judged by its own links, and may join the word that most of them go to.
//!
//! It has one test to pass. The link that suggested the word is set aside, and the token's other occurrences show
//! how often it would be right. That must beat what the groups achieve already, so a language whose words were
//! found takes in little, and one whose words fell into pieces takes in much.

use std::cmp::Reverse;

use kintok_base::error::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::mutual::{self, Draft, JOIN_SUPPORT};
use super::{Edge, Outcome, Refusal};
use crate::grouping::counts::add_to;
use crate::grouping::evidence::Findings;

/// A token that starts a word must be right this many times as often as its language's text is tied already, and
/// that many times again if it would join a mere fragment.
const INITIAL_LEAD: f64 = 2.0;
/// The same for a piece inside a word, whose links mostly go to the word's other pieces.
const INNER_LEAD: f64 = 0.2;
/// Any fragment must also be right half as often as the word that it would join is tied.
const HOST_LEAD: f64 = 0.5;
/// The shares of `min_link_count` and of `min_dice` that one form needs. The word has others beside it.
const FORM_LINKS: f64 = 0.4;
const FORM_DICE: f64 = 0.05;

/// How often something occurs beside some other language, and how often it is then linked within its group.
#[derive(Clone, Copy, Default)]
struct Uses {
    all: f64,
    tied: f64,
}

impl Uses {
    fn tied_share(self) -> f64 {
        self.tied / self.all.max(1.0)
    }
}

/// The counts after three rounds. A token's uses as a word and as a fragment count together, since a model cannot
/// tell them apart.
#[derive(Default)]
struct Tallies {
    /// By a language or a token, and the other language.
    languages: FxHashMap<[usize; 2], Uses>,
    tokens: FxHashMap<(u32, usize), Uses>,
    /// By a token that is alone, and a word of another language.
    links: FxHashMap<[u32; 2], u64>,
}

impl Tallies {
    fn new(findings: &Findings<'_>, draft: &Draft) -> Self {
        let mut tallies = Self::default();
        let sections = findings.counts.sections.iter().filter(|(languages, _)| languages[0] != languages[1]);
        for ((languages, section), side) in sections.flat_map(|section| [(section, 0), (section, 1)]) {
            let [own, other] = [languages[side], languages[1 - side]];
            let language = tallies.languages.entry([own, other]).or_default();
            for (role, &count) in &section.occurrences[side] {
                language.all += count as f64;
                if findings.language(role.token()) == Some(own) {
                    tallies.tokens.entry((role.token(), other)).or_default().all += count as f64;
                }
            }

            for (roles, &count) in &section.links {
                let [token, host] =
                    [roles[side].token(), draft.words.heads[roles[1 - side].token() as usize]];
                if findings.language(token) != Some(own) || findings.language(host) != Some(other) {
                    continue;
                }
                // `old` is linked to the ` vie` of `vieux`, but that token is grouped for the word `vie`.
                let is_other_role =
                    draft.groups.is_grouped(host) && draft.words.token(roles[1 - side]).is_none();
                if !draft.groups.is_grouped(token) && !is_other_role {
                    add_to(&mut tallies.links, [token, host], count);
                } else if draft.words.heads[token as usize] == token
                    && draft.groups.members(&token).contains(&host)
                {
                    language.tied += count as f64;
                    tallies.tokens.entry((token, other)).or_default().tied += count as f64;
                }
            }
        }
        tallies
    }

    fn claim(&self, findings: &Findings<'_>, [token, host]: [u32; 2], links: u64) -> Option<Claim> {
        let languages = [findings.language(token)?, findings.language(host)?];
        let uses = |id, other| self.tokens.get(&(id, other)).copied().unwrap_or_default();
        let [own, hosts] = [uses(token, languages[1]), uses(host, languages[0])];
        let [occurrences, host_occurrences] = [own.all, hosts.all].map(|count| count.max(links as f64));
        Some(Claim {
            token,
            host,
            links,
            right: (links as f64 - 1.0) / occurrences,
            dice: 2.0 * links as f64 / (occurrences + host_occurrences),
            language_tied: self.languages[&languages].tied_share(),
            host_tied: hosts.tied_share(),
        })
    }

    /// Whether the token is linked to enough of the group's words in the host's language.
    fn is_supported(&self, claim: &Claim, findings: &Findings<'_>, draft: &Draft) -> bool {
        let members = draft.groups.members(&claim.host).iter();
        let compatriots = members.filter(|&&id| findings.language(id) == findings.language(claim.host));
        let words = FxHashSet::from_iter(compatriots.map(|&id| draft.words.heads[id as usize]));
        let least = findings.config.min_link_count.min(2);
        let linked = words.iter().filter(|&&word| self.links.get(&[claim.token, word]) >= Some(&least));
        linked.count() as f64 >= JOIN_SUPPORT * words.len() as f64
    }
}

/// A token, and a word of another language that it is linked to.
struct Claim {
    token: u32,
    host: u32,
    links: u64,
    /// The share of the token's occurrences that are so linked, with one link set aside.
    right: f64,
    dice: f64,
    language_tied: f64,
    host_tied: f64,
}

impl Claim {
    fn meets_settings(&self, findings: &Findings<'_>) -> bool {
        let is_word = |id: u32| {
            (id as usize) < findings.tokenizer.vocab_size() && findings.text(id).contains(char::is_alphabetic)
        };
        (is_word(self.token) || findings.tokenizer.splits_a_character(self.token))
            && is_word(self.host)
            && self.links as f64 >= FORM_LINKS * findings.config.min_link_count as f64
            && self.dice >= FORM_DICE * findings.config.min_dice
    }

    fn holds(&self, findings: &Findings<'_>, draft: &Draft) -> bool {
        let is_fragment = draft.words.is_fragment(self.token);
        let lead = if is_fragment && findings.text(self.token).starts_with(|first| first != ' ') {
            INNER_LEAD
        } else if draft.words.is_fragment(self.host) {
            INITIAL_LEAD * INITIAL_LEAD
        } else {
            INITIAL_LEAD
        };
        let by_host = if is_fragment { HOST_LEAD * self.host_tied } else { 0.0 };
        self.right > by_host.max(lead * self.language_tied)
    }
}

pub fn apply(findings: &Findings<'_>) -> Result<Outcome> {
    let mut draft = mutual::draft(findings)?;
    let tallies = Tallies::new(findings, &draft);
    let claims = tallies.links.iter().filter_map(|(&ends, &links)| tallies.claim(findings, ends, links));
    let mut claims = Vec::from_iter(claims.filter(|claim| claim.meets_settings(findings)));
    claims.sort_unstable_by_key(|claim| {
        (Reverse(claim.links), Reverse(claim.right.to_bits()), claim.token, claim.host)
    });

    // All are judged by the groups of the three rounds, before any of them joins.
    let verdicts = Vec::from_iter(claims.iter().map(|claim| {
        let unsupported = || (!tallies.is_supported(claim, findings, &draft)).then_some(Refusal::Unsupported);
        if claim.holds(findings, &draft) { unsupported() } else { Some(Refusal::SeldomRight) }
    }));
    // A new group needs as many links as any other, from all the forms together.
    let mut pooled = FxHashMap::default();
    for (claim, _) in claims.iter().zip(&verdicts).filter(|(_, refusal)| refusal.is_none()) {
        add_to(&mut pooled, claim.host, claim.links);
    }

    for (Claim { token, host, links, dice, .. }, verdict) in claims.into_iter().zip(verdicts) {
        let refusal = verdict.or_else(|| {
            if draft.groups.is_grouped(token) {
                Some(Refusal::Taken)
            } else if !draft.groups.is_grouped(host) && pooled[&host] < findings.config.min_link_count {
                Some(Refusal::FewLinks)
            } else {
                draft.groups.unite(host, token).err()
            }
        });
        let ends = [draft.words.heads[token as usize], host];
        draft.edges.push(Edge { ends, links, score: dice, refusal, claimant: Some(token) });
    }
    draft.finish(findings)
}
