//! Unigram's encoding of one pre-token: the segmentation with the highest sum of scores, by the Viterbi algorithm.

use super::trie::{Cursor, Trie};
use super::{byte_ids, spaced};
use crate::file::{File, Tokens};

/// An unknown character scores this much less than the rarest piece, as in SentencePiece.
const UNKNOWN_PENALTY: f64 = 10.0;

/// The trie's nodes are prefetched this many characters ahead.
const LOOK_AHEAD: usize = 4;

pub struct Unigram {
    trie: Trie,
    scores: Vec<f64>,
    unknown: u32,
    unknown_score: f64,
    byte_ids: Option<Vec<u32>>,
}

/// The best path to one position: its score, and its last token with that one's number of characters.
#[derive(Clone, Copy)]
pub struct Path {
    score: f64,
    id: u32,
    length: u32,
}

impl Unigram {
    pub fn new(file: &File<'_>, tokens: &Tokens) -> Option<Self> {
        let pieces = file.model.pieces().ok()?;
        let listed =
            Vec::from_iter(pieces.iter().zip(0..).filter_map(|((piece, _), id)| Some((spaced(piece)?, id))));
        let trie = Trie::new(listed.iter().map(|(piece, id)| (&**piece, *id)))?;
        // An unknown space would fall back on the bytes of `▁`.
        trie.longest(Cursor::ROOT, &[' '])?;
        let lowest = pieces.iter().map(|(_, score)| *score).fold(f64::INFINITY, f64::min);
        Some(Self {
            trie,
            scores: pieces.iter().map(|(_, score)| *score).collect(),
            unknown: file.model.unk_id?,
            unknown_score: lowest - UNKNOWN_PENALTY,
            byte_ids: byte_ids(file, tokens),
        })
    }

    pub fn encode(&self, word: &[char], paths: &mut Vec<Path>, ids: &mut Vec<u32>) {
        paths.clear();
        paths.resize(word.len() + 1, Path { score: f64::NEG_INFINITY, id: self.unknown, length: 1 });
        paths[0].score = 0.0;
        (0..word.len().min(LOOK_AHEAD)).for_each(|start| self.trie.prefetch(&word[start..]));
        for start in 0..word.len() {
            self.trie.prefetch(word.get(start + LOOK_AHEAD..).unwrap_or_default());
            let (so_far, mut cursor, mut is_known) = (paths[start].score, Cursor::ROOT, false);
            for ((length, &character), path) in (1..).zip(&word[start..]).zip(&mut paths[start + 1..]) {
                let Some(child) = self.trie.child(cursor, character) else { break };
                cursor = child;
                if let Some(id) = self.trie.token(cursor) {
                    let score = self.scores[id as usize];
                    is_known |= length == 1;
                    *path = if so_far + score > path.score {
                        Path { score: so_far + score, id, length }
                    } else {
                        *path
                    };
                }
            }
            if !is_known && so_far + self.unknown_score > paths[start + 1].score {
                paths[start + 1] = Path { score: so_far + self.unknown_score, id: self.unknown, length: 1 };
            }
        }

        let (written, mut end) = (ids.len(), word.len());
        while end > 0 {
            let Path { id, length, .. } = paths[end];
            match &self.byte_ids {
                Some(byte_ids) if id == self.unknown => {
                    ids.extend(
                        word[end - 1]
                            .encode_utf8(&mut [0; 4])
                            .bytes()
                            .rev()
                            .map(|byte| byte_ids[usize::from(byte)]),
                    );
                }
                // A run of unknown characters is one token.
                None if id == self.unknown && ids[written..].last() == Some(&id) => {}
                _ => ids.push(id),
            }
            end -= length as usize;
        }
        ids[written..].reverse();
    }
}
