//! Partial whitening of a model's embeddings for one language pair.
//!
//! The directions in which words differ most from their translations encode position and grammar rather than
//! meaning. They are the top principal components u_k of the differences between confidently linked words, with
//! variances σ_k². Each is scaled down to the smallest of those variances before cosines are taken:
//!
//! ```text
//! v' = normalise(v − Σ_k (1 − σ_min / σ_k) (v · u_k) u_k)
//! ```

use std::borrow::Cow;
use std::ops::Range;

use kintok_base::random::Random;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::linking::embedding::vectors::Vectors;
use crate::simd::{dot, normalise, widest};
use crate::traits::Link;

/// The number of principal components is the embedding dimension divided by this.
const DIRECTIONS_APART: usize = 12;
/// With fewer links than this the components would be noise, and more than `MOST_LINKS` change little.
const FEWEST_LINKS: usize = 500;
const MOST_LINKS: usize = 5000;
/// Shrinkage: this share of the mean variance is added to every σ_k².
const SMOOTHING: f32 = 0.3;
const ITERATIONS: usize = 12;

/// The orthonormal components u_k, each with its factor 1 − σ_min / σ_k.
#[derive(Clone, Serialize, Deserialize)]
pub struct Damping(Vec<(Vec<f32>, f32)>);

/// Subtracts from `vector` this `share` of its projection on `direction`.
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

    /// Applies the map to the vectors of `tokens`. The result may lack the other tokens' vectors.
    pub fn apply<'a>(&self, vectors: &'a Vectors, tokens: &Range<usize>) -> Cow<'a, Vectors> {
        // A saved map is ignored if the model's dimension has changed since it was fitted.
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

/// The differences between the vectors of confidently linked words, stored as one column per dimension.
#[derive(Default)]
pub struct Differences(Vec<Vec<f32>>);

impl Differences {
    fn links(&self) -> usize {
        self.0.first().map_or(0, Vec::len)
    }

    /// Adds the difference between the two most similar pieces of the linked words.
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

        // Scale each component until its variance equals the smallest of them.
        let variances = Vec::from_iter(
            directions.iter().map(|direction| dot(direction, &times(&scatter, direction)) + floor),
        );
        let least = variances.iter().copied().fold(f32::MAX, f32::min);
        let shares = variances.iter().map(|variance| 1.0 - (least / variance).sqrt());
        Damping(directions.into_iter().zip(shares).filter(|&(_, share)| share > 0.0).collect())
    }
}

/// The top `count` eigenvectors of `scatter`, by orthogonal iteration.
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
