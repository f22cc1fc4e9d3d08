//! grouptok's rule.

use rustc_hash::FxHashMap;

use super::assessment::Edge;
use super::counts::{LinkCounts, add_to};
use super::groups::{Groups, TAKEN};
use super::{Grouping, GroupingConfig};
use crate::Result;
use crate::traits::Tokenize;

pub fn apply(
    counts: &LinkCounts,
    tokenizer: &dyn Tokenize,
    config: &GroupingConfig,
) -> Result<(Grouping, Vec<u32>, Vec<Edge>)> {
    let (mut occurrences, mut links) = (FxHashMap::default(), FxHashMap::default());
    for section in counts.sections.values() {
        section
            .occurrences
            .iter()
            .flatten()
            .for_each(|(role, &count)| add_to(&mut occurrences, role / 2, count));
        section
            .links
            .iter()
            .for_each(|(roles, &count)| add_to(&mut links, roles.map(|role| role / 2), count));
    }
    let can_group = |id: u32| (id as usize) < tokenizer.vocab_size() && tokenizer.unit_text(id).is_some();
    let edge = |(ends, links): ([u32; 2], u64)| {
        let score = 2.0 * links as f64
            / ends
                .iter()
                .map(|id| occurrences.get(id).map_or(0.0, |&count| count as f64))
                .sum::<f64>()
                .max(1.0);
        Edge { ends, links, score, refusal: Edge::below_minimum(links, score, config) }
    };
    let mut edges: Vec<Edge> =
        links.into_iter().filter(|&([a, b], _)| a != b && can_group(a) && can_group(b)).map(edge).collect();
    edges.sort_unstable_by(|a, b| b.score.total_cmp(&a.score).then(b.ends.cmp(&a.ends)));

    let mut groups = Groups::new(tokenizer, &counts.knowledge, config.max_group_size)?;
    for edge in edges.iter_mut().filter(|edge| edge.refusal.is_none()) {
        let [a, b] = edge.ends;
        edge.refusal =
            if groups.is_grouped(a) && groups.is_grouped(b) { Some(TAKEN) } else { groups.unite(a, b).err() };
    }
    Ok((groups.finish(tokenizer.vocab_size(), |_| ())?, (0..tokenizer.unit_count() as u32).collect(), edges))
}
