//! Roles: a token's uses as a whole word are counted separately from its uses as a fragment of a word. The `in`
//! of `in|form` says nothing about the word `in`.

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
