//! A token is counted apart as a whole word and as a fragment of one: `in` is a word, but `in|form` is no use of it.

use serde::{Deserialize, Serialize};

/// A token in one of its two roles: twice its id, plus 1 where it is only a part of a word.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Role(u32);

impl Role {
    pub fn new(token: u32, is_fragment: bool) -> Self {
        Self(token.saturating_mul(2) | u32::from(is_fragment))
    }

    pub fn whole(token: u32) -> Self {
        Self::new(token, false)
    }

    pub fn token(self) -> u32 {
        self.0 / 2
    }

    pub fn is_fragment(self) -> bool {
        self.0 % 2 == 1
    }
}
