//! The jobs that take a tokenizer. Options and reports cross as JSON.

use std::path::PathBuf;

use kintok::jobs::extend::ExtendTexts;
use kintok::{Source, TokenizerConfig, jobs};
use pyo3::prelude::*;
use serde_json::json;

use crate::calls::{OrRaise, Watch, from_json};
use crate::corpus::Corpus;
use crate::tokenizer::Tokenizer;

/// Each job's default options as JSON. A test checks Python's signatures against them.
#[pyfunction]
pub fn defaults() -> String {
    let defaults = json!({
    "adapt": jobs::adapt::AdaptOptions::default(),
    "train": TokenizerConfig::default(),
    "regroup": jobs::regroup::RegroupOptions::default(),
    "extend": jobs::extend::ExtendOptions::default(),
    "pack": jobs::pack::PackOptions::default(),
    "align": jobs::align::AlignOptions::default(),
    "lexicon": jobs::lexicon::LexiconOptions::default(),
    "source": Source::default(),
    });
    defaults.to_string()
}

#[pyfunction]
pub fn pack(
    py: Python<'_>,
    tokenizer: &Tokenizer,
    texts: &str,
    prefix: PathBuf,
    options: &str,
    progress: bool,
) -> PyResult<String> {
    let texts: Vec<Source> = from_json(texts)?;
    let options = from_json(options)?;
    let watch = Watch::new(progress);
    let packed =
        watch.run(py, || jobs::pack::run(&tokenizer.inner, &texts, prefix, &options, &watch.progress))?;
    Ok(json!(packed).to_string())
}

#[pyfunction]
pub fn stats(
    py: Python<'_>,
    tokenizers: Vec<(String, PyRef<'_, Tokenizer>)>,
    options: &str,
) -> PyResult<String> {
    let named = Vec::from_iter(
        tokenizers.iter().map(|(name, tokenizer)| (name.clone(), tokenizer.inner.tokenizer().clone())),
    );
    let options = from_json(options)?;
    let watch = Watch::new(false);
    let comparison = watch.run(py, || jobs::stats::run(&named, &options, &watch.progress))?;
    Ok(json!(comparison.rows).to_string())
}

#[pyfunction]
pub fn regroup(py: Python<'_>, tokenizer: &Tokenizer, options: &str) -> PyResult<Tokenizer> {
    let options = from_json(options)?;
    let watch = Watch::new(false);
    watch.run(py, || jobs::regroup::run(&tokenizer.inner, &options, &watch.progress)).map(Tokenizer::from)
}

#[pyfunction]
pub fn extend(
    py: Python<'_>,
    tokenizer: &Tokenizer,
    new: &Corpus,
    keep: Option<&Corpus>,
    old: Option<&Corpus>,
    options: &str,
) -> PyResult<Tokenizer> {
    let texts = ExtendTexts {
        new: &new.inner,
        keep: keep.map(|keep| &keep.inner as _),
        old: old.map(|old| &old.inner as _),
    };
    let options = from_json(options)?;
    let (extended, _) =
        new.watch.run(py, || jobs::extend::run(&tokenizer.inner, texts, &options, &new.watch.progress))?;
    Ok(extended.into())
}

#[pyfunction]
pub fn rank_file(tokenizer: &Tokenizer, path: PathBuf) -> PyResult<String> {
    let file = tokenizer.inner.tokenizer().to_rank_file().or_raise()?;
    file.save(path).or_raise()?;
    Ok(json!(file).to_string())
}

/// Row starts, columns, weights, the languages' names and each token's language.
type Lists = (Vec<u32>, Vec<u32>, Vec<f32>, Vec<String>, Vec<Option<u32>>);

#[pyfunction]
pub fn sharing(py: Python<'_>, tokenizer: &Tokenizer) -> PyResult<Lists> {
    let sharing = py.detach(|| tokenizer.inner.sharing()).or_raise()?;
    Ok((sharing.row_starts, sharing.columns, sharing.weights, sharing.languages, sharing.token_languages))
}

#[pyfunction]
pub fn save_sharing(lists: Lists, path: PathBuf) -> PyResult<()> {
    let (row_starts, columns, weights, languages, token_languages) = lists;
    kintok::Sharing { row_starts, columns, weights, languages, token_languages }.save(path).or_raise()
}
