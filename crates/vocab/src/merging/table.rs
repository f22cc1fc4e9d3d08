//! A hash table from a pair of tokens to its merge. A look-up reads one cache line, which can be prefetched.

use kintok_base::memory;

use super::Merge;

/// A merge's rank and its result in one number, so that the smallest is the one to apply.
pub type Rule = u64;
pub const NO_RULE: Rule = Rule::MAX;

const PLACES: usize = 4;
/// The key of an empty slot, whose rule is [`NO_RULE`].
const FREE: u64 = u64::MAX;
/// Setting this bit makes a key compare above every rule except [`NO_RULE`].
const ABOVE_RULES: u64 = 1 << 63;

/// One cache line. It fills from the front, and what does not fit goes to the next bucket.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Bucket {
    keys: [u64; PLACES],
    rules: [Rule; PLACES],
}

pub struct RuleTable {
    buckets: memory::HugeArray<Bucket>,
}

pub fn join(high: u32, low: u32) -> u64 {
    (u64::from(high) << 32) | u64::from(low)
}

pub fn rank_of(rule: Rule) -> u32 {
    (rule >> 32) as u32
}

impl RuleTable {
    pub(crate) fn new(merges: &[Merge]) -> Self {
        // At this load about one bucket in fifteen is full.
        let count = merges.len() * 2 / 3 + 1;
        let empty = Bucket { keys: [FREE; PLACES], rules: [NO_RULE; PLACES] };
        let mut table = Self { buckets: memory::HugeArray::filled(empty, count) };
        for (rank, merge) in (0..).zip(merges) {
            table.insert(join(merge.left, merge.right), join(rank, merge.result));
        }
        table
    }

    #[inline(always)]
    fn home(&self, key: u64) -> usize {
        let hash = key.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32;
        ((hash * self.buckets.len() as u64) >> 32) as usize
    }

    fn insert(&mut self, key: u64, rule: Rule) {
        let mut at = self.home(key);
        loop {
            let bucket = &mut self.buckets[at];
            if let Some(place) = bucket.keys.iter().position(|&stored| stored == key || stored == FREE) {
                (bucket.keys[place], bucket.rules[place]) = (key, rule);
                return;
            }
            at = (at + 1) % self.buckets.len();
        }
    }

    #[inline(always)]
    pub fn prefetch(&self, left: u32, right: u32) {
        memory::prefetch(&self.buckets[self.home(join(left, right))]);
    }

    #[inline(always)]
    pub fn get(&self, left: u32, right: u32) -> Rule {
        let key = join(left, right);
        let mut at = self.home(key);
        loop {
            let (bucket, mut rule) = (&self.buckets[at], NO_RULE);
            // Whether a pair has a rule is unpredictable, so this loop has no branch.
            for place in 0..PLACES {
                rule = std::hint::select_unpredictable(bucket.keys[place] == key, bucket.rules[place], rule);
            }
            // "Found, or the bucket is not full" is one comparison, or the compiler would branch on each half.
            if rule <= bucket.keys[PLACES - 1] | ABOVE_RULES {
                return rule;
            }
            at = (at + 1) % self.buckets.len();
        }
    }
}
