//! Compositional BPE (Reif, Kaplan and Schwartz, 2026). Spaces, capitals, small words and punctuation
//! ride on a neighbouring word as modifiers, so that `(in the ground)` is one position.

mod auto;
mod chunks;
mod encode;
mod modifiers;
mod position;
mod presets;
mod train;
mod trie;

pub(crate) use encode::Cobpe;
pub use modifiers::{MAX_SLOTS, Modifiers, Side, Slot, SlotKind};
pub use position::Position;
pub(super) use train::CobpeMethod;
