//! Word links from another tool, in Pharaoh format.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use kintok_base::error::{Error, Result, excerpt};
use kintok_base::text::{trimmed, word_spans};
use kintok_corpus::{Corpus, Lines, Spool};
use xxhash_rust::xxh3::Xxh3;

use crate::traits::{Batch, Link, Linked, Linker, Sentence};

const BLOCK_LINES: u64 = 256;
/// A word link is ignored if it expands to more token links than this, since none of them would be reliable.
const MAX_TOKEN_PAIRS: usize = 64;

/// A link in Pharaoh format: `3-4` is sure, and `3p4` or `3?4` is possible.
pub(crate) struct WordLink {
    pub ends: [usize; 2],
    pub is_sure: bool,
}

impl FromStr for WordLink {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once(['-', 'p', 'P', '?']).map(|(first, second)| (first.parse(), second.parse())) {
            Some((Ok(first), Ok(second))) => Ok(Self { ends: [first, second], is_sure: text.contains('-') }),
            _ => Err(format!("{} is not a link; write links as 0-0 1-2", excerpt(text))),
        }
    }
}

pub(crate) struct ImportedLinker {
    path: PathBuf,
    /// The file's lines in blocks of `BLOCK_LINES`, for random access by pair number.
    blocks: Spool,
    hash: u128,
}

impl ImportedLinker {
    /// Checks that the file has one line for each pair of `corpus`, skipped ones included.
    pub fn read(path: &Path, corpus: &Corpus) -> Result<Self> {
        let mut lines = Lines::open(path)?;
        let (mut blocks, mut block, mut hash) = (Spool::default(), String::new(), Xxh3::new());
        while let Some(line) = lines.next_text()? {
            for link in line.split_whitespace() {
                link.parse::<WordLink>().map_err(|cause| lines.error(cause))?;
            }
            block.extend([&line, "\n"]);
            if lines.number.is_multiple_of(BLOCK_LINES) {
                hash.update(block.as_bytes());
                blocks.push(std::mem::take(&mut block).as_bytes())?;
            }
        }
        hash.update(block.as_bytes());
        blocks.push(block.as_bytes())?;
        // Either file may end in blank lines that the other lacks.
        let (count, pairs) = (lines.number, corpus.filled_slots);
        if count < pairs || (lines.last_filled > corpus.pair_slots && !corpus.is_cut) {
            let advice = "it needs one for each pair, empty ones included";
            return Err(Error::in_file(path, format!("has {count} lines for {pairs} pairs; {advice}")));
        }
        Ok(Self { path: path.to_owned(), blocks, hash: hash.digest128() })
    }

    /// Expands the word links in `line`, which belongs to pair `number`, into links between the words' tokens.
    fn token_links(
        &self,
        line: &str,
        number: u64,
        [first, second]: [&Vec<Vec<usize>>; 2],
    ) -> Result<Vec<Link>> {
        let mut links = Vec::new();
        for WordLink { ends: [a, b], .. } in line.split_whitespace().flat_map(str::parse) {
            let Some((from, to)) = first.get(a).zip(second.get(b)) else {
                let sizes = format!("{} and {} words", first.len(), second.len());
                let advice =
                    "links count from 0, between words split at white space, on the same text as `pairs`";
                let message = format!("the link {a}-{b} is outside a pair of {sizes}; {advice}");
                return Err(Error::at_line(&self.path, number + 1, message));
            };
            if from.len() * to.len() <= MAX_TOKEN_PAIRS {
                links.extend(from.iter().flat_map(|&a| to.iter().map(move |&b| Link::new(a, b, 1.0))));
            }
        }
        links.sort_by_key(|link| (link.first, link.second));
        links.dedup();
        Ok(links)
    }
}

/// Each word's tokens: those with a letter or digit if it has any, so that `king,` links as `king`.
fn tokens_by_word(Sentence { text, tokens, .. }: &Sentence<'_>) -> Vec<Vec<usize>> {
    let spans: Vec<_> = tokens.iter().map(|token| trimmed(text, &token.span)).collect();
    let mut words = Vec::new();
    for word in word_spans(text) {
        let first = spans.partition_point(|span| span.end <= word.start);
        let inside = (first..spans.len()).take_while(|&token| spans[token].start < word.end);
        let (wordlike, others): (Vec<usize>, Vec<usize>) = inside
            .filter(|&token| !spans[token].is_empty())
            .partition(|&token| text[spans[token].clone()].contains(char::is_alphanumeric));
        words.push(if wordlike.is_empty() { others } else { wordlike });
    }
    words
}

impl Linker for ImportedLinker {
    fn link(&self, batch: &Batch<'_>) -> Result<Linked> {
        let words: Vec<_> = batch.sentences.iter().map(tokens_by_word).collect();
        let mut links = Vec::new();
        for pairs in batch.pairs.chunk_by(|a, b| a.number / BLOCK_LINES == b.number / BLOCK_LINES) {
            let block = self.blocks.get((pairs[0].number / BLOCK_LINES) as usize)?;
            let block = String::from_utf8_lossy(&block);
            let lines: Vec<&str> = block.split('\n').collect();
            for pair in pairs {
                let line = lines[(pair.number % BLOCK_LINES) as usize];
                links.push(self.token_links(line, pair.number, pair.sides.map(|side| &words[side]))?);
            }
        }
        Ok(links.into())
    }

    fn fingerprint(&self) -> String {
        format!("links {:x}", self.hash)
    }
}
