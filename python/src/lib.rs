//! `kintok._native`. The Python package around it holds the public names, types and documentation.

mod adapt;
mod aligner;
mod arrays;
mod batch;
mod calls;
mod corpus;
mod jobs;
mod regex;
mod runtime;
mod tokenizer;
mod training;
mod words;

use pyo3::prelude::*;

#[pyfunction]
fn run_cli(py: Python<'_>, arguments: Vec<std::ffi::OsString>) -> u8 {
    kintok::cli::clean_up_on_signals();
    let is_quiet = arguments.iter().any(|argument| argument == "-q" || argument == "--quiet");
    let runtime = std::sync::Arc::new(runtime::PyTorch(calls::Watch::new(!is_quiet)));
    py.detach(|| kintok::cli::run_with(arguments, Some(runtime)))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        adapt::{check_adapt, run_adapt},
        aligner::ModelAligner,
        corpus::{Corpus, read_pairs, resources_of},
        jobs::{defaults, extend, pack, rank_file, regroup, save_sharing, sharing, stats},
        regex::Regex,
        run_cli,
        tokenizer::{Grouping, Tokenizer},
        training::{Counter, check_config, train},
        words::{WordAligner, project},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
