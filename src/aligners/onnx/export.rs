//! Exports an encoder as one ONNX file with the inputs and the output that Optimum's exports have, which fastembed
//! and most other programs expect.
//!
//! The graph wraps the one that the aligner runs. It looks up the embeddings, and derives the aligner's other inputs
//! from the attention mask. Padding must be on the right.

use std::path::Path;

use anyhow::{Result, ensure};
use kintok_base::output;
use kintok_base::progress::Progress;

use super::graph::{Builder, DISTANCES, GATHER, LENGTHS, PLACES, SPREAD, to_bytes};
use super::proto::{Attribute, FLOAT, INT8, INT32, INT64, Port};
use crate::aligners::AlignerConfig;
use crate::aligners::config::Precision;
use crate::aligners::encoder::{Access, Embeddings, EncoderModel, Ops, forward};
use crate::checkpoint::Dense;

const IDS: &str = "input_ids";
const MASK: &str = "attention_mask";
const TYPES: &str = "token_type_ids";
const STATES: &str = "last_hidden_state";
/// Protocol Buffers cannot hold more.
const MOST_BYTES: usize = i32::MAX as usize;

impl Builder {
    fn integers(&mut self, shape: &[usize], values: &[i64]) -> Result<String> {
        self.constant(INT64, shape, bytemuck::cast_slice(values))
    }

    fn plain(&mut self, operator: &str, inputs: &[&str]) -> String {
        self.node("", operator, inputs, None)
    }

    fn converted(&mut self, input: &str, element: i32) -> String {
        self.node("", "Cast", &[input], Attribute::of_integer("to", element.into()))
    }

    /// The numbers from 0 up to the scalar `end`.
    fn count_to(&mut self, end: &str) -> Result<String> {
        let (zero, one) = (self.integers(&[], &[0])?, self.integers(&[], &[1])?);
        Ok(self.plain("Range", &[&zero, end, &one]))
    }

    fn reshaped(&mut self, input: &str, shape: &[i64]) -> Result<String> {
        let shape = self.integers(&[shape.len()], shape)?;
        Ok(self.plain("Reshape", &[input, &shape]))
    }

    /// Defines the aligner's inputs for a batch in which padding counts as tokens. Returns the positions in a row.
    fn describe_batch(&mut self, shape: &str) -> Result<String> {
        let (count, second) = (self.plain("Size", &[IDS]), self.integers(&[], &[1])?);
        let (all, length) = (self.count_to(&count)?, self.plain("Gather", &[shape, &second]));
        let (spread, positions) = (self.plain("Reshape", &[&all, shape]), self.count_to(&length)?);

        let last_axis = self.integers(&[1], &[1])?;
        let lengths = self.node("", "ReduceSum", &[MASK, &last_axis], Attribute::of_integer("keepdims", 0));
        let lengths = self.converted(&lengths, INT32);

        let places = self.plain("Mod", &[&all, &length]);
        let places = self.converted(&places, FLOAT);
        let places = self.reshaped(&places, &[-1, 1])?;
        let floats = self.converted(&positions, FLOAT);
        let (rows, columns) =
            (self.reshaped(&floats, &[1, 1, -1, 1])?, self.reshaped(&floats, &[1, 1, 1, -1])?);
        let differences = self.plain("Sub", &[&rows, &columns]);
        let distances = self.plain("Abs", &[&differences]);

        for (name, value) in
            [(GATHER, all), (SPREAD, spread), (LENGTHS, lengths), (PLACES, places), (DISTANCES, distances)]
        {
            self.name(&value, name);
        }
        Ok(positions)
    }

    /// The word embeddings of the input. In int8 each has a scale of its own.
    fn word_embeddings(&mut self, matrix: &[f32], width: usize, is_int8: bool) -> Result<String> {
        let rows = matrix.len() / width;
        if !is_int8 {
            let matrix = self.floats(&[rows, width], matrix)?;
            return Ok(self.plain("Gather", &[&matrix, IDS]));
        }
        let largest = |row: &[f32]| row.iter().fold(1e-12, |top: f32, value| top.max(value.abs()));
        let scales = Vec::from_iter(matrix.chunks(width).map(|row| largest(row) / f32::from(i8::MAX)));
        let quantised =
            matrix.iter().enumerate().map(|(at, value)| (value / scales[at / width]).round() as i8 as u8);
        let (matrix, scales) = (
            self.constant(INT8, &[rows, width], &Vec::from_iter(quantised))?,
            self.floats(&[rows, 1], &scales)?,
        );
        let (values, scales) = (self.plain("Gather", &[&matrix, IDS]), self.plain("Gather", &[&scales, IDS]));
        let values = self.converted(&values, FLOAT);
        Ok(self.plain("Mul", &[&values, &scales]))
    }

    fn dense(&mut self, input: &str, Dense { weight, bias, activation }: &Dense) -> Result<String> {
        let (weight, bias) = (
            self.floats(&[bias.len(), weight.len() / bias.len()], weight)?,
            self.floats(&[bias.len()], bias)?,
        );
        let sums = self.node("", "Gemm", &[input, &weight, &bias], Attribute::of_integer("transB", 1));
        Ok(self.plain(&format!("{activation:?}"), &[&sums]))
    }

    /// The output of the embedding layer, with one row for each token of the batch.
    fn embed(&mut self, embeddings: &Embeddings, positions: &str, model: &EncoderModel) -> Result<String> {
        let width = model.shape.width;
        let mut sum =
            self.word_embeddings(&embeddings.matrix()?, width, model.precision == Precision::Int8)?;
        let tables = [(&embeddings.offsets, positions), (&embeddings.type_offsets, TYPES)];
        for (table, indices) in
            tables.into_iter().filter(|(table, _)| table.iter().any(|&value| value != 0.0))
        {
            let table = self.floats(&[table.len() / width, width], table)?;
            let rows = self.plain("Gather", &[&table, indices]);
            sum = self.plain("Add", &[&sum, &rows]);
        }
        let rows = self.reshaped(&sum, &[-1, width as i64])?;
        self.norm(&rows, &embeddings.norm)
    }
}

/// Writes the encoder in the folder or Hub model `name` to `path`, with `layers` applied to each token's last hidden
/// state. Returns the width of the output.
pub fn export_onnx(
    name: &Path,
    layers: &[&Dense],
    precision: Precision,
    path: &Path,
    progress: &Progress,
) -> Result<usize> {
    let mut model =
        EncoderModel::find(&AlignerConfig::new(name.to_string_lossy()).model_settings()?, None, progress)?;
    (model.layer, model.max_length, model.precision) = (model.shape.depth, model.shape.longest, precision);
    // Scaling each token apart makes a text's embedding independent of the other texts in its batch.
    model.shape.has_outliers = true;

    let (mut builder, embeddings) = (Builder::new(&model, None), model.embeddings()?);
    let shape = builder.plain("Shape", &[IDS]);
    let positions = builder.describe_batch(&shape)?;
    let embedded = builder.embed(&embeddings, &positions, &model)?;
    let mut hidden = forward(&mut builder, &model.blocks(Access::Read, Ok)?, embedded)?;
    for layer in layers {
        hidden = builder.dense(&hidden, layer)?;
    }
    let output_width = layers.last().map_or(model.shape.width, |layer| layer.bias.len());
    let width = builder.integers(&[1], &[output_width as i64])?;
    let full_shape = builder.node("", "Concat", &[&shape, &width], Attribute::of_integer("axis", 0));
    let states = builder.plain("Reshape", &[&hidden, &full_shape]);
    builder.name(&states, STATES);

    let inputs = [IDS, MASK, TYPES].into_iter().filter(|name| builder.reads(name));
    let inputs = inputs.map(|name| Port::with_axes(name, INT64, &["batch", "sequence"])).collect();
    let bytes =
        to_bytes(builder.graph, inputs, Port::with_axes(STATES, FLOAT, &["batch", "sequence", "width"]));
    ensure!(
        bytes.len() <= MOST_BYTES,
        "the model is over ONNX's limit of 2 GB for one file; set `precision` int8"
    );
    output::write(path, bytes)?;
    Ok(output_width)
}
