//! Sparse weights over source tokens.

/// Source tokens, each with a weight.
pub type SourceWeights = Vec<(u32, f32)>;

/// Only the source tokens with the largest weights are kept, since the rest are alignment noise.
const MOST_SOURCES: usize = 48;

pub fn total(weights: &[(u32, f32)]) -> f32 {
    weights.iter().map(|(_, weight)| weight).sum()
}

/// Sums weights by source token in a dense array, which each thread reuses.
#[derive(Default)]
pub struct Accumulator {
    sums: Vec<f32>,
    touched: Vec<u32>,
}

impl Accumulator {
    #[inline]
    pub fn add(&mut self, id: u32, weight: f32) {
        if self.sums.len() <= id as usize {
            self.sums.resize((id as usize + 1).next_power_of_two(), 0.0);
        }
        let sum = &mut self.sums[id as usize];
        if *sum == 0.0 && weight > 0.0 {
            self.touched.push(id);
        }
        *sum += weight;
    }

    pub fn add_scaled(&mut self, weights: &[(u32, f32)], scale: f32) {
        weights.iter().for_each(|&(id, weight)| self.add(id, scale * weight));
    }

    /// Empties the sums, and returns the largest in descending order.
    pub fn take_largest(&mut self) -> SourceWeights {
        let mut weights = Vec::from_iter(
            self.touched.drain(..).map(|id| (id, std::mem::take(&mut self.sums[id as usize]))),
        );
        let descending = |a: &(u32, f32), b: &(u32, f32)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
        if weights.len() > MOST_SOURCES {
            weights.select_nth_unstable_by(MOST_SOURCES, descending);
            weights.truncate(MOST_SOURCES);
            weights.shrink_to_fit();
        }
        weights.sort_unstable_by(descending);
        weights
    }
}
