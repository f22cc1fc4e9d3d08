//! Training, in this process or on a cluster.

use std::sync::Arc;

use kintok::{Cluster, LinkCounts, TokenizerConfig, anyhow, counting, jobs};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::aligner::context;
use crate::calls::{OrRaise, Watch, from_json};
use crate::corpus::Corpus;
use crate::tokenizer::Tokenizer;

pub fn read_config(json: &str) -> PyResult<TokenizerConfig> {
    TokenizerConfig::from_json(from_json(json)?).or_raise()
}

/// An object with the methods of [`Cluster`].
struct PythonCluster(Py<PyAny>);

impl Cluster for PythonCluster {
    fn start(&self, plan: String, chunks: usize) -> anyhow::Result<()> {
        Ok(Python::attach(|py| self.0.call_method1(py, "start", (plan, chunks)).map(drop))?)
    }

    fn submit(&self, chunk: Vec<u8>) -> anyhow::Result<()> {
        Ok(Python::attach(|py| self.0.call_method1(py, "submit", (chunk,)).map(drop))?)
    }

    fn next_counts(&self) -> anyhow::Result<Option<String>> {
        Ok(Python::attach(|py| self.0.call_method0(py, "next_counts")?.extract(py))?)
    }
}

/// Makes the checks that need no corpus.
#[pyfunction]
pub fn check_config(config: &str) -> PyResult<()> {
    read_config(config)?.validate().or_raise()
}

#[pyfunction]
pub fn train(
    py: Python<'_>,
    corpus: &Corpus,
    config: &str,
    aligner: Option<Py<PyAny>>,
    cluster: Option<Py<PyAny>>,
) -> PyResult<Tokenizer> {
    let config = read_config(config)?;
    let mut context = context(py, &corpus.watch, aligner)?;
    if let Some(cluster) = cluster {
        context.cluster = Some(Arc::new(PythonCluster(cluster)));
    }
    corpus.watch.run(py, || Ok(jobs::train::run(&corpus.inner, &config, None, &context)?.tokenizer.into()))
}

/// What a worker of a cluster runs.
#[pyclass(frozen)]
pub struct Counter {
    inner: counting::Counter,
    watch: Watch,
}

#[pymethods]
impl Counter {
    #[new]
    fn new(py: Python<'_>, plan: &str, config: &str, aligner: Option<Py<PyAny>>) -> PyResult<Self> {
        let config = read_config(config)?;
        let watch = Watch::new(false);
        let context = context(py, &watch, aligner)?;
        let inner = watch.run(py, || counting::Counter::for_worker(plan, &config.linking, &context))?;
        Ok(Self { inner, watch })
    }

    fn count(&self, py: Python<'_>, chunks: Vec<PyBackedBytes>) -> PyResult<String> {
        let mut counts = LinkCounts::default();
        self.watch
            .run(py, || chunks.iter().try_for_each(|chunk| counts.add(&self.inner.count_chunk(chunk)?)))?;
        Ok(counts.to_json())
    }
}
