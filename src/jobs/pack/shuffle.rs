//! An external-memory shuffle: each document gets a random key, and an MSD radix sort on disk orders them by it.
//!
//! The top bits of the key select a bucket file. A bucket that does not fit in memory is split again by the next
//! bits. The final order depends only on the keys, and not on the limits below.

use std::path::{Path, PathBuf};

use kintok_base::error::Result;
use kintok_base::random::Random;

use super::spill::Spill;

/// The key bits used per pass. The 64 buckets stay far below the usual limit on open files.
const BITS_PER_PASS: u32 = 6;
const MAX_BYTES_IN_MEMORY: u64 = 2 << 20;

pub struct Shuffle {
    random: Random,
    buckets: Piles,
}

impl Shuffle {
    pub fn new(seed: u64, prefix: &Path) -> Result<Self> {
        Ok(Self { random: Random::new(seed), buckets: Piles::new(prefix, 0)? })
    }

    pub fn push(&mut self, document: &[u32]) -> Result<()> {
        self.buckets.push(self.random.bits(), document)
    }

    pub fn drain(self, visit: &mut dyn FnMut(&[u32]) -> Result<()>) -> Result<()> {
        self.buckets.drain(MAX_BYTES_IN_MEMORY, visit)
    }
}

struct Piles {
    buckets: Vec<Spill>,
    /// The number of top bits that all keys here have in common.
    shared_bits: u32,
    prefix: PathBuf,
}

impl Piles {
    fn new(prefix: &Path, shared_bits: u32) -> Result<Self> {
        let buckets = (0..1 << BITS_PER_PASS).map(|_| Spill::beside(prefix)).collect::<Result<_>>()?;
        Ok(Self { buckets, shared_bits, prefix: prefix.to_owned() })
    }

    fn push(&mut self, key: u64, document: &[u32]) -> Result<()> {
        let bucket = (key << self.shared_bits) >> (u64::BITS - BITS_PER_PASS);
        self.buckets[bucket as usize].push(key, document)
    }

    fn drain(self, max_bytes: u64, visit: &mut dyn FnMut(&[u32]) -> Result<()>) -> Result<()> {
        for bucket in self.buckets {
            // Keys are distinct, so the recursion ends with at most one document per bucket.
            if bucket.bytes > max_bytes && bucket.documents > 1 {
                let mut smaller = Self::new(&self.prefix, self.shared_bits + BITS_PER_PASS)?;
                bucket.drain(|key, document| smaller.push(key, document))?;
                smaller.drain(max_bytes, visit)?;
            } else {
                drain_sorted(bucket, visit)?;
            }
        }
        Ok(())
    }
}

fn drain_sorted(bucket: Spill, visit: &mut dyn FnMut(&[u32]) -> Result<()>) -> Result<()> {
    let mut documents = Vec::new();
    bucket.drain(|key, document| {
        documents.push((key, document.to_vec()));
        Ok(())
    })?;
    documents.sort_unstable_by_key(|&(key, _)| key);
    documents.iter().try_for_each(|(_, document)| visit(document))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_order_is_that_of_the_keys_however_often_piles_are_dealt() {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), Random::new(3));
        let mut expected = Vec::from_iter((0..500).map(|number| (random.bits(), number)));
        expected.sort_unstable();
        for max_bytes in [100, 1 << 20] {
            let (mut shuffle, mut order) = (Shuffle::new(3, &folder.path().join("p")).unwrap(), Vec::new());
            (0..500).for_each(|number| shuffle.push(&[number]).unwrap());
            let mut note = |document: &[u32]| {
                order.push(document[0]);
                Ok(())
            };
            shuffle.buckets.drain(max_bytes, &mut note).unwrap();
            assert_eq!(order, Vec::from_iter(expected.iter().map(|&(_, number)| number)));
        }
    }
}
