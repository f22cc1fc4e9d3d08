//! The forward-backward pass of one direction. Each word of one sentence (a step) picks a word of the
//! other (a state), or none. Near jumps have weights of their own and far ones share one, so a step costs
//! time in proportion to the sentence and not to its square. The tests hold a plain version.

use crate::simd::Lanes;

/// The longest jump with a weight of its own.
const REACH: usize = 7;
pub const JUMPS: usize = 2 * REACH + 1;
const LANES: usize = Lanes::COUNT;
/// Keeps a state that nothing arrives at clear of denormal numbers, which are slow.
const TRACE: f32 = 1e-20;

/// The weight of each jump, from `REACH` words back to `REACH` ahead.
pub type Jumps = [f32; JUMPS];

/// Before anything is learned, the next word is likeliest.
pub fn first_jumps() -> Jumps {
    std::array::from_fn(|index| 1.0 / (1.0 + (index as f32 - REACH as f32 - 1.0).abs()).powi(2))
}

/// How much likelier than average a link is between two places, each from 0 to 1.
#[inline(always)]
pub fn diagonal(first: f32, second: f32) -> f32 {
    let spread = 1.0 + 4.0 * (first - second).abs();
    3.0 / (spread * spread)
}

/// For each lane, the sum over `d` of `weights[d] * padded[lane + d]`.
#[inline(always)]
fn convolve(padded: &[f32], weights: &Jumps) -> Lanes {
    let window: &[f32; LANES + JUMPS - 1] = padded.first_chunk().expect("the row is padded");
    // Two sums, so that each addition need not wait for the last.
    let mut sums = [Lanes::ZERO; 2];
    for (jump, &weight) in weights.iter().enumerate() {
        sums[jump % 2] += Lanes::load(&window[jump..]) * weight;
    }
    sums[0] + sums[1]
}

/// Rows of steps by columns of states. Column 0 is the start, the column after the last word is the end,
/// and a last row steps into that end.
#[derive(Default)]
pub struct Trellis {
    /// The length of a row, which is padded to whole vectors.
    pub width: usize,
    states: usize,
    /// In: how likely each state is to produce each step's word.
    pub emissions: Vec<f32>,
    /// In: the same for no state. Out: the posterior of that.
    pub unlinked: Vec<f32>,
    /// Out: each link's posterior.
    pub posteriors: Vec<f32>,
    /// For each state, what turns the weights of its near jumps into probabilities.
    near_shares: Vec<Lanes>,
    /// Before each step, how likely each state is to be the last one linked.
    origins: Vec<Lanes>,
    /// After a step, how likely the later ones are from each state.
    onward: Vec<Lanes>,
    /// A row to convolve, with `REACH` zeros on each side.
    padded: Vec<f32>,
    /// What each row is multiplied by to sum to 1, which keeps long sentences from underflowing.
    scales: Vec<f32>,
}

impl Trellis {
    /// Gives each of the `steps` the least that any state emits it with, and its probability of having no state.
    #[inline(always)]
    pub fn reset(&mut self, steps: impl ExactSizeIterator<Item = [f32; 2]>, states: usize) {
        let rows = steps.len() + 1;
        self.states = states;
        self.width = (states + 2).next_multiple_of(LANES);
        self.emissions.clear();
        self.emissions.resize(rows * self.width, 0.0);
        self.unlinked.clear();
        for (row, [least, unlinked]) in self.emissions.chunks_exact_mut(self.width).zip(steps) {
            row[1..=states].fill(least);
            self.unlinked.push(unlinked);
        }
        self.emissions[(rows - 1) * self.width + states + 1] = 1.0;
        if self.posteriors.len() < self.emissions.len() {
            self.posteriors.resize(self.emissions.len(), 0.0);
        }
    }

    /// Model 1: each step chooses alone, with a leaning towards the diagonal.
    #[inline(always)]
    pub fn run_alone(&mut self) {
        let (steps, stride) = (self.unlinked.len() as f32, 1.0 / self.states as f32);
        let rows = self.emissions.chunks_exact(self.width).zip(self.posteriors.chunks_exact_mut(self.width));
        for (step, ((emissions, posteriors), unlinked)) in rows.zip(&mut self.unlinked).enumerate() {
            let step_place = (step as f32 + 0.5) / steps;
            let mut states = Lanes(std::array::from_fn(|lane| lane as f32 - 0.5));
            let mut total = Lanes::ZERO;
            for (posteriors, emissions) in posteriors.chunks_exact_mut(LANES).zip(Lanes::of(emissions)) {
                let own = emissions * states.map(|state| diagonal(state * stride, step_place) * stride);
                own.store(posteriors);
                total += own;
                states = states + LANES as f32;
            }

            let scale = 1.0 / (total.sum() + *unlinked);
            for posteriors in posteriors.chunks_exact_mut(LANES) {
                (Lanes::load(posteriors) * scale).store(posteriors);
            }
            *unlinked *= scale;
        }
    }

    /// The HMM, in which the share `far` of jumps may land anywhere. If `jump_counts` is given, the expected
    /// jumps are added to it.
    #[inline(always)]
    pub fn run(&mut self, jumps: &Jumps, far: f32, jump_counts: Option<&mut Jumps>) {
        self.share_out(jumps, 1.0 - far);
        let far_jump = far / (self.states + 1) as f32;
        self.forward(jumps, far_jump);
        self.backward(jumps, far_jump, jump_counts);
    }

    /// From each state, the near jumps that stay inside the sentence share the probability `near`.
    #[inline(always)]
    fn share_out(&mut self, jumps: &Jumps, near: f32) {
        self.padded.clear();
        self.padded.resize(self.width + JUMPS, 0.0);
        self.padded[REACH + 1..REACH + self.states + 2].fill(1.0);
        self.near_shares.clear();
        for start in (0..self.width).step_by(LANES) {
            let totals = convolve(&self.padded[start..], jumps);
            self.near_shares.push(totals.map(|total| if total > 0.0 { near / total } else { 0.0 }));
        }
    }

    /// Leaves in `posteriors` each link's probability given the steps up to its own, but for its row's scale.
    #[inline(always)]
    fn forward(&mut self, jumps: &Jumps, far_jump: f32) {
        let (width, blocks, rows) = (self.width, self.near_shares.len(), self.unlinked.len() + 1);
        let jumps_inward: Jumps = std::array::from_fn(|jump| jumps[JUMPS - 1 - jump]);
        if self.origins.len() < (rows + 1) * blocks {
            self.origins.resize((rows + 1) * blocks, Lanes::ZERO);
        }
        self.origins[..blocks].fill(Lanes::ZERO);
        self.origins[0].0[0] = 1.0;
        let departures = self.padded.as_mut_slice();
        departures.fill(0.0);
        departures[REACH] = self.near_shares[0].0[0];
        self.scales.clear();

        for step in 0..rows {
            // A word is reached by a near jump, weighed by its length, or by a far one, which are all alike.
            let arrivals = &mut self.posteriors[step * width..][..width];
            let emissions = Lanes::of(&self.emissions[step * width..][..width]);
            let mut total = Lanes::ZERO;
            for (block, (arrivals, emissions)) in arrivals.chunks_exact_mut(LANES).zip(emissions).enumerate()
            {
                let own = (convolve(&departures[block * LANES..], &jumps_inward) + far_jump) * emissions;
                own.store(arrivals);
                total += own;
            }

            // An unlinked step leaves the next jump to start where this one would have. The last has a link.
            let unlinked = self.unlinked.get(step).copied().unwrap_or(0.0);
            let scale = 1.0 / (total.sum() + unlinked);
            let (origins, next) = self.origins[step * blocks..][..2 * blocks].split_at_mut(blocks);
            let departures = departures[REACH..].chunks_exact_mut(LANES).zip(&self.near_shares);
            let origins = origins.iter().zip(next).zip(Lanes::of(arrivals));
            for (((&origins, next), arrivals), (departures, &shares)) in origins.zip(departures) {
                *next = (arrivals + origins * unlinked) * scale + TRACE;
                (*next * shares).store(departures);
            }
            self.scales.push(scale);
        }
    }

    /// Multiplies in what the later steps say, which makes `posteriors` and `unlinked` final.
    #[inline(always)]
    fn backward(&mut self, jumps: &Jumps, far_jump: f32, mut jump_counts: Option<&mut Jumps>) {
        let (width, blocks) = (self.width, self.near_shares.len());
        self.onward.clear();
        self.onward.resize(blocks, Lanes::ZERO + 1.0);
        let (onward, landings) = (self.onward.as_mut_slice(), self.padded.as_mut_slice());

        for (step, &scale) in self.scales.iter().enumerate().rev() {
            let posteriors = self.posteriors[step * width..][..width].chunks_exact_mut(LANES);
            let emissions = Lanes::of(&self.emissions[step * width..][..width]);
            let outputs = posteriors.zip(landings[REACH..].chunks_exact_mut(LANES));
            let [mut linked, mut landed] = [Lanes::ZERO; 2];
            for ((posteriors, landings), (emissions, &onward)) in outputs.zip(emissions.zip(&*onward)) {
                let onward = onward * scale;
                let [posterior, landing] = [Lanes::load(posteriors) * onward, emissions * onward];
                posterior.store(posteriors);
                landing.store(landings);
                linked += posterior;
                landed += landing;
            }
            let unlinked = match self.unlinked.get_mut(step) {
                Some(unlinked) => std::mem::replace(unlinked, (1.0 - linked.sum()).max(0.0)),
                None => 0.0,
            };
            if let Some(counts) = &mut jump_counts {
                count_jumps(counts, jumps, &self.origins[step * blocks..], &self.near_shares, landings);
            }

            // From a state the step jumps near, jumps far, or stays unlinked.
            let anywhere = far_jump * landed.sum();
            for (block, (onward, &shares)) in onward.iter_mut().zip(&self.near_shares).enumerate() {
                let near = convolve(&landings[block * LANES..], jumps) * shares;
                *onward = near + anywhere + *onward * (unlinked * scale);
            }
        }
    }
}

/// Adds how often one step is expected to make each jump.
#[inline(always)]
fn count_jumps(counts: &mut Jumps, jumps: &Jumps, origins: &[Lanes], shares: &[Lanes], landings: &[f32]) {
    for (jump, (count, weight)) in counts.iter_mut().zip(jumps).enumerate() {
        let mut total = Lanes::ZERO;
        for ((&origins, &shares), landings) in origins.iter().zip(shares).zip(Lanes::of(&landings[jump..])) {
            total += origins * shares * landings;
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

    /// The model by its definition: every alignment is listed and weighed. A step's choice 0 is no state.
    /// Returns each step's posteriors, and the expected jumps.
    fn plain(choices: &[Vec<f32>], jumps: &Jumps) -> (Vec<Vec<f64>>, [f64; JUMPS]) {
        let (steps, end) = (choices.len(), choices[0].len());
        let (mut posteriors, mut counts, mut total) = (vec![vec![0.0; end]; steps], [0.0; JUMPS], 0.0);
        for number in 0..end.pow(steps as u32) {
            let alignment: Vec<usize> = (0..steps).map(|step| number / end.pow(step as u32) % end).collect();
            let mut weight: f64 =
                alignment.iter().zip(choices).map(|(&state, own)| f64::from(own[state])).product();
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
            trellis.reset(choices.iter().map(|own| [0.0, own[0]]), states);
            for (step, own) in choices.iter().enumerate() {
                trellis.emissions[step * trellis.width + 1..][..states].copy_from_slice(&own[1..]);
            }
            let mut counts = [0.0; JUMPS];
            trellis.run(&jumps, FAR, Some(&mut counts));

            let (posteriors, expected_counts) = plain(&choices, &jumps);
            let mut compared = Vec::from_iter(counts.into_iter().zip(expected_counts));
            for (step, expected) in posteriors.into_iter().enumerate() {
                let linked = &trellis.posteriors[step * trellis.width + 1..][..states];
                compared.extend([&[trellis.unlinked[step]], linked].concat().into_iter().zip(expected));
            }
            assert!(
                compared.iter().all(|&(fast, plain)| (f64::from(fast) - plain).abs() < 1e-5),
                "{compared:?}"
            );
        }
    }
}
