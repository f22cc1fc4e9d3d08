//! Any `tokenizer.json`, run by the `tokenizers` crate.

use std::ops::Range;

use tokenizers::{
    Model, NormalizedString, Normalizer, OffsetReferential, OffsetType, PreTokenizedString, PreTokenizer,
};

use super::file::Pipeline;
use crate::traits::Token;
use crate::{Error, Result};

pub(super) fn failed(cause: tokenizers::Error) -> Error {
    Error::Invalid(format!("the tokenizer cannot handle this text: {cause}"))
}

pub(crate) struct Standard(pub tokenizers::Tokenizer);

impl Standard {
    pub fn new(json: &str) -> anyhow::Result<Self> {
        // The crate panics on some malformed files.
        let parsed = std::panic::catch_unwind(|| json.parse::<tokenizers::Tokenizer>());
        let mut tokenizer =
            parsed.unwrap_or_else(|_| Err("it is malformed".into())).map_err(anyhow::Error::from_boxed)?;
        tokenizer.with_padding(None).with_truncation(None).map_err(anyhow::Error::from_boxed)?;
        if let tokenizers::ModelWrapper::BPE(model) = tokenizer.get_model()
            && model.dropout.is_some()
        {
            let mut model = model.clone();
            model.dropout = None;
            tokenizer.with_model(model);
        }
        Ok(Self(tokenizer))
    }

    /// Only splits, for training.
    pub(super) fn splitter(pipeline: &Pipeline) -> Self {
        Self::new(&pipeline.to_json(&[], &super::file::bpe_json("BPE", &[], &[])))
            .expect("kintok's pipelines are valid")
    }

    fn split(&self, text: &str, reserved: bool) -> tokenizers::Result<PreTokenizedString> {
        let mut words = if reserved {
            self.0.get_added_vocabulary().extract_and_normalize(self.0.get_normalizer(), text)
        } else {
            let mut text = NormalizedString::from(text);
            self.0.get_normalizer().map_or(Ok(()), |normalizer| normalizer.normalize(&mut text))?;
            text.into()
        };
        self.0.get_pre_tokenizer().map_or(Ok(()), |splitter| splitter.pre_tokenize(&mut words))?;
        Ok(words)
    }

    /// Visits the normalised words that the model would see.
    pub fn for_each_word(&self, text: &str, mut visit: impl FnMut(&str)) -> Result<()> {
        let words = self.split(text, false).map_err(failed)?;
        words
            .get_splits(OffsetReferential::Normalized, OffsetType::None)
            .into_iter()
            .for_each(|(word, ..)| visit(word));
        Ok(())
    }

    /// Unless `reserved` tokens are wanted, one that the model itself finds is cut into plain ones.
    pub fn tokens(
        &self,
        text: &str,
        reserved: bool,
        is_reserved: impl Fn(u32) -> bool,
    ) -> Result<Vec<Token>> {
        let encode = || {
            let mut words = self.split(text, reserved)?;
            words.tokenize(|word| {
                let mut tokens = Vec::new();
                self.tokenize(word.get(), 0..word.len(), &|id| !reserved && is_reserved(id), &mut tokens)
                    .map(|()| tokens)
            })?;
            words.into_encoding(None, 0, OffsetType::Byte)
        };
        let encoding = encode().map_err(failed)?;
        Ok(encoding
            .get_ids()
            .iter()
            .zip(encoding.get_offsets())
            .map(|(&id, &(start, end))| Token { id, span: start..end })
            .collect())
    }

    fn tokenize(
        &self,
        word: &str,
        part: Range<usize>,
        is_barred: &dyn Fn(u32) -> bool,
        tokens: &mut Vec<tokenizers::Token>,
    ) -> tokenizers::Result<()> {
        for mut token in self.0.get_model().tokenize(&word[part.clone()])? {
            let (start, end) = (part.start + token.offsets.0, part.start + token.offsets.1);
            let middle = word.ceil_char_boundary(start + 1);
            if is_barred(token.id) && middle < end && word.get(start..end) == Some(&token.value) {
                self.tokenize(word, start..middle, is_barred, tokens)?;
                self.tokenize(word, middle..end, is_barred, tokens)?;
            } else {
                token.offsets = (start, end);
                tokens.push(token);
            }
        }
        Ok(())
    }
}
