//! Loops written so that the compiler vectorises them. Sums keep a fixed order, so they give the same
//! bits with any vector width.

use std::ops::{Add, AddAssign, Mul};

pub(crate) use kintok_base::cpu::widest;

const LANES: usize = 16;

/// A SIMD vector of eight floats.
#[derive(Clone, Copy)]
pub(crate) struct Lanes(pub [f32; Self::COUNT]);

impl Lanes {
    pub const COUNT: usize = 8;
    pub const ZERO: Self = Self([0.0; Self::COUNT]);

    /// The first eight of `values`.
    #[inline(always)]
    pub fn load(values: &[f32]) -> Self {
        Self(*values.first_chunk().expect("there are eight values"))
    }

    #[inline(always)]
    pub fn store(self, values: &mut [f32]) {
        *values.first_chunk_mut().expect("there is room for eight values") = self.0;
    }

    /// Iterates over `values` in chunks of eight, dropping any remainder.
    #[inline(always)]
    pub fn of(values: &[f32]) -> impl Iterator<Item = Self> {
        values.as_chunks().0.iter().map(|&block| Self(block))
    }

    #[inline(always)]
    pub fn map(mut self, change: impl Fn(f32) -> f32) -> Self {
        for value in &mut self.0 {
            *value = change(*value);
        }
        self
    }

    #[inline(always)]
    fn combine(mut self, other: Self, operation: impl Fn(f32, f32) -> f32) -> Self {
        for lane in 0..Self::COUNT {
            self.0[lane] = operation(self.0[lane], other.0[lane]);
        }
        self
    }

    #[inline(always)]
    pub fn sum(self) -> f32 {
        // Without `black_box`, the order of this sum would make the compiler use two-lane vectors in the loops
        // before it.
        let [a, b, c, d, e, f, g, h] = std::hint::black_box(self.0);
        ((a + e) + (c + g)) + ((b + f) + (d + h))
    }
}

/// Implements an arithmetic operator, both between two vectors and with a scalar.
macro_rules! operator {
    ($name:ident, $method:ident) => {
        impl $name for Lanes {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                self.combine(other, f32::$method)
            }
        }

        impl $name<f32> for Lanes {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: f32) -> Self {
                self.$method(Self([other; Self::COUNT]))
            }
        }
    };
}

operator!(Add, add);
operator!(Mul, mul);

impl AddAssign for Lanes {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

/// The sum of `term` over the pairs of `a` and `b`.
#[inline(always)]
pub(crate) fn sum_of(a: &[f32], b: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    let ((blocks_a, rest_a), (blocks_b, rest_b)) =
        (a.as_chunks::<LANES>(), b[..a.len()].as_chunks::<LANES>());
    let mut sums = [0.0; LANES];
    for (a, b) in blocks_a.iter().zip(blocks_b) {
        for lane in 0..LANES {
            sums[lane] += term(a[lane], b[lane]);
        }
    }
    let halves: [f32; 8] = std::array::from_fn(|lane| sums[lane] + sums[lane + 8]);
    let quarters: [f32; 4] = std::array::from_fn(|lane| halves[lane] + halves[lane + 4]);
    let rest: f32 = rest_a.iter().zip(rest_b).map(|(&a, &b)| term(a, b)).sum();
    (quarters[0] + quarters[2]) + (quarters[1] + quarters[3]) + rest
}

#[inline(always)]
pub(crate) fn dot(a: &[f32], b: &[f32]) -> f32 {
    sum_of(a, b, |a, b| a * b)
}

#[inline(always)]
pub(crate) fn sum(values: &[f32]) -> f32 {
    sum_of(values, values, |value, _| value)
}

/// Scales `vector` to length 1, unless it is all zeros.
#[inline(always)]
pub(crate) fn normalise(vector: &mut [f32]) {
    let scale = 1.0 / dot(vector, vector).sqrt().max(f32::MIN_POSITIVE);
    vector.iter_mut().for_each(|value| *value *= scale);
}

/// `e` to the power `x`, for `x` up to 80, within a few units in the last place.
#[inline(always)]
pub(crate) fn exp(x: f32) -> f32 {
    // Adding this leaves the nearest integer in the low bits.
    const ROUND: f32 = 12_582_912.0;
    let x = if x < -80.0 { -80.0 } else { x };
    let shifted = x * std::f32::consts::LOG2_E + ROUND;
    let power = shifted - ROUND;
    let rest = (x - power * 0.693_359_4) + power * 2.121_944_4e-4;
    let series = [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0]
        .iter()
        .fold(1.0 / 720.0, |sum, term| sum * rest + term);
    f32::from_bits(series.to_bits().wrapping_add(shifted.to_bits() << 23))
}

#[inline(always)]
pub(crate) fn softmax(values: &mut [f32]) {
    let largest =
        values.iter().fold(f32::MIN, |largest, &value| if value > largest { value } else { largest });
    values.iter_mut().for_each(|value| *value = exp(*value - largest));
    let scale = 1.0 / sum(values);
    values.iter_mut().for_each(|value| *value *= scale);
}

/// GELU with the error function, which formula 7.1.26 of Abramowitz and Stegun gives within 1.5e-7.
#[cfg(feature = "candle")]
#[inline(always)]
pub(crate) fn gelu(x: f32) -> f32 {
    let z = x.abs() * std::f32::consts::FRAC_1_SQRT_2;
    let t = 1.0 / (1.0 + 0.327_591_1 * z);
    let series = [-1.453_152_1, 1.421_413_8, -0.284_496_72, 0.254_829_6]
        .iter()
        .fold(1.061_405_4, |sum, term| sum * t + term);
    // The floor keeps the result clear of denormal numbers, which are slow.
    let tail = 0.5 * series * t * exp(if z < 6.0 { -z * z } else { -36.0 });
    x * if x > 0.0 { 1.0 - tail } else { tail }
}

#[cfg(feature = "neural")]
#[inline(always)]
pub(crate) fn layer_norm(values: &mut [f32], weight: &[f32], bias: &[f32], epsilon: f32) {
    let mean = sum(values) / values.len() as f32;
    let variance = sum_of(values, values, |value, _| (value - mean) * (value - mean)) / values.len() as f32;
    let scale = (variance + epsilon).sqrt().recip();
    for (value, (weight, bias)) in values.iter_mut().zip(weight.iter().zip(bias)) {
        *value = (*value - mean) * scale * weight + bias;
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn exp_agrees_with_the_standard_library() {
        for x in (-8000..8000).map(|step| step as f32 * 0.01) {
            assert!((super::exp(x) / x.exp() - 1.0).abs() < 1e-6, "{x}");
        }
    }
}
