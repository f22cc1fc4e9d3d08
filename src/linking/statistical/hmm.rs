//! The forward-backward pass of one direction. Each word of one sentence (a step) picks a word of the
//! other (a state), or none. Near jumps have weights of their own and far ones share one, so a step costs
//! time in proportion to the sentence and not to its square.

use crate::simd::{dot, sum};

/// The longest jump with a weight of its own.
const REACH: usize = 7;
pub const JUMPS: usize = 2 * REACH + 1;
const LANES: usize = 16;
/// The share of jumps that may land anywhere.
const FAR: f32 = 0.1;

pub type Jumps = [f32; JUMPS];

pub fn first_jumps() -> Jumps {
    std::array::from_fn(|index| 1.0 / (1.0 + (index as f32 - REACH as f32 - 1.0).abs()).powi(2))
}

/// Rows of steps by columns of states. Column 0 is the start, the column after the last word is the end,
/// and a last row steps into that end.
#[derive(Default)]
pub struct Trellis {
    pub width: usize,
    states: usize,
    /// In: how likely each state is to produce each step's word.
    pub emissions: Vec<f32>,
    /// In: the same for no state. Out: the posterior of that.
    pub unlinked: Vec<f32>,
    /// Out: each link's posterior.
    pub posteriors: Vec<f32>,
    /// The last state linked before each step.
    origins: Vec<f32>,
    scales: Vec<f32>,
}

/// `out[i] = sum over d of weights[d] * padded[i + d]`, where `padded` has `REACH` zeros before its values.
#[inline(always)]
fn convolve(padded: &[f32], weights: &Jumps, out: &mut [f32]) {
    for (block, out) in out.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
        let window: &[f32; LANES + JUMPS - 1] =
            padded[block * LANES..].first_chunk().expect("the row is padded");
        let mut sums = [0.0; LANES];
        for (jump, weight) in weights.iter().enumerate() {
            for lane in 0..LANES {
                sums[lane] += weight * window[lane + jump];
            }
        }
        *out = sums;
    }
}

impl Trellis {
    pub fn reset(&mut self, steps: usize, states: usize) {
        (self.states, self.width) = (states, (states + 2).next_multiple_of(LANES));
        self.emissions.clear();
        self.emissions.resize((steps + 1) * self.width, 0.0);
        self.emissions[steps * self.width + states + 1] = 1.0;
        self.posteriors.resize(self.emissions.len(), 0.0);
        self.unlinked.clear();
    }

    /// Model 1: each step chooses alone, with a leaning towards the diagonal.
    #[inline(always)]
    pub fn run_alone(&mut self) {
        let steps = self.unlinked.len() as f32;
        let rows = self.emissions.chunks(self.width).zip(self.posteriors.chunks_mut(self.width));
        for (step, ((emissions, posteriors), unlinked)) in rows.zip(&mut self.unlinked).enumerate() {
            for (state, (posterior, emission)) in posteriors.iter_mut().zip(emissions).enumerate() {
                *posterior = emission
                    * diagonal((state as i32 as f32 - 0.5) / self.states as f32, (step as f32 + 0.5) / steps)
                    / self.states as f32;
            }
            let scale = 1.0 / (sum(posteriors) + *unlinked);
            posteriors.iter_mut().for_each(|posterior| *posterior *= scale);
            *unlinked *= scale;
        }
    }

    /// The HMM. If `jump_counts` is given, the expected jumps are added to it.
    #[inline(always)]
    pub fn run(&mut self, jumps: &Jumps, mut jump_counts: Option<&mut Jumps>) {
        let (width, rows) = (self.width, self.unlinked.len() + 1);
        let far = FAR / (self.states + 1) as f32;
        let (mut padded, mut row, mut near) = (vec![0.0; width + JUMPS], vec![0.0; width], vec![0.0; width]);
        // From each state, the near jumps that stay inside the sentence share what the far ones leave.
        padded[REACH + 1..REACH + self.states + 2].fill(1.0);
        convolve(&padded, jumps, &mut near);
        near.iter_mut().for_each(|total| *total = if *total > 0.0 { (1.0 - FAR) / *total } else { 0.0 });
        let reversed: Jumps = std::array::from_fn(|jump| jumps[JUMPS - 1 - jump]);

        self.origins.clear();
        self.origins.resize((rows + 1) * width, 0.0);
        self.origins[0] = 1.0;
        self.scales.clear();
        for step in 0..rows {
            let (origins, next) = self.origins[step * width..][..2 * width].split_at_mut(width);
            let (emissions, linked) =
                (&self.emissions[step * width..][..width], &mut self.posteriors[step * width..][..width]);
            let unlinked = self.unlinked.get(step).copied().unwrap_or(0.0);
            padded[REACH..]
                .iter_mut()
                .zip(origins.iter().zip(&near))
                .for_each(|(padded, (origin, near))| *padded = origin * near);
            convolve(&padded, &reversed, linked);
            linked
                .iter_mut()
                .zip(emissions)
                .for_each(|(linked, emission)| *linked = (*linked + far) * emission);
            let scale = 1.0 / (sum(linked) + unlinked);
            for ((linked, next), origin) in linked.iter_mut().zip(next).zip(origins) {
                *linked *= scale;
                *next = *linked + *origin * (unlinked * scale);
            }
            self.scales.push(scale);
        }

        let mut onward = vec![1.0; width];
        for step in (0..rows).rev() {
            let (emissions, posteriors) =
                (&self.emissions[step * width..][..width], &mut self.posteriors[step * width..][..width]);
            let (scale, unlinked) = (self.scales[step], self.unlinked.get(step).copied().unwrap_or(0.0));
            posteriors.iter_mut().zip(&onward).for_each(|(posterior, onward)| *posterior *= onward);
            if let Some(unlinked) = self.unlinked.get_mut(step) {
                *unlinked = (1.0 - sum(posteriors)).max(0.0);
            }
            padded[REACH..]
                .iter_mut()
                .zip(emissions.iter().zip(&onward))
                .for_each(|(padded, (emission, onward))| *padded = emission * onward * scale);
            if let Some(counts) = &mut jump_counts {
                row.iter_mut()
                    .zip(self.origins[step * width..].iter().zip(&near))
                    .for_each(|(row, (origin, near))| *row = origin * near);
                counts
                    .iter_mut()
                    .zip(jumps)
                    .enumerate()
                    .for_each(|(jump, (count, weight))| *count += weight * dot(&row, &padded[jump..]));
            }
            convolve(&padded, jumps, &mut row);
            let anywhere = far * sum(&padded[REACH..][..width]);
            onward.iter_mut().zip(row.iter().zip(&near)).for_each(|(onward, (row, near))| {
                *onward = row * near + anywhere + *onward * (unlinked * scale)
            });
        }
    }
}

/// How much likelier than average a link is between two places, each from 0 to 1.
#[inline(always)]
pub fn diagonal(first: f32, second: f32) -> f32 {
    3.0 / (1.0 + 4.0 * (first - second).abs()).powi(2)
}
