//! Shards: parts of a corpus that are counted separately.

use std::str::FromStr;

use kintok_base::error::{Error, Result, fail};
use serde::{Deserialize, Serialize};

use crate::grouping::Run;

/// One of several parts of a corpus. Chunks are assigned to shards round-robin.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    index: u32,
    count: u32,
}

impl Shard {
    /// The whole corpus.
    pub const ALL: Self = Self { index: 0, count: 1 };

    /// Part `number` of `count`. Part 0 is part `count`, so parts may be numbered from 0 or from 1.
    pub fn new(number: u32, count: u32) -> Result<Self> {
        if count == 0 || number > count {
            fail!(Config, "there is no shard {number}/{count}; write I/N with I from 1 to N");
        }
        Ok(Self { index: number % count, count })
    }

    pub(crate) fn holds(self, chunk: usize) -> bool {
        chunk % self.count as usize == self.index as usize
    }

    pub(super) fn exists(self) -> bool {
        self.index < self.count
    }

    /// The share of the corpus that this shard holds.
    pub(super) fn share(self) -> f64 {
        1.0 / f64::from(self.count)
    }

    /// Two shards share a chunk if their indices agree modulo the greatest common divisor of their counts.
    pub(super) fn overlaps(self, other: Self) -> bool {
        let (mut divisor, mut rest) = (self.count, other.count);
        while rest > 0 {
            (divisor, rest) = (rest, divisor % rest);
        }
        self.index % divisor == other.index % divisor
    }
}

impl FromStr for Shard {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.split_once('/').map(|(number, count)| (number.parse(), count.parse())) {
            Some((Ok(number), Ok(count))) => Self::new(number, count),
            _ => fail!(Config, "write the shard as I/N, such as 2/4"),
        }
    }
}

/// The provenance of some counts: which shard of which corpus they came from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Portion {
    pub corpus: String,
    pub shard: Shard,
    /// For a shard, a hash of the aligner's settings, which all shards of the corpus must share.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub linking: Option<String>,
    /// The pairs that were to be counted, in all shards of the corpus. Files of older releases lack this.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub runs: Vec<Run>,
}
