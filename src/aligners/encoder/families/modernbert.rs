//! ModernBERT and mmBERT: rotary embeddings, pre-norm blocks, GeGLU, and sliding-window attention in two of every
//! three layers.

use anyhow::{Result, ensure};

use crate::aligners::encoder::architecture::{
    Architecture, Config, Description, EmbeddingParts, Part, Shape,
};
use crate::aligners::encoder::layers::{Affine, Block, Mix, Scope};

pub const FAMILY: Description = Description {
    model_types: &["modernbert"],
    prefix: "model.",
    read,
    tiny_settings: &[("local_attention", 4)],
};

fn read(config: &Config<'_>) -> Result<Architecture> {
    config.require("hidden_activation", "gelu")?;
    let shape = Shape { epsilon: config.json["norm_eps"].as_f64().unwrap_or(1e-5) as f32, ..config.shape()? };
    // Rotary embeddings pair up the two halves of each head, so its size must be even.
    config.check((shape.width / shape.heads).is_multiple_of(2))?;
    let embeddings = EmbeddingParts {
        words: "embeddings.tok_embeddings.weight",
        positions: None,
        token_types: None,
        norm: norm(config, "embeddings.norm".into(), shape),
    };
    let layers = (0..shape.depth).map(|index| layer(config, index, shape)).collect::<Result<_>>()?;
    Ok(Architecture { shape, embeddings, layers })
}

fn norm(config: &Config<'_>, name: String, shape: Shape) -> Affine<Part> {
    Affine::named(name, &[shape.width]).with_bias(config.json["norm_bias"] == true)
}

/// transformers 5 lists the layers' types and their rotary settings. Version 4 had a key for each.
fn scope(Config { json, .. }: &Config<'_>, index: usize) -> Result<Scope> {
    let is_global = match json["layer_types"][index].as_str() {
        Some(kind) => kind == "full_attention",
        None => (index as u64).is_multiple_of(json["global_attn_every_n_layers"].as_u64().unwrap_or(3)),
    };
    let (rotary, old_key, default) = if is_global {
        (&json["rope_parameters"]["full_attention"], "global_rope_theta", 160_000.0)
    } else {
        (&json["rope_parameters"]["sliding_attention"], "local_rope_theta", 10_000.0)
    };
    let is_plain =
        rotary["rope_type"].as_str().is_none_or(|kind| kind == "default") && json["rope_scaling"].is_null();
    ensure!(is_plain, "a model with scaled rotary positions is not supported; use another, or a plugin");
    let base = rotary["rope_theta"].as_f64().or(json[old_key].as_f64()).unwrap_or(default);
    let window = json["local_attention"].as_u64().unwrap_or(128) as usize;
    Ok(Scope { rotary_base: Some(base as f32), reach: (!is_global).then_some(window / 2) })
}

fn layer(config: &Config<'_>, index: usize, shape: Shape) -> Result<Vec<Block<Part>>> {
    let Shape { width, inner, depth, .. } = shape;
    let [attention_bias, mlp_bias] = ["attention_bias", "mlp_bias"].map(|key| config.json[key] == true);
    let maps =
        Affine::named(format!("layers.{index}.attn.Wqkv"), &[3 * width, width]).with_bias(attention_bias);
    let attention = Block {
        // The first layer has no norm of its own, since the embedding layer ends with one.
        norm_before: (index > 0).then(|| norm(config, format!("layers.{index}.attn_norm"), shape)),
        mix: Mix::Attention(maps.split(), scope(config, index)?),
        out: Affine::named(format!("layers.{index}.attn.Wo"), &[width, width]).with_bias(attention_bias),
        norm_after: None,
    };
    let maps = Affine::named(format!("layers.{index}.mlp.Wi"), &[2 * inner, width]).with_bias(mlp_bias);
    let feed_forward = Block {
        norm_before: Some(norm(config, format!("layers.{index}.mlp_norm"), shape)),
        mix: Mix::GatedGelu(maps.split()),
        out: Affine::named(format!("layers.{index}.mlp.Wo"), &[width, inner]).with_bias(mlp_bias),
        norm_after: (index + 1 == depth).then(|| norm(config, "final_norm".into(), shape)),
    };
    Ok(vec![attention, feed_forward])
}
