//! Word links from another tool, in Pharaoh format.

use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::Xxh3;

use crate::corpus::{Lines, Spool};
use crate::text::{excerpt, trimmed, word_spans};
use crate::traits::{Batch, Link, Linked, Linker, Sentence};
use crate::{Corpus, Error, Result};

const BLOCK_LINES: u64 = 256;
/// Two words with more pairs of tokens than this say nothing about any one of them.
const MAX_TOKEN_PAIRS: usize = 64;

/// Reads `3-4` as two positions and `true`, and `3p4` or `3?4`, a possible link, with `false`.
pub(crate) fn parse_link(text: &str) -> Result<([usize; 2], bool), String> {
    let parsed = text
        .split_once(['-', 'p', '?'])
        .and_then(|(first, second)| Some([first.parse().ok()?, second.parse().ok()?]));
    parsed
        .map(|ends| (ends, text.contains('-')))
        .ok_or_else(|| format!("{} is not a link; write links as 0-0 1-2", excerpt(text)))
}

pub(crate) struct ImportedLinker {
    path: PathBuf,
    blocks: Spool,
    hash: u128,
}

impl ImportedLinker {
    /// Checks that the file has one line for each pair of `corpus`, skipped ones included.
    pub fn read(path: &Path, corpus: &Corpus) -> Result<Self> {
        let (mut lines, mut blocks, mut block, mut hash) =
            (Lines::open(path)?, Spool::default(), String::new(), Xxh3::new());
        while let Some(line) = lines.next_text()? {
            line.split_whitespace()
                .try_for_each(|link| parse_link(link).map(drop))
                .map_err(|cause| lines.error(cause))?;
            block.extend([&line, "\n"]);
            if lines.number.is_multiple_of(BLOCK_LINES) {
                hash.update(block.as_bytes());
                blocks.push(std::mem::take(&mut block).as_bytes())?;
            }
        }
        hash.update(block.as_bytes());
        blocks.push(block.as_bytes())?;
        if lines.number < corpus.pair_slots || (lines.number > corpus.pair_slots && !corpus.is_cut) {
            let (lines, pairs) = (lines.number, corpus.pair_slots);
            return Err(Error::in_file(
                path,
                format!(
                    "has {lines} lines for {pairs} pairs; it needs one for each pair, empty ones included"
                ),
            ));
        }
        Ok(Self { path: path.to_owned(), blocks, hash: hash.digest128() })
    }
}

/// Each word's tokens: those with a letter or digit if it has any, so that `king,` links as `king`.
fn tokens_by_word(sentence: &Sentence<'_>) -> Vec<Vec<usize>> {
    let spans: Vec<_> = sentence.tokens.iter().map(|token| trimmed(sentence.text, &token.span)).collect();
    let tokens_of = |word: std::ops::Range<usize>| {
        let first = spans.partition_point(|span| span.end <= word.start);
        let all = (first..spans.len())
            .take_while(|&token| spans[token].start < word.end)
            .filter(|&token| !spans[token].is_empty());
        let is_wordlike =
            |token: &usize| sentence.text[spans[*token].clone()].contains(char::is_alphanumeric);
        if all.clone().any(|token| is_wordlike(&token)) {
            all.filter(is_wordlike).collect()
        } else {
            all.collect()
        }
    };
    word_spans(sentence.text).map(tokens_of).collect()
}

impl Linker for ImportedLinker {
    fn link(&self, batch: &Batch<'_>) -> Result<Linked> {
        let words: Vec<_> = batch.sentences.iter().map(tokens_by_word).collect();
        let (mut loaded, mut lines, mut all) = (None, Vec::new(), Vec::new());
        for pair in &batch.pairs {
            let block = (pair.number / BLOCK_LINES) as usize;
            if loaded.replace(block) != Some(block) {
                lines =
                    String::from_utf8_lossy(&self.blocks.get(block)?).split('\n').map(String::from).collect();
            }
            let [first, second] = pair.sides.map(|side| &words[side]);
            let mut links = Vec::new();
            for ([a, b], _) in
                lines[(pair.number % BLOCK_LINES) as usize].split_whitespace().flat_map(parse_link)
            {
                let Some((from, to)) = first.get(a).zip(second.get(b)) else {
                    let sizes = format!("{} and {} words", first.len(), second.len());
                    let advice =
                        "links count from 0, between words split at white space, on the same text as --pairs";
                    return Err(Error::at_line(
                        &self.path,
                        pair.number + 1,
                        format!("the link {a}-{b} is outside a pair of {sizes}; {advice}"),
                    ));
                };
                if from.len() * to.len() <= MAX_TOKEN_PAIRS {
                    links.extend(from.iter().flat_map(|&a| to.iter().map(move |&b| Link::new(a, b, 1.0))));
                }
            }
            links.sort_by_key(|link| (link.first, link.second));
            links.dedup();
            all.push(links);
        }
        Ok(all.into())
    }

    fn fingerprint(&self) -> String {
        format!("links {:x}", self.hash)
    }
}
