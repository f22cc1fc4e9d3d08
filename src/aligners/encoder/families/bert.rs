//! BERT: learned positions, and a layer norm after each block.

use anyhow::Result;

use crate::aligners::encoder::architecture::{
    Architecture, Config, Description, EmbeddingParts, Part, Shape,
};
use crate::aligners::encoder::layers::{Affine, Block, Mix, Scope};

pub const FAMILY: Description =
    Description { model_types: &["bert"], prefix: "bert.", read, tiny_settings: &[] };

/// The tensor names of one layer, for BERT and the families that only rename them.
pub struct Names {
    pub layers: &'static str,
    /// The query, key, value, output and norm.
    pub attention: [&'static str; 5],
    /// The up projection, the down projection and the norm.
    pub feed_forward: [&'static str; 3],
}

pub const NAMES: Names = Names {
    layers: "encoder.layer",
    attention: [
        "attention.self.query",
        "attention.self.key",
        "attention.self.value",
        "attention.output.dense",
        "attention.output.LayerNorm",
    ],
    feed_forward: ["intermediate.dense", "output.dense", "output.LayerNorm"],
};

fn read(config: &Config<'_>) -> Result<Architecture> {
    architecture(config, Shape { has_outliers: false, ..config.shape()? }, &NAMES)
}

pub fn architecture(config: &Config<'_>, shape: Shape, names: &Names) -> Result<Architecture> {
    config.require("hidden_act", "gelu")?;
    config.require("position_embedding_type", "absolute")?;
    let embeddings = EmbeddingParts {
        words: "embeddings.word_embeddings.weight",
        positions: Some(Part::whole(
            "embeddings.position_embeddings.weight".into(),
            &[shape.longest, shape.width],
        )),
        token_types: Some("embeddings.token_type_embeddings.weight"),
        norm: Affine::named("embeddings.LayerNorm".into(), &[shape.width]),
    };
    Ok(Architecture {
        shape,
        embeddings,
        layers: (0..shape.depth).map(|index| layer(index, shape, names)).collect(),
    })
}

fn layer(index: usize, Shape { width, inner, .. }: Shape, names: &Names) -> Vec<Block<Part>> {
    let [query, key, value, out, norm] =
        names.attention.map(|name| format!("{}.{index}.{name}", names.layers));
    let attention = Block {
        norm_before: None,
        mix: Mix::Attention(
            [query, key, value].map(|name| Affine::named(name, &[width, width])),
            Scope::default(),
        ),
        out: Affine::named(out, &[width, width]),
        norm_after: Some(Affine::named(norm, &[width])),
    };
    let [up, down, norm] = names.feed_forward.map(|name| format!("{}.{index}.{name}", names.layers));
    let feed_forward = Block {
        norm_before: None,
        mix: Mix::Gelu(Affine::named(up, &[inner, width])),
        out: Affine::named(down, &[width, inner]),
        norm_after: Some(Affine::named(norm, &[width])),
    };
    vec![attention, feed_forward]
}
