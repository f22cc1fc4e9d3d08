//! The merge trainer as a textbook has it, as an oracle for the fast one.

use std::collections::BTreeMap;

use kintok_base::progress::Progress;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::Merge;
use super::rules::Merges;
use super::text::{Priority, gain};
use super::trainer::{MergeTrainer, Policy};

type CountedWords = Vec<(Vec<u32>, u64)>;

fn best_pair(tokens: &[String], words: &CountedWords, policy: &Policy<'_>) -> Option<[u32; 2]> {
    let (mut token_counts, mut pair_counts, mut order_met) =
        (vec![0; tokens.len()], BTreeMap::new(), Vec::new());
    for (word, count) in words {
        for &id in word {
            token_counts[id as usize] += count;
        }
        for pair in word.windows(2) {
            *pair_counts.entry([pair[0], pair[1]]).or_insert(0) += count;
            order_met.push([pair[0], pair[1]]);
        }
    }
    let order = if policy.priority == Priority::FirstSeen {
        order_met
    } else {
        pair_counts.keys().copied().collect()
    };
    let (mut best, mut best_score) = (None, -1.0);
    for pair in order {
        let ([left, right], count) = (pair.map(|id| id as usize), pair_counts[&pair]);
        let chance = (token_counts[left] * token_counts[right]) as f64;
        let score = match policy.priority {
            Priority::Frequency | Priority::FirstSeen => count as f64,
            Priority::Likelihood => count as f64 / chance,
            Priority::Gain => gain(count, count as f64 / chance, token_counts.iter().sum()),
        };
        if score > best_score
            && count >= policy.min_count
            && (policy.join)(&tokens[left], &tokens[right]).is_some()
        {
            (best, best_score) = (Some(pair), score);
        }
    }
    best
}

fn apply(merge: Merge, word: &mut Vec<u32>) {
    let mut at = 0;
    while at + 1 < word.len() {
        if [word[at], word[at + 1]] == [merge.left, merge.right] {
            word.splice(at..at + 2, [merge.result]);
        }
        at += 1;
    }
}

fn learn(tokens: &mut Vec<String>, words: &mut CountedWords, policy: &Policy<'_>) -> Vec<Merge> {
    let mut merges = Vec::new();
    while let Some([left, right]) = best_pair(tokens, words, policy) {
        let token = (policy.join)(&tokens[left as usize], &tokens[right as usize]).unwrap();
        if !tokens.contains(&token) {
            tokens.push(token.clone());
        }
        let merge =
            Merge { left, right, result: tokens.iter().position(|known| *known == token).unwrap() as u32 };
        for (word, _) in words.iter_mut() {
            apply(merge, word);
        }
        merges.push(merge);
    }
    merges
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_fast_trainer_and_encoder_agree_with_the_plain_ones(
        words in prop::collection::vec((prop::collection::vec(0..3u32, 1..70), 1..5u64), 1..6),
        priority in prop::sample::select(&[Priority::Frequency, Priority::FirstSeen, Priority::Likelihood, Priority::Gain][..]),
        min_count in 1..4u64,
    ) {
        let join = |left: &str, right: &str| Some([left, right].concat()).filter(|token| token.len() <= 6);
        let policy = || Policy { priority, min_count, join: &join };
        let mut tokens: Vec<String> = ["a", "b", "c"].map(String::from).into();
        let mut fast = MergeTrainer::new(tokens.clone(), words.iter().cloned(), policy());
        fast.run(usize::MAX, &Progress::default()).unwrap();

        let mut merged = words.clone();
        prop_assert_eq!(&fast.merges, &learn(&mut tokens, &mut merged, &policy()));
        for ((mut word, _), (expected, _)) in words.into_iter().zip(merged) {
            Merges::new(&fast.merges).apply(&mut word);
            prop_assert_eq!(word, expected);
        }
    }
}
