//! Which pairs have been counted, in a form that is small and does not depend on how files were cut or saved.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// So many of a run's pairs are remembered one by one.
const LANDMARKS: usize = 64;

/// Consecutive pairs of one source and one language pair.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Run {
    /// In alphabetical order, if the source named them.
    pub languages: Option<[String; 2]>,
    pub pairs: u64,
    /// The hash of its first pair, and the sum of all of its pairs' hashes.
    pub first: u64,
    pub sum: u64,
    /// The smallest of those hashes, which are a fair sample that any other list of pairs can be held against.
    pub landmarks: BTreeSet<u64>,
}

impl Run {
    pub fn push(&mut self, hash: u64) {
        if self.pairs == 0 {
            self.first = hash;
        }
        self.pairs += 1;
        self.sum = self.sum.wrapping_add(hash);
        if self.would_list(hash) && self.landmarks.insert(hash) && self.landmarks.len() > LANDMARKS {
            self.landmarks.pop_last();
        }
    }

    /// Whether a pair with this hash is a landmark if it is in the run at all.
    pub fn would_list(&self, hash: u64) -> bool {
        self.landmarks.len() < LANDMARKS || self.landmarks.last().is_some_and(|&last| hash <= last)
    }
}
