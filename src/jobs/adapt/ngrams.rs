//! Character n-grams, through which a rare token borrows from all words that share a part of its spelling.

use std::ops::Range;

use kintok_base::text::push_plain;
use kintok_vocab::Tokenizer;
use unicode_normalization::char::is_combining_mark;

/// Marks the start of a word in an n-gram.
pub const START: char = '<';
/// The shortest n-gram. It is in bytes, so that a script with more informative characters needs fewer of them.
const SHORTEST_NGRAM: usize = 3;
/// The longest n-gram, in characters.
const LONGEST_NGRAM: usize = 12;

/// Normalises spelling as the model's tokenizer does: always case, and accents if it strips them.
#[derive(Clone, Copy)]
pub struct Folding {
    strips_marks: bool,
}

impl Folding {
    pub const ALL: Self = Self { strips_marks: true };

    pub fn of(tokenizer: &Tokenizer) -> Self {
        Self { strips_marks: tokenizer.encode_ordinary("é").ok() == tokenizer.encode_ordinary("e").ok() }
    }

    /// Appends `text` in lower case and decomposed, without its combining marks if the model strips them.
    pub fn push(self, text: &str, folded: &mut String) {
        push_plain(text, |part| self.strips_marks && is_combining_mark(part), folded);
    }
}

/// Visits the byte range of each n-gram of `word`. If `visit` returns false, longer n-grams from the same start
/// are skipped.
pub fn for_each_ngram(word: &str, mut visit: impl FnMut(Range<usize>) -> bool) {
    for (start, _) in word.char_indices() {
        let ends =
            word[start..].char_indices().take(LONGEST_NGRAM).map(|(at, last)| start + at + last.len_utf8());
        for end in ends.filter(|end| end - start >= SHORTEST_NGRAM) {
            if !visit(start..end) {
                break;
            }
        }
    }
}
