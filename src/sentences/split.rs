//! Cuts a paragraph into sentences. It errs towards cutting, since the alignment can join sentences but not cut one.

use std::ops::Range;

use icu_segmenter::SentenceSegmenter;
use kintok_base::text::{is_letter, is_unspaced, trimmed};

/// A piece with more bytes is cut again: at its semicolons and colons, or in Thai and Lao at its spaces.
const LONG_PIECE: usize = 400;
/// No piece has more bytes, whatever its punctuation.
const LONGEST_PIECE: usize = 2000;
/// Thai and Lao put a space between clauses as well as sentences, so a piece must have this many bytes to end at one.
const SHORTEST_CLAUSE: usize = 120;

/// Whether `text` ends in an initial or a short abbreviation, as `J.`, `Mr.` and `U.S.` are.
fn ends_in_abbreviation(text: &str) -> bool {
    let Some(body) = text.trim_end().strip_suffix('.') else { return false };
    let word = &body[body.trim_end_matches(is_letter).len()..];
    let has_vowel = word.contains(|letter: char| !letter.is_ascii() || "aeiouyAEIOUY".contains(letter));
    match word.chars().count() {
        0 => body.trim().parse::<u8>().is_ok(),
        1 => word.contains(|letter: char| letter.is_uppercase() || letter.is_ascii()),
        2..=4 => !has_vowel && word.starts_with(char::is_uppercase) && word.ends_with(char::is_lowercase),
        _ => false,
    }
}

/// Whether a sentence ends between `before` and `after` although Unicode's rules say that none does.
fn is_missed_end(before: &str, after: &str) -> bool {
    let mut earlier = before.chars().rev();
    match (earlier.next(), earlier.next()) {
        // Amharic is often typed with two word separators, or two colons, for its full stop.
        (Some('፡'), Some('፡')) => true,
        (Some(':'), Some(':')) => !after.starts_with(|next: char| next.is_ascii_alphanumeric()),
        // Scraped text lacks the space after a stop, and often the line break after a heading or a list's item.
        (Some('.' | ';' | ':'), Some(last)) => {
            after.starts_with(char::is_uppercase)
                && (last.is_lowercase() || last.is_numeric())
                && after.chars().nth(1).is_some_and(|next| next != '.')
        }
        (Some('།' | '။' | '។'), _) => after.starts_with(' '),
        _ => false,
    }
}

/// Cuts `span` after each character at which `is_end` holds. That gets the piece so far and the rest.
fn cut(text: &str, span: Range<usize>, is_end: impl Fn(&str, &str) -> bool) -> Vec<Range<usize>> {
    let (mut pieces, mut start) = (Vec::new(), span.start);
    for at in text[span.clone()].char_indices().map(|(offset, _)| span.start + offset).skip(1) {
        if is_end(&text[start..at], &text[at..span.end]) {
            pieces.push(std::mem::replace(&mut start, at)..at);
        }
    }
    pieces.push(start..span.end);
    pieces
}

/// Cuts a piece that is too long to be one sentence, or to be aligned as one.
fn cut_long(text: &str, span: Range<usize>) -> Vec<Range<usize>> {
    let is_long = span.len() > LONG_PIECE;
    cut(text, span, |before, after| {
        let is_clause = before.len() >= SHORTEST_CLAUSE && after.starts_with(' ');
        let is_thai_space = is_clause
            && before.ends_with(|last| ('\u{e00}'..'\u{f00}').contains(&last))
            && after[1..].starts_with(is_unspaced);
        is_thai_space
            || is_long && is_clause && before.ends_with(';')
            || before.len() >= LONGEST_PIECE - 200 * usize::from(after.starts_with(' '))
    })
}

/// The byte range of each sentence of `text`.
pub fn sentences(text: &str) -> Vec<Range<usize>> {
    let bounds = Vec::from_iter(SentenceSegmenter::new(Default::default()).segment_str(text));
    let mut pieces: Vec<Range<usize>> = Vec::new();
    for piece in bounds.array_windows().flat_map(|&[start, end]| cut(text, start..end, is_missed_end)) {
        let has_words = |span: &Range<usize>| text[span.clone()].contains(char::is_alphanumeric);
        match pieces.last_mut() {
            Some(last)
                if last.len() < LONGEST_PIECE
                    && (ends_in_abbreviation(&text[last.clone()])
                        || !has_words(last)
                        || !has_words(&piece)) =>
            {
                last.end = piece.end
            }
            _ => pieces.push(piece),
        }
    }
    let pieces =
        pieces.into_iter().flat_map(|piece| cut_long(text, piece)).map(|piece| trimmed(text, &piece));
    pieces.filter(|piece| !piece.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn cut_up(text: &str) -> Vec<&str> {
        sentences(text).into_iter().map(|span| &text[span]).collect()
    }

    #[test]
    fn glued_sentences_and_other_stops_are_cut_and_abbreviations_are_not() {
        assert_eq!(
            cut_up("Dr. J. Zuma spoke.We left;Then 3.5 came."),
            ["Dr. J. Zuma spoke.", "We left;", "Then 3.5 came."]
        );
        assert_eq!(cut_up("ሰላም ነው፡፡ ደህና ነኝ። እሺ"), ["ሰላም ነው፡፡", "ደህና ነኝ።", "እሺ"]);
        assert_eq!(cut_up("你好。再见！"), ["你好。", "再见！"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]
        #[test]
        fn no_text_is_lost(text in "[a-cA-C1 .;:!\"፡።กข。é]{0,300}") {
            prop_assert_eq!(cut_up(&text).concat().replace(' ', ""), text.replace(' ', ""));
        }
    }
}
