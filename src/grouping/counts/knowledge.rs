//! The user's word lists, which are saved with the counts so that regrouping keeps them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// The user's word lists, as token ids.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Knowledge {
    pub dictionaries: Vec<WordList>,
    pub always: BTreeSet<[u32; 2]>,
    pub never: BTreeSet<[u32; 2]>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct WordList {
    pub languages: Option<[String; 2]>,
    pub entries: BTreeSet<[u32; 2]>,
}

impl Knowledge {
    pub fn add(&mut self, other: &Self) {
        for list in &other.dictionaries {
            if !self.dictionaries.contains(list) {
                self.dictionaries.push(list.clone());
            }
        }
        // If the lists disagree about a pair, the newer list wins.
        self.always.retain(|pair| !is_in(&other.never, pair));
        self.never.retain(|pair| !is_in(&other.always, pair));
        self.always.extend(&other.always);
        self.never.extend(&other.never);
    }
}

fn is_in(list: &BTreeSet<[u32; 2]>, &[a, b]: &[u32; 2]) -> bool {
    list.contains(&[a, b]) || list.contains(&[b, a])
}
