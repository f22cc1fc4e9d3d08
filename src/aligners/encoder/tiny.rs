//! Tiny models with random weights, so that a backend can be checked without a download.

use std::path::Path;

use safetensors::tensor::TensorView;
use serde_json::json;

use crate::random::Random;
use crate::{Result, files};

const DEPTH: usize = 3;
const WIDTH: usize = 32;
const INNER: usize = 48;
const POSITIONS: usize = 66;

/// An architecture that the backends run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Family {
    /// BERT.
    Bert,
    /// XLM-R.
    XlmRoberta,
    /// DistilBERT.
    DistilBert,
}

/// Writes a model of three layers into `folder`. Its vectors mean nothing.
pub fn write_tiny_model(folder: impl AsRef<Path>, family: Family) -> Result<()> {
    let mut vocab: Vec<String> =
        "[UNK] [PAD] [CLS] [SEP] the king house é 国 .".split(' ').map(String::from).collect();
    vocab.extend(('a'..='z').chain('A'..='Z').flat_map(|letter| [letter.to_string(), format!("##{letter}")]));
    let (kind, stack, parts) = match family {
        Family::DistilBert => (
            "distilbert",
            "transformer",
            "attention.q_lin attention.k_lin attention.v_lin attention.out_lin sa_layer_norm ffn.lin1 ffn.lin2 output_layer_norm",
        ),
        _ => (
            if family == Family::Bert { "bert" } else { "xlm-roberta" },
            "encoder",
            "attention.self.query attention.self.key attention.self.value attention.output.dense attention.output.LayerNorm \
             intermediate.dense output.dense output.LayerNorm",
        ),
    };
    let tables = [("word", vocab.len()), ("position", POSITIONS), ("token_type", 2)];
    let mut shapes: Vec<_> = tables
        .iter()
        .map(|(name, rows)| (format!("embeddings.{name}_embeddings.weight"), vec![*rows, WIDTH]))
        .collect();
    let square: &[usize] = &[WIDTH, WIDTH];
    let sizes = [square, square, square, square, &[WIDTH], &[INNER, WIDTH], &[WIDTH, INNER], &[WIDTH]];
    let layers = (0..DEPTH).flat_map(|layer| {
        parts.split(' ').zip(sizes).map(move |(part, size)| (format!("{stack}.layer.{layer}.{part}"), size))
    });
    for (name, size) in layers.chain([("embeddings.LayerNorm".to_owned(), sizes[4])]) {
        shapes.extend([(format!("{name}.weight"), size.to_vec()), (format!("{name}.bias"), vec![size[0]])]);
    }
    let mut random = Random::new(1);
    let mut fill = |(name, shape): &(String, Vec<usize>)| {
        let centre = if shape.len() == 1 && name.ends_with("weight") { 1.0 } else { 0.0 };
        Vec::from_iter(
            (0..shape.iter().product())
                .flat_map(|_: usize| (centre + (random.unit() as f32 - 0.5) * 0.5).to_le_bytes()),
        )
    };
    let values: Vec<Vec<u8>> = shapes.iter().map(&mut fill).collect();
    let views = shapes.iter().zip(&values).map(|((name, shape), bytes)| {
        (name, TensorView::new(safetensors::Dtype::F32, shape.clone(), bytes).expect("sizes agree"))
    });
    let config = json!({
        "model_type": kind, "vocab_size": vocab.len(), "num_hidden_layers": DEPTH, "hidden_size": WIDTH, "num_attention_heads": 4,
        "intermediate_size": INNER, "hidden_dim": INNER, "max_position_embeddings": POSITIONS, "pad_token_id": 1, "layer_norm_eps": 1e-12,
    });
    let saved = [
        ("config.json".to_owned(), config.to_string().into_bytes()),
        ("vocab.txt".to_owned(), vocab.join("\n").into_bytes()),
        ("model.safetensors".to_owned(), safetensors::serialize(views, None).expect("the tensors are valid")),
    ];
    files::save_together(folder.as_ref(), &saved)
}
