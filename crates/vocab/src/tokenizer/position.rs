//! Positions, and [`Tokenizer`]'s methods for them.

use std::ops::Range;
use std::str::FromStr;

use kintok_base::error::{Error, Result, fail};

use super::Tokenizer;
use super::encode::Recognise;

/// The most slots that a position can have.
pub const MAX_SLOTS: usize = 16;

/// A base token and one value for each slot. With any other kind of tokenizer there are no slots.
///
/// It prints as `BASE` if it is plain and as `BASE:M,M,...` otherwise, and parses from the same.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Position {
    /// The base token's id.
    pub base: u32,
    /// The bytes of the encoded text that the position spells.
    pub span: Range<usize>,
    pub(crate) values: [u16; MAX_SLOTS],
    pub(crate) slots: u8,
}

impl Position {
    /// A position to decode. Modifiers that are left out at the end are none.
    pub fn new(base: u32, modifiers: &[u16]) -> Result<Self> {
        let mut values = [0; MAX_SLOTS];
        let too_many = || Error::OutOfRange(format!("a position has at most {MAX_SLOTS} modifiers"));
        values.get_mut(..modifiers.len()).ok_or_else(too_many)?.copy_from_slice(modifiers);
        Ok(Self { base, span: 0..0, values, slots: modifiers.len() as u8 })
    }

    /// A position with none in each of its `slots`.
    pub fn plain(base: u32, span: Range<usize>, slots: usize) -> Self {
        Self { base, span, values: [0; MAX_SLOTS], slots: slots as u8 }
    }

    /// The value of each slot: 0 for none, else its number in the slot's list.
    pub fn modifiers(&self) -> &[u16] {
        &self.values[..usize::from(self.slots)]
    }
}

impl Position {
    /// Appends what it prints as. This is much faster than formatting.
    pub fn write_to(&self, text: &mut String) {
        let mut digits = itoa::Buffer::new();
        text.push_str(digits.format(self.base));
        if self.values == [0; MAX_SLOTS] {
            return;
        }
        for (index, &value) in self.modifiers().iter().enumerate() {
            text.push(if index == 0 { ':' } else { ',' });
            if value < 10 {
                text.push(char::from(b'0' + value as u8))
            } else {
                text.push_str(digits.format(value))
            }
        }
    }
}

impl std::fmt::Display for Position {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut text = String::new();
        self.write_to(&mut text);
        formatter.write_str(&text)
    }
}

impl FromStr for Position {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (base, modifiers) =
            text.split_once(':').map_or((text, None), |(base, modifiers)| (base, Some(modifiers)));
        let modifiers: Result<Vec<u16>, _> =
            modifiers.into_iter().flat_map(|list| list.split(',')).map(str::parse).collect();
        match (base.parse(), modifiers) {
            (Ok(base), Ok(modifiers)) => Self::new(base, &modifiers),
            _ => fail!(
                Invalid,
                "{} is not an id in range; write what `encode --ids` prints",
                kintok_base::error::excerpt(text)
            ),
        }
    }
}

impl Tokenizer {
    /// The number of values of each slot, including the empty one, or `None` if positions have no modifiers.
    pub fn slot_sizes(&self) -> Option<&[usize]> {
        self.0.slot_sizes.as_deref()
    }

    /// The positions of `text`.
    pub fn positions(&self, text: &str, recognise: Recognise) -> Result<Vec<Position>> {
        self.0.model.positions(self, text, recognise)
    }

    /// The text of `positions`. Any values in range give one; invalid UTF-8 becomes U+FFFD.
    pub fn decode_positions(&self, positions: &[Position]) -> Result<String> {
        self.check_positions(positions)?;
        self.0.model.decode_positions(self, positions)
    }

    /// Refuses a position whose base or modifiers do not exist.
    pub fn check_positions(&self, positions: &[Position]) -> Result<()> {
        self.check_ids(positions.iter().map(|position| position.base))?;
        let sizes = self.slot_sizes().unwrap_or_default();
        for (index, position) in positions.iter().enumerate() {
            let values = position.modifiers();
            if values.len() > sizes.len() {
                fail!(
                    OutOfRange,
                    "position {index}: it has {} modifiers, and there are {} slots",
                    values.len(),
                    sizes.len()
                );
            }
            for (slot, (&value, &size)) in values.iter().zip(sizes).enumerate() {
                if usize::from(value) >= size {
                    let slot = self.0.model.slots().unwrap_or_default()[slot].0;
                    fail!(
                        OutOfRange,
                        "position {index}: the value {value} is out of range; the slot {slot:?} goes up to {}",
                        size - 1
                    );
                }
            }
        }
        Ok(())
    }

    /// A position for people to read, such as `ground{space, det=the, prep=in}`.
    pub fn describe(&self, position: &Position) -> String {
        self.0.model.describe(self, position)
    }
}
