//! Positions, and [`Tokenizer`]'s methods for them.

use std::ops::Range;
use std::str::FromStr;

use super::{Cobpe, MAX_SLOTS, Modifiers, SlotKind};
use crate::error::fail;
use crate::vocab::encode::Segment;
use crate::vocab::{Recognise, Tokenizer};
use crate::{Error, Result};

/// A base token and one value for each slot. With any other kind of tokenizer there are no slots.
///
/// It prints as `BASE` if it is plain and as `BASE:M,M,...` otherwise, and parses from the same.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Position {
    /// The base token's id.
    pub base: u32,
    /// The bytes of the encoded text that the position spells.
    pub span: Range<usize>,
    pub(super) values: [u16; MAX_SLOTS],
    pub(super) slots: u8,
}

impl Position {
    /// A position to decode. Modifiers that are left out at the end are none.
    pub fn new(base: u32, modifiers: &[u16]) -> Result<Self> {
        let mut values = [0; MAX_SLOTS];
        let too_many = || Error::OutOfRange(format!("a position has at most {MAX_SLOTS} modifiers"));
        values.get_mut(..modifiers.len()).ok_or_else(too_many)?.copy_from_slice(modifiers);
        Ok(Self { base, span: 0..0, values, slots: modifiers.len() as u8 })
    }

    pub(crate) fn plain(base: u32, span: Range<usize>, slots: usize) -> Self {
        Self { base, span, values: [0; MAX_SLOTS], slots: slots as u8 }
    }

    /// The value of each slot: 0 for none, else its number in the slot's list.
    pub fn modifiers(&self) -> &[u16] {
        &self.values[..usize::from(self.slots)]
    }
}

impl Position {
    pub(crate) fn write_to(&self, text: &mut String) {
        let mut digits = itoa::Buffer::new();
        text.push_str(digits.format(self.base));
        for (index, &value) in self.modifiers().iter().enumerate().filter(|_| self.values != [0; MAX_SLOTS]) {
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
                crate::error::excerpt(text)
            ),
        }
    }
}

impl Tokenizer {
    pub(crate) fn cobpe(&self) -> Option<&Cobpe> {
        self.model_as()
    }

    /// The slots, if this is a CoBPE tokenizer.
    pub fn modifiers(&self) -> Option<&Modifiers> {
        self.cobpe().map(|cobpe| &cobpe.modifiers)
    }

    pub(crate) fn slots(&self) -> &[super::Slot] {
        self.modifiers().map_or(&[], Modifiers::slots)
    }

    /// The positions of `text`. Reserved tokens in it are recognised.
    pub fn encode_positions(&self, text: &str) -> Result<Vec<Position>> {
        self.positions(text, Recognise::All)
    }

    /// The positions of `text`, in which reserved tokens are plain text.
    pub fn encode_positions_ordinary(&self, text: &str) -> Result<Vec<Position>> {
        self.positions(text, Recognise::None)
    }

    pub(crate) fn positions(&self, text: &str, recognise: Recognise) -> Result<Vec<Position>> {
        let mut positions = Vec::with_capacity(text.len() / 5);
        let Some(cobpe) = self.cobpe() else {
            self.visit(text, recognise, &mut |token| {
                positions.push(Position::plain(token.id, token.span, 0))
            })?;
            return Ok(positions);
        };
        for Segment { span, reserved } in self.segments(text, recognise) {
            match reserved {
                Some(id) => positions.push(Position::plain(id, span, self.slots().len())),
                None => cobpe.encode(&text[..span.end], span.start, self.spellings(), &mut positions),
            }
        }
        Ok(positions)
    }

    /// The text of `positions`. Any values in range give one; invalid UTF-8 becomes U+FFFD.
    pub fn decode_positions(&self, positions: &[Position]) -> Result<String> {
        self.check_positions(positions)?;
        let Some(cobpe) = self.cobpe() else {
            return self.decode(&Vec::from_iter(positions.iter().map(|position| position.base)));
        };
        let mut bytes = Vec::new();
        for position in positions {
            cobpe.spell(position, self.spellings(), &mut bytes, |_, _| {});
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub(crate) fn check_positions(&self, positions: &[Position]) -> Result<()> {
        self.check_ids(positions.iter().map(|position| position.base))?;
        let slots = self.slots();
        for (index, position) in positions.iter().enumerate() {
            if position.modifiers().len() > slots.len() {
                fail!(
                    OutOfRange,
                    "position {index}: it has {} modifiers, and there are {} slots",
                    position.slots,
                    slots.len()
                );
            }
            if let Some((slot, value)) =
                slots.iter().zip(position.values).find(|(slot, value)| usize::from(*value) >= slot.size())
            {
                fail!(
                    OutOfRange,
                    "position {index}: the value {value} is out of range; slot {:?} goes up to {}",
                    slot.name,
                    slot.size() - 1
                );
            }
        }
        Ok(())
    }

    /// A position for people to read, such as `ground{space, det=the, prep=in}`.
    pub fn describe(&self, position: &Position) -> String {
        let base = self.id_to_token(position.base).unwrap_or("?");
        let base = if self.cobpe().is_some() {
            crate::traits::Tokenize::unit_text(self, position.base)
                .filter(|text| !text.contains(char::is_whitespace))
                .unwrap_or(base)
        } else {
            base
        };
        let set = self.slots().iter().zip(position.values).filter(|&(_, value)| value > 0);
        let labels = set.map(|(slot, value)| match (&slot.kind, slot.values().get(usize::from(value) - 1)) {
            (SlotKind::Text { .. }, Some(text)) if text.chars().all(crate::text::is_letter) => {
                format!("{}={text}", slot.name)
            }
            (SlotKind::Text { .. }, Some(text)) => format!("{}={}", slot.name, crate::text::quoted(text)),
            _ => slot.name.clone(),
        });
        match labels.collect::<Vec<_>>().join(", ") {
            labels if labels.is_empty() => base.to_owned(),
            labels => format!("{base}{{{labels}}}"),
        }
    }
}
