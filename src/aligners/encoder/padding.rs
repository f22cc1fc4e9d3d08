//! Converts between packed sequences and the padded `[batch, length]` layout that attention kernels need.

pub struct Padding {
    pub batch: usize,
    pub length: usize,
    /// For each padded position, the index of a packed piece. `mask` has 1 where that piece is real.
    pub spread: Vec<i64>,
    pub mask: Vec<i64>,
    /// For each packed piece, its index in the padded layout.
    pub gather: Vec<i64>,
}

impl Padding {
    pub fn new(sequences: &[&[u32]]) -> Self {
        let length = sequences.iter().map(|ids| ids.len()).max().unwrap_or(0);
        let (mut spread, mut mask, mut gather) = (Vec::new(), Vec::new(), Vec::new());
        for ids in sequences {
            for place in 0..length {
                if place < ids.len() {
                    gather.push(mask.len() as i64);
                }
                // Padding repeats the last real piece, and the mask hides it.
                spread.push(gather.len() as i64 - 1);
                mask.push(i64::from(place < ids.len()));
            }
        }
        Self { batch: sequences.len(), length, spread, mask, gather }
    }

    /// Each packed piece's position in its sequence.
    pub fn places(&self) -> Vec<f32> {
        self.gather.iter().map(|&padded| (padded as usize % self.length) as f32).collect()
    }

    /// The `[length, length]` matrix of distances between positions.
    pub fn distances(&self) -> Vec<f32> {
        (0..self.length * self.length)
            .map(|at| (at / self.length).abs_diff(at % self.length) as f32)
            .collect()
    }

    /// The padded `input_ids`, for a model that the user exported.
    pub fn ids(&self, sequences: &[&[u32]], pad_id: u32) -> Vec<i64> {
        let mut padded = Vec::new();
        for (row, ids) in sequences.iter().enumerate() {
            padded.extend(ids.iter().map(|&id| i64::from(id)));
            padded.resize((row + 1) * self.length, pad_id.into());
        }
        padded
    }

    /// Removes the padding from an exported model's `[batch, length, dim]` output.
    pub fn pack(&self, padded: &[f32]) -> Vec<f32> {
        let rows = padded.chunks((padded.len() / self.mask.len()).max(1)).zip(&self.mask);
        rows.filter(|(_, mask)| **mask == 1).flat_map(|(row, _)| row).copied().collect()
    }
}
