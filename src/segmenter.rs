//! Word segmentation. Apart from a tokenizer's own pre-tokens, every job finds its words here.

use std::ops::Range;

use icu_segmenter::WordSegmenter;
use kintok_base::text::{has_text, is_letter, is_unspaced, word_spans};
use serde::{Deserialize, Serialize};

/// The word separator of Ge'ez script, which may be used instead of a space.
pub const WORD_DOTS: char = '\u{1361}';

/// How a sentence is split into words.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Segmenter {
    /// At white space, as other aligners do.
    Whitespace,
    /// By Unicode's rules, which set punctuation apart and find the words of Chinese, Japanese and Thai.
    Unicode,
}

impl Segmenter {
    /// The byte range of each word of `text`, including numbers and punctuation.
    pub fn spans(self, text: &str) -> Vec<Range<usize>> {
        match self {
            Self::Whitespace => word_spans(text).collect(),
            Self::Unicode => {
                let bounds: Vec<usize> =
                    WordSegmenter::new_auto(Default::default()).segment_str(text).collect();
                let spans = bounds.array_windows().map(|&[start, end]| start..end);
                spans.filter(|span| has_text(text[span.clone()].trim_matches(WORD_DOTS))).collect()
            }
        }
    }
}

/// The byte range of each alphabetic word: a run of letters with their combining marks. In a script without spaces,
/// such a run is split further by [`Segmenter::Unicode`].
pub fn alphabetic_words(text: &str) -> Vec<Range<usize>> {
    let mut words = Vec::new();
    for run in text.split(|character| !is_letter(character)).filter(|run| !run.is_empty()) {
        let start = run.as_ptr() as usize - text.as_ptr() as usize;
        if !run.is_ascii() && run.contains(is_unspaced) {
            words.extend(
                Segmenter::Unicode.spans(run).into_iter().map(|word| start + word.start..start + word.end),
            );
        } else {
            words.push(start..start + run.len());
        }
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tone_marks_stay_in_their_word_and_chinese_is_segmented() {
        let words =
            |text: &'static str| Vec::from_iter(alphabetic_words(text).into_iter().map(|span| &text[span]));
        assert_eq!(words("ní Ọ̀yọ́, 2020"), ["ní", "Ọ̀yọ́"]);
        assert_eq!(words("在北京工作。"), ["在", "北京", "工作"]);
    }
}
