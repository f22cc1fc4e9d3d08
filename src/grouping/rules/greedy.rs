//! The classic rule, which is grouptok's: take token pairs greedily by Dice score, and never merge two groups.

use kintok_base::error::Result;

use super::groups::Groups;
use super::{Edge, Outcome, Refusal};
use crate::grouping::evidence::{RuleInput, token_pairs};

pub fn apply(input: &RuleInput<'_>) -> Result<Outcome> {
    let tokenizer = input.tokenizer;
    let (mut groups, mut edges) = (Groups::new(input)?, Vec::new());
    for pair in token_pairs(&input.counts) {
        let [a, b] = pair.ends;
        let can_group = pair
            .ends
            .iter()
            .all(|&id| (id as usize) < tokenizer.vocab_size() && tokenizer.unit_text(id).is_some());
        if a == b || !can_group {
            continue;
        }
        let refusal = match Refusal::below_minimum(pair.links, pair.score, input.config) {
            None if groups.is_grouped(a) && groups.is_grouped(b) => Some(Refusal::Taken),
            None => groups.unite(a, b).err(),
            too_weak => too_weak,
        };
        edges.push(Edge { ends: pair.ends, links: pair.links, score: pair.score, refusal, claimant: None });
    }
    // Members stay in the order in which they joined, and tokens are not pooled into words.
    let grouping = groups.finish(tokenizer.vocab_size(), |_| ())?;
    Ok(Outcome { grouping, heads: (0..tokenizer.unit_count() as u32).collect(), edges })
}
