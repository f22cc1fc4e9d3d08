//! What Unigram and the SentencePiece-style algorithms share: `▁` stands for a space, and an unknown character
//! falls back to byte tokens, so encoding is lossless.

mod model_file;

use std::sync::OnceLock;

use kintok_base::error::Result;
use serde_json::{Value, json};

use crate::file::{self, Pipeline};
use crate::notation::{SPACE_MARK, UNKNOWN, fallback_token, spell_marked};
use crate::tokenizer::{Recognise, Saved, Standard, Token, Tokenizer, TokenizerModel, Word, stretches};
use crate::training::{CountedWords, Reserved, Symbolic, Training};

pub use model_file::{Reading, from_model_file};

/// The default limit on a piece's length, in characters.
pub const MAX_PIECE_LENGTH: usize = 16;

/// A normalizer that only replaces spaces with `▁`. Its exact form also tells kintok to keep a literal `▁`
/// distinct from a space, which other tokenizers do not do.
pub fn exact_normalizer() -> Value {
    file::replace(r"\x20", "▁")
}

pub fn decoder(strips_first_space: bool) -> Value {
    let mut decoders =
        vec![file::replace("▁", " "), json!({"type": "ByteFallback"}), json!({"type": "Fuse"})];
    if strips_first_space {
        decoders.push(json!({"type": "Strip", "content": " ", "start": 1, "stop": 0}));
    }
    json!({"type": "Sequence", "decoders": decoders})
}

pub fn pipeline(pre_tokenizer: Value, digits: Option<u8>) -> Pipeline {
    Pipeline { normalizer: exact_normalizer(), pre_tokenizer, decoder: decoder(false) }
        .splitting_digits(digits)
}

pub(crate) fn symbolic(reserved: &Reserved) -> Symbolic {
    let mut symbolic = Symbolic::new(reserved);
    symbolic.tokens.insert(UNKNOWN.into());
    symbolic.tokens.extend((0..=255).map(fallback_token));
    symbolic
}

/// Counts the words of `pipeline`. A literal `▁` is encoded as its bytes, so it is in no word.
pub(crate) fn count_words(training: &Training<'_>, pipeline: &Pipeline) -> Result<CountedWords> {
    let splitter = Standard::splitter(pipeline);
    training.count_words(|text, visit| {
        for part in text.split(SPACE_MARK) {
            splitter.for_each_word(part, &mut *visit)?;
        }
        Ok(())
    })
}

/// The encoder of a vocabulary with the [`exact_normalizer`].
pub(crate) struct Exact {
    standard: Standard,
    /// The length of the longest token, in characters.
    longest_token: OnceLock<usize>,
}

impl Exact {
    /// The encoder for a saved file, if it marks spaces exactly and its model is of this `kind`.
    pub fn load(
        Saved { json, file, .. }: &Saved<'_>,
        kind: &str,
    ) -> anyhow::Result<Option<Box<dyn TokenizerModel>>> {
        let model = &file.model;
        if model.kind() != kind
            || file.normalizer != exact_normalizer()
            || !model.byte_fallback
            || model.ignore_merges
        {
            return Ok(None);
        }
        Ok(Some(Box::new(Self { standard: Standard::new(json)?, longest_token: OnceLock::new() })))
    }

    /// Whether some token could lie across `at`. Where none can, every segmentation has a boundary.
    fn is_spanned(&self, tokenizer: &Tokenizer, text: &str, at: usize) -> bool {
        let lengths = tokenizer.0.tokens.iter().map(|token| token.chars().count());
        let longest = *self.longest_token.get_or_init(|| lengths.max().unwrap_or(0));
        for (start, _) in text[..at].char_indices().rev().take(longest) {
            for (offset, last) in text[at..].char_indices().take(longest) {
                let across = text[start..at + offset + last.len_utf8()].replace(' ', "▁");
                if tokenizer.token_to_id(&across).is_some() {
                    return true;
                }
            }
        }
        false
    }

    fn encode_stretch(&self, tokenizer: &Tokenizer, text: &str) -> Result<Vec<u32>> {
        let mut ids = Vec::new();
        // The crate's own merging is slower on long lines.
        if let Some(merges) = tokenizer.merges() {
            self.visit_words(text, &mut |word| {
                let mut symbols = tokenizer.symbols(word);
                merges.apply(&mut symbols);
                ids.append(&mut symbols);
            })?;
            return Ok(ids);
        }
        for (index, part) in text.split(SPACE_MARK).enumerate() {
            if index > 0 {
                ids.extend(tokenizer.fallback(SPACE_MARK));
            }
            self.standard.visit(tokenizer, part, Recognise::None, &mut |token| ids.push(token.id))?;
        }
        Ok(ids)
    }
}

impl TokenizerModel for Exact {
    fn spell(&self, token: &str) -> Vec<u8> {
        spell_marked(token, true)
    }

    fn visit_plain(&self, tokenizer: &Tokenizer, text: &str, visit: &mut dyn FnMut(Token)) -> Result<()> {
        for stretch in stretches(text, |at| !self.is_spanned(tokenizer, text, at)) {
            let ids = self.encode_stretch(tokenizer, &text[stretch.clone()])?;
            tokenizer.visit_in_place(&ids, stretch, visit);
        }
        Ok(())
    }

    fn encode(
        &self,
        tokenizer: &Tokenizer,
        text: &str,
        recognise: Recognise,
        ids: &mut Vec<u32>,
    ) -> Result<()> {
        self.standard.encode_all(tokenizer, &[text], recognise, ids, &mut Vec::new())
    }

    fn encode_all(
        &self,
        tokenizer: &Tokenizer,
        texts: &[&str],
        recognise: Recognise,
        ids: &mut Vec<u32>,
        ends: &mut Vec<usize>,
    ) -> Result<()> {
        self.standard.encode_all(tokenizer, texts, recognise, ids, ends)
    }

    fn visit_words(&self, text: &str, visit: &mut dyn FnMut(Word<'_>)) -> Result<()> {
        for (index, part) in text.split(SPACE_MARK).enumerate() {
            if index > 0 {
                visit(Word::LiteralMark);
            }
            self.standard.for_each_word(part, |word| visit(Word::Spelled(word)))?;
        }
        Ok(())
    }

    fn companion_files(&self, tokenizer: &Tokenizer) -> Vec<(String, Vec<u8>)> {
        // A SentencePiece `.model` with normalisation would need a precompiled character map, so none is written.
        let bytes =
            if tokenizer.0.normal_form.is_none() { model_file::to_model_file(tokenizer) } else { None };
        Vec::from_iter(bytes.map(|bytes| ("tokenizer.model".into(), bytes)))
    }
}
