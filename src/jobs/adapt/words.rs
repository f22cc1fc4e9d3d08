//! The words of the target language: where they are in a text, and which spellings count as the same.

use std::borrow::Cow;
use std::ops::Range;

use kintok_base::text::{composed, is_letter, is_unspaced};
use kintok_vocab::gate::{TSHEG, WORD_END, WORD_START, is_joiner, is_optional_mark};
use kintok_vocab::{Token, Tokenizer};
use rustc_hash::{FxHashMap, FxHashSet};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use crate::segmenter::Segmenter;

/// Adjacent Tibetan syllables form a word if they occur together this often, and with this Dice score.
const COMPOUND_COUNT: u32 = 3;
const COMPOUND_DICE: f32 = 0.01;
const MOST_SYLLABLES: usize = 4;

pub fn is_word_letter(character: char) -> bool {
    character.is_ascii_alphabetic() || (!character.is_ascii() && (is_letter(character) || character == TSHEG))
}

pub fn lower_case(word: &str) -> Cow<'_, str> {
    // Letter by letter, as tokenizers do it. `str::to_lowercase` gives a final sigma another form.
    if word.chars().any(char::is_uppercase) {
        word.chars().flat_map(char::to_lowercase).collect()
    } else {
        word.into()
    }
}

/// `word` between the marks for its start and end. A word of a script without spaces gets none, since the tokenizer
/// cannot see where it starts or ends.
pub fn bounded(word: &str) -> String {
    if word.starts_with(is_unspaced) { word.to_owned() } else { format!("{WORD_START}{word}{WORD_END}") }
}

pub fn unbounded(spelling: &str) -> &str {
    spelling.trim_matches([WORD_START, WORD_END])
}

/// The differences of spelling that the model's tokenizer ignores.
#[derive(Clone, Copy)]
pub struct Folding {
    pub lowercases: bool,
    pub strips_accents: bool,
    /// Whether target words are behind a gate, where they keep the marks that are not optional.
    pub is_gated: bool,
}

impl Folding {
    pub fn of(tokenizer: &Tokenizer, is_gated: bool) -> Self {
        let [upper, lower] = ["The A", "the a"].map(|text| tokenizer.encode_ordinary(text).ok());
        Self { lowercases: upper == lower, strips_accents: tokenizer.strips_accents(), is_gated }
    }

    /// The form of `word` as a token would spell it, with all its marks.
    pub fn form(self, word: &str) -> Cow<'_, str> {
        let word = if self.lowercases { lower_case(word) } else { word.into() };
        if word.is_ascii() {
            word
        } else if self.strips_accents {
            word.nfd().filter(|&letter| !is_joiner(letter)).collect()
        } else {
            word.replace(is_joiner, "").into()
        }
    }

    /// A form without the marks that the tokenizer would strip from it.
    pub fn unaccented(self, form: &str) -> Cow<'_, str> {
        let is_stripped = |mark| if self.is_gated { is_optional_mark(mark) } else { is_combining_mark(mark) };
        if self.strips_accents && !form.is_ascii() {
            form.replace(is_stripped, "").into()
        } else {
            form.into()
        }
    }

    /// The spelling under which forms pool their links: in lower case, and unaccented or in NFC.
    pub fn key(self, form: &str) -> String {
        let lower = lower_case(form);
        if self.strips_accents || lower.is_ascii() {
            self.unaccented(&lower).into_owned()
        } else {
            composed(&lower)
        }
    }
}

/// Splits text into words, numbers and single other characters.
#[derive(Default)]
pub struct WordSplitter {
    /// Tibetan words of several syllables. The script marks syllables and not words, and Unicode has no list of them.
    compounds: FxHashSet<String>,
}

/// Whether a new word starts at `letter`: where the script changes, or at a capital as in `uDavid` and `UDavid`.
fn starts_word(previous: char, letter: char, next: Option<char>) -> bool {
    let is_latin = |letter: char| letter < '\u{2B0}' || ('\u{1E00}'..'\u{1F00}').contains(&letter);
    let changes_script = is_latin(previous) != is_latin(letter)
        && ![previous, letter].iter().any(|&letter| is_combining_mark(letter) || is_joiner(letter));
    changes_script
        || (letter.is_uppercase()
            && (previous.is_lowercase() || (previous.is_uppercase() && next.is_some_and(char::is_lowercase))))
}

/// The spans of runs of letters, of runs of digits, and of other characters but spaces.
fn runs(text: &str) -> Vec<Range<usize>> {
    let (mut spans, mut characters) = (Vec::<Range<usize>>::new(), text.char_indices().peekable());
    let mut previous = ' ';
    while let Some((at, character)) = characters.next() {
        let continues = if is_word_letter(character) {
            is_word_letter(previous)
                && !starts_word(previous, character, characters.peek().map(|next| next.1))
        } else {
            character.is_numeric() && previous.is_numeric()
        };
        match spans.last_mut() {
            Some(span) if continues => span.end = at + character.len_utf8(),
            _ if character.is_whitespace() => {}
            _ => spans.push(at..at + character.len_utf8()),
        }
        previous = character;
    }
    spans
}

/// The offsets at which the syllables of a Tibetan `run` start, and its length.
fn syllable_bounds(run: &str) -> Vec<usize> {
    let ends = run
        .split_inclusive(TSHEG)
        .scan(0, |end, syllable| Some(*end + syllable.len()).inspect(|next| *end = *next));
    [0].into_iter().chain(ends).collect()
}

impl WordSplitter {
    /// Learns the Tibetan compounds of `texts`, and keeps those among the `known` words.
    pub fn learn<'a>(
        texts: impl Iterator<Item = &'a String>,
        known: impl Iterator<Item = &'a String>,
    ) -> Self {
        let mut counts: FxHashMap<&str, u32> = FxHashMap::default();
        for text in texts.filter(|text| text.contains(TSHEG)) {
            for run in runs(text).into_iter().map(|run| &text[run]) {
                let bounds = syllable_bounds(run);
                for (first, &start) in bounds.iter().enumerate() {
                    for &end in bounds[first + 1..].iter().take(MOST_SYLLABLES) {
                        *counts.entry(&run[start..end]).or_default() += 1;
                    }
                }
            }
        }
        let compounds = counts.iter().filter(|&(word, &count)| {
            let bounds = syllable_bounds(word);
            let dice =
                |&cut: &usize| 2.0 * count as f32 / (counts[&word[..cut]] + counts[&word[cut..]]) as f32;
            count >= COMPOUND_COUNT
                && bounds.len() > 2
                && bounds[1..bounds.len() - 1].iter().all(|cut| dice(cut) >= COMPOUND_DICE)
        });
        let known = known.filter(|word| word.contains(TSHEG)).cloned();
        Self { compounds: compounds.map(|(&word, _)| word.to_owned()).chain(known).collect() }
    }

    pub fn spans(&self, text: &str) -> Vec<Range<usize>> {
        let runs = runs(text);
        if text.is_ascii() || !text.contains(is_unspaced) {
            return runs;
        }
        let mut spans = Vec::new();
        for span in runs {
            let (run, shifted) =
                (&text[span.clone()], |word: Range<usize>| span.start + word.start..span.start + word.end);
            if run.contains(TSHEG) {
                // The longest compound is taken first, as the tokenizer will take it.
                let (bounds, mut first) = (syllable_bounds(run), 0);
                while first + 1 < bounds.len() {
                    let mut ends = (first + 2..bounds.len().min(first + MOST_SYLLABLES + 1)).rev();
                    let end = ends
                        .find(|&end| self.compounds.contains(&run[bounds[first]..bounds[end]]))
                        .unwrap_or(first + 1);
                    spans.push(shifted(bounds[first]..bounds[end]));
                    first = end;
                }
            } else if run.starts_with(|first| is_unspaced(first) && is_letter(first)) {
                spans.extend(Segmenter::Unicode.spans(run).into_iter().map(shifted));
            } else {
                spans.push(span);
            }
        }
        spans
    }

    /// The spans as tokens for an aligner, which reads their text and not their ids.
    pub fn tokens(&self, text: &str) -> Vec<Token> {
        self.spans(text).into_iter().map(|span| Token { id: 0, span }).collect()
    }

    /// The spans of the words alone.
    pub fn words(&self, text: &str) -> Vec<Range<usize>> {
        let mut spans = self.spans(text);
        spans.retain(|span| text[span.clone()].starts_with(is_word_letter));
        spans
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_scripts_and_syllables_are_set_apart() {
        let texts = ["ཨ་པ་འདི་ ཨ་པ་ལུ་ ཨ་པ་གི་".to_owned()];
        let splitter = WordSplitter::learn(texts.iter(), [].iter());
        let words =
            |text: &'static str| Vec::from_iter(splitter.spans(text).into_iter().map(|span| &text[span]));
        assert_eq!(
            words("UDavid no-uMary, USA 2020"),
            ["U", "David", "no", "-", "u", "Mary", ",", "USA", "2020"]
        );
        assert_eq!(words("CEPনা Ọ̀yọ́ 在北京"), ["CEP", "না", "Ọ̀yọ́", "在", "北京"]);
        assert_eq!(words("ཨ་པ་མོ་།"), ["ཨ་པ་", "མོ་", "།"]);
    }
}
