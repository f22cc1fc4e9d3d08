//! The forward-backward algorithm for one direction of the HMM alignment model.
//!
//! Each word f_j of one sentence (a step) is emitted by a word e_i of the other (a state), or by NULL. With I
//! states, the transition from the last linked state i' is
//!
//! ```text
//! p(i | i') = (1 − far) w(i − i') / Σ_k w(k − i')  +  far / (I + 1)
//! ```
//!
//! where the jump weights w are 0 beyond `REACH`. The first term is a short convolution and the second a
//! constant, so a step costs O(I) and not O(I²). NULL leaves the state unchanged. The tests compare this with
//! brute-force enumeration of all alignments.

use crate::simd::Lanes;

/// The longest jump that has a learned weight.
const REACH: usize = 7;
pub const JUMPS: usize = 2 * REACH + 1;
const LANES: usize = Lanes::COUNT;
/// Added to each forward variable to avoid denormal numbers, which are slow.
const TRACE: f32 = 1e-20;

/// The weight of each jump, from `REACH` words back to `REACH` ahead.
pub type Jumps = [f32; JUMPS];

/// The initial jump weights, which peak at one word ahead.
pub fn first_jumps() -> Jumps {
    std::array::from_fn(|index| 1.0 / (1.0 + (index as f32 - REACH as f32 - 1.0).abs()).powi(2))
}

/// The diagonal prior for two relative positions, each from 0 to 1. Its mean is about 1.
#[inline(always)]
pub fn diagonal(first: f32, second: f32) -> f32 {
    let spread = 1.0 + 4.0 * (first - second).abs();
    3.0 / (spread * spread)
}

/// For each lane, the sum over `d` of `weights[d] * padded[lane + d]`.
#[inline(always)]
fn convolve(padded: &[f32], weights: &Jumps) -> Lanes {
    let window: &[f32; LANES + JUMPS - 1] = padded.first_chunk().expect("the row is padded");
    // Two accumulators shorten the dependency chain between additions.
    let mut sums = [Lanes::ZERO; 2];
    for (jump, &weight) in weights.iter().enumerate() {
        sums[jump % 2] += Lanes::load(&window[jump..]) * weight;
    }
    sums[0] + sums[1]
}

/// The HMM's trellis, with a row for each step and a column for each state. Column 0 is the start state, the
/// column after the last word is the end state, and an extra last row moves to the end state.
#[derive(Default)]
pub struct Trellis {
    /// The length of a row, padded to a multiple of the SIMD width.
    pub width: usize,
    states: usize,
    /// Input: the probability that each state emits each step's word.
    pub emissions: Vec<f32>,
    /// Input: the probability that NULL emits each step's word. Output: the posterior of NULL.
    pub null: Vec<f32>,
    /// Output: the posterior of each link.
    pub posteriors: Vec<f32>,
    /// For each state, the normaliser (1 − far) / Σ_k w(k − i') of its near jumps.
    near_shares: Vec<Lanes>,
    /// The forward variables α: before each step, the probability that each state is the last one linked.
    alpha: Vec<Lanes>,
    /// The backward variables β: the probability of the later steps given each state.
    beta: Vec<Lanes>,
    /// A scratch row for the convolution, with `REACH` zeros on each side.
    padded: Vec<f32>,
    /// The scaling factor that makes each row of α sum to 1, which prevents underflow in long sentences.
    scales: Vec<f32>,
}

impl Trellis {
    /// Prepares the trellis for a new pair. Each of `steps` gives its floor for emissions and its NULL
    /// probability.
    #[inline(always)]
    pub fn reset(&mut self, steps: impl ExactSizeIterator<Item = [f32; 2]>, states: usize) {
        let rows = steps.len() + 1;
        self.states = states;
        self.width = (states + 2).next_multiple_of(LANES);
        self.emissions.clear();
        self.emissions.resize(rows * self.width, 0.0);
        self.null.clear();
        for (row, [least, null]) in self.emissions.chunks_exact_mut(self.width).zip(steps) {
            row[1..=states].fill(least);
            self.null.push(null);
        }
        self.emissions[(rows - 1) * self.width + states + 1] = 1.0;
        if self.posteriors.len() < self.emissions.len() {
            self.posteriors.resize(self.emissions.len(), 0.0);
        }
    }

    /// IBM Model 1 with a diagonal prior: each step's posterior is independent of the others.
    #[inline(always)]
    pub fn run_model1(&mut self) {
        let (steps, stride) = (self.null.len() as f32, 1.0 / self.states as f32);
        let rows = self.emissions.chunks_exact(self.width).zip(self.posteriors.chunks_exact_mut(self.width));
        for (step, ((emissions, posteriors), null)) in rows.zip(&mut self.null).enumerate() {
            let step_place = (step as f32 + 0.5) / steps;
            let mut states = Lanes(std::array::from_fn(|lane| lane as f32 - 0.5));
            let mut total = Lanes::ZERO;
            for (posteriors, emissions) in posteriors.chunks_exact_mut(LANES).zip(Lanes::of(emissions)) {
                let joint = emissions * states.map(|state| diagonal(state * stride, step_place) * stride);
                joint.store(posteriors);
                total += joint;
                states = states + LANES as f32;
            }

            let scale = 1.0 / (total.sum() + *null);
            for posteriors in posteriors.chunks_exact_mut(LANES) {
                (Lanes::load(posteriors) * scale).store(posteriors);
            }
            *null *= scale;
        }
    }

    /// Runs forward-backward. `far` is the probability of a uniform jump to any state. If `jump_counts` is given,
    /// the expected jumps are added to it.
    #[inline(always)]
    pub fn run(&mut self, jumps: &Jumps, far: f32, jump_counts: Option<&mut Jumps>) {
        self.normalise_near_jumps(jumps, 1.0 - far);
        let far_jump = far / (self.states + 1) as f32;
        self.forward(jumps, far_jump);
        self.backward(jumps, far_jump, jump_counts);
    }

    /// Computes the normalisers by which each state's near jumps inside the sentence sum to `near`.
    #[inline(always)]
    fn normalise_near_jumps(&mut self, jumps: &Jumps, near: f32) {
        self.padded.clear();
        self.padded.resize(self.width + JUMPS, 0.0);
        self.padded[REACH + 1..REACH + self.states + 2].fill(1.0);
        self.near_shares.clear();
        for start in (0..self.width).step_by(LANES) {
            let totals = convolve(&self.padded[start..], jumps);
            self.near_shares.push(totals.map(|total| if total > 0.0 { near / total } else { 0.0 }));
        }
    }

    /// The forward pass. It leaves in `posteriors` the unscaled probability of each link given the steps so far.
    #[inline(always)]
    fn forward(&mut self, jumps: &Jumps, far_jump: f32) {
        let (width, blocks, rows) = (self.width, self.near_shares.len(), self.null.len() + 1);
        let jumps_inward: Jumps = std::array::from_fn(|jump| jumps[JUMPS - 1 - jump]);
        if self.alpha.len() < (rows + 1) * blocks {
            self.alpha.resize((rows + 1) * blocks, Lanes::ZERO);
        }
        self.alpha[..blocks].fill(Lanes::ZERO);
        self.alpha[0].0[0] = 1.0;
        let departures = self.padded.as_mut_slice();
        departures.fill(0.0);
        departures[REACH] = self.near_shares[0].0[0];
        self.scales.clear();

        for step in 0..rows {
            // A state is reached by a near jump, weighted by its distance, or by a uniform far jump.
            let arrivals = &mut self.posteriors[step * width..][..width];
            let emissions = Lanes::of(&self.emissions[step * width..][..width]);
            let mut total = Lanes::ZERO;
            for (block, (arrivals, emissions)) in arrivals.chunks_exact_mut(LANES).zip(emissions).enumerate()
            {
                let arrival = (convolve(&departures[block * LANES..], &jumps_inward) + far_jump) * emissions;
                arrival.store(arrivals);
                total += arrival;
            }

            // NULL keeps the previous state as the origin of the next jump. The last row cannot be NULL.
            let null = self.null.get(step).copied().unwrap_or(0.0);
            let scale = 1.0 / (total.sum() + null);
            let (alpha, next) = self.alpha[step * blocks..][..2 * blocks].split_at_mut(blocks);
            let departures = departures[REACH..].chunks_exact_mut(LANES).zip(&self.near_shares);
            let alpha = alpha.iter().zip(next).zip(Lanes::of(arrivals));
            for (((&alpha, next), arrivals), (departures, &shares)) in alpha.zip(departures) {
                *next = (arrivals + alpha * null) * scale + TRACE;
                (*next * shares).store(departures);
            }
            self.scales.push(scale);
        }
    }

    /// The backward pass. It multiplies in β, which makes `posteriors` and `null` final.
    #[inline(always)]
    fn backward(&mut self, jumps: &Jumps, far_jump: f32, mut jump_counts: Option<&mut Jumps>) {
        let (width, blocks) = (self.width, self.near_shares.len());
        self.beta.clear();
        self.beta.resize(blocks, Lanes::ZERO + 1.0);
        let (beta, landings) = (self.beta.as_mut_slice(), self.padded.as_mut_slice());

        for (step, &scale) in self.scales.iter().enumerate().rev() {
            let posteriors = self.posteriors[step * width..][..width].chunks_exact_mut(LANES);
            let emissions = Lanes::of(&self.emissions[step * width..][..width]);
            let outputs = posteriors.zip(landings[REACH..].chunks_exact_mut(LANES));
            let [mut linked, mut landed] = [Lanes::ZERO; 2];
            for ((posteriors, landings), (emissions, &beta)) in outputs.zip(emissions.zip(&*beta)) {
                let beta = beta * scale;
                let [posterior, landing] = [Lanes::load(posteriors) * beta, emissions * beta];
                posterior.store(posteriors);
                landing.store(landings);
                linked += posterior;
                landed += landing;
            }
            let null = match self.null.get_mut(step) {
                Some(null) => std::mem::replace(null, (1.0 - linked.sum()).max(0.0)),
                None => 0.0,
            };
            if let Some(counts) = &mut jump_counts {
                count_jumps(counts, jumps, &self.alpha[step * blocks..], &self.near_shares, landings);
            }

            // The three ways to go on from a state: a near jump, a far jump, or NULL.
            let anywhere = far_jump * landed.sum();
            for (block, (beta, &shares)) in beta.iter_mut().zip(&self.near_shares).enumerate() {
                let near = convolve(&landings[block * LANES..], jumps) * shares;
                *beta = near + anywhere + *beta * (null * scale);
            }
        }
    }
}

/// Adds one step's expected count of each jump distance to `counts`.
#[inline(always)]
fn count_jumps(counts: &mut Jumps, jumps: &Jumps, alpha: &[Lanes], shares: &[Lanes], landings: &[f32]) {
    for (jump, (count, weight)) in counts.iter_mut().zip(jumps).enumerate() {
        let mut total = Lanes::ZERO;
        for ((&alpha, &shares), landings) in alpha.iter().zip(shares).zip(Lanes::of(&landings[jump..])) {
            total += alpha * shares * landings;
        }
        *count += weight * total.sum();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use kintok_base::random::Random;

    const FAR: f32 = 0.3;

    /// The weight of the near jump between two states, if it is one.
    fn near(jumps: &Jumps, from: usize, to: usize) -> f64 {
        (to + REACH).checked_sub(from).and_then(|jump| jumps.get(jump)).map_or(0.0, |&weight| weight.into())
    }

    /// The brute-force oracle, which enumerates every alignment. A step's choice 0 is NULL. Returns each step's
    /// posteriors, and the expected jumps.
    fn plain(choices: &[Vec<f32>], jumps: &Jumps) -> (Vec<Vec<f64>>, [f64; JUMPS]) {
        let (steps, end) = (choices.len(), choices[0].len());
        let (mut posteriors, mut counts, mut total) = (vec![vec![0.0; end]; steps], [0.0; JUMPS], 0.0);
        for number in 0..end.pow(steps as u32) {
            let alignment: Vec<usize> = (0..steps).map(|step| number / end.pow(step as u32) % end).collect();
            let mut weight: f64 =
                alignment.iter().zip(choices).map(|(&state, choice)| f64::from(choice[state])).product();
            let (mut from, mut near_parts) = (0, Vec::new());
            for &to in alignment.iter().filter(|&&state| state > 0).chain([&end]) {
                let reachable: f64 = (1..=end).map(|other| near(jumps, from, other)).sum();
                let by_near = f64::from(1.0 - FAR) * near(jumps, from, to) / reachable;
                let by_any = by_near + f64::from(FAR) / end as f64;
                weight *= by_any;
                near_parts.extend((by_near > 0.0).then(|| (to + REACH - from, by_near / by_any)));
                from = to;
            }
            total += weight;
            for (step, &state) in alignment.iter().enumerate() {
                posteriors[step][state] += weight;
            }
            for (jump, share) in near_parts {
                counts[jump] += weight * share;
            }
        }
        let posteriors = posteriors.iter().map(|row| row.iter().map(|weight| weight / total).collect());
        (posteriors.collect(), counts.map(|count| count / total))
    }

    #[test]
    fn the_fast_pass_agrees_with_listing_every_alignment() {
        let (mut random, mut trellis) = (Random::new(7), Trellis::default());
        for (steps, states) in [(1, 1), (4, 3), (3, 14), (2, 15), (3, 20)] {
            let jumps: Jumps = std::array::from_fn(|_| random.unit() as f32);
            let choices: Vec<Vec<f32>> =
                (0..steps).map(|_| (0..=states).map(|_| random.unit() as f32).collect()).collect();
            trellis.reset(choices.iter().map(|choice| [0.0, choice[0]]), states);
            for (step, choice) in choices.iter().enumerate() {
                trellis.emissions[step * trellis.width + 1..][..states].copy_from_slice(&choice[1..]);
            }
            let mut counts = [0.0; JUMPS];
            trellis.run(&jumps, FAR, Some(&mut counts));

            let (posteriors, expected_counts) = plain(&choices, &jumps);
            let mut compared = Vec::from_iter(counts.into_iter().zip(expected_counts));
            for (step, expected) in posteriors.into_iter().enumerate() {
                let linked = &trellis.posteriors[step * trellis.width + 1..][..states];
                compared.extend([&[trellis.null[step]], linked].concat().into_iter().zip(expected));
            }
            assert!(
                compared.iter().all(|&(fast, plain)| (f64::from(fast) - plain).abs() < 1e-5),
                "{compared:?}"
            );
        }
    }
}
