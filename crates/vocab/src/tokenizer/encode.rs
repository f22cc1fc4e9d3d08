//! Text to ids and back, for every kind of [`Tokenizer`].

use std::ops::Range;

use kintok_base::error::{Error, Result, fail};
use kintok_base::random::Random;

use super::model::{Token, Word};
use super::normal_form::normalized;
use super::{SHORT_SPELLING, Tokenizer};
use crate::merging::Merges;
use crate::notation::{SPACE_MARK, fallback_token};

/// Which added tokens are matched in a text. The others are encoded as plain text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Recognise {
    /// All added tokens.
    All,
    /// The added tokens that are not special, such as `<think>` or a run of spaces.
    Words,
    /// No added tokens.
    None,
}

/// A way to draw one of a text's segmentations at random.
#[derive(Debug, Clone, Copy)]
pub enum Draw {
    /// Unigram: by its probability to this power.
    Sample(f64),
    /// BPE: by skipping each merge with this probability.
    Dropout(f64),
}

/// A reserved token, or the plain text between two.
pub(crate) struct Segment {
    pub span: Range<usize>,
    pub reserved: Option<u32>,
}

impl Tokenizer {
    /// The ids of `text`. Additional tokens in it are recognised, and a special token is refused.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        self.refuse_special(text)?;
        self.ids_of(text, Recognise::Words)
    }

    /// The ids of `text`, in which special tokens are recognised too.
    pub fn encode_special(&self, text: &str) -> Result<Vec<u32>> {
        self.ids_of(text, Recognise::All)
    }

    /// Fails if `text` contains a special token, since only the caller knows whether it is meant as a control
    /// token.
    pub fn refuse_special(&self, text: &str) -> Result<()> {
        for found in self.0.added_matcher.find_iter(text) {
            let token = &self.0.added[found.pattern()];
            if token.special {
                let advice = "set `special` if that token is meant, or `ordinary` if it is plain text";
                fail!(Invalid, "the text holds the special token {:?}; {advice}", token.content);
            }
        }
        Ok(())
    }

    /// The ids of `text`, in which reserved tokens are plain text. Use it for text that you do not trust.
    pub fn encode_ordinary(&self, text: &str) -> Result<Vec<u32>> {
        self.ids_of(text, Recognise::None)
    }

    /// One of the segmentations of `text`, drawn at random.
    pub fn encode_drawn(&self, text: &str, draw: Draw, seed: u64, recognise: Recognise) -> Result<Vec<u32>> {
        let mut random = Random::new(seed);
        match draw {
            Draw::Sample(alpha) if (0.0..=1e6).contains(&alpha) => {
                Ok(self.lattice(text, recognise)?.sample(alpha, &mut random))
            }
            Draw::Dropout(probability) if (0.0..=1.0).contains(&probability) => {
                let (merges, mut ids) = (self.require_merges()?, Vec::new());
                for Segment { span, reserved } in self.segments(text, recognise) {
                    if let Some(id) = reserved {
                        ids.push(id);
                        continue;
                    }
                    self.visit_words(&text[span], &mut |word| {
                        let mut symbols = self.symbols(word);
                        merges.apply_while(&mut symbols, |_| random.unit() >= probability);
                        ids.append(&mut symbols);
                    })?;
                }
                Ok(ids)
            }
            Draw::Sample(_) => fail!(Config, "`sample` must be 0 or more; 0.1 is a common choice"),
            Draw::Dropout(_) => fail!(Config, "`dropout` must be from 0 to 1; 0.1 is a common choice"),
        }
    }

    pub(crate) fn require_merges(&self) -> Result<&Merges> {
        let refusal = "`dropout` applies only to byte-level, classic and SentencePiece-style BPE";
        self.merges().ok_or_else(|| Error::Config(refusal.into()))
    }

    fn ids_of(&self, text: &str, recognise: Recognise) -> Result<Vec<u32>> {
        let mut ids = Vec::with_capacity(text.len() / 3 + 4);
        self.encode_into(text, recognise, &mut ids)?;
        Ok(ids)
    }

    /// Appends the ids of `text` to `ids`.
    pub fn encode_into(&self, text: &str, recognise: Recognise, ids: &mut Vec<u32>) -> Result<()> {
        match self.form_for(text) {
            Some(_) => self.encode_normalized(text, recognise, ids),
            None => self.0.model.encode(self, text, recognise, ids),
        }
    }

    /// Encodes several texts. Token ids go to `ids`, and each text's end offset to `ends`. This is faster than
    /// encoding them one by one.
    pub fn encode_all_into(
        &self,
        texts: &[&str],
        recognise: Recognise,
        ids: &mut Vec<u32>,
        ends: &mut Vec<usize>,
    ) -> Result<()> {
        if texts.iter().all(|text| self.form_for(text).is_none()) {
            return self.0.model.encode_all(self, texts, recognise, ids, ends);
        }
        texts
            .iter()
            .try_for_each(|text| self.encode_into(text, recognise, ids).map(|()| ends.push(ids.len())))
    }

    pub(crate) fn visit(&self, text: &str, recognise: Recognise, visit: &mut dyn FnMut(Token)) -> Result<()> {
        match self.form_for(text) {
            Some(form) => self.visit_normalized(text, form, recognise, visit),
            None => self.0.model.visit(self, text, recognise, visit),
        }
    }

    /// Visits the pre-tokens of `text`, without looking for added tokens.
    pub(crate) fn visit_words(&self, text: &str, visit: &mut dyn FnMut(Word<'_>)) -> Result<()> {
        self.0.model.visit_words(&normalized(text, self.0.normal_form), visit)
    }

    /// The tokens of `text`, with the bytes that each covers.
    pub fn tokens(&self, text: &str, recognise: Recognise) -> Result<Vec<Token>> {
        let mut tokens = Vec::with_capacity(text.len() / 4);
        self.visit(text, recognise, &mut |token| tokens.push(token))?;
        Ok(tokens)
    }

    /// Whether the token with this id must not be found in a text.
    pub(crate) fn is_barred(&self, id: u32, recognise: Recognise) -> bool {
        self.is_reserved(id)
            && match recognise {
                Recognise::All => false,
                Recognise::Words => self.0.added.iter().any(|token| token.id == id && token.special),
                Recognise::None => true,
            }
    }

    /// Cuts `text` at the reserved tokens that are recognised.
    pub(crate) fn segments<'a>(
        &'a self,
        text: &'a str,
        recognise: Recognise,
    ) -> impl Iterator<Item = Segment> + 'a {
        let searched = if recognise == Recognise::None { "" } else { text };
        let found = self
            .0
            .added_matcher
            .find_iter(searched)
            .map(|found| (found.range(), &self.0.added[found.pattern()]));
        let mut found =
            found.filter(move |(_, token)| recognise == Recognise::All || !token.special).peekable();
        let mut start = 0;
        std::iter::from_fn(move || {
            let segment = match found.next_if(|(span, _)| span.start == start) {
                Some((span, token)) => Segment { span, reserved: Some(token.id) },
                None => Segment {
                    span: start..found.peek().map_or(text.len(), |(span, _)| span.start),
                    reserved: None,
                },
            };
            start = segment.span.end;
            (!segment.span.is_empty()).then_some(segment)
        })
    }

    /// Visits `ids`, the encoding of the text at `span`, with their offsets. The model must be lossless, so that
    /// the tokens' lengths give the offsets.
    pub(crate) fn visit_in_place(&self, ids: &[u32], span: Range<usize>, visit: &mut dyn FnMut(Token)) {
        let (spellings, mut start) = (self.spellings(), span.start);
        for &id in ids {
            let end = span.end.min(start + spellings.get(id as usize).map_or(0, Vec::len));
            visit(Token { id, span: start..end });
            start = end;
        }
    }

    /// The ids of a character that the vocabulary lacks: those of its bytes, or else the unknown one.
    pub(crate) fn fallback(&self, character: char) -> Vec<u32> {
        let bytes = character.to_string().into_bytes();
        let ids: Option<Vec<u32>> =
            bytes.into_iter().map(|byte| self.token_to_id(&fallback_token(byte))).collect();
        match ids {
            Some(ids) if self.0.byte_fallback => ids,
            _ => Vec::from_iter(self.unk_id()),
        }
    }

    /// A word's ids before any merge.
    pub(crate) fn symbols(&self, word: Word<'_>) -> Vec<u32> {
        let Word::Spelled(word) = word else { return self.fallback(SPACE_MARK) };
        let mut symbols = Vec::with_capacity(word.len());
        for character in word.chars() {
            match self.token_to_id(character.encode_utf8(&mut [0; 4])) {
                Some(id) => symbols.push(id),
                None => symbols.extend(self.fallback(character)),
            }
        }
        symbols.extend(self.0.model.end_of_word().and_then(|token| self.token_to_id(token)));
        symbols
    }

    /// The text of `ids`, reserved tokens included. Invalid UTF-8 becomes U+FFFD.
    pub fn decode(&self, ids: &[u32]) -> Result<String> {
        self.check_ids(ids.iter().copied())?;
        self.0.model.decode(self, ids)
    }

    /// The concatenated text of `ids`.
    pub(crate) fn spell_out(&self, ids: &[u32]) -> String {
        let (short, mut bytes) = (self.short_spellings(), Vec::with_capacity(ids.len() * 5 + SHORT_SPELLING));
        for &id in ids {
            let block = &short[id as usize];
            match usize::from(block[SHORT_SPELLING - 1]) {
                // A fixed-size copy that is then truncated is faster than a variable-length one.
                length @ ..SHORT_SPELLING => {
                    let end = bytes.len() + length;
                    bytes.extend_from_slice(block);
                    bytes.truncate(end);
                }
                _ => bytes.extend_from_slice(&self.spellings()[id as usize]),
            }
        }
        String::from_utf8(bytes)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
    }

    /// Refuses an id that does not exist.
    pub fn check_ids(&self, ids: impl Iterator<Item = u32>) -> Result<()> {
        let size = self.vocab_size();
        for (position, id) in ids.enumerate() {
            if id as usize >= size {
                fail!(
                    OutOfRange,
                    "position {position}: the id {id} is out of range; there are {size} tokens"
                );
            }
        }
        Ok(())
    }
}
