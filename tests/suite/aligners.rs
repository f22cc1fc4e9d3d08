use kintok::aligners::{Family, Precision, conformance, write_tiny_model};
use kintok::{Aligner, AlignerConfig, Encoding, GroupedTokenizer, MockAligner, Progress, registry};

use crate::support::*;

fn failures(aligner: &dyn Aligner, precision: Precision) -> Vec<conformance::Check> {
    conformance::check(aligner, precision).into_iter().filter(|check| check.failure.is_some()).collect()
}

/// On each family, the backend conforms and its vectors are those of Candle in f32.
fn check_backend(backend: &str, precisions: &[Precision]) {
    for family in [Family::Bert, Family::XlmRoberta, Family::DistilBert] {
        let scratch = Scratch::new();
        write_tiny_model(scratch.path("tiny"), family).unwrap();
        let build = |backend: &str, precision| {
            let mut config = AlignerConfig::new(scratch.path("tiny").to_str().unwrap());
            (config.backend, config.precision) = (Some(backend.into()), Some(precision));
            registry::build(&config, &Progress::default()).unwrap()
        };
        let texts = ["the king", "the house of the king."];
        let expected = build("candle", Precision::F32).encode(&texts).unwrap().to_padded().1;
        for &precision in precisions {
            let aligner = build(backend, precision);
            assert_eq!(failures(aligner.as_ref(), precision), []);
            let found = aligner.encode(&texts).unwrap().to_padded().1;
            assert!(cosine(&found, &expected) >= conformance::tolerance(precision));
        }
    }
}

#[test]
fn candle_and_the_mock_conform() {
    check_backend("candle", &[Precision::F32, Precision::F16]);
    assert_eq!(failures(&MockAligner::new(), Precision::F32), []);
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn onnx_conforms() {
    check_backend("onnx", &[Precision::F32, Precision::F16, Precision::Int8]);
}

#[test]
#[cfg(feature = "libtorch")]
#[ignore = "needs libtorch"]
fn libtorch_conforms() {
    check_backend("libtorch", &[Precision::F32, Precision::F16]);
}

struct Faulty(fn(&[&str]) -> kintok::Result<Encoding>);

impl Aligner for Faulty {
    fn encode(&self, texts: &[&str]) -> anyhow::Result<Encoding> {
        Ok(self.0(texts)?)
    }
}

#[test]
fn a_faulty_aligner_is_named_and_does_not_conform() {
    let cases = [
        (Faulty(|texts| Encoding::new(texts, 1, 2, &[0.0], &[[0, 1]])), "shape"),
        (Faulty(|_| Encoding::new(&["a"], 1, 1, &[1.0], &[[0, 1]])), "1 rows for 2 texts"),
        (
            Faulty(|texts| {
                Encoding::from_pieces(texts, 1, texts.iter().map(|text| [(0..text.len(), [1.0])]))
            }),
            "not bytes",
        ),
        (Faulty(|texts| Encoding::from_pieces(texts, 1, texts.iter().map(|_| [(0..1, [f32::NAN])]))), "NaN"),
    ];
    for (aligner, cause) in cases {
        assert!(!failures(&aligner, Precision::F32).is_empty());
        assert_has(
            GroupedTokenizer::train_with_aligner([("summer", "été")], &Default::default(), aligner)
                .unwrap_err(),
            &["Faulty", cause],
        );
    }
}

#[test]
fn a_bad_model_is_refused_with_its_cause() {
    let scratch = Scratch::new();
    write_tiny_model(scratch.path("tiny"), Family::Bert).unwrap();
    let align = "align --pairs sample.tsv:en,fr --limit 2 --aligner tiny --backend";
    assert_eq!(scratch.ok(&format!("{align} candle")).lines().count(), 2);
    scratch.fails(&format!("{align} candle --layer 9"), 2, &["no layer 9", "0 to 3"]);
    scratch.fails(&format!("{align} candle --precision int8"), 1, &["--backend onnx"]);
    scratch.fails(&format!("{align} onnx --onnx-runtime sample.tsv"), 1, &["pip install onnxruntime"]);
    scratch.write(
        "tiny/model.safetensors",
        &std::fs::read(scratch.path("tiny/model.safetensors")).unwrap()[..9000],
    );
    scratch.fails(&format!("{align} candle"), 1, &["model.safetensors", "cut short"]);
    scratch.write("tiny/config.json", r#"{"model_type": "t5"}"#);
    scratch.fails(&format!("{align} candle"), 1, &["t5", "not supported"]);
}

#[test]
#[ignore = "needs a C compiler"]
fn an_old_onnx_runtime_is_refused() {
    let (scratch, source) = (
        Scratch::new(),
        r#"
        static const void *api(unsigned version) { return 0; }
        static const char *version(void) { return "1.17.3"; }
        static const void *base[] = {api, version};
        const void *OrtGetApiBase(void) { return base; }"#,
    );
    scratch.compile("old.so", source);
    scratch.fails("backends --check --onnx-runtime old.so", 1, &["1.17.3", "1.22 or later"]);
}

#[derive(serde::Serialize, serde::Deserialize)]
struct Outside {
    words: Vec<String>,
}

#[typetag::serde(name = "outside")]
impl registry::Backend for Outside {
    fn build(&self, _: &Progress) -> anyhow::Result<Box<dyn Aligner>> {
        Ok(Box::new(MockAligner::with_lexicon([&self.words])))
    }
}

#[test]
fn another_crates_backend_gets_the_command_line() {
    let out = Scratch::new();
    let (out, option) = (out.path("t"), r#"words=["king","chien","dog"]"#);
    let arguments = [
        "kintok",
        "train",
        "-q",
        "--pairs",
        SAMPLE,
        "--backend",
        "outside",
        "--option",
        option,
        "--out",
        out.to_str().unwrap(),
    ];
    assert_eq!(kintok::cli::run_with(arguments), 0);
    assert_eq!(GroupedTokenizer::from_pretrained(out).unwrap().group_of(" dog").unwrap(), [" dog", " chien"]);
}
