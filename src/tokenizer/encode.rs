//! Encoding and decoding, with the special tokens.

use rayon::prelude::*;

use super::GroupedTokenizer;
use crate::Result;
use crate::error::fail;
use crate::vocab::Recognise;
use crate::vocab::cobpe::Position;

/// How to encode a text.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct EncodeOptions {
    /// Starts with the bos token.
    pub bos: bool,
    /// Ends with the eos token.
    pub eos: bool,
    /// Takes reserved tokens in the text for plain text.
    pub ordinary: bool,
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

    /// Sets [`ordinary`](Self::ordinary).
    pub fn with_ordinary(self, ordinary: bool) -> Self {
        Self { ordinary, ..self }
    }
}

impl GroupedTokenizer {
    /// Other people's tokenizers add plain words, such as runs of spaces, which their models expect whole.
    /// The tokens that a user reserved here are markers, which a text must not be able to forge.
    pub(super) fn recognised_as_ordinary(&self) -> Recognise {
        let added = self.tokenizer.added_tokens().iter();
        let mut words =
            added.filter(|token| !token.special && Some(token.id) != self.tokenizer.unk_id()).peekable();
        let has_words = words.peek().is_some();
        let has_markers = words.any(|word| self.reserved().any(|token| *token == word.content));
        if has_words && !has_markers { Recognise::Words } else { Recognise::None }
    }

    pub(crate) fn recognised(&self, options: EncodeOptions) -> Recognise {
        if options.ordinary { self.ordinary } else { Recognise::All }
    }

    /// The ids that `options` puts before and after a text.
    pub(crate) fn ends(&self, options: EncodeOptions) -> Result<[Option<u32>; 2]> {
        if (options.bos || options.eos) && self.special_tokens.is_empty() {
            fail!(Config, "this tokenizer has no special tokens, so it cannot add bos or eos");
        }
        if options.bos && self.bos_id().is_none() {
            fail!(Config, "this tokenizer has no bos token; leave out --bos");
        }
        Ok([options.bos.then(|| self.bos_id()).flatten(), options.eos.then(|| self.eos_id()).flatten()])
    }

    /// The ids of `text`. Reserved tokens in it are recognised.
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
        self.tokenizer.encode_into(text, self.recognised(options), ids)?;
        ids.extend(eos);
        Ok(())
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
        let ([bos, eos], mut positions) =
            (self.ends(options)?, self.tokenizer.positions(text, self.recognised(options))?);
        let at = |place: usize| move |id| Position::plain(id, place..place, self.tokenizer.slots().len());
        positions.splice(0..0, bos.map(at(0)));
        positions.extend(eos.map(at(text.len())));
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
