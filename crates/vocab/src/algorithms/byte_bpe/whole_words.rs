//! The words that are one token, and so are never merged.

use crate::file::Tokens;
use crate::merging::{Merge, Merges, rank_of};
use crate::notation::push_bytes;
use crate::word_table::WordTable;

/// Words are inserted in batches of this size.
const RUN: usize = 256;

/// The bytes of each token. A token that is not in byte-level notation has none.
pub struct Spellings {
    bytes: Vec<u8>,
    starts: Vec<usize>,
}

impl Spellings {
    pub fn new(tokens: &Tokens) -> Self {
        let mut spellings = Self { bytes: Vec::new(), starts: vec![0] };
        for token in tokens.iter() {
            push_bytes(token, &mut spellings.bytes);
            spellings.starts.push(spellings.bytes.len());
        }
        spellings
    }

    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    fn span(&self, id: u32) -> std::ops::Range<usize> {
        self.starts[id as usize]..self.starts[id as usize + 1]
    }

    pub fn of(&self, id: u32) -> &[u8] {
        &self.bytes[self.span(id)]
    }

    /// The table that gives each of these `ids` for its bytes.
    pub fn table(&self, mut ids: Vec<u32>) -> WordTable<u32> {
        ids.retain(|&id| !self.span(id).is_empty());
        let mut table = WordTable::default();
        table.make_room(ids.len());
        for ids in ids.chunks(RUN) {
            let mut lookups = Vec::from_iter(ids.iter().map(|&id| table.start(&self.bytes, self.span(id))));
            table.finish(&mut lookups);
            for (lookup, &id) in lookups.iter().zip(ids) {
                *table.value_mut(lookup.slot) = id;
            }
            table.new.clear();
        }
        table
    }
}

/// Finds, without running BPE, nearly all tokens whose own bytes would merge into just that token.
///
/// A token qualifies if its two parts do, and no merge joins their adjacent ends before both are complete.
pub fn tokens_that_merges_reach(spellings: &Spellings, list: &[Merge], merges: &Merges) -> Vec<u32> {
    // The rank of the merge that forms each qualifying token. A single byte has no merge, and ranks before all.
    let mut ranks: Vec<Option<u32>> = vec![None; spellings.len()];
    let mut is_reached = Vec::from_iter((0..spellings.len() as u32).map(|id| spellings.of(id).len() == 1));
    let mut is_used = vec![false; spellings.len()];
    for (rank, &Merge { left, right, result }) in (0..).zip(list) {
        // This reasoning holds only if each token is formed by one merge, before any merge that uses it.
        if std::mem::replace(&mut is_used[result as usize], true) || rank_of(merges.rule(left, right)) != rank
        {
            return Vec::new();
        }
        (is_used[left as usize], is_used[right as usize]) = (true, true);

        // Walk back through the merges, each time undoing the one that formed the later of the two adjacent ends.
        let ([mut before, mut after], mut is_whole) =
            ([left, right], is_reached[left as usize] && is_reached[right as usize]);
        while is_whole && let Some(undone) = ranks[before as usize].max(ranks[after as usize]) {
            if ranks[after as usize] == Some(undone) {
                after = list[undone as usize].left;
            } else {
                before = list[undone as usize].right;
            }
            is_whole = rank_of(merges.rule(before, after)) > undone;
        }
        (ranks[result as usize], is_reached[result as usize]) = (Some(rank), is_whole);
    }
    (0..spellings.len() as u32).filter(|&id| is_reached[id as usize]).collect()
}
