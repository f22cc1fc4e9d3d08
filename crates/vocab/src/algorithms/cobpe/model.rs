//! CoBPE behind [`Tokenizer`]'s methods.

use kintok_base::error::{Result, fail};
use kintok_base::text::{is_letter, quoted};

use super::encode::Cobpe;
use super::modifiers::Modifiers;
use crate::notation::spell_bytes;
use crate::tokenizer::{Position, Recognise, Segment, Token, Tokenizer, TokenizerModel};

impl Tokenizer {
    /// The slots, if this is a CoBPE tokenizer.
    pub fn modifiers(&self) -> Option<&Modifiers> {
        self.model_as::<Cobpe>().map(|cobpe| &cobpe.modifiers)
    }
}

impl TokenizerModel for Cobpe {
    fn spell(&self, token: &str) -> Vec<u8> {
        spell_bytes(token)
    }

    fn visit_plain(&self, _: &Tokenizer, _: &str, _: &mut dyn FnMut(Token)) -> Result<()> {
        fail!(Invalid, "CoBPE gives positions, not plain ids; use encode_positions")
    }

    fn slots(&self) -> Option<Vec<(&str, usize)>> {
        Some(self.modifiers.slots().iter().map(|slot| (slot.name.as_str(), slot.size())).collect())
    }

    fn positions(&self, tokenizer: &Tokenizer, text: &str, recognise: Recognise) -> Result<Vec<Position>> {
        let mut positions = Vec::with_capacity(text.len() / 5);
        for Segment { span, reserved } in tokenizer.segments(text, recognise) {
            match reserved {
                Some(id) => positions.push(Position::plain(id, span, self.modifiers.slots().len())),
                None => self.encode(&text[..span.end], span.start, tokenizer.spellings(), &mut positions),
            }
        }
        Ok(positions)
    }

    fn decode_positions(&self, tokenizer: &Tokenizer, positions: &[Position]) -> Result<String> {
        let mut bytes = Vec::new();
        for position in positions {
            self.spell(position, tokenizer.spellings(), &mut bytes, |_, _| {});
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn describe(&self, tokenizer: &Tokenizer, position: &Position) -> String {
        let readable = tokenizer.unit_text(position.base).filter(|text| !text.contains(char::is_whitespace));
        let base = readable.or(tokenizer.id_to_token(position.base)).unwrap_or("?");
        let mut labels = Vec::new();
        for (slot, value) in
            self.modifiers.slots().iter().zip(position.values).filter(|&(_, value)| value > 0)
        {
            labels.push(match slot.values().get(usize::from(value) - 1) {
                Some(text) if text.chars().all(is_letter) => format!("{}={text}", slot.name),
                Some(text) => format!("{}={}", slot.name, quoted(text)),
                None => slot.name.clone(),
            });
        }
        if labels.is_empty() { base.to_owned() } else { format!("{base}{{{}}}", labels.join(", ")) }
    }

    fn units(&self, tokenizer: &Tokenizer, text: &str) -> Result<Vec<Token>> {
        Ok(self.units(text, tokenizer.spellings()))
    }

    fn further_units(&self) -> Box<dyn Iterator<Item = &str> + '_> {
        Box::new(self.values())
    }

    fn companion_files(&self, _: &Tokenizer) -> Vec<(String, Vec<u8>)> {
        vec![("modifiers.json".into(), self.modifiers.to_json().into())]
    }
}
