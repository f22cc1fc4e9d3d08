//! The parts of the ONNX format that kintok's graphs use.

use prost::Message;

pub const FLOAT: i32 = 1;
pub const INT8: i32 = 3;
pub const INT32: i32 = 6;
pub const INT64: i32 = 7;
pub const FLOAT16: i32 = 10;

#[derive(Message)]
pub struct ModelProto {
    #[prost(int64, tag = "1")]
    pub ir_version: i64,
    #[prost(message, required, tag = "7")]
    pub graph: Graph,
    #[prost(message, repeated, tag = "8")]
    pub operator_sets: Vec<OperatorSet>,
}

#[derive(Message)]
pub struct OperatorSet {
    #[prost(string, tag = "1")]
    pub domain: String,
    #[prost(int64, tag = "2")]
    pub version: i64,
}

#[derive(Message)]
pub struct Graph {
    #[prost(message, repeated, tag = "1")]
    pub nodes: Vec<Node>,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(message, repeated, tag = "5")]
    pub constants: Vec<Constant>,
    #[prost(message, repeated, tag = "11")]
    pub inputs: Vec<Port>,
    #[prost(message, repeated, tag = "12")]
    pub outputs: Vec<Port>,
}

#[derive(Message)]
pub struct Node {
    #[prost(string, repeated, tag = "1")]
    pub inputs: Vec<String>,
    #[prost(string, tag = "2")]
    pub output: String,
    #[prost(string, tag = "4")]
    pub operator: String,
    #[prost(message, optional, tag = "5")]
    pub attribute: Option<Attribute>,
    #[prost(string, tag = "7")]
    pub domain: String,
}

#[derive(Message)]
pub struct Attribute {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(float, optional, tag = "2")]
    float: Option<f32>,
    #[prost(int64, optional, tag = "3")]
    integer: Option<i64>,
    #[prost(int64, repeated, tag = "8")]
    integers: Vec<i64>,
    #[prost(int32, tag = "20")]
    kind: i32,
}

impl Attribute {
    pub fn of_float(name: &str, value: f32) -> Option<Self> {
        Some(Self { name: name.into(), float: Some(value), kind: 1, ..Self::default() })
    }

    pub fn of_integer(name: &str, value: i64) -> Option<Self> {
        Some(Self { name: name.into(), integer: Some(value), kind: 2, ..Self::default() })
    }

    pub fn of_integers(name: &str, values: &[i64]) -> Option<Self> {
        Some(Self { name: name.into(), integers: values.into(), kind: 7, ..Self::default() })
    }
}

#[derive(Message)]
pub struct Constant {
    #[prost(int64, repeated, tag = "1")]
    pub shape: Vec<i64>,
    #[prost(int32, tag = "2")]
    pub element: i32,
    #[prost(string, tag = "8")]
    pub name: String,
    #[prost(bytes = "vec", optional, tag = "9")]
    pub bytes: Option<Vec<u8>>,
    /// The file, offset and length of the data, if `is_external`.
    #[prost(btree_map = "string, string", tag = "13")]
    pub place: std::collections::BTreeMap<String, String>,
    #[prost(bool, tag = "14")]
    pub is_external: bool,
}

#[derive(Message)]
pub struct Port {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, required, tag = "2")]
    kind: PortType,
}

#[derive(Message)]
struct PortType {
    #[prost(message, required, tag = "1")]
    tensor: TensorType,
}

#[derive(Message)]
struct TensorType {
    #[prost(int32, tag = "1")]
    element: i32,
    #[prost(message, optional, tag = "2")]
    shape: Option<TensorShape>,
}

#[derive(Message)]
struct TensorShape {
    #[prost(message, repeated, tag = "1")]
    axes: Vec<Axis>,
}

#[derive(Message)]
struct Axis {
    #[prost(string, tag = "2")]
    name: String,
}

impl Port {
    /// A tensor of any shape.
    pub fn new(name: &str, element: i32) -> Self {
        Self { name: name.into(), kind: PortType { tensor: TensorType { element, shape: None } } }
    }

    /// A tensor with named axes of any size.
    pub fn with_axes(name: &str, element: i32, axes: &[&str]) -> Self {
        let mut port = Self::new(name, element);
        port.kind.tensor.shape =
            Some(TensorShape { axes: axes.iter().map(|&name| Axis { name: name.into() }).collect() });
        port
    }
}
