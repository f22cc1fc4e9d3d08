//! A slow implementation of the default rule's fourth round, written from `docs/grouping.md`, as the tests'
//! oracle.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::Rule;
use crate::grouping::GroupingConfig;
use crate::grouping::assessment::Assessment;
use crate::grouping::counts::{LinkCounts, Role};
use crate::traits::{Token, Tokenize};

/// Three words, and then fragments of another language, each with the factor by which it must beat the baseline.
const TOKENS: [(&str, f64); 8] =
    [(" a", 4.0), (" b", 4.0), (" c", 4.0), ("d", 0.2), ("ee", 0.2), ("f", 0.2), (" ggg", 2.0), (" h", 2.0)];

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
    let sum = |wanted: &dyn Fn(usize, usize) -> bool| {
        links
            .iter()
            .filter(|&(&(word, piece), _)| wanted(word, piece))
            .map(|(_, &count)| count as f64)
            .sum::<f64>()
    };
    let group = |groups: &Groups, token| groups.iter().find(|group| group.contains(&token)).unwrap().clone();
    let is_tied = |word, piece| group(&groups, word).contains(&piece);
    let total = |token| sum(&|word, piece| word == token || piece == token);
    let tied =
        |token| sum(&|word, piece| (word == token || piece == token) && is_tied(word, piece)) / total(token);
    let language_tied = sum(&is_tied) / sum(&|_, _| true);

    let both_ways =
        links.iter().flat_map(|(&(word, piece), &count)| [(count, piece, word), (count, word, piece)]);
    let mut claims = Vec::from_iter(
        both_ways.map(|(count, token, host)| (count, (count as f64 - 1.0) / total(token), token, host)),
    );
    claims.retain(|&(count, right, token, host)| {
        let dice = 2.0 * count as f64 / (total(token) + total(host));
        let holds = right > TOKENS[token].1 * language_tied && (token < 3 || right > 0.5 * tied(host));
        group(&groups, token).len() == 1 && count >= 2 && holds && dice >= 0.005
    });
    claims.sort_by(|a, b| b.0.cmp(&a.0).then(b.1.total_cmp(&a.1)).then(a.2.cmp(&b.2)).then(a.3.cmp(&b.3)));

    for &(.., token, host) in &claims {
        let together: u64 = claims.iter().filter(|claim| claim.3 == host).map(|claim| claim.0).sum();
        let [hosts, alone] = [host, token].map(|token| group(&groups, token));
        if alone.len() == 1 && hosts.len() < max_size && (hosts.len() > 1 || together >= 5) {
            groups.retain(|group| *group != hosts && *group != alone);
            groups.insert(&hosts | &alone);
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
        let config = GroupingConfig { max_group_size: Some(max_size), min_link_count: Some(5), ..GroupingConfig::default() };
        let [before, after] = [Rule::Mutual, Rule::Stems].map(|rule| {
            let assessment = Assessment::new(&counts, &Pieces, &config, rule).unwrap();
            let groups = assessment.grouping().groups().iter();
            Groups::from_iter(groups.map(|ids| ids.iter().map(|&id| id as usize).collect()))
        });
        prop_assert_eq!(after, fourth_round(before, &links, max_size));
    }
}
