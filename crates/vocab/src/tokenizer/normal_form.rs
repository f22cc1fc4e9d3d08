//! Unicode normalisation, which comes before any model. `é` can be one character or two, and a vocabulary that
//! has learned the one spends several tokens on the other.

use std::borrow::Cow;

use kintok_base::error::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokenizers::NormalizedString;
use tokenizers::normalizer::Range;
use unicode_normalization_alignments::{self as unicode, IsNormalized, UnicodeNormalization};

use super::Tokenizer;
use super::encode::Recognise;
use super::model::Token;
use crate::file::File;

// These are the tables that `tokenizers` uses. Newer ones would give other ids for a few rare marks.

/// A normal form of Unicode.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum NormalForm {
    /// Composes letters with their accents.
    Nfc,
    /// Also replaces ligatures, full-width letters and the like with plain ones.
    Nfkc,
}

impl NormalForm {
    fn to_json(self) -> Value {
        json!({"type": if self == Self::Nfc { "NFC" } else { "NFKC" }})
    }

    /// The `tokenizer.json` in which this comes before any other normaliser.
    pub(crate) fn add_to(self, json: &str) -> String {
        let mut file: Value = serde_json::from_str(json).expect("a method writes JSON");
        file["normalizer"] = match file["normalizer"].take() {
            Value::Null => self.to_json(),
            normalizer => json!({"type": "Sequence", "normalizers": [self.to_json(), normalizer]}),
        };
        format!("{file:#}")
    }

    /// Removes the normal form from `file` and returns it, if it is the first normalizer and can be applied
    /// separately.
    pub(crate) fn take_from(file: &mut File<'_>) -> Option<Self> {
        let (first, rest) = match file.normalizer["normalizers"].as_array().map(Vec::as_slice) {
            Some([first, rest]) => (first, rest.clone()),
            Some([first]) => (first, Value::Null),
            _ => (&file.normalizer, Value::Null),
        };
        let form = [Self::Nfc, Self::Nfkc].into_iter().find(|form| form.to_json() == *first)?;
        if file.added_tokens.iter().any(|token| token.normalized) {
            return None;
        }
        file.normalizer = rest;
        Some(form)
    }

    /// Unicode's quick check: true only if `text` is certainly in this form.
    fn holds_surely(self, text: &str) -> bool {
        // NFC changes no character below U+0300, and the first byte shows whether a character is below that.
        let first_doubtful = if self == Self::Nfc { 0xCC } else { 0x80 };
        text.bytes().fold(0, u8::max) < first_doubtful
            || IsNormalized::Yes
                == match self {
                    Self::Nfc => unicode::is_nfc_quick(text.chars()),
                    Self::Nfkc => unicode::is_nfkc_quick(text.chars()),
                }
    }
}

pub(crate) fn normalized(text: &str, form: Option<NormalForm>) -> Cow<'_, str> {
    match form.filter(|form| !form.holds_surely(text)) {
        None => text.into(),
        Some(NormalForm::Nfc) => text.nfc().map(|(character, _)| character).collect(),
        Some(NormalForm::Nfkc) => text.nfkc().map(|(character, _)| character).collect(),
    }
}

/// Added tokens are matched before normalising, so that normalisation can neither create nor break one.
impl Tokenizer {
    /// The form that `text` must be brought into, if it is not there already.
    pub(crate) fn form_for(&self, text: &str) -> Option<NormalForm> {
        self.0.normal_form.filter(|form| !form.holds_surely(text))
    }

    pub(crate) fn encode_normalized(
        &self,
        text: &str,
        recognise: Recognise,
        ids: &mut Vec<u32>,
    ) -> Result<()> {
        for segment in self.segments(text, recognise) {
            match segment.reserved {
                Some(id) => ids.push(id),
                None => {
                    let normal = normalized(&text[segment.span], self.0.normal_form);
                    self.0.model.encode(self, &normal, Recognise::None, ids)?
                }
            }
        }
        Ok(())
    }

    /// Visits the tokens of `text` in `form`, with their places in `text` as it is.
    pub(crate) fn visit_normalized(
        &self,
        text: &str,
        form: NormalForm,
        recognise: Recognise,
        visit: &mut dyn FnMut(Token),
    ) -> Result<()> {
        for segment in self.segments(text, recognise) {
            if let Some(id) = segment.reserved {
                visit(Token { id, span: segment.span });
                continue;
            }
            let (start, mut normal) =
                (segment.span.start, NormalizedString::from(&text[segment.span.clone()]));
            match form {
                NormalForm::Nfc => normal.nfc(),
                NormalForm::Nfkc => normal.nfkc(),
            };
            // A composed letter maps back to its base letter only, so each token is extended to the start of the
            // next.
            let place = |byte: usize| normal.convert_offsets(Range::Normalized(byte..byte + 1));
            self.0.model.visit_plain(self, normal.get(), &mut |Token { id, span }| {
                let first = place(span.start).map_or(normal.len_original(), |place| place.start);
                let last = place(span.end.saturating_sub(1)).map_or(first, |place| place.end);
                let next = place(span.end).map_or(normal.len_original(), |place| place.start);
                visit(Token { id, span: start + first..start + last.max(next).max(first) });
            })?;
        }
        Ok(())
    }
}
