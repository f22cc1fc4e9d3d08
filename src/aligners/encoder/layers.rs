//! The one forward pass of BERT, XLM-R and DistilBERT, over operations that each backend supplies.

use anyhow::Result;

/// A linear map's `[outputs, inputs]` weights, or a layer norm's scale, with the bias.
pub struct Affine<W> {
    pub weight: W,
    pub bias: W,
}

pub struct Layer<W> {
    /// The query, key and value.
    pub attention: [Affine<W>; 3],
    pub attention_out: Affine<W>,
    pub attention_norm: Affine<W>,
    pub up: Affine<W>,
    pub down: Affine<W>,
    pub norm: Affine<W>,
}

/// Operations on `[pieces, width]` values, in which sequences follow each other without padding.
pub trait Ops {
    type Weight;
    type Value;

    fn attend(&mut self, input: &Self::Value, maps: &[Affine<Self::Weight>; 3]) -> Result<Self::Value>;
    fn linear_gelu(&mut self, input: &Self::Value, map: &Affine<Self::Weight>) -> Result<Self::Value>;
    /// `norm(map(input) + residual)`.
    fn linear_add_norm(
        &mut self,
        input: Self::Value,
        map: &Affine<Self::Weight>,
        residual: Self::Value,
        norm: &Affine<Self::Weight>,
    ) -> Result<Self::Value>;
}

pub fn forward<O: Ops>(ops: &mut O, layers: &[Layer<O::Weight>], mut hidden: O::Value) -> Result<O::Value> {
    for layer in layers {
        let context = ops.attend(&hidden, &layer.attention)?;
        hidden = ops.linear_add_norm(context, &layer.attention_out, hidden, &layer.attention_norm)?;
        let wide = ops.linear_gelu(&hidden, &layer.up)?;
        hidden = ops.linear_add_norm(wide, &layer.down, hidden, &layer.norm)?;
    }
    Ok(hidden)
}

/// How to go between packed pieces and a padded `[batch, length]`, which attention kernels want.
pub struct Padding {
    pub batch: usize,
    pub length: usize,
    /// For each padded place, a packed piece, and 1 if that is really its own.
    pub spread: Vec<i64>,
    pub mask: Vec<i64>,
    /// For each packed piece, its padded place.
    pub gather: Vec<i64>,
}

impl Padding {
    pub fn new(sequences: &[&[u32]]) -> Self {
        let length = sequences.iter().map(|ids| ids.len()).max().unwrap_or(0);
        let mut padding =
            Self { batch: sequences.len(), length, spread: Vec::new(), mask: Vec::new(), gather: Vec::new() };
        for is_real in sequences.iter().flat_map(|ids| (0..length).map(|place| place < ids.len())) {
            padding.gather.extend(is_real.then_some(padding.mask.len() as i64));
            padding.spread.push(padding.gather.len() as i64 - 1);
            padding.mask.push(is_real.into());
        }
        padding
    }

    /// The padded ids, for a whole model that a user exported.
    pub fn ids(&self, sequences: &[&[u32]], pad_id: u32) -> Vec<i64> {
        sequences
            .iter()
            .flat_map(|ids| (0..self.length).map(move |place| i64::from(*ids.get(place).unwrap_or(&pad_id))))
            .collect()
    }

    /// The packed vectors of such a model's `[batch, length, dim]` output.
    pub fn pack(&self, padded: &[f32]) -> Vec<f32> {
        let rows = padded.chunks((padded.len() / self.mask.len()).max(1)).zip(&self.mask);
        rows.filter(|(_, mask)| **mask == 1).flat_map(|(row, _)| row).copied().collect()
    }
}
