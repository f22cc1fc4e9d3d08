//! A shuffle in bounded memory: each document draws a random key, and they are sorted by it on disk.
//!
//! The first bits of its key deal a document into a pile. A pile that is too large for memory is dealt again by
//! the next bits. The order is that of the keys alone, so it does not depend on the limits below.

use std::path::{Path, PathBuf};

use kintok_base::error::Result;
use kintok_base::random::Random;

use super::spill::Spill;

/// 64 piles at a time stay far below the usual limit of open files.
const BITS_A_DEAL: u32 = 6;
const MAX_BYTES_IN_MEMORY: u64 = 2 << 20;

pub struct Shuffle {
    random: Random,
    piles: Piles,
}

impl Shuffle {
    pub fn new(seed: u64, prefix: &Path) -> Result<Self> {
        Ok(Self { random: Random::new(seed), piles: Piles::new(prefix, 0)? })
    }

    pub fn push(&mut self, document: &[u32]) -> Result<()> {
        self.piles.push(self.random.bits(), document)
    }

    pub fn drain(self, visit: &mut dyn FnMut(&[u32]) -> Result<()>) -> Result<()> {
        self.piles.drain(MAX_BYTES_IN_MEMORY, visit)
    }
}

struct Piles {
    piles: Vec<Spill>,
    /// How many first bits all these keys have in common.
    shared_bits: u32,
    prefix: PathBuf,
}

impl Piles {
    fn new(prefix: &Path, shared_bits: u32) -> Result<Self> {
        let piles = (0..1 << BITS_A_DEAL).map(|_| Spill::beside(prefix)).collect::<Result<_>>()?;
        Ok(Self { piles, shared_bits, prefix: prefix.to_owned() })
    }

    fn push(&mut self, key: u64, document: &[u32]) -> Result<()> {
        let pile = (key << self.shared_bits) >> (u64::BITS - BITS_A_DEAL);
        self.piles[pile as usize].push(key, document)
    }

    fn drain(self, max_bytes: u64, visit: &mut dyn FnMut(&[u32]) -> Result<()>) -> Result<()> {
        for pile in self.piles {
            // No two keys are equal, so dealing ends at the latest with one document in each pile.
            if pile.bytes > max_bytes && pile.documents > 1 {
                let mut smaller = Self::new(&self.prefix, self.shared_bits + BITS_A_DEAL)?;
                pile.drain(|key, document| smaller.push(key, document))?;
                smaller.drain(max_bytes, visit)?;
            } else {
                drain_sorted(pile, visit)?;
            }
        }
        Ok(())
    }
}

fn drain_sorted(pile: Spill, visit: &mut dyn FnMut(&[u32]) -> Result<()>) -> Result<()> {
    let mut documents = Vec::new();
    pile.drain(|key, document| {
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
            shuffle.piles.drain(max_bytes, &mut note).unwrap();
            assert_eq!(order, Vec::from_iter(expected.iter().map(|&(_, number)| number)));
        }
    }
}
