//! Finding the modifier values that a text starts with.

/// A few hundred short values make a small trie, so each node has a full table of its children.
pub struct Trie<T> {
    /// For each node and byte, the child, or 0 for none.
    children: Vec<[u32; 256]>,
    entries: Vec<Vec<T>>,
}

impl<T> Default for Trie<T> {
    fn default() -> Self {
        Self { children: vec![[0; 256]], entries: vec![Vec::new()] }
    }
}

/// See [`Trie::prefixes`].
pub struct Prefixes<'a, 't, T> {
    trie: &'a Trie<T>,
    text: &'t [u8],
    /// The node that the first `length` bytes lead to, and its entries that were not returned yet.
    node: usize,
    length: usize,
    entries: &'a [T],
}

impl<T> Trie<T> {
    pub fn insert(&mut self, text: &str, entry: T) {
        let mut node = 0;
        for byte in text.bytes().map(usize::from) {
            if self.children[node][byte] == 0 {
                self.children[node][byte] = self.entries.len() as u32;
                self.children.push([0; 256]);
                self.entries.push(Vec::new());
            }
            node = self.children[node][byte] as usize;
        }
        self.entries[node].push(entry);
    }

    /// Every entry that is a prefix of `text`, with its length, from the shortest to the longest.
    #[inline(always)]
    pub fn prefixes<'t>(&self, text: &'t str) -> Prefixes<'_, 't, T> {
        Prefixes { trie: self, text: text.as_bytes(), node: 0, length: 0, entries: &[] }
    }
}

impl<'a, T> Iterator for Prefixes<'a, '_, T> {
    type Item = (usize, &'a T);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        while self.entries.is_empty() {
            let child = self.trie.children[self.node][usize::from(*self.text.get(self.length)?)] as usize;
            if child == 0 {
                return None;
            }
            (self.node, self.length, self.entries) = (child, self.length + 1, &self.trie.entries[child]);
        }
        self.entries.split_off_first().map(|entry| (self.length, entry))
    }
}
