//! Maps a token to the keys of the translation tables. The keys are hashes, so no vocabulary is stored.

use std::hash::{Hash, Hasher};

use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::traits::Sentence;
use kintok_base::random::Random;
use kintok_base::text::{bare, composed, is_fragment, is_unspaced, push_plain};
use kintok_vocab::gate::is_optional_mark;

/// A word has three views: its stem (the first six characters), its prefix and its suffix. A rare inflected form
/// shares its prefix with related forms in a suffixing language, and its suffix in a prefixing one such as Zulu.
pub const VIEWS: usize = 3;
const STEM_CHARACTERS: usize = 6;
const START_CHARACTERS: usize = 4;
const END_CHARACTERS: usize = 3;
/// The spelling of shorter words is not compared, since they are too often similar by chance.
const SHORTEST_COMPARED: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Word {
    /// Its key in each view.
    pub keys: [u32; VIEWS],
    /// Its character bigrams, hashed into a 128-bit set.
    letter_pairs: [u64; 2],
}

impl Hash for Word {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let [stem, _, end] = self.keys.map(u64::from);
        hasher.write_u64((stem << 32 | end) ^ self.letter_pairs[0]);
    }
}

impl Word {
    /// The number of distinct hashed bigrams in the word.
    #[inline(always)]
    pub fn spelling_size(&self) -> u32 {
        self.shared_spelling(self)
    }

    #[inline(always)]
    pub fn shared_spelling(&self, other: &Self) -> u32 {
        (self.letter_pairs[0] & other.letter_pairs[0]).count_ones()
            + (self.letter_pairs[1] & other.letter_pairs[1]).count_ones()
    }
}

fn letter_pairs(plain: &str) -> [u64; 2] {
    let (mut bits, mut previous) = ([0; 2], ' ');
    for letter in plain.chars() {
        let bit = (previous as u32 * 977 + letter as u32).wrapping_mul(0x9E37_79B1) >> 25;
        bits[bit as usize / 64] |= 1 << (bit % 64);
        previous = letter;
    }
    bits
}

fn first_characters(text: &str, count: usize) -> &str {
    &text[..text.char_indices().nth(count).map_or(text.len(), |(at, _)| at)]
}

fn describe(word: &str, is_fragment: bool, scratch: &mut String) -> Word {
    // A number is not truncated, since numbers with the same prefix are unrelated.
    let is_number = word.starts_with(char::is_numeric);
    let stem = if is_number { word } else { first_characters(word, STEM_CHARACTERS) };
    scratch.clear();
    if stem.is_ascii() {
        push_plain(stem, |_| false, scratch);
    } else {
        scratch.extend(stem.chars().flat_map(char::to_lowercase));
    }
    let stem = xxh3_64_with_seed(scratch.as_bytes(), u64::from(is_fragment)) as u32;

    scratch.clear();
    push_plain(word, is_optional_mark, scratch);
    let [start, end] = match scratch.chars().next() {
        _ if is_number => [usize::MAX; 2],
        // One Chinese or Japanese character is as informative as several letters.
        Some(first) if is_unspaced(first) && first > '\u{3000}' => [1, 1],
        _ => [START_CHARACTERS, END_CHARACTERS],
    };
    let start = first_characters(scratch, start);
    let end = &scratch[scratch.char_indices().nth_back(end - 1).map_or(0, |(at, _)| at)..];
    let is_compared = !is_number && scratch.chars().nth(SHORTEST_COMPARED - 1).is_some();
    Word {
        keys: [stem, xxh3_64(start.as_bytes()) as u32, xxh3_64(end.as_bytes()) as u32],
        letter_pairs: if is_compared { letter_pairs(scratch) } else { [0; 2] },
    }
}

/// The words of each sentence. With `folds`, each is first normalised to NFC with straight apostrophes.
pub fn words_of(sentences: &[Sentence<'_>], folds: bool) -> Vec<Vec<Word>> {
    let (mut met, mut scratch) = (FxHashMap::default(), String::new());
    let mut all = Vec::with_capacity(sentences.len());
    for Sentence { text, tokens, .. } in sentences {
        let words = tokens.iter().map(|token| {
            let Some(token_text) = text.get(token.span.clone()) else {
                // A byte-level token may hold only a part of a character.
                let key = xxh3_64(&text.as_bytes()[token.span.clone()]) as u32;
                return Word { keys: [key; VIEWS], letter_pairs: [0; 2] };
            };
            *met.entry((token_text, is_fragment(text, &token.span))).or_insert_with_key(
                |&(_, is_fragment)| {
                    let word =
                        Some(bare(token_text)).filter(|word| !word.is_empty()).unwrap_or(token_text.trim());
                    let folded = (folds && !word.is_ascii()).then(|| composed(word).replace('’', "'"));
                    describe(folded.as_deref().unwrap_or(word), is_fragment, &mut scratch)
                },
            )
        });
        all.push(words.collect());
    }
    all
}

/// A hash of a pair that ignores case and punctuation, by which its copies are recognised.
pub fn pair_key(sides: [&[Word]; 2]) -> u64 {
    let stems = sides.into_iter().flatten().map(|word| u64::from(word.keys[0]));
    stems.fold(sides[0].len() as u64, |hash, stem| Random::new(hash ^ stem).bits())
}
