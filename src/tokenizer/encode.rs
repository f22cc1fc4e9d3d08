//! Encoding and decoding, with the special tokens.

use kintok_base::error::{Result, fail};
use kintok_vocab::{Position, Recognise};
use rayon::prelude::*;

use super::GroupedTokenizer;

/// How to encode a text. One that holds a special token is refused, unless `ordinary` or `special` is set.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[cfg_attr(feature = "train", derive(clap::Args))]
#[non_exhaustive]
pub struct EncodeOptions {
    /// Start with the bos token
    #[cfg_attr(feature = "train", arg(long))]
    pub bos: bool,
    /// End with the eos token
    #[cfg_attr(feature = "train", arg(long))]
    pub eos: bool,
    /// Encode special tokens in the text as plain text
    #[cfg_attr(feature = "train", arg(long))]
    pub ordinary: bool,
    /// Encode special tokens in the text as their own ids
    #[cfg_attr(feature = "train", arg(long, conflicts_with = "ordinary"))]
    pub special: bool,
}

impl EncodeOptions {
    /// Sets [`bos`](Self::bos).
    pub fn with_bos(self, bos: bool) -> Self {
        Self { bos, ..self }
    }

    /// Sets [`eos`](Self::eos).
    pub fn with_eos(self, eos: bool) -> Self {
        Self { eos, ..self }
    }

    /// Sets [`special`](Self::special).
    pub fn with_special(self, special: bool) -> Self {
        Self { special, ..self }
    }

    /// Sets [`ordinary`](Self::ordinary).
    pub fn with_ordinary(self, ordinary: bool) -> Self {
        Self { ordinary, ..self }
    }
}

impl GroupedTokenizer {
    /// Which added tokens are still recognised in ordinary text. Published tokenizers add plain strings, such as
    /// runs of spaces, that their models expect as one token. Tokens reserved with kintok are control tokens,
    /// which text must not be able to inject.
    pub(super) fn recognised_as_ordinary(&self) -> Recognise {
        let added = self.tokenizer.added_tokens().iter();
        let mut words =
            added.filter(|token| !token.special && Some(token.id) != self.tokenizer.unk_id()).peekable();
        let has_words = words.peek().is_some();
        let has_markers = words.any(|word| self.reserved().any(|token| *token == word.content));
        if has_words && !has_markers { Recognise::Words } else { Recognise::None }
    }

    /// Which of the reserved tokens in `text` get their own id.
    pub fn recognised(&self, text: &str, options: EncodeOptions) -> Result<Recognise> {
        match (options.ordinary, options.special) {
            (true, true) => fail!(Config, "`ordinary` and `special` say the opposite; set one of them"),
            (true, false) => Ok(self.ordinary),
            (false, true) => Ok(Recognise::All),
            (false, false) => self.tokenizer.refuse_special(text).map(|()| Recognise::Words),
        }
    }

    /// The ids that `options` puts before and after a text.
    pub fn ends(&self, options: EncodeOptions) -> Result<[Option<u32>; 2]> {
        if (options.bos || options.eos) && self.special_tokens.is_empty() {
            fail!(Config, "this tokenizer has no special tokens, so it cannot add bos or eos");
        }
        if options.bos && self.bos_id().is_none() {
            fail!(Config, "this tokenizer has no bos token; leave out `bos`");
        }
        Ok([options.bos.then(|| self.bos_id()).flatten(), options.eos.then(|| self.eos_id()).flatten()])
    }

    /// The ids of `text`. Additional tokens in it are recognised, and a special token is refused.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        self.tokenizer.encode(text)
    }

    /// The ids of `text`, in which reserved tokens are plain text. Use it for text that you do not trust.
    pub fn encode_ordinary(&self, text: &str) -> Result<Vec<u32>> {
        self.encode_with(text, EncodeOptions::default().with_ordinary(true))
    }

    /// The ids of `text`, as `options` says.
    pub fn encode_with(&self, text: &str, options: EncodeOptions) -> Result<Vec<u32>> {
        let mut ids = Vec::with_capacity(text.len() / 3 + 4);
        self.encode_into(text, options, &mut ids).map(|()| ids)
    }

    /// Appends the ids of `text` to `ids`.
    pub fn encode_into(&self, text: &str, options: EncodeOptions, ids: &mut Vec<u32>) -> Result<()> {
        let [bos, eos] = self.ends(options)?;
        ids.extend(bos);
        self.tokenizer.encode_into(text, self.recognised(text, options)?, ids)?;
        ids.extend(eos);
        Ok(())
    }

    /// Encodes several texts. Token ids go to `ids`, and each text's end offset to `ends`. This is faster than
    /// encoding them one by one.
    pub fn encode_all_into(
        &self,
        texts: &[&str],
        options: EncodeOptions,
        ids: &mut Vec<u32>,
        ends: &mut Vec<usize>,
    ) -> Result<()> {
        if options.bos || options.eos {
            return texts
                .iter()
                .try_for_each(|text| self.encode_into(text, options, ids).map(|()| ends.push(ids.len())));
        }
        let recognise = texts.iter().try_fold(Recognise::None, |_, text| self.recognised(text, options))?;
        self.tokenizer.encode_all_into(texts, recognise, ids, ends)
    }

    /// The ids of each text, on all cores.
    pub fn encode_batch(
        &self,
        texts: &[impl AsRef<str> + Sync],
        options: EncodeOptions,
    ) -> Result<Vec<Vec<u32>>> {
        texts.par_iter().map(|text| self.encode_with(text.as_ref(), options)).collect()
    }

    /// The positions of `text`, with their offsets and, for CoBPE, their modifiers.
    pub fn encode_positions(&self, text: &str, options: EncodeOptions) -> Result<Vec<Position>> {
        let [bos, eos] = self.ends(options)?;
        let slots = self.tokenizer.slot_count();
        let mut positions = self.tokenizer.positions(text, self.recognised(text, options)?)?;
        positions.splice(0..0, bos.map(|id| Position::plain(id, 0..0, slots)));
        positions.extend(eos.map(|id| Position::plain(id, text.len()..text.len(), slots)));
        Ok(positions)
    }

    /// The tokens of `text`, as they are stored.
    pub fn tokenize(&self, text: &str) -> Result<Vec<&str>> {
        Ok(self.encode(text)?.into_iter().filter_map(|id| self.id_to_token(id)).collect())
    }

    fn special_ids(&self) -> Vec<u32> {
        let flagged =
            self.tokenizer.added_tokens().iter().filter(|token| token.special).map(|token| token.id);
        flagged.chain((0..3).filter_map(|role| self.role_id(role))).collect()
    }

    /// The text of `ids`, without the special tokens. Additional tokens stay.
    pub fn decode(&self, ids: &[u32]) -> Result<String> {
        // Most texts have no special token, and need no copy.
        let roles = [0, 1, 2].map(|role| self.role_id(role));
        if !ids.iter().any(|&id| self.tokenizer.is_reserved(id) || roles.contains(&Some(id))) {
            return self.tokenizer.decode(ids);
        }
        self.tokenizer.check_ids(ids.iter().copied())?;
        let special = self.special_ids();
        self.tokenizer.decode(&Vec::from_iter(ids.iter().copied().filter(|id| !special.contains(id))))
    }

    /// The text of `ids`, with the special tokens.
    pub fn decode_with_special(&self, ids: &[u32]) -> Result<String> {
        self.tokenizer.decode(ids)
    }

    /// The text of `positions`.
    pub fn decode_positions(&self, positions: &[Position], skip_special: bool) -> Result<String> {
        self.tokenizer.check_positions(positions)?;
        let skipped = if skip_special { self.special_ids() } else { Vec::new() };
        self.tokenizer.decode_positions(&Vec::from_iter(
            positions.iter().filter(|position| !skipped.contains(&position.base)).cloned(),
        ))
    }
}
