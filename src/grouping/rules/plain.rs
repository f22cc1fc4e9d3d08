//! A slow implementation of the default rule's first rounds, written from `docs/grouping.md`, as the tests'
//! oracle. It handles only whole words in lower case.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::Rule;
use crate::grouping::GroupingConfig;
use crate::grouping::assessment::Assessment;
use crate::grouping::counts::{LinkCounts, Role};
use crate::traits::{Token, Tokenize};

/// Four words in each of three languages, none spelled like another.
const WORDS: [&str; 12] = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l"];

type Links = BTreeMap<[usize; 2], u64>;

fn language(word: usize) -> usize {
    word / 4
}

struct Letters;

impl Tokenize for Letters {
    fn units(&self, _: &str) -> kintok_base::error::Result<Vec<Token>> {
        unreachable!("a rule sees no text")
    }

    fn vocab_size(&self) -> usize {
        WORDS.len()
    }

    fn unit_text(&self, id: u32) -> Option<&str> {
        Some(WORDS[id as usize])
    }
}

struct Plain<'a> {
    links: &'a Links,
    max_size: usize,
    groups: Vec<BTreeSet<usize>>,
}

impl Plain<'_> {
    fn links(&self, a: usize, b: usize) -> u64 {
        self.links.get(&[a.min(b), a.max(b)]).copied().unwrap_or(0)
    }

    fn words_like(other: usize) -> std::ops::Range<usize> {
        language(other) * 4..language(other) * 4 + 4
    }

    /// Every occurrence is linked here, so a word occurs as often as it is linked into the other language.
    fn score(&self, a: usize, b: usize) -> f64 {
        let occurrences: u64 = Self::words_like(b)
            .map(|b| self.links(a, b))
            .chain(Self::words_like(a).map(|a| self.links(a, b)))
            .sum();
        2.0 * self.links(a, b) as f64 / occurrences.max(1) as f64
    }

    fn best(&self, word: usize, like: usize) -> f64 {
        Self::words_like(like).map(|other| self.score(word, other)).fold(0.0, f64::max)
    }

    fn prefers(&self, word: usize, other: usize) -> bool {
        self.score(word, other) >= self.best(word, other) * 0.85
    }

    fn group(&self, word: usize) -> BTreeSet<usize> {
        self.groups.iter().find(|group| group.contains(&word)).cloned().unwrap_or([word].into())
    }

    fn unite(&mut self, a: usize, b: usize, support: f64) {
        let (first, second, mut linked, mut possible) = (self.group(a), self.group(b), 0.0, 0.0);
        for &x in &first {
            for &y in &second {
                linked += f64::from(self.links(x, y) >= 2);
                possible +=
                    f64::from(Self::words_like(x).any(|x| Self::words_like(y).any(|y| self.links(x, y) > 0)));
            }
        }
        if first != second && first.len() + second.len() <= self.max_size && linked >= support * possible {
            self.groups.retain(|group| *group != first && *group != second);
            self.groups.push(&first | &second);
        }
    }

    fn run(mut self) -> BTreeSet<BTreeSet<usize>> {
        let mut pairs: Vec<[usize; 2]> = self.links.keys().copied().collect();
        pairs.retain(|&[a, b]| {
            self.links(a, b) >= 5
                && self.score(a, b) >= 0.1f64.max(0.4 * self.best(a, b).max(self.best(b, a)))
        });
        pairs.sort_by(|&[a, b], &[c, d]| {
            self.score(c, d).total_cmp(&self.score(a, b)).then(self.links(c, d).cmp(&self.links(a, b)))
        });
        for &[a, b] in &pairs {
            let shares_language =
                self.group(a).iter().any(|&x| self.group(b).iter().any(|&y| language(x) == language(y)));
            if self.prefers(a, b) && self.prefers(b, a) && !shares_language {
                self.unite(a, b, 0.3);
            }
        }
        for &[a, b] in &pairs {
            let are_alone = self.group(a).len() + self.group(b).len() == 2;
            for (word, host) in [(a, b), (b, a)] {
                let same_language =
                    self.group(host).iter().filter(|&&member| language(member) == language(word)).count();
                if (are_alone || self.prefers(word, host))
                    && self.group(word).len() == 1
                    && same_language < self.max_size / 2
                {
                    self.unite(word, host, 0.6);
                }
            }
        }
        self.groups.into_iter().collect()
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_rule_agrees_with_its_description(mut links in prop::collection::btree_map([0..8usize, 4..12usize], 1..40u64, 1..30), max_size in 2..9usize) {
        links.retain(|&[a, b], _| language(a) < language(b));
        let mut counts = LinkCounts { languages: ["x", "y", "z"].map(String::from).into(), ..LinkCounts::default() };
        for (words, &count) in &links {
            counts.sections.entry(words.map(language)).or_default().add_linked(words.map(|word| Role::whole(word as u32)), count);
        }
        let config = GroupingConfig { max_group_size: Some(max_size), ..GroupingConfig::default() };
        let assessment = Assessment::new(&counts, &Letters, &config, Rule::Mutual).unwrap();
        let groups = assessment.grouping().groups().iter().filter(|ids| ids.len() > 1);
        let groups: BTreeSet<BTreeSet<usize>> = groups.map(|ids| ids.iter().map(|&id| id as usize).collect()).collect();
        prop_assert_eq!(groups, Plain { links: &links, max_size, groups: Vec::new() }.run());
    }
}
