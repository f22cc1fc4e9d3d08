//! XLM-R, RoBERTa and CamemBERT: BERT, with positions numbered from past the padding id.

use anyhow::Result;

use super::bert;
use crate::aligners::encoder::architecture::{Architecture, Config, Description, Shape};

pub const FAMILY: Description = Description {
    model_types: &["xlm-roberta", "roberta", "camembert"],
    prefix: "roberta.",
    read,
    tiny_settings: &[],
};

fn read(config: &Config<'_>) -> Result<Architecture> {
    let shape = Shape { pad_id: config.json["pad_token_id"].as_u64().unwrap_or(1) as u32, ..config.shape()? };
    let first_position = shape.pad_id as usize + 1;
    config.check(shape.longest >= first_position + 4)?;

    let mut architecture = bert::architecture(config, shape, &bert::NAMES)?;
    architecture.shape.longest -= first_position;
    if let Some(positions) = &mut architecture.embeddings.positions {
        positions.rows.start = first_position;
    }
    Ok(architecture)
}
