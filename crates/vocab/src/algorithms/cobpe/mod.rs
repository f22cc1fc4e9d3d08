//! Compositional BPE (Reif, Kaplan and Schwartz, 2026). Spaces, capitals, function words and punctuation attach
//! to a neighbouring word as modifiers, so that `(in the ground)` is one position.

mod auto;
mod chunks;
mod encode;
mod model;
mod modifiers;
mod presets;
mod train;
mod trie;

pub use modifiers::{Modifiers, Side, Slot, SlotKind};

pub(crate) use train::CobpeMethod;
pub use train::CobpeSettings;
