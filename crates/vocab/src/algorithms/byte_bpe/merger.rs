//! Runs BPE on the words that missed the cache. Many are processed together to hide memory latency.

use std::ops::Range;

use kintok_base::cpu::widest;
use rustc_hash::FxHashSet;

use super::characters::{MetCharacters, Seams};
use super::whole_words::{Spellings, tokens_that_merges_reach};
use crate::file::{AddedToken, Tokens};
use crate::merging::{Merge, Merges, Rule, SHORT, ShortWord};
use crate::notation::to_token;
use crate::word_cache::WordCache;
use crate::word_table::WordTable;

/// Marks a symbol that was merged away, or a byte that has no token.
const GONE: u32 = u32::MAX;

pub struct Merger {
    /// SmolLM2's vocabulary lacks some control bytes, which `tokenizers` then leaves out of a text.
    pub lacks_bytes: bool,
    merges: Merges,
    /// A direct table of the rule for each pair of ASCII bytes, which avoids hashing in most words' first
    /// look-ups.
    ascii_rules: Vec<Rule>,
    seams: Seams,
    whole_words: WordTable<u32>,
}

/// A thread's buffers, which are reused between runs.
#[derive(Default)]
pub struct Buffers {
    characters: MetCharacters,
    /// The symbols of all new words, concatenated. `words` has each one's cache slot and end offset.
    symbols: Vec<u32>,
    words: Vec<(usize, usize)>,
    /// The ranges of `symbols` that still need merging.
    pieces: Vec<Range<usize>>,
    ascii_slots: Vec<usize>,
    merging: [ShortWord; Merges::TOGETHER],
}

impl Merger {
    /// With `kept_whole`, a word that is a token is encoded as that token, as in tiktoken and Llama 3, unless it
    /// is one of these added tokens.
    pub fn new(tokens: &Tokens, list: &[Merge], kept_whole: Option<&[AddedToken]>) -> Self {
        let (merges, spellings) = (Merges::new(list), Spellings::new(tokens));
        let byte_ids: [u32; 256] =
            std::array::from_fn(|byte| tokens.id(&to_token(&[byte as u8])).unwrap_or(GONE));
        let whole = match kept_whole {
            Some(added) => {
                let ids = added.iter().filter_map(|token| tokens.id(&to_token(token.content.as_bytes())));
                let reserved = FxHashSet::from_iter(ids);
                (0..tokens.len() as u32).filter(|id| !reserved.contains(id)).collect()
            }
            None => tokens_that_merges_reach(&spellings, list, &merges),
        };

        Self {
            lacks_bytes: byte_ids.contains(&GONE),
            ascii_rules: (0..1 << 14)
                .map(|pair| merges.rule(byte_ids[pair >> 7], byte_ids[pair % 128]))
                .collect(),
            seams: Seams::new(byte_ids, &spellings, list),
            whole_words: spellings.table(whole),
            merges,
        }
    }

    #[inline(always)]
    fn byte_symbols(&self, word: &[u8]) -> impl ExactSizeIterator<Item = u32> {
        word.iter().map(|&byte| self.seams.byte_ids[usize::from(byte)])
    }

    /// Computes the ids of the words that are new to the cache.
    #[inline(never)]
    pub fn merge_new_words(&self, cache: &mut WordCache, buffers: &mut Buffers) {
        widest(
            #[inline(always)]
            || {
                self.sort_out(cache, buffers);
                self.merge_ascii(cache, buffers);
                self.merge_pieces(buffers);
            },
        );
        let mut start = 0;
        for (slot, end) in buffers.words.drain(..) {
            cache.set_ids(slot, buffers.symbols[start..end].iter().copied().filter(|&id| id != GONE));
            start = end;
        }
        buffers.symbols.clear();
    }

    /// Resolves the words that are single tokens, and sorts the others by the merging routine that their length
    /// needs.
    #[inline(always)]
    fn sort_out(&self, cache: &mut WordCache, buffers: &mut Buffers) {
        let mut new = std::mem::take(&mut cache.words.new);
        for &slot in &new {
            self.whole_words.prefetch_from(&cache.words, slot);
        }
        for slot in new.drain(..) {
            if let Some(id) = self.whole_words.get_from(&cache.words, slot) {
                cache.set_id(slot, id);
                continue;
            }
            let (word, Buffers { characters, symbols, pieces, .. }) = (cache.words.word(slot), &mut *buffers);
            if self.lacks_bytes && self.byte_symbols(word).any(|id| id == GONE) {
                let start = symbols.len();
                symbols.extend(self.byte_symbols(word).filter(|&id| id != GONE));
                pieces.push(start..symbols.len());
            } else if word.len() <= SHORT && word.is_ascii() {
                buffers.ascii_slots.push(slot);
                continue;
            } else {
                self.seams.spell(word, &self.merges, characters, symbols, pieces);
            }
            buffers.words.push((slot, buffers.symbols.len()));
        }
        cache.words.new = new;
    }

    #[inline(always)]
    fn merge_ascii(&self, cache: &mut WordCache, Buffers { ascii_slots, merging, .. }: &mut Buffers) {
        for slots in ascii_slots.chunks(Merges::TOGETHER) {
            for (&slot, short) in slots.iter().zip(merging.iter_mut()) {
                let word = cache.words.word(slot);
                let rule =
                    |at: usize| self.ascii_rules[usize::from(word[at]) << 7 | usize::from(word[at + 1])];
                short.reset(self.byte_symbols(word), rule);
            }
            self.merges.apply_together(&mut merging[..slots.len()]);
            for (&slot, merged) in slots.iter().zip(merging.iter()) {
                cache.set_ids(slot, merged.symbols());
            }
        }
        ascii_slots.clear();
    }

    #[inline(always)]
    fn merge_pieces(&self, Buffers { symbols, pieces, merging, .. }: &mut Buffers) {
        for piece in pieces.extract_if(.., |piece| piece.len() > SHORT) {
            let mut merged = symbols[piece.clone()].to_vec();
            self.merges.apply(&mut merged);
            write_back(merged.into_iter(), &mut symbols[piece]);
        }
        for pieces in pieces.chunks(Merges::TOGETHER) {
            for piece in pieces {
                self.merges.prefetch(&symbols[piece.clone()]);
            }
            for (piece, short) in pieces.iter().zip(merging.iter_mut()) {
                let piece_symbols = &symbols[piece.clone()];
                short.reset(piece_symbols.iter().copied(), |at| {
                    self.merges.rule(piece_symbols[at], piece_symbols[at + 1])
                });
            }
            self.merges.apply_together(&mut merging[..pieces.len()]);
            for (piece, merged) in pieces.iter().zip(merging.iter()) {
                write_back(merged.symbols(), &mut symbols[piece.clone()]);
            }
        }
        pieces.clear();
    }
}

#[inline(always)]
fn write_back(mut merged: impl Iterator<Item = u32>, piece: &mut [u32]) {
    piece.fill_with(|| merged.next().unwrap_or(GONE));
}
