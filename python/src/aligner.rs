//! Aligners in both directions: Python's for Rust, and Rust's for Python.

use kintok::{Aligner, BatchLimits, Encoding, anyhow, registry};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::calls::{OrRaise, Watch, from_json};

/// The length and dim, then the vectors as f32 and the spans as u32, in the machine's byte order.
type Padded<Bytes> = (usize, usize, Bytes, Bytes);

/// An object with `name` and `encode_padded(texts)`.
pub struct PythonAligner(pub Py<PyAny>);

impl Aligner for PythonAligner {
    fn encode(&self, texts: &[&str]) -> anyhow::Result<Encoding> {
        let (length, dim, vectors, spans): Padded<PyBackedBytes> =
            Python::attach(|py| self.0.call_method1(py, "encode_padded", (texts,))?.extract(py))?;
        let vectors: Vec<f32> =
            vectors.as_chunks().0.iter().map(|bytes| f32::from_ne_bytes(*bytes)).collect();
        let ends: Vec<u32> = spans.as_chunks().0.iter().map(|bytes| u32::from_ne_bytes(*bytes)).collect();
        Ok(Encoding::new(texts, length, dim, &vectors, ends.as_chunks().0)?)
    }

    fn name(&self) -> String {
        Python::attach(|py| self.0.getattr(py, "name").map(|name| name.to_string()).unwrap_or_default())
    }

    fn batch_limits(&self) -> BatchLimits {
        let mut limits = BatchLimits::default();
        limits.concurrent = false;
        limits
    }
}

#[pyclass(frozen)]
pub struct ModelAligner(Box<dyn Aligner>);

#[pymethods]
impl ModelAligner {
    #[new]
    fn new(py: Python<'_>, config: &str) -> PyResult<Self> {
        let (config, watch) = (from_json(config)?, Watch::new(true));
        watch.run(py, || registry::build(&config, &watch.progress)).map(Self)
    }

    fn encode(&self, py: Python<'_>, texts: Vec<String>) -> PyResult<Padded<Vec<u8>>> {
        let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
        let encoding = py
            .detach(|| self.0.encode(&texts))
            .map_err(|cause| kintok::Error::Aligner { name: self.0.name(), cause })
            .or_raise()?;
        let (length, vectors, spans) = encoding.to_padded();
        Ok((
            length,
            encoding.dim(),
            vectors.iter().flat_map(|value| value.to_ne_bytes()).collect(),
            spans.as_flattened().iter().flat_map(|end| end.to_ne_bytes()).collect(),
        ))
    }
}
