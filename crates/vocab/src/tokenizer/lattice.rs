//! All the segmentations of a text, for subword regularisation.

use kintok_base::error::{Result, fail};
use kintok_base::random::Random;
use serde::Serialize;

use super::Tokenizer;
use super::encode::Recognise;
use super::model::Word;
use crate::notation::{NEVER, SPACE_MARK};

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

/// One of the best paths up to a node.
#[derive(Clone, Copy, Default)]
struct Path {
    score: f64,
    last_edge: usize,
    /// The rank of the path at the edge's start node that this path extends.
    earlier: usize,
}

/// The segmentation lattice, whose nodes are the boundaries between characters.
pub(crate) struct Lattice {
    edges_into: Vec<Vec<Edge>>,
}

impl Lattice {
    fn last_node(&self) -> usize {
        self.edges_into.len() - 1
    }

    /// Adds ids that every path must take. Their score changes no ranking, so it is left out.
    fn force(&mut self, ids: Vec<u32>) {
        self.edges_into.push(vec![Edge { start: self.last_node(), ids, score: 0.0 }]);
    }

    fn add_word(&mut self, word: &str, tokenizer: &Tokenizer, scores: &[f64]) {
        let first_node = self.last_node();
        let characters: Vec<(usize, char)> = word.char_indices().collect();
        for (index, &(at, character)) in characters.iter().enumerate() {
            let mut edges = Vec::new();
            for (start, &(from, _)) in
                characters.iter().enumerate().take(index + 1).skip(index.saturating_sub(MAX_PIECE_CHARACTERS))
            {
                if let Some(id) = tokenizer.token_to_id(&word[from..at + character.len_utf8()])
                    && let Some(&score) = scores.get(id as usize)
                    && score > NEVER
                    && !tokenizer.is_reserved(id)
                {
                    edges.push(Edge { start: first_node + start, ids: vec![id], score });
                }
            }
            if edges.is_empty() {
                self.force(tokenizer.fallback(character))
            } else {
                self.edges_into.push(edges)
            }
        }
    }

    /// The forward algorithm: the log of the summed weight of all paths to each node.
    fn totals(&self, alpha: f64) -> Vec<f64> {
        let mut totals = vec![0.0];
        for edges in &self.edges_into[1..] {
            let weights: Vec<f64> =
                edges.iter().map(|edge| totals[edge.start] + alpha * edge.score).collect();
            // Log-sum-exp: subtracting the maximum keeps `exp` in range.
            let largest = weights.iter().copied().fold(f64::MIN, f64::max);
            totals.push(largest + weights.iter().map(|weight| (weight - largest).exp()).sum::<f64>().ln());
        }
        totals
    }

    /// Follows the edges that `choose` picks at each node, from the end back to the start.
    fn trace_back(&self, mut choose: impl FnMut(usize) -> usize) -> Vec<u32> {
        let (mut ids, mut node) = (Vec::new(), self.last_node());
        while node > 0 {
            let edge = &self.edges_into[node][choose(node)];
            ids.extend(edge.ids.iter().rev());
            node = edge.start;
        }
        ids.reverse();
        ids
    }

    /// For each node, its `count` best paths, the best first.
    fn best_paths(&self, count: usize) -> Vec<Vec<Path>> {
        let mut best = vec![vec![Path::default()]];
        for edges in &self.edges_into[1..] {
            let mut paths = Vec::new();
            for (last_edge, edge) in edges.iter().enumerate() {
                for (earlier, path) in best[edge.start].iter().enumerate() {
                    paths.push(Path { score: path.score + edge.score, last_edge, earlier });
                }
            }
            paths.sort_by(|a, b| b.score.total_cmp(&a.score));
            paths.truncate(count);
            best.push(paths);
        }
        best
    }

    fn nbest(&self, count: usize) -> Vec<Segmentation> {
        let (best, total) = (self.best_paths(count), self.totals(1.0)[self.last_node()]);
        let mut found = Vec::new();
        for (mut rank, whole) in best[self.last_node()].iter().take(count).enumerate() {
            let ids = self.trace_back(|node| {
                let path = best[node][rank];
                rank = path.earlier;
                path.last_edge
            });
            found.push(Segmentation { ids, probability: (whole.score - total).exp() });
        }
        found
    }

    /// A path drawn in proportion to its probability to the power `alpha`.
    pub fn sample(&self, alpha: f64, random: &mut Random) -> Vec<u32> {
        let totals = self.totals(alpha);
        self.trace_back(|node| {
            let mut left = random.unit();
            for (index, edge) in self.edges_into[node].iter().enumerate() {
                left -= (totals[edge.start] + alpha * edge.score - totals[node]).exp();
                if left < 0.0 {
                    return index;
                }
            }
            // Rounding can leave the shares just short of 1.
            0
        })
    }
}

impl Tokenizer {
    pub(crate) fn lattice(&self, text: &str, recognise: Recognise) -> Result<Lattice> {
        let Some(scores) = self.scores() else {
            fail!(Config, "`nbest` and `sample` apply only to Unigram tokenizers; for BPE use `dropout`")
        };
        let mut lattice = Lattice { edges_into: vec![Vec::new()] };
        for segment in self.segments(text, recognise) {
            match segment.reserved {
                Some(id) => lattice.force(vec![id]),
                None => self.visit_words(&text[segment.span], &mut |word| match word {
                    Word::Spelled(word) => lattice.add_word(word, self, scores),
                    Word::LiteralMark => lattice.force(self.fallback(SPACE_MARK)),
                })?,
            }
        }
        Ok(lattice)
    }

    /// Unigram: the `count` likeliest segmentations, the best first.
    pub fn nbest(&self, text: &str, count: usize, recognise: Recognise) -> Result<Vec<Segmentation>> {
        Ok(self.lattice(text, recognise)?.nbest(count))
    }
}
