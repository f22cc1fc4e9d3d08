//! The slots of a position, as data.

use std::path::Path;

use kintok_base::error::{Error, Result, fail};
use kintok_base::files;
use serde::{Deserialize, Serialize};

use super::chunks::APOSTROPHES;
use crate::tokenizer::MAX_SLOTS;

const MAX_VALUE_BYTES: usize = 64;
const FORMAT_VERSION: u32 = 1;

/// The side of the base on which a slot's values are written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    /// Before the base.
    Before,
    /// After the base.
    After,
}

/// What a slot does.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
#[non_exhaustive]
pub enum SlotKind {
    /// Puts a space before everything else.
    Space,
    /// Capitalises the first of the named slots that has a value, or the base if none is named.
    #[non_exhaustive]
    Capital {
        /// Names of slots that stand before the base.
        #[serde(default)]
        of: Vec<String>,
    },
    /// Spells one of its values. On each side, slots are listed from the base outwards.
    #[non_exhaustive]
    Text {
        /// The side of the base.
        side: Side,
        /// The text between a value and the base. It is omitted after an elision such as `l'`.
        #[serde(default)]
        joiner: String,
        /// The values, numbered from 1.
        values: Vec<String>,
    },
}

/// One modifier slot, which every position has. The value 0 means that it is empty.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Slot {
    /// The slot's name in reports.
    pub name: String,
    /// What it does.
    #[serde(flatten)]
    pub kind: SlotKind,
}

impl Slot {
    pub(crate) fn space() -> Self {
        Self { name: "space".into(), kind: SlotKind::Space }
    }

    pub(crate) fn capital(name: &str, of: Vec<String>) -> Self {
        Self { name: name.into(), kind: SlotKind::Capital { of } }
    }

    pub(crate) fn text(name: &str, side: Side, joiner: &str, values: Vec<String>) -> Self {
        Self { name: name.into(), kind: SlotKind::Text { side, joiner: joiner.into(), values } }
    }

    /// The values of a text slot. Other slots have none.
    pub fn values(&self) -> &[String] {
        if let SlotKind::Text { values, .. } = &self.kind { values } else { &[] }
    }

    /// The number of values that a model chooses from, including the empty one.
    pub fn size(&self) -> usize {
        self.values().len().max(1) + 1
    }

    pub(crate) fn side(&self) -> Option<Side> {
        if let SlotKind::Text { side, .. } = self.kind { Some(side) } else { None }
    }

    /// A value with its joiner.
    pub(crate) fn spelled(&self, value: &str) -> String {
        match &self.kind {
            SlotKind::Text { side: Side::After, joiner, .. } => format!("{joiner}{value}"),
            SlotKind::Text { joiner, .. } if !value.ends_with(APOSTROPHES) => format!("{value}{joiner}"),
            _ => value.to_owned(),
        }
    }
}

/// The slots of a CoBPE tokenizer: the content of `modifiers.json`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Modifiers {
    #[serde(default)]
    format_version: u32,
    /// Whether a word that is itself a modifier may be a base, if no other word can.
    #[serde(default)]
    pub(crate) values_can_host: bool,
    slots: Vec<Slot>,
}

impl Modifiers {
    /// Text slots without values are left out, and so is a capital slot that has none to act on.
    pub(crate) fn new(mut slots: Vec<Slot>, values_can_host: bool) -> Self {
        let mut seen_base_capital = false;
        slots.retain(|slot| match &slot.kind {
            SlotKind::Text { values, .. } => !values.is_empty(),
            SlotKind::Capital { of } if of.is_empty() => !std::mem::replace(&mut seen_base_capital, true),
            _ => true,
        });
        Self { format_version: FORMAT_VERSION, values_can_host, slots }
    }

    /// Reads and checks a `modifiers.json`.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let modifiers: Self = files::read_versioned(path.as_ref(), FORMAT_VERSION)?;
        modifiers.validate().map_err(|cause| Error::in_file(path, cause))?;
        Ok(Self { format_version: FORMAT_VERSION, ..modifiers })
    }

    /// The text of `modifiers.json`.
    pub fn to_json(&self) -> String {
        format!("{:#}\n", serde_json::json!(self))
    }

    /// The slots, in the order of a position's modifiers.
    pub fn slots(&self) -> &[Slot] {
        &self.slots
    }

    pub(crate) fn validate(&self) -> Result<()> {
        files::check_version(self.format_version, FORMAT_VERSION).map_err(Error::Invalid)?;
        if self.slots.len() > MAX_SLOTS {
            fail!(Invalid, "there are {} slots; keep at most {MAX_SLOTS}", self.slots.len());
        }
        let mut faults = Vec::new();
        let mut capitalised = Vec::new();
        for (index, Slot { name, kind }) in self.slots.iter().enumerate() {
            let earlier = &self.slots[..index];
            if name.is_empty() || earlier.iter().any(|slot| slot.name == *name) {
                faults.push(format!("slot {} has the empty or duplicate name {name:?}", index + 1));
            }
            match kind {
                SlotKind::Text { values, joiner, .. } => faults.extend(value_faults(name, joiner, values)),
                _ if earlier.iter().any(|slot| slot.kind == *kind) => {
                    faults.push(format!("slot {name:?} duplicates an earlier one"))
                }
                SlotKind::Space => {}
                SlotKind::Capital { of } => {
                    for target in of {
                        let exists = self
                            .slots
                            .iter()
                            .any(|slot| slot.name == *target && slot.side() == Some(Side::Before));
                        if !exists || capitalised.contains(&target) {
                            faults.push(format!("slot {name:?} names {target:?}, which is no slot before the base or has a capital slot already"));
                        }
                        capitalised.push(target);
                    }
                }
            }
        }
        if !faults.is_empty() {
            fail!(Invalid, "{}; remove or correct each", faults[..faults.len().min(20)].join("; "));
        }
        Ok(())
    }
}

fn value_faults(name: &str, joiner: &str, values: &[String]) -> Vec<String> {
    let mut faults = Vec::new();
    if !(1..usize::from(u16::MAX)).contains(&values.len()) {
        faults.push(format!("slot {name:?} is empty or has over {} values", u16::MAX - 1));
    }
    let mut seen = rustc_hash::FxHashSet::default();
    for (number, value) in (1..).zip(values) {
        if value.trim().is_empty() {
            faults.push(format!("value {number} of slot {name:?} is empty"));
        } else if !seen.insert(value) {
            faults.push(format!("slot {name:?} has the duplicate value {value:?}"));
        } else if value.len() + joiner.len() > MAX_VALUE_BYTES {
            faults.push(format!("value {number} of slot {name:?} is over {MAX_VALUE_BYTES} bytes"));
        }
    }
    faults
}
