//! SentencePiece's `.model` files. Only the fields that change the ids are declared.

use anyhow::{bail, ensure};
use prost::Message;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::file::{self, AddedToken, Pipeline};
use super::{Tokenizer, fallback_byte};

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

/// The `.model` of a tokenizer that marks spaces and does not split, which is all that one can express.
pub fn from_tokenizer(tokenizer: &Tokenizer) -> Option<Vec<u8>> {
    let file = tokenizer.file();
    if file.normalizer != file::exact_space_normalizer()
        || file.pre_tokenizer["type"] == "Metaspace"
        || file.pre_tokenizer["type"] == "Sequence"
    {
        return None;
    }
    // Threes of digits are counted from the right, which no list of pieces can do.
    if !file.pre_tokenizer.is_null()
        && file.pre_tokenizer["pattern"]["Regex"] != super::byte_level::digits_pattern(1)
    {
        return None;
    }
    let scores = file.model.pieces().ok();
    let piece = |(id, text): (u32, &str)| Piece {
        text: text.to_owned(),
        score: scores
            .as_ref()
            .and_then(|scores| scores.get(id as usize))
            .map_or(-(id as f32), |(_, score)| *score as f32),
        kind: match id {
            _ if Some(id) == tokenizer.unk_id() => UNKNOWN,
            _ if tokenizer.is_reserved(id) => CONTROL,
            _ if fallback_byte(text).is_some() => BYTE,
            _ => NORMAL,
        },
    };
    let model = ModelProto {
        pieces: (0..).zip(tokenizer.0.tokens.iter()).map(piece).collect(),
        trainer: TrainerSpec {
            model_type: if scores.is_some() { UNIGRAM } else { BPE },
            space_is_suffix: false,
            byte_fallback: true,
        },
        normalizer: NormalizerSpec {
            charsmap: Vec::new(),
            add_dummy_prefix: false,
            remove_extra_whitespaces: false,
        },
    };
    Some(model.encode_to_vec())
}

/// The `tokenizer.json` that encodes as the `.model` does.
pub fn to_json(bytes: &[u8]) -> anyhow::Result<String> {
    let ModelProto { pieces, trainer, normalizer } = ModelProto::decode(bytes)?;
    ensure!(!trainer.space_is_suffix, "spaces as suffixes are not supported");
    let Some(unknown) = pieces.iter().position(|piece| piece.kind == UNKNOWN) else {
        bail!("it has no unknown piece")
    };
    let mut model = match trainer.model_type {
        UNIGRAM => {
            // Pieces that stand for no text score 0 in the file, which would make them the best match.
            let score = |piece: &Piece| {
                if matches!(piece.kind, NORMAL | USER_DEFINED) {
                    piece.score
                } else {
                    super::train::NEVER as f32
                }
            };
            json!({"type": "Unigram", "unk_id": unknown, "vocab": Vec::from_iter(pieces.iter().map(|piece| (&piece.text, f64::from(score(piece)))))})
        }
        BPE => {
            let tokens: Vec<String> = pieces.iter().map(|piece| piece.text.clone()).collect();
            let mut model = file::bpe_json("BPE", &tokens, &merges(&pieces));
            (model["unk_token"], model["fuse_unk"]) = (tokens[unknown].clone().into(), true.into());
            model
        }
        _ => bail!("only Unigram and BPE models are supported"),
    };
    model["byte_fallback"] = trainer.byte_fallback.into();
    let reserved = (0..).zip(&pieces).filter(|(_, piece)| matches!(piece.kind, CONTROL | USER_DEFINED));
    let added = reserved.map(|(id, piece)| AddedToken {
        id,
        content: piece.text.clone(),
        special: piece.kind == CONTROL,
        ..AddedToken::default()
    });
    let pipeline = Pipeline {
        normalizer: normalizer_json(&normalizer)?,
        pre_tokenizer: Value::Null,
        decoder: file::space_mark_decoder(normalizer.add_dummy_prefix),
    };
    Ok(pipeline.to_json(&added.collect::<Vec<_>>(), &model))
}

/// SentencePiece merges any two neighbours that form a piece, the best piece first.
fn merges(pieces: &[Piece]) -> Vec<[u32; 3]> {
    let mut normal: Vec<(u32, &Piece)> =
        (0..).zip(pieces).filter(|(_, piece)| piece.kind == NORMAL).collect();
    normal.sort_by(|a, b| b.1.score.total_cmp(&a.1.score));
    let ids: FxHashMap<&str, u32> = normal.iter().map(|&(id, piece)| (piece.text.as_str(), id)).collect();
    let mut merges = Vec::new();
    for (id, Piece { text, .. }) in normal {
        merges.extend(
            text.char_indices()
                .skip(1)
                .filter_map(|(at, _)| Some([*ids.get(&text[..at])?, *ids.get(&text[at..])?, id])),
        );
    }
    merges
}

fn normalizer_json(spec: &NormalizerSpec) -> anyhow::Result<Value> {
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
    if steps.is_empty() {
        return Ok(file::exact_space_normalizer());
    }
    steps.push(file::replace(" ", "▁"));
    Ok(json!({"type": "Sequence", "normalizers": steps}))
}
