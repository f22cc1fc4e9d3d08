//! Finding the modifier values that a text starts with.

use rustc_hash::FxHashMap;

pub struct Trie<T> {
    children: FxHashMap<(u32, u8), u32>,
    entries: Vec<Vec<T>>,
}

impl<T> Default for Trie<T> {
    fn default() -> Self {
        Self { children: FxHashMap::default(), entries: vec![Vec::new()] }
    }
}

impl<T> Trie<T> {
    pub fn insert(&mut self, text: &str, entry: T) {
        let mut node = 0;
        for byte in text.bytes() {
            node = *self.children.entry((node, byte)).or_insert_with(|| {
                self.entries.push(Vec::new());
                self.entries.len() as u32 - 1
            });
        }
        self.entries[node as usize].push(entry);
    }

    /// Every entry that is a prefix of `text`, with its length, from the shortest to the longest.
    pub fn prefixes(&self, text: &str) -> impl Iterator<Item = (usize, &T)> {
        let nodes = text.bytes().scan(0, |node, byte| {
            *node = *self.children.get(&(*node, byte))?;
            Some(*node as usize)
        });
        (1..)
            .zip(nodes)
            .flat_map(|(length, node)| self.entries[node].iter().map(move |entry| (length, entry)))
    }
}
