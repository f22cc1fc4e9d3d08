//! Reads a corpus from the files that Python names, or from Python iterables.

use kintok::corpus::Reader;
use kintok::{ReadOptions, Source};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;

use crate::calls::{OrRaise, Watch, exception, from_json, strings};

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
