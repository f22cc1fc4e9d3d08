//! The part of the alignment lattice that is searched.
//!
//! The point (i, j) stands for the first i sentences of one document and the first j of the other. Searching all points
//! would take quadratic time, so the search keeps near a chain of anchors: sentence pairs that are probably right.

use std::ops::Range;

/// The band between two anchors is their whole rectangle, up to this distance from its diagonal.
pub const RADIUS: usize = 60;
/// Each rectangle spans this many steps of the chain, so that a path can bypass wrong anchors.
const ANCHORS_SPANNED: usize = 3;
const MARGIN: usize = 2;

/// For each j, the range of i. Both ends of the ranges rise with j.
#[derive(Clone)]
pub struct Band {
    pub rows: Vec<Range<usize>>,
    /// The number of points in all earlier columns.
    offsets: Vec<usize>,
}

/// The longest chain of `points` that rises in both coordinates: a longest increasing subsequence, by patience sorting.
pub fn longest_chain(mut points: Vec<[usize; 2]>) -> Vec<[usize; 2]> {
    points.sort_unstable_by_key(|&[i, j]| (i, std::cmp::Reverse(j)));
    // `ends[k]` is the point with the lowest j that ends a chain of k + 1 points.
    let (mut ends, mut previous) = (Vec::<usize>::new(), Vec::with_capacity(points.len()));
    for (index, point) in points.iter().enumerate() {
        let length = ends.partition_point(|&end| points[end][1] < point[1]);
        previous.push(length.checked_sub(1).map(|shorter| ends[shorter]));
        ends.resize(ends.len().max(length + 1), index);
        ends[length] = index;
    }
    let chain = std::iter::successors(ends.last().copied(), |&index| previous[index]);
    Vec::from_iter(chain.map(|index| points[index])).into_iter().rev().collect()
}

impl Band {
    fn new(rows: Vec<Range<usize>>) -> Self {
        let mut offsets = vec![0];
        rows.iter().for_each(|rows| offsets.push(offsets[offsets.len() - 1] + rows.len()));
        Self { rows, offsets }
    }

    /// The band from (0, 0) to `end` around `chain`, whose points rise.
    pub fn around(chain: &[[usize; 2]], end: [usize; 2]) -> Self {
        let points = [&[[0, 0]], chain, &[end]].concat();
        let mut rows = vec![Range { start: end[0], end: 0 }; end[1] + 1];
        for (index, from) in points[..points.len() - 1].iter().enumerate() {
            let to = points[(index + ANCHORS_SPANNED).min(points.len() - 1)];
            let [height, width] = [to[0] - from[0], to[1] - from[1]];
            let radius = RADIUS * height.div_ceil(width.max(1)).max(1);
            let [first, last] = [from[1].saturating_sub(MARGIN), (to[1] + MARGIN).min(end[1])];
            for (j, row) in (first..).zip(&mut rows[first..=last]) {
                let middle = from[0] + height * j.saturating_sub(from[1]).min(width) / width.max(1);
                let low = middle.saturating_sub(radius).max(from[0]).saturating_sub(MARGIN);
                let high = ((middle + radius).min(to[0]) + MARGIN).min(end[0]);
                *row = row.start.min(low)..row.end.max(high + 1);
            }
        }
        for j in 1..rows.len() {
            rows[j].end = rows[j].end.max(rows[j - 1].end);
        }
        for j in (1..rows.len()).rev() {
            rows[j - 1].start = rows[j - 1].start.min(rows[j].start);
        }
        Self::new(rows)
    }

    /// The same points, with the documents swapped.
    pub fn transposed(&self) -> Self {
        let columns = |i: usize| {
            self.rows.partition_point(|rows| rows.end <= i)..self.rows.partition_point(|rows| rows.start <= i)
        };
        Self::new((0..=self.end()[0]).map(columns).collect())
    }

    /// The points of this band that are within `radius` rows of a path, which is given as the runs of its beads.
    pub fn near(&self, path: impl Iterator<Item = [Range<usize>; 2]>, radius: usize) -> Self {
        let mut rows = vec![Range { start: usize::MAX, end: 0 }; self.rows.len()];
        for [first, second] in path {
            for (near, all) in rows[second.start..=second.end].iter_mut().zip(&self.rows[second.start..]) {
                *near = near.start.min(first.start.saturating_sub(radius)).max(all.start)
                    ..near.end.max(first.end + radius + 1).min(all.end);
            }
        }
        Self::new(rows)
    }

    /// The last point.
    pub fn end(&self) -> [usize; 2] {
        [self.rows[self.rows.len() - 1].end - 1, self.rows.len() - 1]
    }

    pub fn len(&self) -> usize {
        self.offsets[self.rows.len()]
    }

    /// The number of the point (i, j), if it is in the band.
    #[inline]
    pub fn index(&self, i: usize, j: usize) -> Option<usize> {
        self.rows.get(j).filter(|rows| rows.contains(&i)).map(|rows| self.offsets[j] + i - rows.start)
    }
}

#[cfg(test)]
mod tests {
    use kintok_base::random::Random;

    use super::*;

    #[test]
    fn a_band_joins_its_corners_and_its_size_is_linear() {
        let mut random = Random::new(1);
        for _ in 0..200 {
            let mut below = |limit: usize| (random.unit() * limit as f64) as usize;
            let end = [1 + below(2000), 1 + below(2000)];
            let count = below(30);
            let band = Band::around(&longest_chain((0..count).map(|_| end.map(&mut below)).collect()), end);
            assert!(band.index(0, 0).is_some() && band.index(end[0], end[1]).is_some());
            assert!(band.rows.array_windows().all(|[left, right]| right.start < left.end));
            assert!(band.len() <= 12 * RADIUS * (end[0] + end[1]));
            assert_eq!(band.transposed().len(), band.len());
        }
    }
}
