//! PyTorch as a [`ModelRuntime`]. Each task becomes its dataclass in `kintok/torch/_adapt/tasks.py`.

use kintok::anyhow;
use kintok::checkpoint::{Dense, Layer};
use kintok::traits::runtime::{
    Change, Checkpoint, DistillTask, EmbeddingOverrides, FitHeadTask, FittedHead, ModelRuntime,
};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyCFunction};

use crate::arrays::Numbers;
use crate::calls::Watch;

/// Calls `kintok.torch._adapt`, which is imported only when it is first needed, since PyTorch loads slowly.
pub struct PyTorch(pub Watch);

fn tasks(py: Python<'_>) -> PyResult<Bound<'_, PyModule>> {
    py.import("kintok.torch._adapt.tasks")
}

/// Lists of varying length as two arrays: their concatenation, and the offsets at which they start and end.
fn ragged<'py, T>(
    py: Python<'py>,
    lists: impl Iterator<Item = impl IntoIterator<Item = T>>,
) -> PyResult<Bound<'py, PyAny>>
where
    Vec<T>: Into<Numbers>,
{
    let (mut values, mut bounds) = (Vec::new(), vec![0]);
    for list in lists {
        values.extend(list);
        bounds.push(values.len() as i64);
    }
    tasks(py)?.call_method1("Ragged", (values.into(), Numbers::from(bounds)))
}

fn checkpoint<'py>(py: Python<'py>, model: &Checkpoint<'_>) -> PyResult<Bound<'py, PyAny>> {
    let mut layers = Vec::new();
    for layer in &model.modules.layers {
        layers.push(match layer {
            Layer::Dense(Dense { weight, bias, activation }) => {
                let fields =
                    (Numbers::from(weight.clone()), Numbers::from(bias.clone()), format!("{activation:?}"));
                tasks(py)?.call_method1("Dense", fields)?
            }
            Layer::Normalize => tasks(py)?.call_method0("Normalize")?,
        });
    }
    let pooling = Vec::from_iter(model.modules.pooling.iter().map(|mode| mode.name()));
    let kind = format!("{:?}", model.kind).to_lowercase();
    let device = model.device.map(|device| device.to_string());
    tasks(py)?.call_method1("Checkpoint", (model.folder, kind, pooling, layers, device))
}

/// Copies a NumPy array of 32-bit floats.
fn floats(array: &Bound<'_, PyAny>) -> PyResult<Vec<f32>> {
    let bytes = array.call_method0("tobytes")?;
    Ok(bytes
        .cast::<PyBytes>()?
        .as_bytes()
        .as_chunks()
        .0
        .iter()
        .map(|bytes| f32::from_ne_bytes(*bytes))
        .collect())
}

impl PyTorch {
    /// Calls the function `name` with `task`, and with the means to show progress and to notice Ctrl-C.
    fn call<'py>(&self, name: &str, task: Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let (py, watch) = (task.py(), self.0.clone());
        // Python sees Ctrl-C only on its main thread, so the long loops poll this.
        let check_for_stop = PyCFunction::new_closure(py, None, None, move |_, _| {
            if watch.is_stopped() { Err(PyKeyboardInterrupt::new_err(())) } else { Ok(()) }
        })?;
        let watch = tasks(py)?.call_method1("Watch", (check_for_stop, self.0.shows_progress))?;
        py.import("kintok.torch._adapt")?.call_method1(name, (task, watch))
    }

    /// Calls the function `name`, which runs `model` on `sentences`.
    fn run(
        &self,
        name: &str,
        model: &Checkpoint<'_>,
        sentences: &[Vec<u32>],
        overrides: &EmbeddingOverrides,
    ) -> PyResult<Vec<f32>> {
        Python::attach(|py| {
            let ids = Vec::from_iter(overrides.keys().copied());
            let embeddings = Numbers::from(Vec::from_iter(overrides.values().flatten().copied()));
            let fields = (checkpoint(py, model)?, ragged(py, sentences.iter().cloned())?, ids, embeddings);
            floats(&self.call(name, tasks(py)?.call_method1("EmbedTask", fields)?)?)
        })
    }
}

impl ModelRuntime for PyTorch {
    fn is_available(&self) -> bool {
        Python::attach(|py| py.import("kintok._adapt")?.call_method0("has_torch")?.extract()).unwrap_or(false)
    }

    fn embed(
        &self,
        model: &Checkpoint<'_>,
        sentences: &[Vec<u32>],
        overrides: &EmbeddingOverrides,
    ) -> anyhow::Result<Vec<f32>> {
        Ok(self.run("embed", model, sentences, overrides)?)
    }

    fn classify(&self, model: &Checkpoint<'_>, sentences: &[Vec<u32>]) -> anyhow::Result<Vec<f32>> {
        Ok(self.run("classify", model, sentences, &EmbeddingOverrides::new())?)
    }

    fn distill(&self, task: &DistillTask<'_>) -> anyhow::Result<Vec<f32>> {
        Ok(Python::attach(|py| {
            let (tokens, examples) = (task.tokens.iter(), task.examples.iter());
            let links = examples.clone().map(|example| &example.links);
            let ids = |side: usize| ragged(py, examples.clone().map(|example| example.ids[side].clone()));
            let starts =
                |side: usize| ragged(py, examples.clone().map(|example| example.word_starts[side].clone()));
            let pairs = (
                (ids(0)?, ids(1)?),
                (starts(0)?, starts(1)?),
                ragged(py, links.clone().map(|links| links.iter().map(|link| link.first as u32)))?,
                ragged(py, links.clone().map(|links| links.iter().map(|link| link.second as u32)))?,
                ragged(py, links.map(|links| links.iter().map(|link| link.confidence)))?,
            );
            let fields = (
                checkpoint(py, &task.teacher)?,
                checkpoint(py, &task.student)?,
                Vec::from_iter(tokens.clone().map(|token| token.id)),
                ragged(py, tokens.clone().map(|token| token.ngrams.clone()))?,
                ragged(py, tokens.map(|token| token.pieces.clone()))?,
                tasks(py)?.call_method1("AlignedPairs", pairs)?,
                task.steps,
            );
            floats(&self.call("distill", tasks(py)?.call_method1("DistillTask", fields)?)?)
        })?)
    }

    fn fit_head(&self, task: &FitHeadTask<'_>) -> anyhow::Result<FittedHead> {
        Ok(Python::attach(|py| {
            let fields = (
                checkpoint(py, &task.original)?,
                checkpoint(py, &task.adapted)?,
                &task.ids,
                ragged(py, task.pieces.iter().cloned())?,
                &task.is_aligned,
                &task.target_text,
                &task.source_text,
                task.source_name,
                task.fit_tokens,
                task.steps,
            );
            let head = self.call("fit_head", tasks(py)?.call_method1("FitHeadTask", fields)?)?;
            let mut changes = Vec::new();
            for change in head.getattr("changes")?.try_iter()? {
                let change = change?;
                changes.push(Change {
                    text: change.getattr("text")?.extract()?,
                    tokens_before: change.getattr("tokens_before")?.extract()?,
                    tokens_after: change.getattr("tokens_after")?.extract()?,
                    bits_per_byte_before: change.getattr("bits_per_byte_before")?.extract()?,
                    bits_per_byte_after: change.getattr("bits_per_byte_after")?.extract()?,
                });
            }
            let array = |name: &str| floats(&head.getattr(name)?);
            PyResult::Ok(FittedHead {
                inputs: array("inputs")?,
                outputs: array("outputs")?,
                biases: array("biases")?,
                changes,
            })
        })?)
    }
}
