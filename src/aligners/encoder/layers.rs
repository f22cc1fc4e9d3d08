//! A transformer encoder as a list of blocks, and the forward pass that all backends share. A family supplies the
//! blocks and a backend the tensor operations, so neither depends on the other.

use anyhow::Result;

/// The weight and bias of a linear layer, as `[outputs, inputs]`, or of a layer norm.
pub struct Affine<W> {
    pub weight: W,
    pub bias: W,
}

/// The position-dependent parts of attention. The default has none.
#[derive(Clone, Copy, Default)]
pub struct Scope {
    /// The base of the rotary embedding of queries and keys.
    pub rotary_base: Option<f32>,
    /// For sliding-window attention, the largest distance between two positions that attend to each other.
    pub reach: Option<usize>,
}

/// The inner operation of a block.
pub enum Mix<W> {
    /// Self-attention, with its query, key and value projections.
    Attention([Affine<W>; 3], Scope),
    /// `gelu(map(x))`.
    Gelu(Affine<W>),
    /// `gelu(first(x)) * second(x)`.
    GatedGelu([Affine<W>; 2]),
}

/// `norm_after(x + out(mix(norm_before(x))))`.
pub struct Block<W> {
    pub norm_before: Option<Affine<W>>,
    pub mix: Mix<W>,
    pub out: Affine<W>,
    pub norm_after: Option<Affine<W>>,
}

type Convert<'a, From, To> = &'a mut dyn FnMut(&From) -> Result<To>;

impl<W> Affine<W> {
    pub fn try_map<V>(&self, convert: Convert<'_, W, V>) -> Result<Affine<V>> {
        Ok(Affine { weight: convert(&self.weight)?, bias: convert(&self.bias)? })
    }
}

impl<W> Block<W> {
    /// The same block with each tensor converted.
    pub fn try_map<V>(&self, convert: Convert<'_, W, V>) -> Result<Block<V>> {
        let mix = match &self.mix {
            Mix::Attention([query, key, value], scope) => Mix::Attention(
                [query.try_map(convert)?, key.try_map(convert)?, value.try_map(convert)?],
                *scope,
            ),
            Mix::Gelu(map) => Mix::Gelu(map.try_map(convert)?),
            Mix::GatedGelu([first, second]) => {
                Mix::GatedGelu([first.try_map(convert)?, second.try_map(convert)?])
            }
        };
        Ok(Block {
            norm_before: self.norm_before.as_ref().map(|norm| norm.try_map(convert)).transpose()?,
            mix,
            out: self.out.try_map(convert)?,
            norm_after: self.norm_after.as_ref().map(|norm| norm.try_map(convert)).transpose()?,
        })
    }
}

/// Tensor operations on packed `[pieces, width]` activations, in which sequences are concatenated without
/// padding.
pub trait Ops {
    type Weight;
    type Value;

    fn norm(&mut self, input: &Self::Value, norm: &Affine<Self::Weight>) -> Result<Self::Value>;
    fn attend(
        &mut self,
        input: &Self::Value,
        maps: &[Affine<Self::Weight>; 3],
        scope: Scope,
    ) -> Result<Self::Value>;
    fn linear_gelu(&mut self, input: &Self::Value, map: &Affine<Self::Weight>) -> Result<Self::Value>;
    /// `map(input) * factor`.
    fn linear_times(
        &mut self,
        input: &Self::Value,
        map: &Affine<Self::Weight>,
        factor: Self::Value,
    ) -> Result<Self::Value>;
    /// `norm(map(input) + residual)`.
    fn linear_add_norm(
        &mut self,
        input: Self::Value,
        map: &Affine<Self::Weight>,
        residual: Self::Value,
        norm: Option<&Affine<Self::Weight>>,
    ) -> Result<Self::Value>;
}

pub fn forward<O: Ops>(ops: &mut O, blocks: &[Block<O::Weight>], mut hidden: O::Value) -> Result<O::Value> {
    for block in blocks {
        let normed = block.norm_before.as_ref().map(|norm| ops.norm(&hidden, norm)).transpose()?;
        let input = normed.as_ref().unwrap_or(&hidden);
        let mixed = match &block.mix {
            Mix::Attention(maps, scope) => ops.attend(input, maps, *scope)?,
            Mix::Gelu(map) => ops.linear_gelu(input, map)?,
            Mix::GatedGelu([first, second]) => {
                let activated = ops.linear_gelu(input, first)?;
                ops.linear_times(input, second, activated)?
            }
        };
        hidden = ops.linear_add_norm(mixed, &block.out, hidden, block.norm_after.as_ref())?;
    }
    Ok(hidden)
}

/// A rotary position embedding (RoPE), which rotates each value with the one half a head away: `x[i] *
/// cos(position * speeds[i]) + x[partners[i]] * sin(position * speeds[i])`.
pub struct Rotation {
    /// The frequencies. They are negated in the first half of each head, to give the sine its sign there.
    pub speeds: Vec<f32>,
    pub partners: Vec<i64>,
}

impl Rotation {
    pub fn new(base: f32, width: usize, heads: usize) -> Self {
        let half = width / heads / 2;
        let (mut speeds, mut partners) = (Vec::new(), Vec::new());
        for index in 0..width {
            let speed = base.powf(-((index % half) as f32) / half as f32);
            let is_first_half = (index / half).is_multiple_of(2);
            speeds.push(if is_first_half { -speed } else { speed });
            partners.push(if is_first_half { index + half } else { index - half } as i64);
        }
        Self { speeds, partners }
    }
}
