//! The token embeddings of a sentence, and the rules that turn two sentences' embeddings into links.

use std::ops::Range;

use crate::aligners::config::LinkRule;
use crate::linking::windows;
use crate::simd::{dot, normalise, softmax, widest};
use crate::traits::Link;

/// A pair with more vectors than this on a side is compared in windows along its diagonal.
const LONGEST_WINDOW: usize = 2048;

/// A sentence's vectors, and the token that each belongs to.
#[derive(Clone, Default)]
pub struct Vectors {
    pub dim: usize,
    values: Vec<f32>,
    /// The position of the token that each vector belongs to, in ascending order.
    pub owners: Vec<usize>,
}

impl Vectors {
    pub fn with_capacity(dim: usize, count: usize) -> Self {
        Self { dim, values: Vec::with_capacity(count * dim), owners: Vec::with_capacity(count) }
    }

    /// Adds the mean of `pieces`, of which there is at least one, as a vector of the token `owner`.
    pub fn push_mean<'a>(&mut self, owner: usize, mut pieces: impl ExactSizeIterator<Item = &'a [f32]>) {
        let (start, count) = (self.values.len(), pieces.len() as f32);
        self.values.extend_from_slice(pieces.next().unwrap_or_default());
        let mean = &mut self.values[start..];
        for piece in pieces {
            for (sum, value) in mean.iter_mut().zip(piece) {
                *sum += value;
            }
        }
        for sum in mean {
            *sum /= count;
        }
        self.owners.push(owner);
    }

    /// Subtracts the sentence's mean vector, which mostly encodes its language, and normalises to unit length.
    pub fn centre(&mut self) {
        let mut mean = vec![0.0; self.dim];
        // Dividing by n + 1 keeps the vector of a one-token sentence from becoming zero.
        let share = 1.0 / (self.owners.len() + 1) as f32;
        for vector in self.values.chunks(self.dim) {
            for (mean, value) in mean.iter_mut().zip(vector) {
                *mean += value * share;
            }
        }
        for vector in self.values.chunks_mut(self.dim) {
            for (value, mean) in vector.iter_mut().zip(&mean) {
                *value -= mean;
            }
            normalise(vector);
        }
    }

    pub fn each_mut(&mut self) -> impl Iterator<Item = &mut [f32]> {
        self.values.chunks_mut(self.dim.max(1))
    }

    /// The indices of the vectors that belong to `tokens`.
    fn places(&self, tokens: &Range<usize>) -> Range<usize> {
        let before = |token: usize| self.owners.partition_point(|&owner| owner < token);
        before(tokens.start)..before(tokens.end)
    }

    /// A copy with only the vectors of `tokens`. Their token positions do not change.
    pub fn only(&self, tokens: &Range<usize>) -> Self {
        let places = self.places(tokens);
        let values = self.values[places.start * self.dim..places.end * self.dim].to_vec();
        Self { dim: self.dim, values, owners: self.owners[places].to_vec() }
    }

    pub fn of_token(&self, token: usize) -> std::slice::Chunks<'_, f32> {
        self.slice(&self.places(&(token..token + 1)))
    }

    fn slice(&self, range: &Range<usize>) -> std::slice::Chunks<'_, f32> {
        self.values[range.start * self.dim..range.end * self.dim].chunks(self.dim.max(1))
    }
}

/// The dot product of each vector in `rows` with each in `columns`, row by row.
fn products(first: &Vectors, rows: &Range<usize>, second: &Vectors, columns: &Range<usize>) -> Vec<f32> {
    let mut products = Vec::with_capacity(rows.len() * columns.len());
    widest(
        #[inline(always)]
        || {
            for a in first.slice(rows) {
                for b in second.slice(columns) {
                    products.push(dot(a, b));
                }
            }
        },
    );
    products
}

/// The row-major matrix of cosines between the tokens in `spans`. For tokens with several vectors it is the
/// highest cosine, and for a token with none it is 0.
pub fn cosines(first: &Vectors, second: &Vectors, spans: &[Range<usize>; 2]) -> Vec<f32> {
    let [rows, columns] = [first.places(&spans[0]), second.places(&spans[1])];
    let mut cosines = vec![f32::MIN; spans[0].len() * spans[1].len()];
    // One row at a time, to bound memory when a long word has many pieces.
    let rows = if columns.is_empty() { 0..0 } else { rows };
    for row in rows {
        let row_cosines = &mut cosines[(first.owners[row] - spans[0].start) * spans[1].len()..];
        for (product, owner) in products(first, &(row..row + 1), second, &columns)
            .into_iter()
            .zip(&second.owners[columns.clone()])
        {
            let cosine = &mut row_cosines[owner - spans[1].start];
            *cosine = cosine.max(product);
        }
    }
    cosines.into_iter().map(|cosine| if cosine == f32::MIN { 0.0 } else { cosine }).collect()
}

/// Sets every score to 0 except the highest. The first wins a tie.
fn keep_best(scores: &mut [f32]) {
    let best = (0..scores.len()).rev().max_by(|&a, &b| scores[a].total_cmp(&scores[b]));
    for (at, score) in scores.iter_mut().enumerate() {
        if Some(at) != best {
            *score = 0.0;
        }
    }
}

/// Links the tokens whose vectors pass `threshold` under `rule` in both directions.
pub fn link(first: &Vectors, second: &Vectors, rule: LinkRule, threshold: f32) -> Vec<Link> {
    let mut links = Vec::new();
    for [rows, columns] in windows([first.owners.len(), second.owners.len()], LONGEST_WINDOW) {
        let (height, width) = (rows.len(), columns.len());
        let mut forward = products(first, &rows, second, &columns);
        let mut backward: Vec<f32> =
            (0..width).flat_map(|column| forward[column..].iter().step_by(width).copied()).collect();
        for scores in forward.chunks_mut(width).chain(backward.chunks_mut(height)) {
            match rule {
                LinkRule::Softmax => softmax(scores),
                LinkRule::Cosine | LinkRule::Joint => keep_best(scores),
            }
        }
        for (row, &from) in first.owners[rows].iter().enumerate() {
            for (column, &to) in second.owners[columns.clone()].iter().enumerate() {
                let confidence = forward[row * width + column].min(backward[column * height + row]);
                if confidence > threshold {
                    links.push(Link::new(from, to, confidence.min(1.0)));
                }
            }
        }
    }
    // Two words may be linked through several pieces. Keep the most confident link.
    Link::tidy(&mut links);
    links
}
