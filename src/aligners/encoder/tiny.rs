//! Tiny models with random weights, so that a backend can be checked without a download.

use std::collections::BTreeMap;
use std::path::Path;

use kintok_base::error::Result;
use kintok_base::output;
use kintok_base::random::Random;
use safetensors::tensor::TensorView;
use serde_json::json;

use super::architecture::{Architecture, Config, Part};
use super::families::FAMILIES;
use crate::aligners::Family;

/// The stored shape of every tensor, by name.
fn tensor_shapes(
    Architecture { shape, embeddings, layers }: &Architecture,
    vocab_size: usize,
) -> BTreeMap<String, Vec<usize>> {
    let mut shapes = BTreeMap::from([(embeddings.words.to_owned(), vec![vocab_size, shape.width])]);
    shapes.extend(embeddings.token_types.map(|name| (name.to_owned(), vec![2, shape.width])));
    let mut note = |part: &Part| {
        shapes.extend(part.name.clone().map(|name| (name, part.stored_shape.clone())));
        Ok(())
    };
    for part in embeddings.positions.iter().chain([&embeddings.norm.weight, &embeddings.norm.bias]) {
        note(part).expect("noting cannot fail");
    }
    for block in layers.iter().flatten() {
        block.try_map(&mut note).expect("noting cannot fail");
    }
    shapes
}

fn random_weights(shapes: &BTreeMap<String, Vec<usize>>) -> Vec<u8> {
    let (mut random, mut values) = (Random::new(1), Vec::new());
    for (name, shape) in shapes {
        // A layer norm's weight is initialised around 1.
        let centre = if shape.len() == 1 && name.ends_with("weight") { 1.0 } else { 0.0 };
        let numbers = (0..shape.iter().product()).map(|_: usize| centre + (random.unit() as f32 - 0.5) * 0.5);
        values.push(Vec::from_iter(numbers.flat_map(f32::to_le_bytes)));
    }
    let views = shapes.iter().zip(&values).map(|((name, shape), bytes)| {
        (name, TensorView::new(safetensors::Dtype::F32, shape.clone(), bytes).expect("sizes agree"))
    });
    safetensors::serialize(views, None).expect("the tensors are valid")
}

/// Writes a model of three layers into `folder`. Its vectors mean nothing.
pub fn write_tiny_model(folder: impl AsRef<Path>, family: Family) -> Result<()> {
    let mut vocab: Vec<String> =
        "[UNK] [PAD] [CLS] [SEP] the king house é 国 .".split(' ').map(String::from).collect();
    vocab.extend(('a'..='z').chain('A'..='Z').flat_map(|letter| [letter.to_string(), format!("##{letter}")]));
    let family = &FAMILIES[family as usize];
    let mut json = json!({
        "model_type": family.model_types[0], "vocab_size": vocab.len(), "num_hidden_layers": 3, "hidden_size": 32,
        "num_attention_heads": 4, "intermediate_size": 48, "hidden_dim": 48, "max_position_embeddings": 66,
        "pad_token_id": 1, "layer_norm_eps": 1e-12,
    });
    for &(key, value) in family.tiny_settings {
        json[key] = value.into();
    }
    let architecture =
        (family.read)(&Config { json: &json, path: folder.as_ref() }).expect("the sizes are sound");
    let saved = [
        ("config.json".to_owned(), json.to_string().into_bytes()),
        ("vocab.txt".to_owned(), vocab.join("\n").into_bytes()),
        ("model.safetensors".to_owned(), random_weights(&tensor_shapes(&architecture, vocab.len()))),
    ];
    output::save_together(folder.as_ref(), &saved, &[])
}
