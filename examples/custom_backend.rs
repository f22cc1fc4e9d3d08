//! A program with a backend of its own, and kintok's whole command line:
//!
//! `cargo run --example custom_backend -- align --pairs tests/data/sample.tsv --backend glossary --option words=king,roi`

use kintok::registry::Backend;
use kintok::{Aligner, MockAligner, Progress};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Glossary {
    /// Words that translate each other, with commas between.
    words: String,
}

#[typetag::serde(name = "glossary")]
impl Backend for Glossary {
    fn build(&self, _: &Progress) -> anyhow::Result<Box<dyn Aligner>> {
        Ok(Box::new(MockAligner::with_lexicon([self.words.split(',')])))
    }
}

fn main() -> std::process::ExitCode {
    kintok::cli::run()
}
