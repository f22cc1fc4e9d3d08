//! Reads a corpus from the files that Python names, or from Python iterables.

use kintok::corpus::Reader;
use kintok::sentences::TranslatedDocuments;
use kintok::{ReadOptions, Source};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;

use crate::aligner;
use crate::calls::{OrRaise, Watch, exception, from_json, strings};
use crate::training::read_config;

/// The pairs of one source that have text on both sides.
#[pyfunction]
pub fn read_pairs(py: Python<'_>, source: &str) -> PyResult<Vec<(String, String)>> {
    let source: Source = from_json(source)?;
    let watch = Watch::new(false);
    let mut pairs = Vec::new();
    watch.run(py, || {
        Reader::for_each(&[source], &ReadOptions::default(), &watch.progress, |_, reader| {
            reader.for_each_pair(|first, second| {
                pairs.push((first.to_owned(), second.to_owned()));
                Ok(())
            })
        })
    })?;
    Ok(pairs)
}

/// What helps to align documents in a training run with these settings, as JSON.
#[pyfunction]
pub fn resources_of(config: &str) -> PyResult<String> {
    Ok(kintok_base::files::to_json(&read_config(config)?.linking.resources()))
}

#[pyclass]
pub struct Corpus {
    pub inner: kintok::Corpus,
    pub watch: Watch,
}

/// An error from Python or from Rust. It lets an exception from the user's iterable keep its type.
struct Raised(PyErr);

impl From<kintok::Error> for Raised {
    fn from(error: kintok::Error) -> Self {
        Self(exception(error))
    }
}

#[pymethods]
impl Corpus {
    #[new]
    fn new(progress: bool) -> Self {
        Self { inner: kintok::Corpus::default(), watch: Watch::new(progress) }
    }

    fn add_source(&mut self, py: Python<'_>, source: &str) -> PyResult<()> {
        let source = from_json(source)?;
        self.watch
            .run(py, || self.inner.add_sources(&[source], &ReadOptions::default(), &self.watch.progress))
    }

    fn add_documents(
        &mut self,
        py: Python<'_>,
        documents: &str,
        resources: &str,
        adapter: Option<Py<PyAny>>,
    ) -> PyResult<()> {
        let (documents, resources): (TranslatedDocuments, _) = (from_json(documents)?, from_json(resources)?);
        let context = aligner::context(py, &self.watch, adapter)?;
        self.watch.run(py, || documents.add_to(&mut self.inner, &resources, &context)).map(drop)
    }

    /// The sentence pairs of `documents`, as JSON. This corpus only helps to find them.
    fn align_documents(
        &self,
        py: Python<'_>,
        documents: &str,
        resources: &str,
        adapter: Option<Py<PyAny>>,
    ) -> PyResult<String> {
        let (documents, resources): (TranslatedDocuments, _) = (from_json(documents)?, from_json(resources)?);
        let context = aligner::context(py, &self.watch, adapter)?;
        let (pairs, _) = self.watch.run(py, || documents.align(&self.inner, &resources, &context))?;
        Ok(kintok_base::files::to_json(&pairs))
    }

    fn add_text_file(&mut self, py: Python<'_>, source: &str) -> PyResult<()> {
        let source = from_json(source)?;
        self.watch
            .run(py, || self.inner.add_text_sources(&[source], &ReadOptions::default(), &self.watch.progress))
    }

    fn add_pairs(&mut self, pairs: &Bound<'_, PyAny>, languages: Option<(String, String)>) -> PyResult<()> {
        let languages = languages.as_ref().map(|(first, second)| [first.as_str(), second.as_str()]);
        let mut writer = self.inner.pair_writer(languages);
        for pair in pairs.try_iter()? {
            let (first, second): (PyBackedStr, PyBackedStr) = pair?.extract()?;
            writer.push(&first, &second).or_raise()?;
        }
        writer.finish().or_raise()
    }

    fn add_texts(&mut self, texts: &Bound<'_, PyAny>, language: Option<&str>) -> PyResult<()> {
        let texts = strings(texts)?.map(|text| text.map_err(Raised));
        self.inner.add_texts(language, texts).map_err(|Raised(error)| error)
    }
}
