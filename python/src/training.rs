use kintok::corpus::Reader;
use kintok::{GroupedTokenizer, LinkCounts, ReadOptions, Shard, Source, TokenizerConfig, train};
use pyo3::prelude::*;
use pyo3::pybacked::{PyBackedBytes, PyBackedStr};

use crate::aligner::PythonAligner;
use crate::calls::{OrRaise, Watch, exception, from_json, strings};
use crate::tokenizer::Tokenizer;

/// The pairs of one source that have text on both sides.
#[pyfunction]
pub fn read_pairs(
    py: Python<'_>,
    source: &str,
    pivot: Option<String>,
    skip_bad: bool,
) -> PyResult<Vec<(String, String)>> {
    let ((source, options), watch, mut pairs) =
        (reading(source, pivot, skip_bad)?, Watch::new(false), Vec::new());
    let read = |_: &Source, reader: &mut Reader| {
        reader.for_each_pair(|first, second| {
            pairs.push((first.to_owned(), second.to_owned()));
            Ok(())
        })
    };
    watch.run(py, || Reader::for_each(&[source], &options, &watch.progress, read))?;
    Ok(pairs)
}

fn reading(source: &str, pivot: Option<String>, skip_bad: bool) -> PyResult<(Source, ReadOptions)> {
    let mut options = ReadOptions::default();
    (options.pivot, options.skip_bad) = (pivot, skip_bad);
    Ok((from_json::<Source>(source)?.or_hub_dataset(), options))
}

#[pyclass]
pub struct Corpus {
    pub inner: kintok::Corpus,
    pub watch: Watch,
}

/// Either side's error, so that one from the user's iterable keeps its type.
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

    fn add_source(
        &mut self,
        py: Python<'_>,
        source: &str,
        pivot: Option<String>,
        skip_bad: bool,
    ) -> PyResult<()> {
        let (source, options) = reading(source, pivot, skip_bad)?;
        self.watch.run(py, || self.inner.add_sources(&[source], &options, &self.watch.progress))
    }

    fn add_text_file(&mut self, py: Python<'_>, source: &str, skip_bad: bool) -> PyResult<()> {
        let (source, options) = reading(source, None, skip_bad)?;
        self.watch.run(py, || self.inner.add_text_sources(&[source], &options, &self.watch.progress))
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

    fn chunk_count(&self) -> usize {
        self.inner.chunk_messages().len()
    }

    /// Hands each chunk of pairs to `visit`.
    fn for_each_chunk(&self, visit: &Bound<'_, PyAny>) -> PyResult<()> {
        self.inner.chunk_messages().try_for_each(|message| visit.call1((message.or_raise()?,)).map(drop))
    }
}

#[pyclass(frozen)]
pub struct Trainer {
    inner: train::Trainer,
    config: TokenizerConfig,
    watch: Watch,
}

#[pymethods]
impl Trainer {
    #[new]
    fn new(config: &str, aligner: Option<Py<PyAny>>, progress: bool) -> PyResult<Self> {
        let (config, watch) =
            (TokenizerConfig::from_json(from_json(config)?).or_raise()?, Watch::new(progress));
        let mut inner = train::Trainer::new(config.clone()).or_raise()?.with_progress(watch.progress.clone());
        if let Some(aligner) = aligner {
            inner = inner.with_aligner(PythonAligner(aligner));
        }
        Ok(Self { inner, config, watch })
    }

    fn train(&self, py: Python<'_>, corpus: &Corpus) -> PyResult<Tokenizer> {
        self.watch.run(py, || self.inner.train(&corpus.inner)).map(Tokenizer::from)
    }

    /// Trains the vocabulary, and returns the plan for workers with the tally for their counts.
    /// The corpus loses the pairs that score too little.
    fn plan(&self, py: Python<'_>, corpus: &mut Corpus) -> PyResult<(String, Tally)> {
        self.watch.run(py, || {
            if let Some(filtered) = self.inner.filtered(&corpus.inner)? {
                corpus.inner = filtered;
            }
            let tokenizer = self.inner.vocabulary(&corpus.inner)?;
            let plan = self.inner.plan(&corpus.inner, tokenizer.tokenizer())?;
            Ok((
                plan.to_message(),
                Tally { counts: plan.empty_counts(Shard::ALL), config: self.config.clone(), tokenizer },
            ))
        })
    }

    fn counter(&self, py: Python<'_>, plan: &str) -> PyResult<Counter> {
        let inner = self.watch.run(py, || self.inner.counter(train::Plan::from_message(plan)?))?;
        Ok(Counter { inner, watch: self.watch.clone() })
    }
}

#[pyclass(frozen)]
pub struct Counter {
    inner: train::Counter,
    watch: Watch,
}

#[pymethods]
impl Counter {
    fn count(&self, py: Python<'_>, chunks: Vec<PyBackedBytes>) -> PyResult<String> {
        let mut counts = LinkCounts::default();
        self.watch
            .run(py, || chunks.iter().try_for_each(|chunk| counts.add(&self.inner.count_chunk(chunk)?)))?;
        Ok(counts.to_json())
    }
}

#[pyclass]
pub struct Tally {
    tokenizer: GroupedTokenizer,
    config: TokenizerConfig,
    counts: LinkCounts,
}

#[pymethods]
impl Tally {
    fn add(&mut self, py: Python<'_>, counts: &str) -> PyResult<()> {
        py.detach(|| self.counts.add(&LinkCounts::from_json(counts)?)).or_raise()
    }

    fn finish(&mut self, py: Python<'_>) -> PyResult<Tokenizer> {
        py.detach(|| {
            self.tokenizer.regroup(
                std::mem::take(&mut self.counts),
                &self.config.grouping,
                self.config.classic,
            )
        })
        .or_raise()?;
        Ok(self.tokenizer.clone().into())
    }
}
