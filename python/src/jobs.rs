//! What the command's `pack`, `stats`, `regroup`, `extend` and `export` do. Results cross as JSON.

use std::path::PathBuf;

use kintok::pack::{Layout, PackOptions};
use kintok::vocab::ExtendOptions;
use kintok::{ReadOptions, Source, TokenizerConfig, Trainer};
use pyo3::prelude::*;
use serde::Deserialize;
use serde_json::json;

use crate::calls::{OrRaise, Watch, from_json};
use crate::tokenizer::Tokenizer;
use crate::training::Corpus;

fn sources(json: &str) -> PyResult<Vec<Source>> {
    Ok(from_json::<Vec<Source>>(json)?.into_iter().map(Source::or_hub_dataset).collect())
}

/// The path and the columns of `PATH:A,B`, as the command reads it.
#[pyfunction]
pub fn split_source(text: &str) -> (String, Vec<String>) {
    let source = Source::new(text);
    (source.path, source.columns)
}

#[derive(Deserialize)]
struct PackArguments {
    layout: Layout,
    pairs_out: bool,
    end_token: Option<String>,
    weights: Vec<String>,
    balance: Option<f64>,
    shuffle: bool,
    validation: Option<f64>,
    switch: Option<f64>,
    lexicons: Vec<Source>,
    shard: Option<String>,
    seed: u64,
    skip_bad: bool,
}

impl PackArguments {
    fn resolve(self) -> kintok::Result<PackOptions> {
        let mut options = PackOptions::default();
        options.layout = self.layout;
        options.pairs = self.pairs_out;
        options.end_token = self.end_token;
        options.weights = self.weights.iter().map(|weight| weight.parse()).collect::<kintok::Result<_>>()?;
        options.balance = self.balance;
        options.shuffle = self.shuffle;
        options.validation = self.validation;
        options.switch = self.switch;
        options.lexicons = self.lexicons;
        options.shard = self.shard.map(|shard| shard.parse()).transpose()?;
        options.seed = self.seed;
        options.read.skip_bad = self.skip_bad;
        Ok(options)
    }
}

#[pyfunction]
pub fn pack(
    py: Python<'_>,
    tokenizer: &Tokenizer,
    texts: &str,
    prefix: PathBuf,
    arguments: &str,
    progress: bool,
) -> PyResult<String> {
    let (texts, watch) = (sources(texts)?, Watch::new(progress));
    let options = from_json::<PackArguments>(arguments)?.resolve().or_raise()?;
    let packed =
        watch.run(py, || kintok::pack::pack(&tokenizer.inner, &texts, prefix, &options, &watch.progress))?;
    Ok(json!(packed).to_string())
}

#[pyfunction]
pub fn stats(
    py: Python<'_>,
    tokenizers: Vec<(String, PyRef<'_, Tokenizer>)>,
    texts: &str,
    pairs: &str,
    skip_bad: bool,
) -> PyResult<String> {
    let named =
        Vec::from_iter(tokenizers.iter().map(|(name, own)| (name.clone(), own.inner.tokenizer().clone())));
    let (texts, pairs, watch, mut options) =
        (sources(texts)?, sources(pairs)?, Watch::new(false), ReadOptions::default());
    options.skip_bad = skip_bad;
    let rows =
        watch.run(py, || kintok::eval::compare_with(&named, &texts, &pairs, &options, &watch.progress))?;
    Ok(json!(rows).to_string())
}

/// The grouping settings and whether the rule is the classic one.
#[pyfunction]
pub fn grouped_with(tokenizer: &Tokenizer) -> String {
    json!(tokenizer.inner.grouping_config()).to_string()
}

#[pyfunction]
pub fn regroup(
    py: Python<'_>,
    tokenizer: &Tokenizer,
    config: &str,
    counts: Vec<PathBuf>,
    keeps_rule: bool,
    keeps_numbers: bool,
) -> PyResult<Tokenizer> {
    let (config, watch) = (TokenizerConfig::from_json(from_json(config)?).or_raise()?, Watch::new(false));
    watch.run(py, || {
        let (mut trainer, mut regrouped) =
            (Trainer::new(config)?.with_progress(watch.progress.clone()), tokenizer.inner.clone());
        if keeps_rule {
            trainer = trainer.with_rule_of(&regrouped);
        }
        trainer.regroup(&mut regrouped, &counts)?;
        if keeps_numbers {
            regrouped.set_grouping(regrouped.grouping().numbered_like(tokenizer.inner.grouping())?)?;
        }
        Ok(regrouped.into())
    })
}

/// `old_texts` are the text to keep and the one to measure on.
#[pyfunction]
pub fn extend(
    py: Python<'_>,
    tokenizer: &Tokenizer,
    corpus: &Corpus,
    count: usize,
    old_texts: [Option<PyRef<'_, Corpus>>; 2],
    replace: bool,
    keep_split: bool,
) -> PyResult<(Tokenizer, String)> {
    let mut options = ExtendOptions::new(count);
    [options.keep, options.old] = old_texts.each_ref().map(|text| text.as_ref().map(|text| &text.inner));
    (options.replace, options.mend_split) = (replace, !keep_split);
    let (extended, extension) = corpus
        .watch
        .run(py, || tokenizer.inner.extend_with(&corpus.inner, &options, &corpus.watch.progress))?;
    Ok((extended.into(), json!(extension).to_string()))
}

/// Up to about `bytes` of the documents of `corpus`, from all over it.
#[pyfunction]
pub fn sample(corpus: &Corpus, bytes: u64) -> PyResult<Vec<String>> {
    corpus.inner.sample_texts(bytes).or_raise()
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
    let own = py.detach(|| tokenizer.inner.sharing()).or_raise()?;
    Ok((own.row_starts, own.columns, own.weights, own.languages, own.token_languages))
}

#[pyfunction]
pub fn save_sharing(lists: Lists, path: PathBuf) -> PyResult<()> {
    let (row_starts, columns, weights, languages, token_languages) = lists;
    kintok::Sharing { row_starts, columns, weights, languages, token_languages }.save(path).or_raise()
}
