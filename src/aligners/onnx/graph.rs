//! Building an ONNX graph from a model's weights: cut at the layer, with fused operators, and cached.

use std::path::{Path, PathBuf};

use anyhow::Result;
use prost::Message;

use super::proto::{
    self, Attribute, Constant, FLOAT, FLOAT16, Graph, INT8, INT32, INT64, Node, OperatorSet, Port,
};
use crate::aligners::Precision;
use crate::aligners::encoder::{Access, Affine, Model, Ops, Shape, Tensor, forward};
use crate::files::{self, AtomicFile};
use crate::{Progress, hub};

pub const INPUT: &str = "embedded";
pub const SPREAD: &str = "spread";
pub const GATHER: &str = "gather";
pub const LENGTHS: &str = "lengths";
pub const OUTPUT: &str = "hidden";

/// Part of the cache's key. Raise it whenever the graph changes.
const LAYOUT: u32 = 2;
const GRAPH_FILE: &str = "model.onnx";
const WEIGHTS_FILE: &str = "weights.bin";
const MICROSOFT: &str = "com.microsoft";
/// Seven bits, because processors without VNNI overflow on sums of full eight-bit products.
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

pub fn cached(model: &Model, progress: &Progress) -> Result<Saved> {
    let Shape { heads, epsilon, .. } = model.shape;
    let key = files::hash(format!(
        "{LAYOUT} {} {} {} {heads} {epsilon}",
        files::stamp(&model.weights_path),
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
    let temporary = files::check_writable(&cache).is_err().then(tempfile::tempdir).transpose()?;
    let folder = temporary.as_ref().map_or(cache, |folder| folder.path().to_owned());
    progress.note(format!("building the ONNX graph in {}", folder.display()));
    let weights = AtomicFile::create(&folder.join(WEIGHTS_FILE))?;
    let mut builder = Builder {
        graph: Graph::default(),
        weights,
        written: 0,
        shape: model.shape,
        precision: model.precision,
    };
    let element = if model.precision == Precision::F16 { FLOAT16 } else { FLOAT };
    let input = builder.node("", "Cast", &[INPUT], Attribute::of_integer("to", element.into()));
    let hidden = forward(&mut builder, &model.layers(Access::Read, Ok)?, input)?;
    builder.graph.nodes.push(Node {
        output: OUTPUT.into(),
        ..node("", "Cast", &[&hidden], Attribute::of_integer("to", FLOAT.into()))
    });
    builder.weights.commit()?;
    let inputs = [(INPUT, FLOAT), (SPREAD, INT64), (GATHER, INT64), (LENGTHS, INT32)];
    files::write_atomic(&folder.join(GRAPH_FILE), finish(builder.graph, &inputs))?;
    Ok(Saved(folder.join(GRAPH_FILE), temporary))
}

/// The smallest graph, for finding out whether a device works.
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
    let graph = Graph { name: "kintok".into(), inputs, outputs: vec![Port::new(OUTPUT, FLOAT)], ..graph };
    let operator_sets = [("", 17), (MICROSOFT, 1)]
        .map(|(domain, version)| OperatorSet { domain: domain.into(), version })
        .into();
    proto::Model { ir_version: 8, graph, operator_sets }.encode_to_vec()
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
            (first..outputs.min(first + 16)).for_each(|output| {
                result[input * outputs + output] = convert(output, values[output * inputs + input])
            });
        }
    }
    result
}

struct Builder {
    graph: Graph,
    weights: AtomicFile,
    written: usize,
    shape: Shape,
    precision: Precision,
}

impl Builder {
    fn node(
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

    /// Matrices go to a file of their own, which the runtime maps. The rest stays in the graph.
    fn constant(&mut self, element: i32, shape: &[usize], bytes: &[u8]) -> Result<String> {
        let name = format!("constant{}", self.graph.constants.len());
        let mut constant = Constant {
            shape: shape.iter().map(|&size| size as i64).collect(),
            element,
            name: name.clone(),
            ..Constant::default()
        };
        constant.is_external = shape.len() > 1;
        if constant.is_external {
            let place = [
                ("location", WEIGHTS_FILE.into()),
                ("offset", self.written.to_string()),
                ("length", bytes.len().to_string()),
            ];
            constant.place = place.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
            let padding = bytes.len().next_multiple_of(4096) - bytes.len();
            self.weights.write(bytes).and_then(|()| self.weights.write(&vec![0; padding]))?;
            self.written += bytes.len() + padding;
        } else {
            constant.bytes = Some(bytes.to_vec());
        }
        self.graph.constants.push(constant);
        Ok(name)
    }

    fn floats(&mut self, shape: &[usize], values: &[f32]) -> Result<String> {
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

    /// The product alone. Biases are added by the fused operator that follows.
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

    /// Scales each row to at most 1 around `multiply`. The runtime quantises a whole batch with one scale, so a
    /// few huge values would leave the other rows no precision.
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

    fn attend(&mut self, input: &String, maps: &[Affine<Tensor>; 3]) -> Result<String> {
        let [query, key, value] = maps.each_ref().map(|map| {
            self.product(input, &map.weight).map(|packed| self.node("", "Gather", &[&packed, SPREAD], None))
        });
        let bias = self.vector(&maps.each_ref().map(|map| &map.bias[..]).concat())?;
        let heads = Attribute::of_integer("num_heads", self.shape.heads as i64);
        let context =
            self.node(MICROSOFT, "MultiHeadAttention", &[&query?, &key?, &value?, &bias, LENGTHS], heads);
        let rows = self.node("", "Flatten", &[&context], Attribute::of_integer("axis", 2));
        Ok(self.node("", "Gather", &[&rows, GATHER], None))
    }

    fn linear_gelu(&mut self, input: &String, map: &Affine<Tensor>) -> Result<String> {
        let (product, bias) = (self.product(input, &map.weight)?, self.vector(&map.bias)?);
        Ok(self.node(MICROSOFT, "BiasGelu", &[&product, &bias], None))
    }

    fn linear_add_norm(
        &mut self,
        input: String,
        map: &Affine<Tensor>,
        residual: String,
        norm: &Affine<Tensor>,
    ) -> Result<String> {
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
