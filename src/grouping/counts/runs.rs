//! A compact record of which pairs were counted, independent of file format and of how the pairs were split into
//! files.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// The size of each run's sample of hashes.
const SKETCH_SIZE: usize = 64;

/// A block of consecutive pairs from one source and one language pair.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Run {
    /// The two languages in alphabetical order, if the source named them.
    pub languages: Option<[String; 2]>,
    pub pairs: u64,
    /// The hash of its first pair, and the sum of all of its pairs' hashes.
    pub first: u64,
    pub sum: u64,
    /// The smallest hashes of the run: a bottom-k MinHash sketch, which estimates its overlap with any other set.
    pub landmarks: BTreeSet<u64>,
}

impl Run {
    pub fn push(&mut self, hash: u64) {
        if self.pairs == 0 {
            self.first = hash;
        }
        self.pairs += 1;
        self.sum = self.sum.wrapping_add(hash);
        if self.would_list(hash) && self.landmarks.insert(hash) && self.landmarks.len() > SKETCH_SIZE {
            self.landmarks.pop_last();
        }
    }

    /// Whether a pair with this hash would be in the sketch, if it were in the run.
    pub fn would_list(&self, hash: u64) -> bool {
        self.landmarks.len() < SKETCH_SIZE || self.landmarks.last().is_some_and(|&last| hash <= last)
    }
}
