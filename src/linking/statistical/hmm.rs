//! The forward-backward pass of one direction. Each word of one sentence (a step) picks a word of the
//! other (a state), or none. Near jumps have weights of their own and far ones share one, so a step costs
//! time in proportion to the sentence and not to its square. The tests hold a plain version.

use crate::simd::{dot, sum};

/// The longest jump with a weight of its own.
const REACH: usize = 7;
pub const JUMPS: usize = 2 * REACH + 1;
const LANES: usize = 16;

/// The weight of each jump, from `REACH` words back to `REACH` ahead.
pub type Jumps = [f32; JUMPS];

/// Before anything is learned, the next word is likeliest.
pub fn first_jumps() -> Jumps {
    std::array::from_fn(|index| 1.0 / (1.0 + (index as f32 - REACH as f32 - 1.0).abs()).powi(2))
}

/// How much likelier than average a link is between two places, each from 0 to 1.
#[inline(always)]
pub fn diagonal(first: f32, second: f32) -> f32 {
    3.0 / (1.0 + 4.0 * (first - second).abs()).powi(2)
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

#[inline(always)]
fn multiply(out: &mut [f32], first: &[f32], second: &[f32]) {
    for (out, (first, second)) in out.iter_mut().zip(first.iter().zip(second)) {
        *out = first * second;
    }
}

/// The probabilities of moving between one sentence's states.
struct Transitions<'a> {
    jumps: &'a Jumps,
    /// For each state, what turns the weights of its near jumps into probabilities.
    near_share: Vec<f32>,
    /// The probability of a far jump to any one state.
    far_jump: f32,
}

impl<'a> Transitions<'a> {
    #[inline(always)]
    fn new(jumps: &'a Jumps, far: f32, states: usize, width: usize) -> Self {
        // From each state, the near jumps that stay inside the sentence share what the far ones leave.
        let mut is_target = vec![0.0; width + JUMPS];
        is_target[REACH + 1..REACH + states + 2].fill(1.0);
        let mut near_share = vec![0.0; width];
        convolve(&is_target, jumps, &mut near_share);
        for total in &mut near_share {
            *total = if *total > 0.0 { (1.0 - far) / *total } else { 0.0 };
        }
        Self { jumps, near_share, far_jump: far / (states + 1) as f32 }
    }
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
    /// Before each step, how likely each state is to be the last one linked.
    origins: Vec<f32>,
    /// What each row was multiplied by to sum to 1, which keeps long sentences from underflowing.
    scales: Vec<f32>,
}

impl Trellis {
    pub fn reset(&mut self, steps: usize, states: usize) {
        self.states = states;
        self.width = (states + 2).next_multiple_of(LANES);
        self.emissions.clear();
        self.emissions.resize((steps + 1) * self.width, 0.0);
        self.emissions[steps * self.width + states + 1] = 1.0;
        self.posteriors.resize(self.emissions.len(), 0.0);
        self.unlinked.clear();
    }

    /// Model 1: each step chooses alone, with a leaning towards the diagonal.
    #[inline(always)]
    pub fn run_alone(&mut self) {
        let (steps, states) = (self.unlinked.len() as f32, self.states as f32);
        let rows = self.emissions.chunks(self.width).zip(self.posteriors.chunks_mut(self.width));
        for (step, ((emissions, posteriors), unlinked)) in rows.zip(&mut self.unlinked).enumerate() {
            let step_place = (step as f32 + 0.5) / steps;
            for (state, (posterior, emission)) in posteriors.iter_mut().zip(emissions).enumerate() {
                // By way of `i32`, the conversion is vectorised.
                let state_place = (state as i32 as f32 - 0.5) / states;
                *posterior = emission * diagonal(state_place, step_place) / states;
            }
            let scale = 1.0 / (sum(posteriors) + *unlinked);
            for posterior in posteriors {
                *posterior *= scale;
            }
            *unlinked *= scale;
        }
    }

    /// The HMM, in which the share `far` of jumps may land anywhere. If `jump_counts` is given, the expected
    /// jumps are added to it.
    #[inline(always)]
    pub fn run(&mut self, jumps: &Jumps, far: f32, jump_counts: Option<&mut Jumps>) {
        let transitions = Transitions::new(jumps, far, self.states, self.width);
        let mut padded = vec![0.0; self.width + JUMPS];
        self.forward(&transitions, &mut padded);
        self.backward(&transitions, &mut padded, jump_counts);
    }

    /// Leaves in `posteriors` each link's probability given the steps up to its own.
    #[inline(always)]
    fn forward(&mut self, transitions: &Transitions<'_>, departures: &mut [f32]) {
        let (width, rows) = (self.width, self.unlinked.len() + 1);
        let jumps_inward: Jumps = std::array::from_fn(|jump| transitions.jumps[JUMPS - 1 - jump]);
        self.origins.clear();
        self.origins.resize((rows + 1) * width, 0.0);
        self.origins[0] = 1.0;
        self.scales.clear();
        for step in 0..rows {
            let (origins, next_origins) = self.origins[step * width..][..2 * width].split_at_mut(width);
            let arrivals = &mut self.posteriors[step * width..][..width];
            // The step into the end cannot stay unlinked.
            let unlinked = self.unlinked.get(step).copied().unwrap_or(0.0);

            // A word is reached by a near jump, weighed by its length, or by a far one, which are all alike.
            multiply(&mut departures[REACH..], origins, &transitions.near_share);
            convolve(departures, &jumps_inward, arrivals);
            for (arrival, emission) in arrivals.iter_mut().zip(&self.emissions[step * width..][..width]) {
                *arrival = (*arrival + transitions.far_jump) * emission;
            }

            // An unlinked step leaves the next jump to start where this one would have.
            let scale = 1.0 / (sum(arrivals) + unlinked);
            for ((arrival, next_origin), origin) in arrivals.iter_mut().zip(next_origins).zip(origins) {
                *arrival *= scale;
                *next_origin = *arrival + *origin * (unlinked * scale);
            }
            self.scales.push(scale);
        }
    }

    /// Multiplies in what the later steps say, which makes `posteriors` and `unlinked` final.
    #[inline(always)]
    fn backward(
        &mut self,
        transitions: &Transitions<'_>,
        landings: &mut [f32],
        mut jump_counts: Option<&mut Jumps>,
    ) {
        let width = self.width;
        // How likely the later steps are from each state.
        let (mut onward, mut scratch) = (vec![1.0; width], vec![0.0; width]);
        for (step, &scale) in self.scales.iter().enumerate().rev() {
            let posteriors = &mut self.posteriors[step * width..][..width];
            for (posterior, onward) in posteriors.iter_mut().zip(&onward) {
                *posterior *= onward;
            }
            let unlinked = match self.unlinked.get_mut(step) {
                Some(unlinked) => std::mem::replace(unlinked, (1.0 - sum(posteriors)).max(0.0)),
                None => 0.0,
            };

            let emissions = &self.emissions[step * width..][..width];
            for (landing, (emission, onward)) in
                landings[REACH..].iter_mut().zip(emissions.iter().zip(&onward))
            {
                *landing = emission * onward * scale;
            }
            if let Some(counts) = &mut jump_counts {
                multiply(&mut scratch, &self.origins[step * width..], &transitions.near_share);
                count_jumps(counts, transitions.jumps, &scratch, landings);
            }

            // From a state the step jumps near, jumps far, or stays unlinked.
            convolve(landings, transitions.jumps, &mut scratch);
            let anywhere = transitions.far_jump * sum(&landings[REACH..][..width]);
            for (onward, (near, share)) in onward.iter_mut().zip(scratch.iter().zip(&transitions.near_share))
            {
                *onward = near * share + anywhere + *onward * (unlinked * scale);
            }
        }
    }
}

/// Adds how often one step is expected to make each jump.
#[inline(always)]
fn count_jumps(counts: &mut Jumps, jumps: &Jumps, departures: &[f32], padded_landings: &[f32]) {
    for (jump, (count, weight)) in counts.iter_mut().zip(jumps).enumerate() {
        *count += weight * dot(departures, &padded_landings[jump..]);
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
            trellis.reset(steps, states);
            for (step, own) in choices.iter().enumerate() {
                trellis.unlinked.push(own[0]);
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
