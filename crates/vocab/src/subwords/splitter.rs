//! The pre-tokenizers: BERT's, Metaspace with or without a split at white space before it, and kintok's split of digits.
//!
//! Text is cut in two steps. `for_each_run` cuts it quickly into the words that the cache holds, only where a token
//! certainly ends. `for_each_pre_token` then does the exact work, for a word that the cache lacks.

use std::borrow::Cow;

use kintok_base::text::{CharClass, kind};
use serde_json::{Value, json};
use tokenizers::pre_tokenizers::metaspace::{Metaspace, PrependScheme};
use wide::u8x16;

use crate::file::{self, Tokens, digits_pattern};
use crate::notation::SPACE_MARK;
use crate::word_cache::RUN;
use crate::word_cache::block::{BLOCK, WordEnds, bits, window};

/// Where a pre-tokenizer ends a word.
#[derive(Clone, Copy, PartialEq)]
pub enum Words {
    None,
    /// Before each space.
    AtSpaces,
    /// At each run of white space, which becomes one space.
    AtWhiteSpace,
    /// At white space, which is dropped, and around each punctuation mark.
    Bert,
}

pub struct Splitter {
    pub words: Words,
    /// Whether it turns spaces into `▁`, and when it puts one before a text.
    pub metaspace: Option<PrependScheme>,
    /// The number of digits in a group, if digits are split off.
    digits: Option<u8>,
    /// For each ASCII punctuation mark, a bit for each ASCII character that it follows in no token.
    detached_marks: [u128; 128],
}

#[inline(always)]
fn is_punctuation(bytes: u8x16) -> u8x16 {
    let within = |first: u8, last: u8| bytes.max(u8x16::splat(first)).min(u8x16::splat(last)).simd_eq(bytes);
    within(b'!', b'/') | within(b':', b'@') | within(b'[', b'`') | within(b'{', b'~')
}

impl Splitter {
    pub fn new(pre_tokenizer: &Value) -> Option<Self> {
        let mut stages = match pre_tokenizer["pretokenizers"].as_array() {
            Some(stages) => stages.clone(),
            None => Vec::from_iter((!pre_tokenizer.is_null()).then(|| pre_tokenizer.clone())),
        };
        let digits =
            [1, 3].into_iter().find(|&digits| stages.last() == Some(&file::isolate(digits_pattern(digits))));
        stages.truncate(stages.len() - usize::from(digits.is_some()));
        let metaspace = |stage: &Value| {
            let parsed = serde_json::from_value::<Metaspace>(stage.clone()).ok();
            parsed.filter(|metaspace| metaspace.get_replacement() == SPACE_MARK)
        };
        let (words, metaspace) = match &stages[..] {
            [] => (Words::None, None),
            // Gemma splits at spaces, of which its normalizer has left none.
            [only]
                if only["type"] == "Split"
                    && only["pattern"] == json!({"String": " "})
                    && only["invert"] == false =>
            {
                (Words::None, None)
            }
            [only] if only["type"] == "BertPreTokenizer" => (Words::Bert, None),
            [only] => metaspace(only).map(|found| {
                (if found.split { Words::AtSpaces } else { Words::None }, Some(found.prepend_scheme))
            })?,
            [first, second]
                if first["type"] == "WhitespaceSplit"
                    && metaspace(second)?.prepend_scheme == PrependScheme::Always =>
            {
                (Words::AtWhiteSpace, Some(PrependScheme::Never))
            }
            _ => return None,
        };
        Some(Self { words, metaspace, digits, detached_marks: [0; 128] })
    }

    /// Finds the marks that can be cut off a word's end, so that `king` and `king,` share their entry in the cache.
    pub fn find_detached_marks(&mut self, tokens: &Tokens) {
        for mark in (0..128_u8)
            .filter(|&mark| mark.is_ascii_punctuation() && tokens.id(&char::from(mark).to_string()).is_some())
        {
            self.detached_marks[usize::from(mark)] = !(1 << b' ');
        }
        for &[before, mark] in
            tokens.iter().flat_map(|token| token.as_bytes().array_windows()).filter(|pair| pair.is_ascii())
        {
            self.detached_marks[usize::from(mark)] &= !(1 << before);
        }
    }

    /// `text` with the space that the pre-tokenizer puts before it.
    #[inline]
    pub fn with_prefix<'a>(&self, text: Cow<'a, str>, is_first: bool) -> Cow<'a, str> {
        let is_due = match self.metaspace {
            _ if self.words == Words::AtWhiteSpace => true,
            Some(PrependScheme::Always) => true,
            Some(PrependScheme::First) => is_first,
            Some(PrependScheme::Never) | None => false,
        };
        if is_due && !text.is_empty() && !text.starts_with(' ') { [" ", &text].concat().into() } else { text }
    }

    /// Visits the words of `text` in runs, each as the start of its first word and the end of every word.
    #[inline]
    pub fn for_each_run(&self, text: &[u8], mut visit: impl FnMut(usize, &[usize])) {
        let (mut places, mut count, mut start, mut padded) = ([0; RUN], 0, 0, [0; BLOCK + 2]);
        // Whether the byte before the block is a space, and whether it is a mark. Nothing is cut at the text's start.
        let (mut after_space, mut after_mark) = (1, 0);
        for at in (0..text.len()).step_by(BLOCK) {
            let block = window(&text[at..], &mut padded);
            let (spaces, marks) =
                (bits(block, |bytes| bytes.simd_eq(u8x16::splat(b' '))), bits(block, is_punctuation));
            let follows_word = !(spaces << 1 | after_space);
            let mut ends = spaces & follows_word;
            if self.words == Words::Bert {
                ends |= marks & follows_word | marks << 1 | after_mark;
            } else {
                let mut last_marks = marks & follows_word & (spaces >> 1);
                while last_marks != 0 {
                    let offset = last_marks.trailing_zeros() as usize;
                    let before = text[at + offset - 1];
                    let is_detached = before < 128
                        && self.detached_marks[usize::from(block[offset] & 127)] >> before & 1 == 1;
                    ends |= u64::from(is_detached) << offset;
                    last_marks &= last_marks - 1;
                }
            }
            (after_space, after_mark) = (spaces >> 63, marks >> 63);
            ends &= u64::MAX >> BLOCK.saturating_sub(text.len() - at);
            count += WordEnds { ends, goes_on: true }.write_ends(at, &mut places[count..]);
            if count + BLOCK >= RUN {
                visit(start, &places[..count]);
                (start, count) = (places[count - 1], 0);
            }
        }
        if !text.is_empty() {
            places[count] = text.len();
            visit(start, &places[..=count]);
        }
    }

    /// Visits the parts of `word` between which kintok's split of digits cuts.
    fn for_each_digit_group(&self, word: &str, visit: &mut impl FnMut(&str)) {
        let (is_digit, mut rest) = (|character: char| kind(character) == CharClass::Number, word);
        while let Some(size) = self.digits.map(usize::from)
            && let Some(start) = rest.find(is_digit)
        {
            let (before, after) = (&rest[..start], rest[start..].trim_start_matches(is_digit));
            let mut digits = &rest[start..rest.len() - after.len()];
            Some(before).filter(|before| !before.is_empty()).into_iter().for_each(&mut *visit);
            // Groups are counted from the right.
            let mut taken = (digits.chars().count() - 1) % size + 1;
            while !digits.is_empty() {
                let (group, others) =
                    digits.split_at(digits.char_indices().nth(taken).map_or(digits.len(), |(at, _)| at));
                visit(group);
                (digits, taken) = (others, size);
            }
            rest = after;
        }
        Some(rest).filter(|rest| !rest.is_empty()).into_iter().for_each(visit);
    }

    /// Visits the pre-tokens of a word from [`for_each_run`](Self::for_each_run), or of a whole text if `words` is none.
    #[inline]
    pub fn for_each_pre_token(&self, text: &str, mut visit: impl FnMut(&str)) {
        let word = text.trim_start_matches(' ');
        let spaces = text.len() - word.len();
        let last = match self.words {
            Words::None => text,
            Words::Bert => word,
            Words::AtWhiteSpace if word.is_empty() => word,
            Words::AtWhiteSpace => &text[spaces.saturating_sub(1)..],
            Words::AtSpaces => {
                (1..spaces).for_each(|_| visit(" "));
                &text[spaces.saturating_sub(1)..]
            }
        };
        self.for_each_digit_group(last, &mut visit);
    }
}
