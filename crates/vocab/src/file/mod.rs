//! `tokenizer.json`: the parts that kintok reads itself, and how it writes one.

mod tokens;

use std::borrow::Cow;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::merging::Merge;

pub use tokens::Tokens;

/// Ids fit in this many bits, which merging and the word cache rely on.
pub const ID_BITS: u32 = 24;
pub const MAX_VOCAB_SIZE: usize = 1 << ID_BITS;
/// The `version` of files that only kintok can run. The `tokenizers` library refuses it, which is intended.
pub const OWN_VERSION: &str = "kintok-1";

/// An entry of `added_tokens` in `tokenizer.json`: a token that is matched before the model runs.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct AddedToken {
    /// Its id.
    pub id: u32,
    /// Its text.
    pub content: String,
    pub(crate) single_word: bool,
    pub(crate) lstrip: bool,
    pub(crate) rstrip: bool,
    pub(crate) normalized: bool,
    /// Whether it is a control token, such as the end of a text, and not an ordinary word.
    pub special: bool,
}

impl AddedToken {
    pub(crate) fn new(id: u32, content: &str, special: bool) -> Self {
        Self { id, content: content.to_owned(), special, ..Self::default() }
    }
}

/// The `version` of a file of any shape, or nothing.
pub fn version_of(json: &str) -> String {
    let file: Value = serde_json::from_str(json).unwrap_or_default();
    file["version"].as_str().unwrap_or_default().to_owned()
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct File<'a> {
    pub version: String,
    pub added_tokens: Vec<AddedToken>,
    pub normalizer: Value,
    pub pre_tokenizer: Value,
    pub decoder: Value,
    #[serde(borrow)]
    pub model: ModelFile<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ModelFile<'a> {
    #[serde(rename = "type")]
    kind: Option<String>,
    #[serde(borrow)]
    vocab: Option<&'a RawValue>,
    #[serde(borrow)]
    merges: Option<&'a RawValue>,
    pub unk_token: Option<String>,
    pub unk_id: Option<u32>,
    pub continuing_subword_prefix: Option<String>,
    pub end_of_word_suffix: Option<String>,
    pub byte_fallback: bool,
    pub ignore_merges: bool,
    pub fuse_unk: bool,
    pub max_input_chars_per_word: usize,
    pub modifiers: Value,
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// Reads `{token: id}` as a list, borrowing the tokens.
struct Entries;

impl<'a> Visitor<'a> for Entries {
    type Value = Vec<(Text<'a>, u32)>;

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("a map from tokens to ids")
    }

    fn visit_map<Map: MapAccess<'a>>(self, mut map: Map) -> Result<Self::Value, Map::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}

impl File<'_> {
    /// Whether the file uses no feature that only the `tokenizers` crate implements.
    pub fn is_plain(&self) -> bool {
        let strips = self.added_tokens.iter().any(|token| token.lstrip || token.rstrip || token.single_word);
        self.normalizer.is_null() && !strips && self.model.joins_plainly()
    }

    /// The model's tokens and the added ones.
    pub(crate) fn tokens(&self) -> anyhow::Result<Tokens> {
        let vocab = self.model.vocab.ok_or_else(|| anyhow::anyhow!("it has no model.vocab"))?;
        let entries = match self.model.kind() {
            "Unigram" => {
                self.model.pieces()?.into_iter().map(|(token, _)| Text(token.into())).zip(0..).collect()
            }
            _ => vocab.deserialize_map(Entries)?,
        };
        let mut tokens = Tokens::with_capacity(entries.len() + self.added_tokens.len());
        for (token, id) in &entries {
            tokens.insert(&token.0, *id)?;
        }
        for added in &self.added_tokens {
            anyhow::ensure!(!added.content.is_empty(), "an added token is empty");
            if tokens.id(&added.content).is_none() {
                tokens.insert(&added.content, added.id)?;
            }
        }
        Ok(tokens)
    }
}

impl ModelFile<'_> {
    /// Older files leave the type out.
    pub fn kind(&self) -> &str {
        match &self.kind {
            Some(kind) => kind,
            None if self.merges.is_some() => "BPE",
            None if self.vocab.is_some_and(|vocab| vocab.get().starts_with('[')) => "Unigram",
            None => "WordPiece",
        }
    }

    /// A Unigram model's pieces and their log-probabilities.
    pub fn pieces(&self) -> serde_json::Result<Vec<(String, f64)>> {
        serde_json::from_str(self.vocab.map_or("", RawValue::get))
    }

    /// Whether a merge's result is just its two tokens joined.
    pub fn joins_plainly(&self) -> bool {
        [&self.continuing_subword_prefix, &self.end_of_word_suffix]
            .iter()
            .all(|affix| affix.as_deref().is_none_or(str::is_empty))
    }

    pub fn has_merges(&self) -> bool {
        self.merges.is_some()
    }

    /// The merges, which a file gives as pairs or as strings with a space between the two.
    pub(crate) fn merges(&self, tokens: &Tokens) -> anyhow::Result<Vec<Merge>> {
        let (json, mut joined) = (self.merges.map_or("[]", RawValue::get), String::new());
        if let Ok(pairs) = serde_json::from_str::<Vec<[Text; 2]>>(json) {
            return pairs
                .iter()
                .map(|[left, right]| find_merge(tokens, (&left.0, &right.0), &mut joined))
                .collect();
        }
        let lines: Vec<Text> = serde_json::from_str(json)?;
        let pairs = lines.iter().map(|line| line.0.split_once(' ').unwrap_or((&line.0, "")));
        pairs.map(|pair| find_merge(tokens, pair, &mut joined)).collect()
    }
}

/// `joined` is scratch space, which spares an allocation for each merge.
fn find_merge(tokens: &Tokens, (left, right): (&str, &str), joined: &mut String) -> anyhow::Result<Merge> {
    joined.clear();
    joined.extend([left, right]);
    match [left, right, joined].map(|token| tokens.id(token)) {
        [Some(left), Some(right), Some(result)] => Ok(Merge { left, right, result }),
        _ => anyhow::bail!("the merge of {left:?} and {right:?} names a token that the vocabulary lacks"),
    }
}

pub fn vocab_json(tokens: &[String]) -> Value {
    // An id that a file left out stays out.
    let listed = tokens.iter().zip(0u32..).filter(|(token, _)| !token.is_empty());
    Value::Object(listed.map(|(token, id)| (token.clone(), id.into())).collect::<Map<_, _>>())
}

/// Merges are written as strings, which old and new versions of transformers both load.
pub(crate) fn bpe_json(kind: &str, tokens: &[String], merges: &[Merge]) -> Value {
    let merges: Vec<String> = merges
        .iter()
        .map(|merge| format!("{} {}", tokens[merge.left as usize], tokens[merge.right as usize]))
        .collect();
    json!({
        "type": kind, "dropout": null, "unk_token": null, "continuing_subword_prefix": null, "end_of_word_suffix": null,
        "fuse_unk": false, "byte_fallback": false, "vocab": vocab_json(tokens), "merges": merges,
    })
}

/// The stages around a tokenizer's model: the normalizer, the pre-tokenizer and the decoder.
#[derive(Default)]
pub struct Pipeline {
    pub normalizer: Value,
    pub pre_tokenizer: Value,
    pub decoder: Value,
}

impl Pipeline {
    /// Also cuts numbers into groups of so many digits, if that is asked for.
    pub fn splitting_digits(self, digits: Option<u8>) -> Self {
        let Some(digits) = digits else { return self };
        let split = isolate(digits_pattern(digits));
        let pre_tokenizer = match self.pre_tokenizer {
            Value::Null => split,
            first => json!({"type": "Sequence", "pretokenizers": [first, split]}),
        };
        Self { pre_tokenizer, ..self }
    }

    pub fn to_json(&self, added: &[AddedToken], model: &Value) -> String {
        let is_own = model["type"].as_str().is_some_and(|kind| kind.starts_with("Kintok"));
        let file = json!({
            "version": if is_own { OWN_VERSION } else { "1.0" }, "truncation": null, "padding": null, "added_tokens": added,
            "normalizer": self.normalizer, "pre_tokenizer": self.pre_tokenizer, "post_processor": null,
            "decoder": self.decoder, "model": model,
        });
        format!("{file:#}")
    }
}

pub fn replace(pattern: &str, content: &str) -> Value {
    json!({"type": "Replace", "pattern": {"Regex": pattern}, "content": content})
}

/// A pre-tokenizer that isolates each match of `pattern`.
pub fn isolate(pattern: &str) -> Value {
    json!({"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": false})
}

/// The pattern of a single digit, or of up to three from the right.
pub fn digits_pattern(digits: u8) -> &'static str {
    if digits == 1 { r"\p{N}" } else { r"\p{N}{1,3}(?=(?:\p{N}{3})*(?!\p{N}))" }
}
