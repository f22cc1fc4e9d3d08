//! Adapting a model, with PyTorch for the steps that run it.

use std::path::PathBuf;
use std::sync::Arc;

use kintok::jobs::adapt::{self, AdaptOptions, AdaptTexts};
use kintok::{Context, Refiner, anyhow};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use pyo3::types::PyCFunction;
use serde_json::json;

use crate::calls::{OrRaise, Watch, from_json};
use crate::corpus::Corpus;

/// Calls `kintok._adapt`, which imports PyTorch only once it is needed.
pub struct PyTorch(pub Watch);

impl Refiner for PyTorch {
    fn is_available(&self) -> bool {
        Python::attach(|py| py.import("kintok._adapt")?.call_method0("has_torch")?.extract()).unwrap_or(false)
    }

    fn refine(&self, task: String) -> anyhow::Result<String> {
        let watch = self.0.clone();
        Ok(Python::attach(|py| {
            // Python sees Ctrl-C only on its main thread, so the long loops ask.
            let check = PyCFunction::new_closure(py, None, None, move |_, _| {
                if watch.is_stopped() { Err(PyKeyboardInterrupt::new_err(())) } else { Ok(()) }
            })?;
            py.import("kintok._adapt")?
                .call_method1("refine", (task, check, self.0.shows_progress))?
                .extract()
        })?)
    }
}

fn prepare(options: &str, watch: &Watch) -> PyResult<(AdaptOptions, Context)> {
    let mut context = Context::new(watch.progress.clone());
    context.refiner = Some(Arc::new(PyTorch(watch.clone())));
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
