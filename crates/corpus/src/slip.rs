//! Detects parallel files whose lines have shifted. Their sentence lengths then correlate better at an offset
//! than line by line.

const WINDOW: usize = 100;
const MIN_ROWS: usize = 30;
const MAX_OFFSET: usize = 50;
/// How much higher the correlation must be at an offset. Chance stays well below this.
const MARGIN: f64 = 0.45;

/// Looks for a shift in each window of rows.
#[derive(Default)]
pub struct SlipDetector {
    first_line: u64,
    lengths: [Vec<f64>; 2],
    /// The line near which the first shift starts, and the second side's offset in rows.
    pub found: Option<(u64, isize)>,
}

impl SlipDetector {
    /// Adds the row on `line`.
    pub fn add(&mut self, line: u64, sides: [&str; 2]) {
        if self.found.is_some() {
            return;
        }
        if self.lengths[0].is_empty() {
            self.first_line = line;
        }
        for (lengths, side) in self.lengths.iter_mut().zip(sides) {
            lengths.push((side.len() as f64).sqrt());
        }
        if self.lengths[0].len() == WINDOW {
            self.check();
        }
    }

    /// Tests the rows that were added since the last full window.
    pub fn check(&mut self) {
        let [first, second] = std::mem::take(&mut self.lengths);
        if first.len() < MIN_ROWS {
            return;
        }
        let shifted = (1..=MAX_OFFSET.min(first.len() / 2).min(first.len() - MIN_ROWS + 5)).flat_map(|by| {
            [
                (correlation(&first, &second[by..]), by as isize),
                (correlation(&first[by..], &second), -(by as isize)),
            ]
        });
        let (best, offset) = shifted.max_by(|a, b| a.0.total_cmp(&b.0)).expect("there are offsets");
        if best > 0.6 && best > correlation(&first, &second) + MARGIN {
            self.found = Some((self.first_line, offset));
        }
    }
}

fn correlation(first: &[f64], second: &[f64]) -> f64 {
    let count = first.len().min(second.len());
    let (first, second) = (&first[..count], &second[..count]);
    let covariance = |a: &[f64], b: &[f64]| {
        a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>()
            - a.iter().sum::<f64>() * b.iter().sum::<f64>() / count as f64
    };
    let spread = covariance(first, first) * covariance(second, second);
    if spread > 1e-6 { covariance(first, second) / spread.sqrt() } else { 0.0 }
}
