//! All three backends against transformers, which `oracle.py` runs.

use kintok::aligners::{Family, Precision, conformance, write_tiny_model};
use kintok::{Aligner, AlignerConfig, Progress, registry};

use crate::support::*;

const TEXTS: [&str; 3] = ["The king is in the old house.", "Le roi", "Der König wohnt im Haus"];

fn build(model: &str, backend: &str, layer: usize) -> kintok::Result<Box<dyn Aligner>> {
    let mut config = AlignerConfig::new(model);
    (config.backend, config.layer) = (Some(backend.into()), Some(layer));
    config.precision = Some(Precision::F32);
    registry::build(&config, &Progress::default())
}

/// `KINTOK_TEST_MODELS` names other models, with commas between.
#[test]
#[ignore = "needs libtorch, ONNX Runtime, transformers and mBERT"]
fn libtorch_onnx_candle_and_transformers_agree() {
    for model in std::env::var("KINTOK_TEST_MODELS").as_deref().unwrap_or(MBERT).split(',') {
        let layer = if model.contains("distil") { 4 } else { 8 };
        let expected = oracle(&[&["vectors", model, &layer.to_string()], &TEXTS[..]].concat());
        let mut earlier: Vec<(&str, Vec<Vec<f32>>)> =
            vec![("transformers", serde_json::from_str(&expected).unwrap())];
        for backend in ["candle", "onnx", "libtorch"] {
            let found = vectors(build(model, backend, layer).unwrap().as_ref(), &TEXTS);
            for (other, expected) in &earlier {
                let least = least_cosine(&found, expected);
                println!("{model}: {backend} against {other}: {least:.7}");
                assert!(least >= 0.9999);
            }
            earlier.push((backend, found));
        }
    }
}

#[test]
#[ignore = "needs libtorch and transformers"]
fn libtorch_runs_a_torchscript_file() {
    let scratch = Scratch::new();
    let path = |name: &str| scratch.path(name).display().to_string();
    write_tiny_model(path("tiny"), Family::Bert).unwrap();
    oracle(&["trace", &path("tiny")]);
    for (file, layer) in [("tiny/last.pt", 3), ("tiny/all.pt", 3), ("tiny/all.pt", 1)] {
        let script = build(&path(file), "libtorch", layer).unwrap();
        let expected = vectors(build(&path("tiny"), "candle", layer).unwrap().as_ref(), &TEXTS);
        assert!(
            least_cosine(&vectors(script.as_ref(), &TEXTS), &expected) >= 0.9999,
            "{file}, layer {layer}"
        );
        assert!(
            conformance::check(script.as_ref(), Precision::F32).iter().all(|check| check.failure.is_none())
        );
    }
    let align = "align --pairs sample.tsv:en,fr --limit 2 --aligner";
    assert_eq!(scratch.ok(&format!("{align} tiny/last.pt")).lines().count(), 2);
    scratch.fails(&format!("{align} tiny/last.pt --layer 1"), 1, &["does not give layer 1", "--layer 3"]);
    scratch.write("tiny/text.pt", "text");
    scratch.fails(&format!("{align} tiny/text.pt"), 1, &["text.pt", "torch.jit.save"]);
}
