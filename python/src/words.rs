//! A word aligner that is fitted once and used many times.

use std::path::PathBuf;

use kintok::jobs;
use kintok::traits::Link;
use kintok::words::{self, AlignedPair, Projection, Span};
use pyo3::prelude::*;

use crate::aligner::context;
use crate::calls::{OrRaise, Watch, from_json};
use crate::corpus::Corpus;

/// One aligned pair: each side's words, their character offsets, the links with their confidence, and the score.
type Alignment = ([Vec<String>; 2], [Vec<(usize, usize)>; 2], Vec<(usize, usize, f32)>, f32);
type Translation = (String, String, u64, f64, f64, Option<(String, String)>);
/// A span as its first word, the word after its last, and its index among the given spans.
type PlacedSpan = (usize, usize, usize);

fn plain(pair: &AlignedPair) -> Alignment {
    let words = pair.words().map(|words| words.into_iter().map(String::from).collect());
    let offsets = pair.offsets().map(|spans| spans.into_iter().map(|span| (span.start, span.end)).collect());
    let links = pair.links.iter().map(|link| (link.first, link.second, link.confidence)).collect();
    (words, offsets, links, pair.score)
}

/// The spans in the translation, and those that were lost.
#[pyfunction]
pub fn project(
    spans: Vec<PlacedSpan>,
    links: Vec<(usize, usize, f32)>,
    lengths: [usize; 2],
) -> PyResult<[Vec<PlacedSpan>; 2]> {
    let spans =
        Vec::from_iter(spans.into_iter().map(|(start, end, label)| Span { words: start..end, label }));
    let links = Vec::from_iter(
        links.into_iter().map(|(first, second, confidence)| Link::new(first, second, confidence)),
    );
    let Projection { spans, lost, .. } = Projection::new(&spans, &links, lengths).or_raise()?;
    Ok([spans, lost]
        .map(|spans| spans.iter().map(|span| (span.words.start, span.words.end, span.label)).collect()))
}

#[pyclass(frozen)]
pub struct WordAligner {
    inner: words::WordAligner,
    watch: Watch,
}

#[pymethods]
impl WordAligner {
    #[new]
    fn new(py: Python<'_>, corpus: &Corpus, options: &str, aligner: Option<Py<PyAny>>) -> PyResult<Self> {
        let options = from_json(options)?;
        let watch = corpus.watch.clone();
        let context = context(py, &watch, aligner)?;
        let inner = watch.run(py, || jobs::align::run(&corpus.inner, &options, &context))?;
        Ok(Self { inner, watch })
    }

    fn align(&self, py: Python<'_>, corpus: &Corpus) -> PyResult<Vec<Alignment>> {
        let mut aligned = Vec::new();
        self.watch.run(py, || {
            self.inner.for_each(&corpus.inner, |pair| {
                aligned.push(plain(&pair));
                Ok(())
            })
        })?;
        Ok(aligned)
    }

    fn lexicon(
        &self,
        py: Python<'_>,
        corpus: &Corpus,
        min_score: Option<f32>,
        options: &str,
    ) -> PyResult<Vec<Translation>> {
        let options = from_json(options)?;
        let mut aligner = self.inner.clone();
        aligner.scoring.min_score = min_score.or(aligner.scoring.min_score);
        let lexicon = self.watch.run(py, || jobs::lexicon::run(&corpus.inner, &aligner, &options))?;
        let rows = lexicon.into_iter().map(|entry| {
            (
                entry.source,
                entry.target,
                entry.links,
                entry.target_given_source,
                entry.source_given_target,
                entry.example.map(Into::into),
            )
        });
        Ok(rows.collect())
    }

    fn save(&self, path: PathBuf) -> PyResult<()> {
        self.inner.save(path).or_raise()
    }
}
