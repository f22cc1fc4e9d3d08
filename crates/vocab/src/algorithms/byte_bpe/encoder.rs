//! Byte-level BPE on the shared word cache.

use super::merger::{Buffers, Merger};
use super::split::Split;
use crate::file::{AddedToken, Tokens};
use crate::merging::Merge;
use crate::word_cache::{self, CachedEncoder, WordCache, WordModel};

pub(crate) type WordEncoder = CachedEncoder<Merger>;
pub(crate) type Writer<'a> = word_cache::Writer<'a, Merger>;

impl WordModel for Merger {
    type Buffers = Buffers;

    fn learn(&self, cache: &mut WordCache, buffers: &mut Buffers) {
        self.merge_new_words(cache, buffers);
    }
}

impl WordEncoder {
    /// With `kept_whole`, a word that is a token is encoded as that token whatever the merges say, unless it is
    /// one of these added tokens.
    pub fn new(tokens: &Tokens, merges: &[Merge], kept_whole: Option<&[AddedToken]>) -> Self {
        Self::with_model(Merger::new(tokens, merges, kept_whole), tokens.len())
    }

    pub fn lacks_bytes(&self) -> bool {
        self.model.lacks_bytes
    }

    pub(crate) fn encode_text(&self, split: &Split, text: &str, ids: &mut Vec<u32>) {
        self.encode(ids, &mut Vec::new(), |writer| writer.text(split, text));
    }
}

impl Writer<'_> {
    pub(super) fn text(&mut self, split: &Split, text: &str) {
        split.for_each_run(text, |start, ends| self.words(text.as_bytes(), start, ends));
    }
}

#[cfg(test)]
mod tests {
    use kintok_base::random::Random;

    use super::*;
    use crate::merging::Merges;
    use crate::notation::to_token;

    /// Compares every shortcut with plain BPE over bytes, also for merge orders that no trainer would produce.
    #[test]
    fn the_ids_are_those_of_plain_merging() {
        let letters = ["a", "b", " ", "é", "è", "क", "ख", "ก", "👩"];
        let mut random = Random::new(1);
        for round in 0..300 {
            let mut draw = |count: usize| random.bits() as usize % count;
            let words = Vec::from_iter((0..60).map(|at| {
                let length = if at < 3 { 40 + draw(200) } else { 1 + draw(6) };
                String::from_iter((0..length).map(|_| letters[draw(2 + round % 8)]))
            }));
            let mut spellings = Vec::from_iter((0..=255).map(|byte| vec![byte]));
            let mut list: Vec<Merge> = Vec::new();
            let plain = |word: &[u8], merges: &Merges| {
                let mut symbols = Vec::from_iter(word.iter().map(|&byte| u32::from(byte)));
                merges.apply_while(&mut symbols, |_| true);
                symbols
            };
            for _ in 0..40 {
                // Choosing pairs after only some of the merges creates tokens that BPE can never reach.
                let merges = Merges::new(&list[..list.len() - draw(list.len() + 1) * draw(2)]);
                let symbols = plain(words[draw(words.len())].as_bytes(), &merges);
                let Some(&[left, right]) = symbols.get(draw(symbols.len())..).and_then(<[_]>::first_chunk)
                else {
                    continue;
                };
                let joined = [left, right].map(|id| spellings[id as usize].clone()).concat();
                let known = spellings.iter().position(|spelling| *spelling == joined);
                if known.is_none() || round % 3 == 1 {
                    list.push(Merge { left, right, result: known.unwrap_or(spellings.len()) as u32 });
                    spellings.extend(known.is_none().then_some(joined));
                }
            }
            if round % 3 == 2 {
                list.sort_by_cached_key(|_| draw(1000));
            }

            let mut tokens = Tokens::with_capacity(spellings.len());
            (0..).zip(&spellings).for_each(|(id, bytes)| tokens.insert(&to_token(bytes), id).unwrap());
            let (encoder, merges) = (WordEncoder::new(&tokens, &list, None), Merges::new(&list));
            for word in words.iter().map(String::as_bytes).chain(spellings.iter().map(Vec::as_slice)) {
                let mut ids = Vec::new();
                encoder.encode_word(word, &mut ids);
                assert_eq!(ids, plain(word, &merges), "{word:?} {list:?}");
            }
        }
    }
}
