//! A word aligner that is fitted once and used many times.

use std::path::PathBuf;

use kintok::linking::StatisticalLinker;
use kintok::train::{AlignedPair, Trainer};
use kintok::{Result, TokenizerConfig};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::calls::{OrRaise, Watch, from_json};
use crate::training::Corpus;

/// Each side's words and their characters, the links with their confidence, and the score.
type Alignment = ([Vec<String>; 2], [Vec<(usize, usize)>; 2], Vec<(usize, usize, f32)>, f32);
type Translation = (String, String, u64, f64, f64);

fn plain(pair: &AlignedPair) -> Alignment {
    let words = pair.words().map(|words| words.into_iter().map(String::from).collect());
    let offsets = pair.offsets().map(|spans| spans.into_iter().map(|span| (span.start, span.end)).collect());
    let links = pair.links.iter().map(|link| (link.first, link.second, link.confidence)).collect();
    (words, offsets, links, pair.score)
}

#[pyclass]
pub struct WordAligner {
    /// It keeps any neural models loaded.
    trainer: Trainer,
    fitted: Option<StatisticalLinker>,
    watch: Watch,
}

#[pymethods]
impl WordAligner {
    #[new]
    fn new(config: &str, saved: Option<PathBuf>, progress: bool) -> PyResult<Self> {
        let (config, watch) =
            (TokenizerConfig::from_json(from_json(config)?).or_raise()?, Watch::new(progress));
        let trainer = Trainer::new(config).or_raise()?.with_progress(watch.progress.clone());
        Ok(Self { trainer, fitted: saved.map(StatisticalLinker::load).transpose().or_raise()?, watch })
    }

    fn fit(&mut self, py: Python<'_>, corpus: &Corpus) -> PyResult<()> {
        self.fitted = self
            .watch
            .run(py, || Ok(self.trainer.word_aligner(&corpus.inner, None)?.statistical().cloned()))?;
        Ok(())
    }

    fn align(&self, py: Python<'_>, corpus: &Corpus) -> PyResult<Vec<Alignment>> {
        self.watch.run(py, || {
            let mut aligned = Vec::new();
            self.trainer.word_aligner(&corpus.inner, self.fitted.clone())?.for_each(|pair| {
                aligned.push(plain(&pair));
                Result::<()>::Ok(())
            })?;
            Ok(aligned)
        })
    }

    fn lexicon(&self, py: Python<'_>, corpus: &Corpus, min_score: f32) -> PyResult<Vec<Translation>> {
        let lexicon = self
            .watch
            .run(py, || self.trainer.word_aligner(&corpus.inner, self.fitted.clone())?.lexicon(min_score))?;
        let rows = lexicon
            .into_iter()
            .map(|own| (own.source, own.target, own.links, own.target_given_source, own.source_given_target));
        Ok(rows.collect())
    }

    fn save(&self, path: PathBuf) -> PyResult<()> {
        let fitted = self
            .fitted
            .as_ref()
            .ok_or_else(|| PyValueError::new_err("this aligner learns nothing that could be saved"))?;
        fitted.save(path).or_raise()
    }
}
