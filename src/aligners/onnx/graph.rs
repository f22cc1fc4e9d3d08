//! Builds and caches an ONNX graph from a model's weights. It has fused operators, and stops at the chosen layer.

use std::path::{Path, PathBuf};

use anyhow::Result;
use kintok_base::files;
use kintok_base::output::{self, OutputFile};
use kintok_base::progress::Progress;
use kintok_corpus::hub;
use prost::Message;

use super::proto::{
    self, Attribute, Constant, FLOAT, FLOAT16, Graph, INT8, INT32, INT64, Node, OperatorSet, Port,
};
use crate::aligners::config::Precision;
use crate::aligners::encoder::{Access, Affine, EncoderModel, Ops, Rotation, Scope, Shape, Tensor, forward};

pub const INPUT: &str = "embedded";
pub const SPREAD: &str = "spread";
pub const GATHER: &str = "gather";
pub const LENGTHS: &str = "lengths";
/// Graph inputs that only families with rotary embeddings or sliding-window attention use.
pub const PLACES: &str = "places";
pub const DISTANCES: &str = "distances";
pub const OUTPUT: &str = "hidden";

/// Part of the cache's key. Raise it whenever the graph changes.
const LAYOUT: u32 = 3;
const GRAPH_FILE: &str = "model.onnx";
const WEIGHTS_FILE: &str = "weights.bin";
const MICROSOFT: &str = "com.microsoft";
/// Weights are quantised to seven bits, because CPUs without VNNI overflow on sums of full eight-bit products.
const INT8_RANGE: f32 = 63.0;

/// A graph's file. It lives in a temporary folder if the cache cannot be written.
pub struct Saved(
    PathBuf,
    #[expect(dead_code, reason = "held to be removed later")] Option<tempfile::TempDir>,
);

impl Saved {
    pub fn path(&self) -> &Path {
        &self.0
    }
}

pub fn cached(model: &EncoderModel, progress: &Progress) -> Result<Saved> {
    let Shape { heads, epsilon, .. } = model.shape;
    let key = files::hash(format!(
        "{LAYOUT} {} {} {} {heads} {epsilon}",
        model.stamp()?,
        model.layer,
        model.precision
    ));
    let cache = std::env::var_os("KINTOK_CACHE")
        .map_or_else(|| hub::user_cache().join("kintok"), PathBuf::from)
        .join("onnx")
        .join(key);
    if cache.join(GRAPH_FILE).is_file() && cache.join(WEIGHTS_FILE).is_file() {
        return Ok(Saved(cache.join(GRAPH_FILE), None));
    }
    let temporary = output::check_folder(&cache).is_err().then(tempfile::tempdir).transpose()?;
    let folder = temporary.as_ref().map_or(cache, |folder| folder.path().to_owned());
    progress.note(format!("building the ONNX graph in {}", folder.display()));
    let weights = OutputFile::create(&folder.join(WEIGHTS_FILE))?;
    let mut builder = Builder::new(model, Some(weights));
    let input = builder.cast(INPUT);
    let hidden = forward(&mut builder, &model.blocks(Access::Read, Ok)?, input)?;
    builder.graph.nodes.push(Node {
        output: OUTPUT.into(),
        ..node("", "Cast", &[&hidden], Attribute::of_integer("to", FLOAT.into()))
    });
    builder.weights.take().map(OutputFile::commit).transpose()?;
    let mut inputs = vec![
        (INPUT, FLOAT),
        (SPREAD, INT64),
        (GATHER, INT64),
        (LENGTHS, INT32),
        (PLACES, FLOAT),
        (DISTANCES, FLOAT),
    ];
    inputs.retain(|(name, _)| builder.reads(name));
    output::write(&folder.join(GRAPH_FILE), finish(builder.graph, &inputs))?;
    Ok(Saved(folder.join(GRAPH_FILE), temporary))
}

/// A trivial graph, used to test whether a device works.
pub fn identity() -> Vec<u8> {
    finish(
        Graph {
            nodes: vec![Node { output: OUTPUT.into(), ..node("", "Identity", &[INPUT], None) }],
            ..Graph::default()
        },
        &[(INPUT, FLOAT)],
    )
}

fn finish(graph: Graph, inputs: &[(&str, i32)]) -> Vec<u8> {
    let inputs = inputs.iter().map(|&(name, element)| Port::new(name, element)).collect();
    to_bytes(graph, inputs, Port::new(OUTPUT, FLOAT))
}

/// The content of the graph's `.onnx` file.
pub fn to_bytes(graph: Graph, inputs: Vec<Port>, output: Port) -> Vec<u8> {
    let graph = Graph { name: "kintok".into(), inputs, outputs: vec![output], ..graph };
    let operator_sets = [("", 17), (MICROSOFT, 1)]
        .map(|(domain, version)| OperatorSet { domain: domain.into(), version })
        .into();
    proto::ModelProto { ir_version: 8, graph, operator_sets }.encode_to_vec()
}

fn node(domain: &str, operator: &str, inputs: &[&str], attribute: Option<Attribute>) -> Node {
    Node {
        inputs: inputs.iter().map(|&name| name.into()).collect(),
        output: String::new(),
        operator: operator.into(),
        attribute,
        domain: domain.into(),
    }
}

/// Turns `[outputs, inputs]` into `[inputs, outputs]`, a few rows at a time so that both stay in cache.
fn transposed<T: Copy + Default>(weight: &Tensor, convert: impl Fn(usize, f32) -> T) -> Vec<T> {
    let (outputs, inputs, values) = (weight.shape[0], weight.shape[1], &weight[..]);
    let mut result = vec![T::default(); values.len()];
    for first in (0..outputs).step_by(16) {
        for input in 0..inputs {
            for output in first..outputs.min(first + 16) {
                result[input * outputs + output] = convert(output, values[output * inputs + input]);
            }
        }
    }
    result
}

pub struct Builder {
    pub graph: Graph,
    /// The external data file. Without one, matrices are stored in the graph.
    weights: Option<OutputFile>,
    written: usize,
    shape: Shape,
    precision: Precision,
}

impl Builder {
    pub fn new(model: &EncoderModel, weights: Option<OutputFile>) -> Self {
        Self { graph: Graph::default(), weights, written: 0, shape: model.shape, precision: model.precision }
    }

    /// Whether some node has `name` as an input.
    pub fn reads(&self, name: &str) -> bool {
        self.graph.nodes.iter().flat_map(|node| &node.inputs).any(|input| input == name)
    }

    /// Gives `value` a second name.
    pub fn name(&mut self, value: &str, name: &str) {
        self.graph.nodes.push(Node { output: name.into(), ..node("", "Identity", &[value], None) });
    }

    pub fn node(
        &mut self,
        domain: &str,
        operator: &str,
        inputs: &[&str],
        attribute: Option<Attribute>,
    ) -> String {
        let output = format!("value{}", self.graph.nodes.len());
        self.graph.nodes.push(Node { output: output.clone(), ..node(domain, operator, inputs, attribute) });
        output
    }

    /// Adds an initializer. Matrices go to an external data file, which the runtime memory-maps.
    pub fn constant(&mut self, element: i32, shape: &[usize], bytes: &[u8]) -> Result<String> {
        let name = format!("constant{}", self.graph.constants.len());
        let mut constant = Constant {
            shape: shape.iter().map(|&size| size as i64).collect(),
            element,
            name: name.clone(),
            ..Constant::default()
        };
        constant.is_external = shape.len() > 1 && self.weights.is_some();
        if let (true, Some(weights)) = (constant.is_external, &mut self.weights) {
            let place = [
                ("location", WEIGHTS_FILE.into()),
                ("offset", self.written.to_string()),
                ("length", bytes.len().to_string()),
            ];
            constant.place = place.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
            let padding = bytes.len().next_multiple_of(4096) - bytes.len();
            weights.write(bytes).and_then(|()| weights.write(&vec![0; padding]))?;
            self.written += bytes.len() + padding;
        } else {
            constant.bytes = Some(bytes.to_vec());
        }
        self.graph.constants.push(constant);
        Ok(name)
    }

    pub fn floats(&mut self, shape: &[usize], values: &[f32]) -> Result<String> {
        if self.precision != Precision::F16 {
            return self.constant(FLOAT, shape, bytemuck::cast_slice(values));
        }
        self.constant(
            FLOAT16,
            shape,
            &Vec::from_iter(values.iter().flat_map(|&value| half::f16::from_f32(value).to_le_bytes())),
        )
    }

    fn vector(&mut self, values: &[f32]) -> Result<String> {
        self.floats(&[values.len()], values)
    }

    /// Casts from f32 to the graph's precision.
    fn cast(&mut self, input: &str) -> String {
        let element = if self.precision == Precision::F16 { FLOAT16 } else { FLOAT };
        self.node("", "Cast", &[input], Attribute::of_integer("to", element.into()))
    }

    fn linear(&mut self, input: &str, map: &Affine<Tensor>) -> Result<String> {
        let (product, bias) = (self.product(input, &map.weight)?, self.vector(&map.bias)?);
        Ok(self.node("", "Add", &[&product, &bias], None))
    }

    fn rotated(&mut self, values: &str, base: f32) -> Result<String> {
        let Rotation { speeds, partners } = Rotation::new(base, self.shape.width, self.shape.heads);
        // Angles grow large, so they stay in f32 whatever the precision.
        let speeds = self.constant(FLOAT, &[speeds.len()], bytemuck::cast_slice(&speeds))?;
        let partners = self.constant(INT64, &[partners.len()], bytemuck::cast_slice(&partners))?;
        let angles = self.node("", "Mul", &[PLACES, &speeds], None);
        let partners = self.node("", "Gather", &[values, &partners], Attribute::of_integer("axis", 1));
        let [straight, turned] = [("Cos", values), ("Sin", &partners)].map(|(function, values)| {
            let factors = self.node("", function, &[&angles], None);
            let factors = self.cast(&factors);
            self.node("", "Mul", &[values, &factors], None)
        });
        Ok(self.node("", "Add", &[&straight, &turned], None))
    }

    /// The additive mask for sliding-window attention over `reach` positions.
    fn too_far(&mut self, reach: usize) -> Result<String> {
        let reach = self.constant(FLOAT, &[1], &(reach as f32).to_le_bytes())?;
        let is_far = self.node("", "Greater", &[DISTANCES, &reach], None);
        let (is_far, penalty) = (self.cast(&is_far), self.vector(&[-1e4])?);
        Ok(self.node("", "Mul", &[&is_far, &penalty], None))
    }

    /// A matrix product without the bias, which the following fused operator adds.
    fn product(&mut self, input: &str, weight: &Tensor) -> Result<String> {
        let shape = [weight.shape[1], weight.shape[0]];
        if self.precision != Precision::Int8 {
            let matrix = self.floats(&shape, &transposed(weight, |_, value| value))?;
            return Ok(self.node("", "MatMul", &[input, &matrix], None));
        }
        let scales: Vec<f32> = weight
            .chunks(shape[0])
            .map(|row| row.iter().fold(1e-12, |top: f32, value| top.max(value.abs())) / INT8_RANGE)
            .collect();
        let matrix = self.constant(
            INT8,
            &shape,
            &transposed(weight, |output, value| (value / scales[output]).round() as i8 as u8),
        )?;
        let scales = self.vector(&scales)?;
        let multiply = |builder: &mut Self, input: &str| {
            builder.node(MICROSOFT, "DynamicQuantizeMatMul", &[input, &matrix, &scales], None)
        };
        if self.shape.has_outliers { self.row_by_row(input, multiply) } else { Ok(multiply(self, input)) }
    }

    /// Per-token scaling around `multiply`. The runtime quantises a whole batch with one scale, so without this a
    /// few outliers would leave the other tokens no precision.
    fn row_by_row(&mut self, input: &str, multiply: impl Fn(&mut Self, &str) -> String) -> Result<String> {
        let (sizes, floor) = (self.node("", "Abs", &[input], None), self.vector(&[1e-12])?);
        let largest = self.node("", "ReduceMax", &[&sizes], Attribute::of_integers("axes", &[-1]));
        let scales = self.node("", "Max", &[&largest, &floor], None);
        let scaled = self.node("", "Div", &[input, &scales], None);
        let product = multiply(self, &scaled);
        Ok(self.node("", "Mul", &[&product, &scales], None))
    }
}

impl Ops for Builder {
    type Weight = Tensor;
    type Value = String;

    fn norm(&mut self, input: &String, norm: &Affine<Tensor>) -> Result<String> {
        let (scale, shift) = (self.vector(&norm.weight)?, self.vector(&norm.bias)?);
        Ok(self.node(
            "",
            "LayerNormalization",
            &[input, &scale, &shift],
            Attribute::of_float("epsilon", self.shape.epsilon),
        ))
    }

    fn attend(&mut self, input: &String, maps: &[Affine<Tensor>; 3], scope: Scope) -> Result<String> {
        let (mut inputs, mut biases) = (Vec::new(), Vec::new());
        for (index, map) in maps.iter().enumerate() {
            let packed = match if index < 2 { scope.rotary_base } else { None } {
                // The bias must be added before the rotation, so the fused operator cannot add it.
                Some(base) => {
                    biases.resize(biases.len() + map.bias.len(), 0.0);
                    let unturned = self.linear(input, map)?;
                    self.rotated(&unturned, base)?
                }
                None => {
                    biases.extend_from_slice(&map.bias);
                    self.product(input, &map.weight)?
                }
            };
            inputs.push(self.node("", "Gather", &[&packed, SPREAD], None));
        }
        inputs.extend([self.vector(&biases)?, LENGTHS.to_owned()]);
        if let Some(reach) = scope.reach {
            inputs.push(self.too_far(reach)?);
        }
        let heads = Attribute::of_integer("num_heads", self.shape.heads as i64);
        let context = self.node(
            MICROSOFT,
            "MultiHeadAttention",
            &Vec::from_iter(inputs.iter().map(String::as_str)),
            heads,
        );
        let rows = self.node("", "Flatten", &[&context], Attribute::of_integer("axis", 2));
        Ok(self.node("", "Gather", &[&rows, GATHER], None))
    }

    fn linear_gelu(&mut self, input: &String, map: &Affine<Tensor>) -> Result<String> {
        let (product, bias) = (self.product(input, &map.weight)?, self.vector(&map.bias)?);
        Ok(self.node(MICROSOFT, "BiasGelu", &[&product, &bias], None))
    }

    fn linear_times(&mut self, input: &String, map: &Affine<Tensor>, factor: String) -> Result<String> {
        let mapped = self.linear(input, map)?;
        Ok(self.node("", "Mul", &[&mapped, &factor], None))
    }

    fn linear_add_norm(
        &mut self,
        input: String,
        map: &Affine<Tensor>,
        residual: String,
        norm: Option<&Affine<Tensor>>,
    ) -> Result<String> {
        let Some(norm) = norm else {
            let mapped = self.linear(&input, map)?;
            return Ok(self.node("", "Add", &[&mapped, &residual], None));
        };
        let product = self.product(&input, &map.weight)?;
        let [scale, shift, bias] = [&norm.weight, &norm.bias, &map.bias].map(|values| self.vector(values));
        let epsilon = Attribute::of_float("epsilon", self.shape.epsilon);
        Ok(self.node(
            MICROSOFT,
            "SkipLayerNormalization",
            &[&product, &residual, &scale?, &shift?, &bias?],
            epsilon,
        ))
    }
}
