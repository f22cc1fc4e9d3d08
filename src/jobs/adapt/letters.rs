//! Words and tokens as strings of letters, so that a rare token can learn from all words that hold a part of it.

use std::ops::Range;

use kintok_base::text::{is_letter, push_plain};
use kintok_vocab::Tokenizer;
use unicode_normalization::char::is_combining_mark;

/// Stands before the first letter of a word.
pub const START: char = '<';
/// In bytes, so that a script with richer characters needs fewer of them.
const SHORTEST_GROUP: usize = 3;
/// In characters.
const LONGEST_GROUP: usize = 12;

/// The bytes of each run of letters.
pub fn letter_runs(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.split(|character| !is_letter(character)).filter(|run| !run.is_empty()).map(move |run| {
        let start = run.as_ptr() as usize - text.as_ptr() as usize;
        start..start + run.len()
    })
}

/// What a model's tokenizer makes no difference between.
#[derive(Clone, Copy)]
pub struct Folding {
    strips_marks: bool,
}

impl Folding {
    pub const ALL: Self = Self { strips_marks: true };

    pub fn of(tokenizer: &Tokenizer) -> Self {
        Self { strips_marks: tokenizer.encode_ordinary("é").ok() == tokenizer.encode_ordinary("e").ok() }
    }

    /// Appends `text` in lower case, with its marks apart from their letters or, if the model strips them, gone.
    pub fn push(self, text: &str, folded: &mut String) {
        push_plain(text, |part| self.strips_marks && is_combining_mark(part), folded);
    }
}

/// Visits the bytes of each group of letters in `word`. Once `visit` returns false, longer groups from the same
/// place are passed over.
pub fn for_each_group(word: &str, mut visit: impl FnMut(Range<usize>) -> bool) {
    for (start, _) in word.char_indices() {
        let ends =
            word[start..].char_indices().take(LONGEST_GROUP).map(|(at, last)| start + at + last.len_utf8());
        for end in ends.filter(|end| end - start >= SHORTEST_GROUP) {
            if !visit(start..end) {
                break;
            }
        }
    }
}
