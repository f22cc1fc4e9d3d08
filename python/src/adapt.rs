//! `adapt`, with PyTorch as the runtime for the stages that run the model.

use std::path::PathBuf;
use std::sync::Arc;

use kintok::Context;
use kintok::jobs::adapt::{self, AdaptOptions, AdaptTexts};
use pyo3::prelude::*;
use serde_json::json;

use crate::aligner;
use crate::calls::{OrRaise, Watch, from_json};
use crate::corpus::Corpus;
use crate::runtime::PyTorch;

fn prepare(
    py: Python<'_>,
    options: &str,
    watch: &Watch,
    adapter: Option<Py<PyAny>>,
) -> PyResult<(AdaptOptions, Context)> {
    let mut context = aligner::context(py, watch, adapter)?;
    context.runtime = Some(Arc::new(PyTorch(watch.clone())));
    Ok((kintok_base::settings::from_fields(from_json(options)?).or_raise()?, context))
}

#[pyfunction]
pub fn check_adapt(
    py: Python<'_>,
    model: PathBuf,
    out: PathBuf,
    options: &str,
    progress: bool,
) -> PyResult<()> {
    let watch = Watch::new(progress);
    let (options, context) = prepare(py, options, &watch, None)?;
    watch.run(py, || adapt::check(&model, &out, &options, &context))
}

#[pyfunction]
#[expect(clippy::too_many_arguments, reason = "Python passes each apart")]
pub fn run_adapt(
    py: Python<'_>,
    model: PathBuf,
    new: &Corpus,
    keep: Option<&Corpus>,
    old: Option<&Corpus>,
    out: PathBuf,
    options: &str,
    adapter: Option<Py<PyAny>>,
) -> PyResult<String> {
    let (options, context) = prepare(py, options, &new.watch, adapter)?;
    let texts =
        AdaptTexts { new: &new.inner, keep: keep.map(|keep| &keep.inner), old: old.map(|old| &old.inner) };
    let adapted = new.watch.run(py, || adapt::run(&model, texts, &out, &options, &context))?;
    Ok(json!(adapted).to_string())
}
