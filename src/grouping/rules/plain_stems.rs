//! The default rule's fourth round as `docs/grouping.md` states it, as an oracle for the real one.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::Rule;
use crate::grouping::GroupingConfig;
use crate::grouping::assessment::Assessment;
use crate::grouping::counts::{LinkCounts, Role};
use crate::traits::{Token, Tokenize};

/// Three words, and then fragments of another language, each with the share that it needs.
const TOKENS: [(&str, f64); 8] = [
    (" a", 0.0),
    (" b", 0.0),
    (" c", 0.0),
    ("d", 0.05),
    ("eeee", 0.05),
    (" ffff", 0.2),
    (" ggg", 0.4),
    (" h", 0.4),
];

type Links = BTreeMap<(usize, usize), u64>;
type Groups = BTreeSet<BTreeSet<usize>>;

struct Pieces;

impl Tokenize for Pieces {
    fn units(&self, _: &str) -> kintok_base::error::Result<Vec<Token>> {
        unreachable!("a rule sees no text")
    }

    fn vocab_size(&self) -> usize {
        TOKENS.len()
    }

    fn unit_text(&self, id: u32) -> Option<&str> {
        Some(TOKENS[id as usize].0)
    }
}

fn fourth_round(mut groups: Groups, links: &Links, max_size: usize) -> Groups {
    let total = |token| {
        links
            .iter()
            .filter(|(ends, _)| ends.0 == token || ends.1 == token)
            .map(|(_, &count)| count as f64)
            .sum::<f64>()
    };
    let group = |groups: &Groups, token| groups.iter().find(|group| group.contains(&token)).unwrap().clone();
    let mut claims = Vec::from_iter(
        links.iter().map(|(&(word, piece), &count)| (count, count as f64 / total(piece), piece, word)),
    );
    claims.retain(|&(count, share, piece, word)| {
        let dice = 2.0 * count as f64 / (total(piece) + total(word));
        group(&groups, piece).len() == 1 && count >= 2 && share >= TOKENS[piece].1 && dice >= 0.005
    });
    claims.sort_by(|a, b| b.0.cmp(&a.0).then(b.1.total_cmp(&a.1)).then(a.2.cmp(&b.2)));

    for &(.., piece, word) in &claims {
        let together: u64 = claims.iter().filter(|claim| claim.3 == word).map(|claim| claim.0).sum();
        let [host, own] = [word, piece].map(|token| group(&groups, token));
        if own.len() == 1 && host.len() < max_size && (host.len() > 1 || together >= 5) {
            groups.retain(|group| *group != host && *group != own);
            groups.insert(&host | &own);
        }
    }
    groups
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_round_agrees_with_its_description(
        links in prop::collection::btree_map((0..3usize, 3..8usize), prop_oneof![1..5u64, 1..90u64], 1..15),
        max_size in 2..6usize,
    ) {
        let mut counts = LinkCounts { languages: ["x", "y"].map(String::from).into(), ..LinkCounts::default() };
        for (&(word, piece), &count) in &links {
            let roles = [Role::whole(word as u32), Role::new(piece as u32, true)];
            counts.sections.entry([0, 1]).or_default().add_linked(roles, count);
        }
        let config = GroupingConfig { max_group_size: Some(max_size), ..GroupingConfig::default() };
        let [before, after] = [Rule::Mutual, Rule::Stems].map(|rule| {
            let assessment = Assessment::new(&counts, &Pieces, &config, rule).unwrap();
            let groups = assessment.grouping().groups().iter();
            Groups::from_iter(groups.map(|ids| ids.iter().map(|&id| id as usize).collect()))
        });
        prop_assert_eq!(after, fourth_round(before, &links, max_size));
    }
}
