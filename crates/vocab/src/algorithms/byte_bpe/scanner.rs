//! A hand-written scanner that finds the words of a [`Split`] without a regex engine. The tests compare it with
//! the pattern.

use kintok_base::cpu::widest;
use kintok_base::text::{CASES, Case, CharClass, KINDS};

use super::split::{Digits, Family, Split};
use super::{prose, scripts};
use crate::word_cache::RUN;
use crate::word_cache::block::{self, BLOCK, WordEnds};

/// A 1 in each byte of a `u64`.
const EACH: u64 = u64::MAX / 255;

impl Split {
    pub fn for_each_word<'a>(&self, text: &'a str, mut visit: impl FnMut(&'a str)) {
        self.for_each_run(text, |mut start, ends| {
            for &end in ends {
                visit(&text[start..end]);
                start = end;
            }
        });
    }

    /// Hands `visit` the start of a run of words, and where each of them ends.
    #[inline]
    pub fn for_each_run(&self, text: &str, mut visit: impl FnMut(usize, &[usize])) {
        let mut scanner = Scanner { split: self, text, bytes: text.as_bytes(), kinds: &KINDS, number_end: 0 };
        let (mut ends, mut start) = ([0; RUN], 0);
        while start < text.len() {
            let count = scanner.next_run(start, &mut ends);
            visit(start, &ends[..count]);
            start = ends[count - 1];
        }
    }
}

struct Scanner<'a> {
    split: &'a Split,
    text: &'a str,
    bytes: &'a [u8],
    kinds: &'a [CharClass],
    /// The end of the number being split, cached so that a long number is scanned only once.
    number_end: usize,
}

fn is_line_break(byte: u8) -> bool {
    byte == b'\n' || byte == b'\r'
}

/// What the families share.
impl Scanner<'_> {
    /// Writes the ends of the words from `at` on, and returns how many.
    #[inline(never)]
    fn next_run(&mut self, at: usize, ends: &mut [usize; RUN]) -> usize {
        // The family is chosen once for a run, so that each gets a loop of its own.
        widest(
            #[inline(always)]
            || match self.split.family {
                Family::Gpt2 | Family::Multilingual => self.fill(
                    at,
                    ends,
                    #[inline(always)]
                    |scanner, at| scanner.gpt2_end(at),
                ),
                Family::Cl100k => self.fill(
                    at,
                    ends,
                    #[inline(always)]
                    |scanner, at| scanner.cl100k_end(at),
                ),
                Family::O200k => self.fill(
                    at,
                    ends,
                    #[inline(always)]
                    |scanner, at| scanner.o200k_end(at),
                ),
            },
        )
    }

    #[inline(always)]
    fn fill(
        &mut self,
        mut at: usize,
        ends: &mut [usize; RUN],
        word_end: impl Fn(&mut Self, usize) -> usize,
    ) -> usize {
        let (mut count, mut padded) = (0, [0; _]);
        while count + BLOCK < RUN && at < self.bytes.len() {
            // This picks the fast path: in Latin script most words have an ASCII letter as their second byte,
            // with or without a leading space.
            let rest = &self.bytes[at..];
            let found = match rest.get(1) {
                Some(b'a'..=b'z' | b'A'..=b'Z') => {
                    prose::find_words(block::window(rest, &mut padded), self.split.family == Family::O200k)
                }
                Some(0x80..) => scripts::find_words(block::window(rest, &mut padded), self.split),
                _ => WordEnds::default(),
            };
            if found.ends != 0 {
                count += found.write_ends(at, &mut ends[count..]);
                at += found.ends.ilog2() as usize;
                if found.goes_on {
                    continue;
                }
            }
            at = word_end(self, at);
            ends[count] = at;
            count += 1;
        }
        count
    }

    /// The code of the character at `at`, and where the next starts.
    #[inline(always)]
    fn code(&self, at: usize) -> Option<(usize, usize)> {
        let first = usize::from(*self.bytes.get(at)?);
        let tail = |offset: usize| usize::from(self.bytes[at + offset] & 0x3F);
        Some(match first {
            ..0x80 => (first, at + 1),
            0x80..0xE0 => (((first & 0x1F) << 6) | tail(1), at + 2),
            0xE0..0xF0 => (((first & 0x0F) << 12) | (tail(1) << 6) | tail(2), at + 3),
            _ => (((first & 0x07) << 18) | (tail(1) << 12) | (tail(2) << 6) | tail(3), at + 4),
        })
    }

    /// The kind of the character at `at`, and where the next starts.
    #[inline(always)]
    fn character(&self, at: usize) -> Option<(CharClass, usize)> {
        self.code(at).map(|(code, next)| (self.kinds[code], next))
    }

    #[inline(always)]
    fn run_end(&self, mut at: usize, belongs: impl Fn(usize) -> bool) -> usize {
        while let Some((_, next)) = self.code(at).filter(|&(code, _)| belongs(code)) {
            at = next;
        }
        at
    }

    /// Skips ASCII letters eight bytes at a time (SWAR), so that a word's length causes no mispredicted branch.
    /// `fold` is ORed into each byte to ignore case. Returns `Err` if non-ASCII letters may follow.
    #[inline(always)]
    fn ascii_letters_end(&self, mut at: usize, fold: u64) -> Result<usize, usize> {
        while let Some(block) = self.bytes[at..].first_chunk() {
            let block = u64::from_le_bytes(*block);
            let lower = (block | (fold * EACH)) & (0x7F * EACH);
            let is_letter = (lower + (0x80 - u64::from(b'a')) * EACH)
                & !(lower + (0x7F - u64::from(b'z')) * EACH)
                & !block;
            let letters = (!is_letter & (0x80 * EACH)).trailing_zeros() as usize / 8;
            at += letters;
            if letters < 8 {
                return if self.bytes[at].is_ascii() { Ok(at) } else { Err(at) };
            }
        }
        Err(at)
    }

    #[inline(always)]
    fn letters_end(&self, at: usize) -> usize {
        let is_kept =
            |code: usize| char::from_u32(code as u32).is_some_and(|mark| self.split.marks.keeps(mark));
        self.ascii_letters_end(at, 0x20).unwrap_or_else(|at| {
            self.run_end(at, |code| {
                self.kinds[code] == CharClass::Letter
                    || (self.kinds[code] == CharClass::Mark && is_kept(code))
            })
        })
    }

    #[inline(always)]
    fn symbols_end(&self, at: usize) -> usize {
        self.run_end(at, |code| matches!(self.kinds[code], CharClass::Symbol | CharClass::Mark))
    }

    fn number_end(&mut self, start: usize) -> usize {
        let whole_end =
            |scanner: &Self| scanner.run_end(start, |code| scanner.kinds[code] == CharClass::Number);
        let count = match self.split.digits {
            Digits::Together => return whole_end(self),
            Digits::CutOut => 1,
            // When digits are grouped from the right, the first group is the remainder.
            Digits::FromRight(digits) if start >= self.number_end => {
                self.number_end = whole_end(self);
                (self.text[start..self.number_end].chars().count() - 1) % usize::from(digits) + 1
            }
            Digits::FromRight(digits) | Digits::FromLeft(digits) => usize::from(digits),
        };
        let mut end = start;
        for _ in 0..count {
            let Some((CharClass::Number, next)) = self.character(end) else { break };
            end = next;
        }
        end
    }

    /// The end of a run of white space. Its last character belongs to the following word, if there is one.
    fn spaces_end(&self, start: usize) -> usize {
        let (mut last, mut end) = (start, start);
        while let Some((CharClass::Space, next)) = self.character(end) {
            (last, end) = (end, next);
        }
        match self.character(end) {
            Some((CharClass::Number, _)) if self.split.digits == Digits::CutOut => end,
            Some(_) if last > start => last,
            _ => end,
        }
    }
}

/// The pre-tokenizers of GPT-2, and the multilingual one.
impl Scanner<'_> {
    #[inline(always)]
    fn gpt2_end(&mut self, start: usize) -> usize {
        let body = start + usize::from(self.bytes[start] == b' ');
        let Some((kind, next)) = self.character(body) else { return body };
        let is_multilingual = self.split.family == Family::Multilingual;
        match kind {
            CharClass::Letter if is_multilingual => self.apostrophes_end(self.letters_end(next)),
            CharClass::Letter => self.letters_end(next),
            CharClass::Number if body > start && self.split.digits != Digits::Together => body,
            CharClass::Number => self.number_end(body),
            CharClass::Space => self.spaces_end(start),
            CharClass::Symbol | CharClass::Mark if is_multilingual => self.symbols_end(next),
            CharClass::Symbol | CharClass::Mark => match self.bytes[start..] {
                [b'\'', b's' | b't' | b'm' | b'd', ..] => start + 2,
                [b'\'', b'r' | b'v', b'e', ..] | [b'\'', b'l', b'l', ..] => start + 3,
                _ => self.symbols_end(next),
            },
        }
    }

    /// Extends a word from `end` over each apostrophe that is followed by more letters.
    #[inline(always)]
    fn apostrophes_end(&self, mut end: usize) -> usize {
        while let Some((0x27 | 0x2019, after)) = self.code(end)
            && let Some((CharClass::Letter, next)) = self.character(after)
        {
            end = self.letters_end(next);
        }
        end
    }
}

/// cl100k and o200k.
impl Scanner<'_> {
    /// Whether an ASCII letter is at `at`.
    #[inline(always)]
    fn is_ascii_letter(&self, at: usize) -> bool {
        self.bytes.get(at).is_some_and(u8::is_ascii_alphabetic)
    }

    /// The end of the contraction at `at`, in either case, or else `at`.
    #[inline(always)]
    fn contraction_end(&self, at: usize) -> usize {
        match self.bytes[at..] {
            [b'\'', b's' | b't' | b'm' | b'd' | b'S' | b'T' | b'M' | b'D', ..] => at + 2,
            [b'\'', b'r' | b'v' | b'R' | b'V', b'e' | b'E', ..] | [b'\'', b'l' | b'L', b'l' | b'L', ..] => {
                at + 3
            }
            // Unicode takes the long s, `ſ`, for another case of `s`.
            [b'\'', 0xC5, 0xBF, ..] => at + 3,
            _ => at,
        }
    }

    #[inline(always)]
    fn cl100k_end(&mut self, start: usize) -> usize {
        let body = start + usize::from(self.bytes[start] == b' ');
        if self.is_ascii_letter(body) {
            return self.letters_end(body + 1);
        }
        let (kind, next) = self.character(start).expect("a word starts inside the text");
        let contraction_end = self.contraction_end(start);
        match (kind, self.character(next)) {
            _ if contraction_end > start => contraction_end,
            (CharClass::Letter, _) => self.letters_end(next),
            (CharClass::Number, _) => self.number_end(start),
            (_, Some((CharClass::Letter, after))) if !is_line_break(self.bytes[start]) => {
                self.letters_end(after)
            }
            _ => self.symbols_or_spaces_end(start, is_line_break),
        }
    }

    #[inline(always)]
    fn o200k_end(&mut self, start: usize) -> usize {
        let body = start + usize::from(self.bytes[start] == b' ');
        // Most words are ASCII, with at most one capital, and are not followed by another.
        if self.is_ascii_letter(body)
            && let Ok(end) = self.ascii_letters_end(body + 1, 0)
            && !self.bytes[end].is_ascii_uppercase()
        {
            return self.contraction_end(end);
        }
        let (kind, next) = self.character(start).expect("a word starts inside the text");
        if kind == CharClass::Number {
            return self.number_end(start);
        }
        let can_lead = kind != CharClass::Letter && !is_line_break(self.bytes[start]);
        let (capitals_end, small_end) = self.cased_ends(if can_lead { next } else { start });
        // A combining mark can be the word's optional leading character. If no lower-case letter follows, it is
        // retried as a letter.
        let small_end =
            small_end.or_else(|| (kind == CharClass::Mark).then(|| self.cased_ends(start).1).flatten());
        match small_end.or(capitals_end) {
            Some(end) => self.contraction_end(end),
            None => self.symbols_or_spaces_end(start, |byte| is_line_break(byte) || byte == b'/'),
        }
    }

    /// Returns the end of the capitals from `start`, if any, and the end of a word of capitals followed by
    /// lower-case letters. Marks and caseless letters count as both.
    #[inline]
    fn cased_ends(&self, start: usize) -> (Option<usize>, Option<usize>) {
        let (cases, mut at, mut small_end) = (&CASES[..], start, None);
        while let Some((code, next)) = self.code(at) {
            match cases[code] {
                Case::Upper => {}
                Case::Either => small_end = Some(next),
                Case::Lower => {
                    small_end =
                        Some(self.run_end(next, |code| matches!(cases[code], Case::Lower | Case::Either)));
                    break;
                }
                Case::NoLetter => break,
            }
            at = next;
        }
        ((at > start).then_some(at), small_end)
    }

    /// The end of a run of symbols, including following bytes that `trails` accepts, or of white space up to its
    /// last line break.
    #[inline]
    fn symbols_or_spaces_end(&self, start: usize, trails: impl Fn(u8) -> bool) -> usize {
        let body = start + usize::from(self.bytes[start] == b' ');
        if let Some((CharClass::Symbol | CharClass::Mark, next)) = self.character(body) {
            let end = self.symbols_end(next);
            return end + self.bytes[end..].iter().take_while(|&&byte| trails(byte)).count();
        }
        let end = self.run_end(start, |code| self.kinds[code] == CharClass::Space);
        match self.bytes[start..end].iter().rposition(|&byte| is_line_break(byte)) {
            Some(last) => start + last + 1,
            None => self.spaces_end(start),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::split::Marks;
    use super::*;
    use kintok_base::random::Random;

    fn splits() -> Vec<Split> {
        let mut splits = Vec::from_iter(
            ["gpt2", "cl100k", "o200k", "qwen", "multilingual"].map(Split::named).into_iter().flatten(),
        );
        for split in splits.clone().into_iter().filter(|split| split.family != Family::O200k) {
            splits.push(Split { marks: Marks::Only(vec!['\u{93e}'..='\u{94f}']), ..split.clone() });
            splits.push(Split { digits: Digits::FromRight(3), marks: Marks::All, ..split });
        }
        splits
    }

    #[test]
    fn the_words_are_the_matches_of_the_pattern() {
        let pieces = " | | |\n|\r|\t|\u{a0}|a|s|S|ll|re|word|WORD|Z|é|É|ǅ|ʰ|क|ि|\u{301}|\u{200d}|'|'|’|ſ|1|234|٣|/|.|“|👩";
        let prose = [" a", " the", " Az", " I", " zZ", "s", ",", ".", " of", " in", "@", "["];
        let scripts = [" я", " Я", "я", "я", " क", "क", "ि", "中", "。", "«", ",", "/", " ", "a"];
        let (pieces, mut random) = (Vec::from_iter(pieces.split('|')), Random::new(1));
        for split in splits() {
            assert_eq!(Split::from_json(&split.to_json()).as_ref(), Some(&split));
            let pattern = fancy_regex::Regex::new(&split.pattern()).unwrap();
            for round in 0..4000 {
                // Half of the texts are long and mostly plain, and so are taken a block at a time.
                let plain = [&prose[..], &scripts].get(round % 4).copied();
                let mut text = String::new();
                for _ in 0..if plain.is_some() { 60 } else { 12 } {
                    let from = match plain {
                        Some(plain) if random.bits() % 8 > 0 => plain,
                        _ => &pieces,
                    };
                    text += from[random.bits() as usize % from.len()];
                }
                let mut words = Vec::new();
                split.for_each_word(&text, |word| words.push(word));
                let matches = Vec::from_iter(pattern.find_iter(&text).map(|found| found.unwrap().as_str()));
                assert_eq!(words, matches, "{split:?}");
            }
        }
    }
}
