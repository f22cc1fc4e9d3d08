//! DistilBERT: BERT under other names, without token types.

use anyhow::Result;

use super::bert::{self, Names};
use crate::aligners::encoder::architecture::{Architecture, Config, Description};

pub const FAMILY: Description =
    Description { model_types: &["distilbert"], prefix: "distilbert.", read, tiny_settings: &[] };

const NAMES: Names = Names {
    layers: "transformer.layer",
    attention: [
        "attention.q_lin",
        "attention.k_lin",
        "attention.v_lin",
        "attention.out_lin",
        "sa_layer_norm",
    ],
    feed_forward: ["ffn.lin1", "ffn.lin2", "output_layer_norm"],
};

fn read(config: &Config<'_>) -> Result<Architecture> {
    config.require("activation", "gelu")?;
    let mut architecture = bert::architecture(config, config.shape()?, &NAMES)?;
    architecture.embeddings.token_types = None;
    Ok(architecture)
}
