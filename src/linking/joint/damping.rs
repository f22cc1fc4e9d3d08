//! A linear map of a model's vectors, fitted to one language pair. It shrinks the directions in which words differ
//! most from their translations, since those hold such things as place and grammar, and little of the meaning.

use std::borrow::Cow;
use std::ops::Range;

use kintok_base::random::Random;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::linking::embedding::vectors::Vectors;
use crate::simd::{dot, normalise, widest};
use crate::traits::Link;

/// One direction in so many is shrunk.
const DIRECTIONS_APART: usize = 12;
/// With fewer links, the directions would be chance. More would change little.
const FEWEST_LINKS: usize = 500;
const MOST_LINKS: usize = 5000;
/// The share of the mean variance that each direction is taken to have besides its own.
const SMOOTHING: f32 = 0.3;
const ITERATIONS: usize = 12;

/// Directions at right angles, each with the share of a vector's part along it that is taken off.
#[derive(Clone, Serialize, Deserialize)]
pub struct Damping(Vec<(Vec<f32>, f32)>);

/// Takes `share` of the part along `direction` off `vector`.
#[inline(always)]
fn shrink(vector: &mut [f32], direction: &[f32], share: f32) {
    let along = share * dot(vector, direction);
    for (value, unit) in vector.iter_mut().zip(direction) {
        *value -= along * unit;
    }
}

fn times(matrix: &[Vec<f32>], vector: &[f32]) -> Vec<f32> {
    let mut product = vec![0.0; matrix.len()];
    widest(
        #[inline(always)]
        || {
            for (value, row) in product.iter_mut().zip(matrix) {
                *value = dot(row, vector);
            }
        },
    );
    product
}

impl Damping {
    pub const NONE: Self = Self(Vec::new());

    /// The result has the vectors of `tokens`, and may lack the others.
    pub fn apply<'a>(&self, vectors: &'a Vectors, tokens: &Range<usize>) -> Cow<'a, Vectors> {
        // One that was saved may be for a model that has changed since.
        if self.0.is_empty() || self.0.iter().any(|(direction, _)| direction.len() != vectors.dim) {
            return Cow::Borrowed(vectors);
        }
        let mut damped = vectors.only(tokens);
        widest(
            #[inline(always)]
            || {
                for vector in damped.each_mut() {
                    for (direction, share) in &self.0 {
                        shrink(vector, direction, *share);
                    }
                    normalise(vector);
                }
            },
        );
        Cow::Owned(damped)
    }
}

/// For each dimension, how the vectors of each sure link differ in it.
#[derive(Default)]
pub struct Differences(Vec<Vec<f32>>);

impl Differences {
    fn links(&self) -> usize {
        self.0.first().map_or(0, Vec::len)
    }

    /// Adds the closest two pieces of the linked words.
    pub fn add(&mut self, [first, second]: [&Vectors; 2], link: &Link) {
        let pieces = first
            .of_token(link.first)
            .flat_map(|a| second.of_token(link.second).map(move |b| (dot(a, b), a, b)));
        let Some((_, a, b)) = pieces.max_by(|x, y| x.0.total_cmp(&y.0)) else { return };
        if self.0.is_empty() {
            self.0.resize(a.len(), Vec::new());
        }
        if self.links() < MOST_LINKS && a.len() == self.0.len() {
            for (column, (a, b)) in self.0.iter_mut().zip(a.iter().zip(b)) {
                column.push(a - b);
            }
        }
    }

    pub fn damping(&self) -> Damping {
        let dim = self.0.len();
        if self.links() < FEWEST_LINKS {
            return Damping::NONE;
        }
        let scatter: Vec<Vec<f32>> = self.0.par_iter().map(|column| times(&self.0, column)).collect();
        let floor = SMOOTHING * (0..dim).map(|at| scatter[at][at]).sum::<f32>() / dim as f32;
        let directions = main_directions(&scatter, dim / DIRECTIONS_APART);

        // Each is shrunk until it varies no more than the least of them.
        let variances = Vec::from_iter(directions.iter().map(|own| dot(own, &times(&scatter, own)) + floor));
        let least = variances.iter().copied().fold(f32::MAX, f32::min);
        let shares = variances.iter().map(|variance| 1.0 - (least / variance).sqrt());
        Damping(directions.into_iter().zip(shares).filter(|&(_, share)| share > 0.0).collect())
    }
}

/// The `count` directions that `scatter` stretches most, by orthogonal iteration.
fn main_directions(scatter: &[Vec<f32>], count: usize) -> Vec<Vec<f32>> {
    let mut random = Random::new(0);
    let mut directions: Vec<Vec<f32>> =
        (0..count).map(|_| scatter.iter().map(|_| random.unit() as f32 - 0.5).collect()).collect();
    for _ in 0..ITERATIONS {
        directions = directions.par_iter().map(|direction| times(scatter, direction)).collect();
        for index in 0..count {
            let (earlier, rest) = directions.split_at_mut(index);
            for other in earlier {
                shrink(&mut rest[0], other, 1.0);
            }
            normalise(&mut rest[0]);
        }
    }
    directions
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_direction_in_which_translations_differ_is_shrunk() {
        let mut random = Random::new(1);
        let spread = |dimension| if dimension == 7 { 10.0 } else { 1.0 };
        let columns = (0..24).map(|at| (0..600).map(|_| spread(at) * (random.unit() as f32 - 0.5)).collect());
        let Damping(directions) = Differences(columns.collect()).damping();
        let [(direction, share)] = &directions[..] else { panic!("{directions:?}") };
        assert!(direction[7].abs() > 0.99 && (0.8..0.9).contains(share), "{directions:?}");
    }
}
