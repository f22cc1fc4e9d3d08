//! The default rule's last round. In Zulu or Hebrew a word has many forms, and most fall into pieces. None of
//! them is the best match of their one translation, but that is the best match of each. So a token that is still
//! alone is judged by its own links, and joins the word that most of them go to.

use std::cmp::Reverse;

use kintok_base::error::Result;
use rustc_hash::FxHashMap;

use super::mutual::{self, Draft};
use super::{Edge, Outcome};
use crate::grouping::counts::add_to;
use crate::grouping::evidence::Findings;

/// The share of a token's occurrences that must be linked to the word: for a piece inside a word, for a token
/// that starts one, and for a short one of those, which starts many unrelated words.
const INNER_SHARE: f64 = 0.05;
const INITIAL_SHARE: f64 = 0.2;
const SHORT_SHARE: f64 = 0.4;
const SHORT_LETTERS: usize = 3;
/// The shares of `min_link_count` and of `min_dice` that one form needs. The word has others beside it.
const FORM_LINKS: f64 = 0.4;
const FORM_DICE: f64 = 0.05;
/// If more of a language's running tokens than this are fragments, the vocabulary does not hold its forms.
const MANY_FRAGMENTS: f64 = 1.0 / 3.0;

/// A token, and a word of another language that it is linked to.
struct Claim {
    token: u32,
    host: u32,
    links: u64,
    /// The share of the token's occurrences in that language pair that are so linked.
    share: f64,
    dice: f64,
}

/// The claims of the tokens that are alone, the most links first. A token's uses as a word and as a fragment
/// count together, since a model cannot tell them apart.
fn claims(findings: &Findings<'_>, draft: &Draft) -> Vec<Claim> {
    // By the token and the other language.
    let (mut occurrences, mut linked) = (FxHashMap::default(), FxHashMap::default());
    for (languages, section) in
        findings.counts.sections.iter().filter(|(languages, _)| languages[0] != languages[1])
    {
        for side in 0..2 {
            let is_at_home = |id: u32, side: usize| findings.language(id) == Some(languages[side]);
            for (role, &count) in
                section.occurrences[side].iter().filter(|(role, _)| is_at_home(role.token(), side))
            {
                add_to(&mut occurrences, (role.token(), languages[1 - side]), count);
            }
            for (roles, &count) in &section.links {
                let [token, host] =
                    [roles[side].token(), draft.words.heads[roles[1 - side].token() as usize]];
                // `old` is linked to the ` vie` of `vieux`, but that token is grouped for the word `vie`.
                let is_other_role =
                    draft.groups.is_grouped(host) && draft.words.token(roles[1 - side]).is_none();
                if !is_other_role
                    && !draft.groups.is_grouped(token)
                    && is_at_home(token, side)
                    && is_at_home(host, 1 - side)
                {
                    add_to(&mut linked, [token, host], count);
                }
            }
        }
    }
    let mut claims = Vec::new();
    for (ends @ [token, host], links) in linked {
        let [own, other] = [0, 1].map(|side| {
            let count =
                findings.language(ends[1 - side]).and_then(|other| occurrences.get(&(ends[side], other)));
            count.copied().unwrap_or(0).max(links) as f64
        });
        claims.push(Claim {
            token,
            host,
            links,
            share: links as f64 / own,
            dice: 2.0 * links as f64 / (own + other),
        });
    }
    claims.sort_unstable_by_key(|claim| {
        (Reverse(claim.links), Reverse(claim.share.to_bits()), claim.token, claim.host)
    });
    claims
}

/// The share of each language's running tokens that are fragments.
fn fragment_shares(findings: &Findings<'_>) -> Vec<f64> {
    let mut totals = vec![[0u128; 2]; findings.counts.languages.len()];
    for (languages, section) in &findings.counts.sections {
        for (&language, occurrences) in languages.iter().zip(&section.occurrences) {
            for (role, &count) in occurrences {
                totals[language][usize::from(role.is_fragment())] += u128::from(count);
            }
        }
    }
    totals
        .into_iter()
        .map(|[whole, fragments]| fragments as f64 / (whole + fragments).max(1) as f64)
        .collect()
}

impl Claim {
    /// The share that the token needs, or `None` if it is not to join at all.
    fn needed_share(&self, findings: &Findings<'_>, draft: &Draft, fragments: &[f64]) -> Option<f64> {
        let text = findings.text(self.token);
        if draft.words.is_fragment(self.token) && !text.starts_with(' ') {
            return Some(INNER_SHARE);
        }
        // Where words are mostly whole, the earlier rounds have found the sound pairs, and the rest are more
        // often wrong than right.
        let (own, other) =
            (fragments[findings.language(self.token)?], fragments[findings.language(self.host)?]);
        if own.max(other) < MANY_FRAGMENTS || 2.0 * own < other {
            return None;
        }
        Some(if text.trim().chars().count() <= SHORT_LETTERS { SHORT_SHARE } else { INITIAL_SHARE })
    }

    fn meets_settings(&self, findings: &Findings<'_>) -> bool {
        let are_words = [self.token, self.host].iter().all(|&id| {
            (id as usize) < findings.tokenizer.vocab_size() && findings.text(id).contains(char::is_alphabetic)
        });
        are_words
            && self.links as f64 >= FORM_LINKS * findings.config.min_link_count as f64
            && self.dice >= FORM_DICE * findings.config.min_dice
    }
}

pub fn apply(findings: &Findings<'_>) -> Result<Outcome> {
    let (mut draft, fragments) = (mutual::draft(findings)?, fragment_shares(findings));
    let mut claims = claims(findings, &draft);
    claims.retain(|claim| {
        claim.meets_settings(findings)
            && claim.needed_share(findings, &draft, &fragments).is_some_and(|needed| claim.share >= needed)
    });
    // A new group needs as many links as any other, from all the forms together.
    let mut pooled = FxHashMap::default();
    for claim in &claims {
        add_to(&mut pooled, claim.host, claim.links);
    }
    for Claim { token, host, links, dice, .. } in claims {
        let is_established = draft.groups.is_grouped(host) || pooled[&host] >= findings.config.min_link_count;
        if is_established && !draft.groups.is_grouped(token) && draft.groups.unite(host, token).is_ok() {
            draft.edges.push(Edge {
                ends: [draft.words.heads[token as usize], host],
                links,
                score: dice,
                refusal: None,
                claimant: Some(token),
            });
        }
    }
    draft.finish(findings)
}
