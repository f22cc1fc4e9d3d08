//! Wraps Python aligners for use in Rust, and Rust aligners for use in Python.

use std::sync::Arc;

use kintok::linking::PairLinking;
use kintok::traits::{Link, PairLinker, TokenPair};
use kintok::{Aligner, BatchLimits, Context, Encoding, anyhow, registry};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::calls::{OrRaise, Watch, from_json};

/// A padded batch: the sequence length, the dimension, the vectors as f32 and the spans as u32, in native byte
/// order.
type Padded<Bytes> = (usize, usize, Bytes, Bytes);

/// A job's context that reports to `watch` and uses the user's aligner, which Python has wrapped in an `Adapter`.
pub fn context(py: Python<'_>, watch: &Watch, adapter: Option<Py<PyAny>>) -> PyResult<Context> {
    let mut context = Context::new(watch.progress.clone());
    let Some(adapter) = adapter else { return Ok(context) };
    let name = adapter.getattr(py, "name")?.extract(py)?;
    if adapter.getattr(py, "gives_links")?.extract(py)? {
        context.linker = Some(Arc::new(PairLinking::new(Box::new(Caller { adapter, name }))));
    } else {
        context.aligner = Some(Arc::new(Caller { adapter, name }));
    }
    Ok(context)
}

struct Caller {
    adapter: Py<PyAny>,
    name: String,
}

impl Caller {
    fn call_with_pairs<T: for<'py> FromPyObjectOwned<'py>>(
        &self,
        method: &str,
        pairs: &[TokenPair<'_>],
    ) -> PyResult<T> {
        let pairs = Vec::from_iter(
            pairs.iter().map(|pair| pair.each_ref().map(|side| (side.language, &side.tokens))),
        );
        Python::attach(|py| self.adapter.call_method1(py, method, (pairs,))?.extract(py).map_err(Into::into))
    }
}

impl PairLinker for Caller {
    fn link(&self, pairs: &[TokenPair<'_>]) -> anyhow::Result<Vec<Vec<Link>>> {
        let all: Vec<Vec<(usize, usize, f32)>> = self.call_with_pairs("link", pairs)?;
        let link = |(first, second, confidence)| Link::new(first, second, confidence);
        Ok(all.into_iter().map(|links| links.into_iter().map(link).collect()).collect())
    }

    fn fit(&mut self, pairs: &[TokenPair<'_>]) -> anyhow::Result<Vec<u8>> {
        Ok(self.call_with_pairs("fit", pairs)?)
    }

    fn load(&mut self, learned: &[u8]) -> anyhow::Result<()> {
        Ok(Python::attach(|py| self.adapter.call_method1(py, "load", (learned,)).map(drop))?)
    }

    fn name(&self) -> String {
        self.name.clone()
    }
}

impl Aligner for Caller {
    fn encode(&self, texts: &[&str]) -> anyhow::Result<Encoding> {
        let (length, dim, vectors, spans): Padded<PyBackedBytes> =
            Python::attach(|py| self.adapter.call_method1(py, "encode_padded", (texts,))?.extract(py))?;
        let vectors: Vec<f32> =
            vectors.as_chunks().0.iter().map(|bytes| f32::from_ne_bytes(*bytes)).collect();
        let ends: Vec<u32> = spans.as_chunks().0.iter().map(|bytes| u32::from_ne_bytes(*bytes)).collect();
        Ok(Encoding::new(texts, length, dim, &vectors, ends.as_chunks().0)?)
    }

    fn name(&self) -> String {
        self.name.clone()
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
