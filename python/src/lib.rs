//! `kintok._native`. The Python package around it holds the public names, types and documentation.

mod aligner;
mod arrays;
mod batch;
mod calls;
mod jobs;
mod regex;
mod tokenizer;
mod training;
mod words;

use pyo3::prelude::*;

#[pyfunction]
fn run_cli(py: Python<'_>, arguments: Vec<std::ffi::OsString>) -> u8 {
    kintok::cli::clean_up_on_signals();
    py.detach(|| kintok::cli::run_with(arguments))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        aligner::ModelAligner,
        jobs::{
            extend, grouped_with, pack, rank_file, regroup, sample, save_sharing, sharing, split_source,
            stats,
        },
        regex::Regex,
        run_cli,
        tokenizer::{Grouping, Tokenizer},
        training::{Corpus, Counter, Tally, Trainer, read_pairs},
        words::WordAligner,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
