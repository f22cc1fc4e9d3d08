//! The ONNX backend. The runtime is loaded only when it is needed, so the binary works without it.

mod export;
mod graph;
mod proto;
mod runtime;

use std::path::Path;
use std::sync::Mutex;

use anyhow::{Context, Result, anyhow, bail};
use kintok_base::progress::Progress;
use ort::session::{Session, SessionInputValue};
use ort::value::Tensor;
use serde::{Deserialize, Serialize};

use super::Device;
use super::config::AlignerConfig;
use super::encoder::{Embeddings, EncoderModel, Network, NeuralAligner, Padding};
use crate::traits::{Aligner, Backend};

pub use export::export_onnx;

#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct OnnxBackend(AlignerConfig);

#[typetag::serde(name = "onnx")]
impl Backend for OnnxBackend {
    fn build(&self, progress: &Progress) -> Result<Box<dyn Aligner>> {
        let environment = runtime::environment(self.0.onnx_runtime.as_deref())?;
        let model = EncoderModel::find(&self.0.model_settings()?, Some("onnx"), progress)?;
        let open = |path: &Path| {
            let session = runtime::builder(&environment, model.device)?.commit_from_file(path);
            session.map_err(|error| {
                anyhow!("{} cannot be run ({error}); remove or replace the file", path.display())
            })
        };
        NeuralAligner::load(&model, "onnx", || {
            if model.is_exported {
                return Ok(Box::new(Exported::new(open(&model.weights_path)?, &model)?));
            }
            // Layer 0 is the embeddings, for which there is nothing to run.
            let session =
                (model.layer > 0).then(|| open(graph::cached(&model, progress)?.path())).transpose()?;
            let inputs = session.iter().flat_map(input_names).collect();
            Ok(Box::new(Built { embeddings: model.embeddings()?, session: session.map(Mutex::new), inputs }))
        })
    }

    fn devices(&self) -> Result<Vec<Device>> {
        let environment = runtime::environment(self.0.onnx_runtime.as_deref())?;
        Ok(runtime::gpus(&environment).chain([Device::Cpu]).collect())
    }
}

type Inputs<'a> = Vec<(&'a str, SessionInputValue<'a>)>;

fn input_names(session: &Session) -> Vec<String> {
    session.inputs().iter().map(|input| input.name().to_owned()).collect()
}

fn run(session: &Mutex<Session>, inputs: Inputs<'_>, output: &str) -> Result<Vec<f32>> {
    let mut session = session.lock().expect("no run panicked");
    let outputs = session.run(inputs)?;
    Ok(outputs[output].try_extract_tensor::<f32>()?.1.to_vec())
}

/// A graph that kintok built from a model's weights.
struct Built {
    embeddings: Embeddings,
    session: Option<Mutex<Session>>,
    inputs: Vec<String>,
}

impl Network for Built {
    fn forward(&self, sequences: &[&[u32]]) -> Result<Vec<f32>> {
        let (vectors, padding) = (self.embeddings.look_up(sequences)?, Padding::new(sequences));
        let Some(session) = &self.session else { return Ok(vectors) };
        let (batch, length, pieces) = (padding.batch, padding.length, padding.gather.len());
        let lengths: Vec<i32> = sequences.iter().map(|ids| ids.len() as i32).collect();
        let mut inputs = Inputs::new();
        if self.inputs.iter().any(|name| name == graph::PLACES) {
            inputs.push((graph::PLACES, Tensor::from_array(([pieces, 1], padding.places()))?.into()));
        }
        if self.inputs.iter().any(|name| name == graph::DISTANCES) {
            inputs.push((
                graph::DISTANCES,
                Tensor::from_array(([1, 1, length, length], padding.distances()))?.into(),
            ));
        }
        inputs.extend([
            (graph::INPUT, Tensor::from_array(([pieces, vectors.len() / pieces], vectors))?.into()),
            (graph::SPREAD, Tensor::from_array(([batch, length], padding.spread))?.into()),
            (graph::GATHER, Tensor::from_array(([pieces], padding.gather))?.into()),
            (graph::LENGTHS, Tensor::from_array(([batch], lengths))?.into()),
        ]);
        run(session, inputs, graph::OUTPUT)
    }
}

/// A whole model that someone exported.
struct Exported {
    session: Mutex<Session>,
    inputs: Vec<String>,
    output: String,
    pad_id: u32,
}

impl Exported {
    fn new(session: Session, model: &EncoderModel) -> Result<Self> {
        let (layer, depth) = (model.layer, model.shape.depth);
        let outputs: Vec<&str> = session.outputs().iter().map(|output| output.name()).collect();
        let is_layer = |name: &&&str| {
            name.strip_prefix("hidden_state")
                .is_some_and(|rest| rest.trim_start_matches(['s', '.', '_']).parse() == Ok(layer))
        };
        let is_last =
            |name: &&&str| layer == depth && ["last_hidden_state", "token_embeddings"].contains(name);
        let output = outputs
            .iter()
            .find(is_layer)
            .or(outputs.iter().find(is_last))
            .map(|&name| name.to_owned())
            .with_context(|| {
                let advice = format!(
                    "set `layer` to {depth}, or name the original model, which kintok cuts at any layer"
                );
                format!(
                    "the ONNX file does not give layer {layer}: its outputs are {}; {advice}",
                    outputs.join(", ")
                )
            })?;
        let inputs = input_names(&session);
        let exported = Self { session: Mutex::new(session), inputs, output, pad_id: model.shape.pad_id };
        exported.forward(&[&[0, 0]]).map(|_| exported)
    }
}

impl Network for Exported {
    fn forward(&self, sequences: &[&[u32]]) -> Result<Vec<f32>> {
        let (padding, mut inputs) = (Padding::new(sequences), Inputs::new());
        for name in &self.inputs {
            let values = match name.as_str() {
                "input_ids" => padding.ids(sequences, self.pad_id),
                "attention_mask" => padding.mask.clone(),
                "token_type_ids" => vec![0; padding.mask.len()],
                _ => {
                    bail!("the ONNX file wants the input {name}; export it with input_ids and attention_mask")
                }
            };
            inputs.push((name, Tensor::from_array(([padding.batch, padding.length], values))?.into()));
        }
        Ok(padding.pack(&run(&self.session, inputs, &self.output)?))
    }
}
