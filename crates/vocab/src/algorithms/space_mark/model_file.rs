//! SentencePiece's `.model` files. Only the fields that change the ids are declared.

use anyhow::{bail, ensure};
use prost::Message;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use crate::file::{self, AddedToken, Pipeline, digits_pattern};
use crate::merging::Merge;
use crate::notation::{NEVER, fallback_byte};
use crate::tokenizer::Tokenizer;

const UNIGRAM: i32 = 1;
const BPE: i32 = 2;

const NORMAL: i32 = 1;
const UNKNOWN: i32 = 2;
const CONTROL: i32 = 3;
const USER_DEFINED: i32 = 4;
const BYTE: i32 = 6;

#[derive(Message)]
struct ModelProto {
    #[prost(message, repeated, tag = "1")]
    pieces: Vec<Piece>,
    #[prost(message, required, tag = "2")]
    trainer: TrainerSpec,
    #[prost(message, required, tag = "3")]
    normalizer: NormalizerSpec,
}

#[derive(Message)]
struct Piece {
    #[prost(string, required, tag = "1")]
    text: String,
    #[prost(float, required, tag = "2")]
    score: f32,
    #[prost(int32, required, tag = "3", default = "1")]
    kind: i32,
}

#[derive(Message)]
struct TrainerSpec {
    #[prost(int32, required, tag = "3", default = "1")]
    model_type: i32,
    #[prost(bool, required, tag = "24")]
    space_is_suffix: bool,
    #[prost(bool, required, tag = "35")]
    byte_fallback: bool,
}

#[derive(Message)]
struct NormalizerSpec {
    #[prost(bytes = "vec", required, tag = "2")]
    charsmap: Vec<u8>,
    #[prost(bool, required, tag = "3", default = "true")]
    add_dummy_prefix: bool,
    #[prost(bool, required, tag = "4", default = "true")]
    remove_extra_whitespaces: bool,
}

/// Whose behaviour a `.model` is converted to.
#[derive(Clone, Copy, PartialEq)]
pub enum Reading {
    /// That of `sentencepiece`, which matches a user-defined piece in the normalised text.
    Alone,
    /// That of transformers, which cuts the text at such a piece first.
    InFolder,
    /// The same, with the ids that fairseq trained XLM-R on: `<s>`, `<pad>`, `</s>` and `<unk>` come first, and `<mask>` last.
    AsXlmRoberta,
}

impl Piece {
    fn control(text: &str) -> Self {
        Self { text: text.to_owned(), score: 0.0, kind: CONTROL }
    }
}

/// The `.model` of a tokenizer that marks spaces exactly, if one can express its split.
pub fn to_model_file(tokenizer: &Tokenizer) -> Option<Vec<u8>> {
    let file = tokenizer.file();
    // Single digits need no pre-tokenizer, since no piece has two. Words and groups of three digits do need one.
    if !file.pre_tokenizer.is_null() && file.pre_tokenizer != file::isolate(digits_pattern(1)) {
        return None;
    }
    // SentencePiece refuses a piece with a NUL character.
    if tokenizer.0.tokens.iter().any(|token| token.contains('\0')) {
        return None;
    }
    let (scores, mut pieces) = (tokenizer.scores(), Vec::new());
    for (id, text) in (0..).zip(tokenizer.0.tokens.iter()) {
        // For BPE the score is only a rank.
        let score =
            scores.and_then(|scores| scores.get(id as usize)).map_or(-(id as f32), |&score| score as f32);
        let kind = match id {
            _ if Some(id) == tokenizer.unk_id() => UNKNOWN,
            _ if tokenizer.is_reserved(id) => CONTROL,
            _ if fallback_byte(text).is_some() => BYTE,
            _ => NORMAL,
        };
        pieces.push(Piece { text: text.to_owned(), score, kind });
    }
    let model_type = if scores.is_some() { UNIGRAM } else { BPE };
    let trainer = TrainerSpec { model_type, space_is_suffix: false, byte_fallback: true };
    let normalizer =
        NormalizerSpec { charsmap: Vec::new(), add_dummy_prefix: false, remove_extra_whitespaces: false };
    Some(ModelProto { pieces, trainer, normalizer }.encode_to_vec())
}

/// The `tokenizer.json` that encodes as the `.model` does.
pub fn from_model_file(bytes: &[u8], reading: Reading) -> anyhow::Result<String> {
    let ModelProto { mut pieces, trainer, normalizer } = ModelProto::decode(bytes)?;
    ensure!(!trainer.space_is_suffix, "spaces as suffixes are not supported");
    if reading == Reading::AsXlmRoberta {
        ensure!(pieces.len() > 3, "it has too few pieces");
        let unknown = Piece { kind: UNKNOWN, ..Piece::control("<unk>") };
        pieces.splice(..3, ["<s>", "<pad>", "</s>"].map(Piece::control).into_iter().chain([unknown]));
        pieces.push(Piece::control("<mask>"));
    }
    let Some(unknown) = pieces.iter().position(|piece| piece.kind == UNKNOWN) else {
        bail!("it has no unknown piece")
    };
    let mut model = match trainer.model_type {
        UNIGRAM => unigram_json(&pieces, unknown),
        BPE => bpe_json(&pieces, unknown),
        _ => bail!("only Unigram and BPE models are supported"),
    };
    model["byte_fallback"] = trainer.byte_fallback.into();

    let mut steps = normalizer_steps(&normalizer)?;
    let user_defined = Vec::from_iter(
        pieces
            .iter()
            .filter(|piece| piece.kind == USER_DEFINED)
            .map(|piece| regex_syntax::escape(&piece.text)),
    );
    let is_normalized = reading == Reading::Alone && !steps.is_empty();
    if is_normalized && normalizer.add_dummy_prefix && !user_defined.is_empty() {
        // An added token's own text is normalised too, and with a prefix it would match only at the start of a word.
        steps.push(file::replace(&format!(r"\A▁(?=(?:{})\z)", user_defined.join("|")), ""));
    }
    let mut added = Vec::new();
    for (id, piece) in (0..).zip(&pieces) {
        match piece.kind {
            CONTROL => added.push(AddedToken::new(id, &piece.text, true)),
            USER_DEFINED => added
                .push(AddedToken { normalized: is_normalized, ..AddedToken::new(id, &piece.text, false) }),
            _ => {}
        }
    }
    let pipeline = Pipeline {
        normalizer: if steps.is_empty() {
            super::exact_normalizer()
        } else {
            json!({"type": "Sequence", "normalizers": steps})
        },
        pre_tokenizer: Value::Null,
        decoder: super::decoder(normalizer.add_dummy_prefix),
    };
    Ok(pipeline.to_json(&added, &model))
}

fn unigram_json(pieces: &[Piece], unknown: usize) -> Value {
    let mut vocab = Vec::new();
    for piece in pieces {
        // Pieces that stand for no text score 0 in the file, which would make them the best match.
        let is_text = matches!(piece.kind, NORMAL | USER_DEFINED);
        vocab.push((&piece.text, if is_text { f64::from(piece.score) } else { NEVER }));
    }
    json!({"type": "Unigram", "unk_id": unknown, "vocab": vocab})
}

fn bpe_json(pieces: &[Piece], unknown: usize) -> Value {
    let tokens: Vec<String> = pieces.iter().map(|piece| piece.text.clone()).collect();
    let mut model = file::bpe_json("BPE", &tokens, &merges(pieces));
    model["unk_token"] = tokens[unknown].clone().into();
    model["fuse_unk"] = true.into();
    model
}

/// Recovers a merge list. SentencePiece merges any two adjacent pieces that form a piece, the highest score
/// first.
fn merges(pieces: &[Piece]) -> Vec<Merge> {
    let mut normal: Vec<(u32, &Piece)> =
        (0..).zip(pieces).filter(|(_, piece)| piece.kind == NORMAL).collect();
    normal.sort_by(|a, b| b.1.score.total_cmp(&a.1.score));
    let ids: FxHashMap<&str, u32> = normal.iter().map(|&(id, piece)| (piece.text.as_str(), id)).collect();
    let mut merges = Vec::new();
    for (result, Piece { text, .. }) in normal {
        for (at, _) in text.char_indices().skip(1) {
            if let (Some(&left), Some(&right)) = (ids.get(&text[..at]), ids.get(&text[at..])) {
                merges.push(Merge { left, right, result });
            }
        }
    }
    merges
}

/// The normalizers, or none if spaces are only to be marked.
fn normalizer_steps(spec: &NormalizerSpec) -> anyhow::Result<Vec<Value>> {
    let mut steps = Vec::new();
    if let Some(trie_size) = spec.charsmap.first_chunk().map(|size| u32::from_le_bytes(*size) as usize) {
        ensure!(trie_size <= spec.charsmap.len(), "its normalisation table is cut short");
        steps.push(serde_json::to_value(tokenizers::normalizers::Precompiled::from(&spec.charsmap)?)?);
    }
    if spec.remove_extra_whitespaces {
        steps.extend([file::replace(" {2,}", " "), file::replace(r"\A | \z", "")]);
    }
    if spec.add_dummy_prefix {
        steps.push(json!({"type": "Prepend", "prepend": "▁"}));
    }
    steps.extend((!steps.is_empty()).then(|| file::replace(" ", "▁")));
    Ok(steps)
}
