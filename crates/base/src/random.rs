//! A seeded random number generator (SplitMix64). It is implemented here so that no dependency's update can
//! change what a seed gives.

/// A stream of pseudo-random numbers.
pub struct Random(u64);

impl Random {
    /// The stream of `seed`.
    pub fn new(seed: u64) -> Self {
        Self(seed)
    }

    /// An independent stream for the item identified by `numbers`, so that threads can process items in any
    /// order.
    pub fn for_item(seed: u64, numbers: &[u64]) -> Self {
        Self(numbers.iter().fold(Self(seed).bits(), |state, number| Self(state ^ number).bits()))
    }

    /// The next 64 random bits.
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        mixed ^ (mixed >> 31)
    }

    /// A number from 0 up to, not including, 1.
    pub fn unit(&mut self) -> f64 {
        (self.bits() >> 11) as f64 / (1u64 << 53) as f64
    }
}

/// Whether `item` is in a random sample of exactly `wanted` items from `0..total`. The answer depends only on the
/// arguments, so shards agree without communicating.
pub fn is_drawn(item: u64, wanted: u64, total: u64, seed: u64) -> bool {
    if wanted >= total {
        return true;
    }
    // A Feistel network permutes a range whose size is a power of four. Cycle walking restricts that to
    // `0..total`.
    let half = (u64::BITS - total.leading_zeros()).div_ceil(2);
    let mask = (1 << half) - 1;
    let key = Random::new(seed).bits();
    let mut place = item;
    loop {
        let (mut left, mut right) = (place >> half, place & mask);
        for round in 0..4u64 {
            (left, right) = (right, left ^ (Random::new(key ^ right ^ (round << 60)).bits() & mask));
        }
        place = (left << half) | right;
        if place < total || place == item {
            return place < wanted;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::is_drawn;

    #[test]
    fn exactly_the_wanted_number_is_drawn_from_all_over() {
        for (wanted, total) in [(1, 2), (10, 17), (300, 1000), (5, 5)] {
            assert_eq!((0..total).filter(|&item| is_drawn(item, wanted, total, 7)).count() as u64, wanted);
        }
        let in_first_half = (0..500).filter(|&item| is_drawn(item, 300, 1000, 7)).count();
        assert!((120..180).contains(&in_first_half));
    }
}
