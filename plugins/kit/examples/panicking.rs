//! A faulty plugin, for the test that its panics reach the user as errors.

use kintok_plugin::{Aligner, Encoding, anyhow::Result, export_aligner, serde_json::Value};

struct Panicking;

impl Aligner for Panicking {
    fn encode(&self, texts: &[&str]) -> Result<Encoding> {
        panic!("lost among {} texts", texts.len())
    }
}

export_aligner!(|options: Value| {
    assert!(options["when"] != "starting", "lost at the start");
    Ok(Panicking)
});
