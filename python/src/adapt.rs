//! `adapt`, with PyTorch as the runtime for the stages that run the model.

use std::path::PathBuf;
use std::sync::Arc;

use kintok::Context;
use kintok::jobs::adapt::{self, AdaptOptions, AdaptTexts};
use pyo3::prelude::*;
use serde_json::json;

use crate::calls::{OrRaise, Watch, from_json};
use crate::corpus::Corpus;
use crate::runtime::PyTorch;

fn prepare(options: &str, watch: &Watch) -> PyResult<(AdaptOptions, Context)> {
    let mut context = Context::new(watch.progress.clone());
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
    let (options, context) = prepare(options, &watch)?;
    watch.run(py, || adapt::check(&model, &out, &options, &context))
}

#[pyfunction]
pub fn run_adapt(
    py: Python<'_>,
    model: PathBuf,
    new: &Corpus,
    keep: Option<&Corpus>,
    old: Option<&Corpus>,
    out: PathBuf,
    options: &str,
) -> PyResult<String> {
    let (options, context) = prepare(options, &new.watch)?;
    let texts =
        AdaptTexts { new: &new.inner, keep: keep.map(|keep| &keep.inner), old: old.map(|old| &old.inner) };
    let adapted = new.watch.run(py, || adapt::run(&model, texts, &out, &options, &context))?;
    Ok(json!(adapted).to_string())
}
