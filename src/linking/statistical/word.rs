//! What the model knows each token by. It keeps hashes, so that it needs no vocabulary of its own.

use unicode_normalization::char::decompose_canonical;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::traits::Sentence;
use kintok_base::random::Random;
use kintok_base::text::{bare, composed, is_fragment, is_unspaced};

/// A word is seen by its stem, by its start and by its end. A rare form shares its start with the other forms in
/// a language that inflects at the back, and its end in one that inflects at the front.
pub const VIEWS: usize = 3;
const STEM_CHARACTERS: usize = 6;
const START_CHARACTERS: usize = 4;
const END_CHARACTERS: usize = 3;
/// Shorter words are too often alike by chance.
const SHORTEST_COMPARED: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Word {
    /// Its key in each view.
    pub keys: [u32; VIEWS],
    /// A bit for each two letters that follow each other in it.
    letter_pairs: [u64; 2],
}

impl Word {
    /// How many bits it has set.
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

/// Latin accents, and the vowel signs of Hebrew and Arabic, which writers often leave out.
fn is_optional_mark(character: char) -> bool {
    matches!(character, '\u{300}'..='\u{36F}' | '\u{591}'..='\u{5BD}' | '\u{5C1}'..='\u{5C7}' | '\u{64B}'..='\u{652}')
}

/// Sets `plain` to the word in lower case, without the marks that may be left out.
fn simplify(word: &str, plain: &mut String) {
    plain.clear();
    if word.is_ascii() {
        plain.push_str(word);
        return plain.make_ascii_lowercase();
    }
    for character in word.chars().flat_map(char::to_lowercase) {
        decompose_canonical(character, |part| {
            plain.extend(Some(part).filter(|&part| !is_optional_mark(part)))
        });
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

fn describe(word: &str, is_fragment: bool, scratch: &mut String) -> Word {
    // Numbers that start alike are not related.
    let is_number = word.starts_with(char::is_numeric);
    scratch.clear();
    scratch.extend(
        word.chars().take(if is_number { usize::MAX } else { STEM_CHARACTERS }).flat_map(char::to_lowercase),
    );
    let stem = xxh3_64_with_seed(scratch.as_bytes(), u64::from(is_fragment)) as u32;

    simplify(word, scratch);
    let [start, end] = match scratch.chars().next() {
        _ if is_number => [usize::MAX; 2],
        // In Chinese one character says as much as several letters.
        Some(first) if is_unspaced(first) && first > '\u{3000}' => [1, 1],
        _ => [START_CHARACTERS, END_CHARACTERS],
    };
    let start = &scratch[..scratch.char_indices().nth(start).map_or(scratch.len(), |(at, _)| at)];
    let end = &scratch[scratch.char_indices().nth_back(end - 1).map_or(0, |(at, _)| at)..];
    let is_compared = !is_number && scratch.chars().nth(SHORTEST_COMPARED - 1).is_some();
    Word {
        keys: [stem, xxh3_64(start.as_bytes()) as u32, xxh3_64(end.as_bytes()) as u32],
        letter_pairs: if is_compared { letter_pairs(scratch) } else { [0; 2] },
    }
}

/// With `folds`, spellings that differ only in their normal form or their apostrophes are one word.
pub fn words_of(Sentence { text, tokens, .. }: &Sentence<'_>, folds: bool) -> Vec<Word> {
    let (mut words, mut scratch) = (Vec::with_capacity(tokens.len()), String::new());
    for token in tokens {
        words.push(match text.get(token.span.clone()) {
            Some(own) => {
                let word = Some(bare(own)).filter(|word| !word.is_empty()).unwrap_or(own.trim());
                let folded = (folds && !word.is_ascii()).then(|| composed(word).replace('’', "'"));
                describe(folded.as_deref().unwrap_or(word), is_fragment(text, &token.span), &mut scratch)
            }
            // A byte-level token may hold only a part of a character.
            None => Word {
                keys: [xxh3_64(&text.as_bytes()[token.span.clone()]) as u32; VIEWS],
                letter_pairs: [0; 2],
            },
        });
    }
    words
}

/// What a pair has in common with its copies, whatever their case and punctuation.
pub fn pair_key(sides: [&[Word]; 2]) -> u64 {
    let stems = sides.into_iter().flatten().map(|word| u64::from(word.keys[0]));
    stems.fold(sides[0].len() as u64, |hash, stem| Random::new(hash ^ stem).bits())
}
