//! Trains a unigram language model: seed it with frequent substrings, estimate it by EM, prune, and repeat.
//!
//! No trie is needed. Each text position stores the longest piece that starts there, and each piece stores its
//! longest proper prefix, so following that chain lists every match.

use std::cmp::Reverse;
use std::ops::Range;

use rayon::prelude::*;

use crate::training::CountedWords;
use crate::training::trace::Verdict;

const NONE: u32 = u32::MAX;
/// Longer words are estimated in parts, so that products of probabilities stay within a float's range.
const SEGMENT_BYTES: usize = 200;
/// Each piece's weight is multiplied by this for every byte, which also prevents underflow. It scales all
/// segmentations equally.
const BYTE_SCALE: f64 = 4.0;
/// Counts are fixed-point integers with this scale, so that their sum does not depend on the thread count.
const COUNT_UNIT: f64 = 65_536.0;
const SEEDS_PER_TOKEN: usize = 12;
const KEPT_PER_ROUND: f64 = 0.8;

#[derive(Clone)]
struct Piece {
    /// The offset of one occurrence in the text.
    start: u32,
    length: u32,
    shorter: u32,
    /// Its expected count.
    count: f64,
}

pub struct UnigramTrainer {
    text: String,
    segments: Vec<(Range<usize>, u64)>,
    /// The pieces in lexicographic order, so that a prefix precedes its extensions.
    pieces: Vec<Piece>,
    longest: Vec<u32>,
    /// What one occurrence counts as.
    unit: f64,
    size: usize,
}

/// A truncated suffix of the text, with the frequency of its word.
struct Suffix {
    start: u32,
    length: u32,
    count: u64,
}

impl UnigramTrainer {
    /// Prepares to learn `size` pieces, single characters included.
    pub fn new(
        words: &CountedWords,
        unit: u64,
        size: usize,
        max_length: usize,
        is_allowed: impl Fn(&str) -> bool,
    ) -> Self {
        let mut trainer = Self {
            text: String::new(),
            segments: Vec::new(),
            pieces: Vec::new(),
            longest: Vec::new(),
            unit: unit as f64,
            size,
        };
        for (word, count) in words {
            let mut start = trainer.text.len();
            trainer.text.push_str(word);
            while start < trainer.text.len() {
                let end = trainer.text.floor_char_boundary(start + SEGMENT_BYTES);
                trainer.segments.push((start..end, *count));
                start = end;
            }
        }
        let suffixes = trainer.sorted_suffixes(max_length);
        trainer.seed(&suffixes, is_allowed);
        trainer.find_matches(&suffixes);
        trainer.estimate();
        trainer
    }

    fn bytes(&self, start: u32, length: u32) -> &[u8] {
        &self.text.as_bytes()[start as usize..][..length as usize]
    }

    fn piece_text(&self, piece: &Piece) -> &str {
        &self.text[piece.start as usize..][..piece.length as usize]
    }

    fn is_character(&self, piece: &Piece) -> bool {
        self.piece_text(piece).chars().nth(1).is_none()
    }

    /// How many characters of the text the piece's occurrences cover.
    fn coverage(&self, piece: &Piece) -> f64 {
        piece.count * self.piece_text(piece).chars().count() as f64
    }

    fn sorted_suffixes(&self, max_length: usize) -> Vec<Suffix> {
        let mut suffixes = Vec::new();
        for (span, count) in &self.segments {
            let starts: Vec<usize> =
                self.text[span.clone()].char_indices().map(|(at, _)| span.start + at).collect();
            suffixes.extend(starts.iter().enumerate().map(|(index, &start)| {
                let end = starts.get(index + max_length).copied().unwrap_or(span.end);
                Suffix { start: start as u32, length: (end - start) as u32, count: *count }
            }));
        }
        suffixes.par_sort_unstable_by(|a, b| {
            self.bytes(a.start, a.length).cmp(self.bytes(b.start, b.length)).then(a.start.cmp(&b.start))
        });
        suffixes
    }

    /// Takes every character, and the repeated substrings that cover the most text.
    fn seed(&mut self, suffixes: &[Suffix], is_allowed: impl Fn(&str) -> bool) {
        let mut pieces = Vec::new();
        // A stack of the prefixes that the suffixes so far share, shortest first, each with its count.
        let mut open: Vec<Piece> = Vec::new();
        for (index, suffix) in suffixes.iter().enumerate() {
            let start = suffix.start;
            let first = (self.text.ceil_char_boundary(start as usize + 1) - start as usize) as u32;
            for length in [first, suffix.length] {
                if open.last().is_none_or(|last| last.length < length) {
                    open.push(Piece { start, length, shorter: NONE, count: 0.0 });
                }
            }
            let shared = suffixes.get(index + 1).map_or(0, |next| {
                let same = self
                    .bytes(start, suffix.length)
                    .iter()
                    .zip(self.bytes(next.start, next.length))
                    .take_while(|(a, b)| a == b);
                self.text.floor_char_boundary(start as usize + same.count()) as u32 - start
            });
            let mut count = suffix.count as f64 / self.unit;
            while let Some(mut closed) = open.pop_if(|last| last.length > shared) {
                closed.count += count;
                count = closed.count;
                if self.is_character(&closed) || (count > 1.0 && is_allowed(self.piece_text(&closed))) {
                    pieces.push(closed);
                }
            }
            match open.last_mut() {
                Some(last) if last.length == shared => last.count += count,
                _ if shared > 0 => open.push(Piece { start, length: shared, shorter: NONE, count }),
                _ => {}
            }
        }
        pieces.par_sort_by_cached_key(|piece| {
            (!self.is_character(piece), Reverse(self.coverage(piece).to_bits()))
        });
        pieces.truncate(self.size.saturating_mul(SEEDS_PER_TOKEN));
        // EM starts from the text that each piece covers, which favours long pieces over their parts.
        for piece in &mut pieces {
            piece.count = self.coverage(piece);
        }
        pieces.par_sort_unstable_by(|a, b| self.piece_text(a).cmp(self.piece_text(b)));
        self.pieces = pieces;
    }

    /// Walks the sorted pieces beside the sorted suffixes, to fill in `shorter` and `longest`.
    fn find_matches(&mut self, suffixes: &[Suffix]) {
        let mut longest = vec![NONE; self.text.len()];
        let (mut next, mut current) = (0, NONE);
        for suffix in suffixes {
            // Every piece that could start this suffix sorts before it.
            while let Some(piece) = self.pieces.get(next)
                && self.bytes(piece.start, piece.length) <= self.bytes(suffix.start, suffix.length)
            {
                self.pieces[next].shorter =
                    self.longest_prefix(current, self.bytes(piece.start, piece.length));
                current = next as u32;
                next += 1;
            }
            current = self.longest_prefix(current, self.bytes(suffix.start, suffix.length));
            longest[suffix.start as usize] = current;
        }
        self.longest = longest;
    }

    /// The longest of the piece `id` and its prefixes that starts `text`.
    fn longest_prefix(&self, mut id: u32, text: &[u8]) -> u32 {
        while let Some(piece) = self.pieces.get(id as usize)
            && !text.starts_with(self.bytes(piece.start, piece.length))
        {
            id = piece.shorter;
        }
        id
    }

    /// The id and length of each piece that starts at `at`, the longest first.
    fn matches(&self, at: usize) -> impl Iterator<Item = (usize, usize)> {
        let mut id = self.longest[at];
        std::iter::from_fn(move || {
            let piece = self.pieces.get(id as usize)?;
            Some((std::mem::replace(&mut id, piece.shorter) as usize, piece.length as usize))
        })
    }

    fn probabilities(&self) -> Vec<f64> {
        let total: f64 = self.pieces.iter().map(|piece| piece.count).sum();
        self.pieces.iter().map(|piece| piece.count / total).collect()
    }

    /// One round of EM.
    fn estimate(&mut self) {
        let weights: Vec<f64> = self
            .probabilities()
            .iter()
            .zip(&self.pieces)
            .map(|(p, piece)| p * BYTE_SCALE.powi(piece.length as i32))
            .collect();
        // Few and large shares, because each holds a full set of counts.
        let share = self.segments.len().div_ceil(rayon::current_num_threads() * 2);
        let counts = self.segments.par_iter().with_min_len(share).fold(
            || vec![0; weights.len()],
            |mut counts, (span, occurrences)| {
                self.add_expected_counts(span, *occurrences, &weights, &mut counts);
                counts
            },
        );
        let counts =
            counts.reduce_with(|a, b| a.iter().zip(b).map(|(a, b)| a + b).collect()).unwrap_or_default();
        for (piece, count) in self.pieces.iter_mut().zip(counts) {
            piece.count = (count as f64 / COUNT_UNIT).max(1e-3);
        }
    }

    /// The forward-backward pass over one segment.
    fn add_expected_counts(
        &self,
        span: &Range<usize>,
        occurrences: u64,
        weights: &[f64],
        counts: &mut [u64],
    ) {
        let mut forward = [0.0; SEGMENT_BYTES + 1];
        forward[0] = 1.0;
        for at in 0..span.len() {
            for (id, length) in self.matches(span.start + at) {
                forward[at + length] += forward[at] * weights[id];
            }
        }
        let scale = occurrences as f64 / self.unit * COUNT_UNIT / forward[span.len()];
        // A segment of very rare characters can still underflow. It is then skipped.
        if !scale.is_finite() {
            return;
        }
        let mut backward = [0.0; SEGMENT_BYTES + 1];
        backward[span.len()] = 1.0;
        for at in (0..span.len()).rev() {
            for (id, length) in self.matches(span.start + at) {
                let onward = weights[id] * backward[at + length];
                backward[at] += onward;
                counts[id] += (forward[at] * onward * scale) as u64;
            }
        }
    }

    /// The log-likelihood lost if the piece's occurrences took their next best segmentation.
    fn loss(&self, id: usize, scores: &[f64]) -> Option<f64> {
        let piece = Some(&self.pieces[id]).filter(|piece| !self.is_character(piece))?;
        let end = piece.length as usize;
        let mut best = [f64::NEG_INFINITY; SEGMENT_BYTES + 1];
        best[0] = 0.0;
        for at in 0..end {
            for (other, length) in self
                .matches(piece.start as usize + at)
                .filter(|&(other, length)| other != id && at + length <= end)
            {
                best[at + length] = best[at + length].max(best[at] + scores[other]);
            }
        }
        Some(piece.count * (scores[id] - best[end]).max(1e-6))
    }

    /// The number of pieces that must still be pruned.
    pub fn excess(&self) -> usize {
        self.pieces.len().saturating_sub(self.size)
    }

    /// Prunes the pieces with the smallest loss, and estimates again. If `is_watched`, it returns each piece's
    /// verdict for `explain`.
    pub fn prune(&mut self, is_watched: bool) -> Vec<Verdict> {
        self.estimate();
        let probabilities = self.probabilities();
        let scores: Vec<f64> = probabilities.iter().map(|probability| probability.ln()).collect();
        let losses: Vec<Option<f64>> =
            (0..scores.len()).into_par_iter().map(|id| self.loss(id, &scores)).collect();
        let mut order: Vec<usize> = (0..losses.len()).collect();
        order.par_sort_by(|&a, &b| {
            losses[b].unwrap_or(f64::INFINITY).total_cmp(&losses[a].unwrap_or(f64::INFINITY))
        });
        let mut is_kept = vec![false; order.len()];
        let kept_count = self.size.max((order.len() as f64 * KEPT_PER_ROUND) as usize);
        for &id in order.iter().take(kept_count) {
            is_kept[id] = true;
        }

        let mut verdicts = Vec::new();
        let watched = if is_watched { &self.pieces[..] } else { &[] };
        for (id, piece) in watched.iter().enumerate() {
            let text = self.piece_text(piece).to_owned();
            verdicts.push(Verdict {
                text,
                probability: probabilities[id],
                loss: losses[id],
                is_pruned: !is_kept[id],
            });
        }
        self.keep(&is_kept);
        self.estimate();
        verdicts
    }

    /// A dropped piece is replaced everywhere by its longest prefix that stays.
    fn keep(&mut self, is_kept: &[bool]) {
        let (mut kept, mut new_ids) = (Vec::new(), Vec::<u32>::new());
        for (piece, &is_kept) in self.pieces.iter().zip(is_kept) {
            // A prefix sorts before its piece, so its new id is known.
            let shorter = new_ids.get(piece.shorter as usize).copied().unwrap_or(NONE);
            if is_kept {
                new_ids.push(kept.len() as u32);
                kept.push(Piece { shorter, ..*piece });
            } else {
                new_ids.push(shorter);
            }
        }
        self.longest.par_iter_mut().for_each(|id| *id = new_ids.get(*id as usize).copied().unwrap_or(NONE));
        self.pieces = kept;
    }

    /// The pieces and their log-probabilities, the likeliest first.
    pub fn finish(mut self) -> Vec<(String, f64)> {
        self.estimate();
        // Multiples of 1/256 add up exactly in 32 and 64 bits alike, so every library finds the same path.
        let score = |probability: f64| (probability.ln() * 256.0).round() / 256.0;
        let mut pieces: Vec<_> = self
            .pieces
            .iter()
            .zip(self.probabilities())
            .map(|(piece, p)| (self.piece_text(piece).to_owned(), score(p)))
            .collect();
        pieces.sort_by(|a, b| b.1.total_cmp(&a.1));
        pieces
    }
}
