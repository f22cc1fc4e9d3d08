//! Splitting text into the words that merges stay inside. Each split equals a regular expression, which
//! is what the saved file holds and what the tests compare with.

use serde_json::{Value, json};

use crate::text::{KINDS, Kind};
use crate::vocab::file::isolate;

/// Words are handed on in runs of at most this many.
pub const RUN: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Split {
    /// Combining marks stay with their letters. GPT-2's split cuts at them.
    pub keeps_marks: bool,
    /// Numbers are cut into groups of this many digits, from the right.
    pub digits: Option<u8>,
}

pub fn digits_pattern(digits: u8) -> &'static str {
    if digits == 1 { r"\p{N}" } else { r"\p{N}{1,3}(?=(?:\p{N}{3})*(?!\p{N}))" }
}

impl Split {
    pub fn all() -> impl Iterator<Item = Self> {
        [false, true]
            .into_iter()
            .flat_map(|keeps_marks| [None, Some(1), Some(3)].map(|digits| Self { keeps_marks, digits }))
    }

    /// The `pre_tokenizer` of a `tokenizer.json`.
    pub fn to_json(self) -> Value {
        let is_gpt2 = !self.keeps_marks && self.digits.is_none();
        let bytes = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": is_gpt2});
        if is_gpt2 {
            return bytes;
        }
        let word = if self.keeps_marks { r"\p{L}[\p{L}\p{M}\x{200C}\x{200D}]*" } else { r"\p{L}+" };
        let number = self.digits.map_or(r" ?\p{N}+", digits_pattern);
        let pattern =
            format!(r"'s|'t|'re|'ve|'m|'ll|'d| ?{word}|{number}| ?[^\s\p{{L}}\p{{N}}]+|\s+(?!\S)|\s+");
        json!({"type": "Sequence", "pretokenizers": [isolate(&pattern), bytes]})
    }

    pub fn from_json(json: &Value) -> Option<Self> {
        let is_gpt2 =
            json["type"] == "ByteLevel" && json["add_prefix_space"] == false && json["use_regex"] != false;
        Self::all().find(|split| is_gpt2 || split.to_json() == *json)
    }

    pub fn for_each_word<'a>(self, text: &'a str, mut visit: impl FnMut(&'a str)) {
        self.for_each_run(text, |mut start, ends| {
            for &end in ends {
                visit(&text[start..end]);
                start = end;
            }
        });
    }

    /// Hands `visit` the start of a run of words, and where each of them ends.
    #[inline]
    pub fn for_each_run(self, text: &str, mut visit: impl FnMut(usize, &[usize])) {
        let mut scanner = Scanner { split: self, bytes: text.as_bytes(), kinds: &KINDS, number_end: 0 };
        let mut ends = [0; RUN];
        let mut at = 0;
        while at < text.len() {
            let (start, mut count) = (at, 0);
            while count < RUN && at < text.len() {
                at = scanner.word_end(at);
                ends[count] = at;
                count += 1;
            }
            visit(start, &ends[..count]);
        }
    }
}

struct Scanner<'a> {
    split: Split,
    bytes: &'a [u8],
    kinds: &'a [Kind],
    /// The end of the number being cut, kept so that a long one is measured once.
    number_end: usize,
}

impl Scanner<'_> {
    /// The kind of the character at `at`, and where the next starts.
    #[inline(always)]
    fn character(&self, at: usize) -> Option<(Kind, usize)> {
        let first = usize::from(*self.bytes.get(at)?);
        let tail = |offset: usize| usize::from(self.bytes[at + offset] & 0x3F);
        let (code, length) = match first {
            ..0x80 => (first, 1),
            0x80..0xE0 => (((first & 0x1F) << 6) | tail(1), 2),
            0xE0..0xF0 => (((first & 0x0F) << 12) | (tail(1) << 6) | tail(2), 3),
            _ => (((first & 0x07) << 18) | (tail(1) << 12) | (tail(2) << 6) | tail(3), 4),
        };
        Some((self.kinds[code], at + length))
    }

    #[inline(always)]
    fn run_end(&self, mut at: usize, belongs: impl Fn(Kind) -> bool) -> usize {
        while let Some((_, next)) = self.character(at).filter(|&(kind, _)| belongs(kind)) {
            at = next;
        }
        at
    }

    /// Passes over ASCII letters eight at a time, so that a word's length costs no mispredicted branch.
    #[inline(always)]
    fn letters_end(&self, mut at: usize) -> usize {
        const EACH: u64 = u64::MAX / 255;
        while let Some(block) = self.bytes[at..].first_chunk() {
            let block = u64::from_le_bytes(*block);
            let lower = (block | (0x20 * EACH)) & (0x7F * EACH);
            let is_letter = (lower + (0x80 - u64::from(b'a')) * EACH)
                & !(lower + (0x7F - u64::from(b'z')) * EACH)
                & !block;
            let letters = (!is_letter & (0x80 * EACH)).trailing_zeros() as usize / 8;
            at += letters;
            if letters < 8 {
                if self.bytes[at].is_ascii() {
                    return at;
                }
                break;
            }
        }
        self.run_end(at, |kind| kind == Kind::Letter || (kind == Kind::Mark && self.split.keeps_marks))
    }

    #[inline(always)]
    fn word_end(&mut self, start: usize) -> usize {
        let body = start + usize::from(self.bytes[start] == b' ');
        let Some((kind, next)) = self.character(body) else { return body };
        match (kind, self.split.digits) {
            (Kind::Letter, _) => self.letters_end(next),
            (Kind::Number, None) => self.run_end(next, |kind| kind == Kind::Number),
            (Kind::Number, Some(_)) if body > start => body,
            (Kind::Number, Some(digits)) => self.digits_end(start, usize::from(digits)),
            (Kind::Space, _) => self.spaces_end(start),
            (Kind::Symbol | Kind::Mark, _) => match self.bytes[start..] {
                [b'\'', b's' | b't' | b'm' | b'd', ..] => start + 2,
                [b'\'', b'r' | b'v', b'e', ..] | [b'\'', b'l', b'l', ..] => start + 3,
                _ => self.run_end(next, |kind| matches!(kind, Kind::Symbol | Kind::Mark)),
            },
        }
    }

    fn digits_end(&mut self, start: usize, digits: usize) -> usize {
        let mut count = digits;
        if start >= self.number_end {
            self.number_end = self.run_end(start, |kind| kind == Kind::Number);
            let length =
                self.bytes[start..self.number_end].iter().filter(|&&byte| byte & 0xC0 != 0x80).count();
            count = (length - 1) % digits + 1;
        }
        (0..count).fold(start, |at, _| self.character(at).map_or(at, |(_, next)| next))
    }

    /// White space leaves its last character to a word that follows.
    fn spaces_end(&self, start: usize) -> usize {
        let (mut last, mut end) = (start, start);
        while let Some((Kind::Space, next)) = self.character(end) {
            (last, end) = (end, next);
        }
        if end < self.bytes.len() && last > start { last } else { end }
    }
}
