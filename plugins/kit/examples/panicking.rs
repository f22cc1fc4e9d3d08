//! A faulty plugin, for the test that its panics reach the user as errors.

use kintok_plugin::{Aligner, BatchLimits, Encoding, anyhow::Result, export_aligner, serde_json::Value};

struct Panicking;

impl Aligner for Panicking {
    fn fingerprint(&self) -> String {
        "ever the same".into()
    }

    fn batch_limits(&self) -> BatchLimits {
        let mut limits = BatchLimits::default();
        (limits.texts, limits.concurrent) = (3, false);
        limits
    }

    fn encode(&self, texts: &[&str]) -> Result<Encoding> {
        panic!("lost among {} texts", texts.len())
    }
}

export_aligner!(|options: Value| {
    assert!(options["when"] != "starting", "lost at the start");
    Ok(Panicking)
});
