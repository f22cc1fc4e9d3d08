//! Segmentations other than the best one, for subword regularisation.

use serde::Serialize;

use super::merges::Merges;
use super::{SPACE_MARK, Tokenizer};
use crate::error::fail;
use crate::random::Random;
use crate::{Error, Result};

const MAX_PIECE_CHARACTERS: usize = 64;

/// One way to encode a text.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Segmentation {
    /// The tokens.
    pub ids: Vec<u32>,
    /// Its share of all the text's segmentations.
    pub probability: f64,
}

/// A piece that ends at some node of the lattice.
struct Edge {
    start: usize,
    ids: Vec<u32>,
    score: f64,
}

/// The edges that end at each boundary between characters.
struct Lattice(Vec<Vec<Edge>>);

impl Lattice {
    /// The log of the summed weight of all paths up to each node.
    fn totals(&self, alpha: f64) -> Vec<f64> {
        let mut totals = vec![0.0];
        for edges in &self.0[1..] {
            let weights = || edges.iter().map(|edge| totals[edge.start] + alpha * edge.score);
            let largest = weights().fold(f64::MIN, f64::max);
            totals.push(largest + weights().map(|weight| (weight - largest).exp()).sum::<f64>().ln());
        }
        totals
    }

    /// Follows the edges that `choose` picks, from the end back to the start.
    fn path(&self, mut choose: impl FnMut(usize) -> usize) -> Vec<u32> {
        let (mut ids, mut node) = (Vec::new(), self.0.len() - 1);
        while node > 0 {
            let edge = &self.0[node][choose(node)];
            ids.extend(edge.ids.iter().rev());
            node = edge.start;
        }
        ids.reverse();
        ids
    }
}

impl Tokenizer {
    fn lattice(&self, text: &str) -> Result<Lattice> {
        let scores = self.0.scores.get_or_init(|| {
            Some(self.file().model.pieces().ok()?.into_iter().map(|(_, score)| score).collect())
        });
        let Some(scores) = scores else {
            fail!(Config, "--nbest and --sample apply only to Unigram tokenizers; for BPE use --dropout")
        };
        let mut nodes = vec![Vec::new()];
        // Every path must take a character that has no piece, so its score changes no ranking.
        let forced = |start, character| Edge { start, ids: self.fallback(character).collect(), score: 0.0 };
        self.for_each_word(text, |word| {
            let first = nodes.len() - 1;
            let Some(word) = word else { return nodes.push(vec![forced(first, SPACE_MARK)]) };
            let characters: Vec<(usize, char)> = word.char_indices().collect();
            for (index, &(at, character)) in characters.iter().enumerate() {
                let edge = |start: usize| {
                    let id = self.token_to_id(&word[characters[start].0..at + character.len_utf8()])?;
                    let score = *scores
                        .get(id as usize)
                        .filter(|&&score| score > super::train::NEVER && !self.is_reserved(id))?;
                    Some(Edge { start: first + start, ids: vec![id], score })
                };
                let edges: Vec<Edge> =
                    (index.saturating_sub(MAX_PIECE_CHARACTERS)..=index).filter_map(edge).collect();
                nodes.push(if edges.is_empty() { vec![forced(first + index, character)] } else { edges });
            }
        })?;
        Ok(Lattice(nodes))
    }

    /// Unigram: the `count` likeliest segmentations, the best first. Reserved tokens are plain text.
    pub fn nbest(&self, text: &str, count: usize) -> Result<Vec<Segmentation>> {
        let lattice = self.lattice(text)?;
        // For each node, its best paths: the score, the last edge, and the rank of the path before that.
        let mut best: Vec<Vec<(f64, usize, usize)>> = vec![vec![(0.0, 0, 0)]];
        for edges in &lattice.0[1..] {
            let mut paths = Vec::new();
            for (index, edge) in edges.iter().enumerate() {
                paths.extend(
                    best[edge.start]
                        .iter()
                        .enumerate()
                        .map(|(rank, path)| (path.0 + edge.score, index, rank)),
                );
            }
            paths.sort_by(|a, b| b.0.total_cmp(&a.0));
            paths.truncate(count);
            best.push(paths);
        }
        let total = lattice.totals(1.0)[best.len() - 1];
        let segmentation = |(mut rank, path): (usize, &(f64, usize, usize))| {
            let ids = lattice.path(|node| {
                let (_, edge, earlier) = best[node][rank];
                rank = earlier;
                edge
            });
            Segmentation { ids, probability: (path.0 - total).exp() }
        };
        Ok(best[best.len() - 1].iter().take(count).enumerate().map(segmentation).collect())
    }

    /// Unigram: a segmentation drawn in proportion to its probability to the power `alpha`.
    pub fn encode_sampled(&self, text: &str, alpha: f64, seed: u64) -> Result<Vec<u32>> {
        if !(0.0..=1e6).contains(&alpha) {
            fail!(Config, "--sample must be 0 or more; 0.1 is a common choice");
        }
        let lattice = self.lattice(text)?;
        let (totals, mut random) = (lattice.totals(alpha), Random::new(seed));
        Ok(lattice.path(|node| {
            let mut left = random.unit();
            let drawn = lattice.0[node].iter().position(|edge| {
                left -= (totals[edge.start] + alpha * edge.score - totals[node]).exp();
                left < 0.0
            });
            drawn.unwrap_or(0)
        }))
    }

    pub(super) fn merges(&self) -> Result<&Merges> {
        let merges = self.0.merges.get_or_init(|| {
            let model = self.file().model;
            let is_bpe = matches!(model.kind(), "BPE" | super::file::CLASSIC_BPE) && model.joins_plainly();
            Some(Merges::new(&model.merges(&self.0.tokens).ok().filter(|_| is_bpe)?))
        });
        merges.as_ref().ok_or_else(|| {
            Error::Config(
                "--dropout and extend apply only to byte-level, classic and SentencePiece-style BPE".into(),
            )
        })
    }

    /// BPE: encodes while skipping each merge with the given probability. Reserved tokens are plain text.
    pub fn encode_with_dropout(&self, text: &str, probability: f64, seed: u64) -> Result<Vec<u32>> {
        if !(0.0..=1.0).contains(&probability) {
            fail!(Config, "--dropout must be from 0 to 1; 0.1 is a common choice");
        }
        let (merges, mut random) = (self.merges()?, Random::new(seed));
        self.merge_words(text, |symbols| merges.apply_while(symbols, |_| random.unit() >= probability))
    }
}
