use std::collections::BTreeMap;

use kintok::aligners::{Family, Precision, conformance, write_tiny_model};
use kintok::{Aligner, AlignerConfig, Encoding, GroupedTokenizer, MockAligner, Progress, registry};

use crate::support::*;

const FAMILIES: [Family; 4] = [Family::Bert, Family::XlmRoberta, Family::DistilBert, Family::ModernBert];
/// Of two lengths, so that one is padded, and one longer than ModernBERT's window.
const TINY_TEXTS: [&str; 2] = ["the king", "the house of the old king."];

fn failures(aligner: &dyn Aligner, precision: Precision) -> Vec<conformance::Check> {
    conformance::check(aligner, precision).into_iter().filter(|check| check.failure.is_some()).collect()
}

/// On each family, the backend conforms and its vectors are those that transformers gave for the same model.
fn check_backend(backend: &str, precisions: &[Precision]) {
    let recorded: BTreeMap<String, Vec<Vec<f32>>> =
        serde_json::from_str(include_str!("../data/tiny-vectors.json")).unwrap();
    for family in FAMILIES {
        let scratch = Scratch::new();
        write_tiny_model(scratch.path("tiny"), family).unwrap();
        for &precision in precisions {
            let mut config = AlignerConfig::new(scratch.path("tiny").to_str().unwrap());
            (config.backend, config.precision, config.layer) =
                (Some(backend.into()), Some(precision), Some(3));
            let aligner = registry::build(&config, &Progress::default()).unwrap();
            assert_eq!(failures(aligner.as_ref(), precision), []);
            let least =
                least_cosine(&vectors(aligner.as_ref(), &TINY_TEXTS), &recorded[&format!("{family:?}")]);
            assert!(least >= conformance::tolerance(precision), "{family:?} in {precision}: {least}");
        }
    }
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn an_overflow_in_f16_names_the_way_out() {
    let scratch = Scratch::new();
    write_tiny_model(scratch.path("tiny"), Family::Bert).unwrap();
    let mut bytes = std::fs::read(scratch.path("tiny/model.safetensors")).unwrap();
    let (header, _) = safetensors::SafeTensors::read_metadata(&bytes).unwrap();
    for value in bytes[8 + header..].as_chunks_mut().0 {
        *value = (1e6 * f32::from_le_bytes(*value)).to_le_bytes();
    }
    scratch.write("tiny/model.safetensors", bytes);
    let align = "align --pairs sample.tsv:en,fr --aligner tiny --backend onnx --device cpu --precision f16";
    scratch.fails(align, 1, &["overflow", "--precision f32"]);
}

/// Keeps the recorded vectors honest. `KINTOK_RECORD=1` writes them anew.
#[test]
#[ignore = "needs transformers"]
fn the_recorded_vectors_are_those_of_transformers() {
    let (scratch, mut found) = (Scratch::new(), BTreeMap::<String, Vec<Vec<f32>>>::new());
    for family in FAMILIES {
        let folder = scratch.path(format!("{family:?}"));
        write_tiny_model(&folder, family).unwrap();
        let printed = oracle(&[&["vectors", folder.to_str().unwrap(), "3"], &TINY_TEXTS[..]].concat());
        found.insert(format!("{family:?}"), serde_json::from_str(&printed).unwrap());
    }
    let path = std::path::Path::new(SAMPLE).with_file_name("tiny-vectors.json");
    if std::env::var_os("KINTOK_RECORD").is_some() {
        std::fs::write(&path, serde_json::to_string(&found).unwrap()).unwrap();
    }
    let recorded: BTreeMap<String, Vec<Vec<f32>>> =
        serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    for (family, vectors) in found {
        assert!(least_cosine(&vectors, &recorded[&family]) >= 0.999_99, "{family}");
    }
}

#[test]
fn candle_and_the_mock_conform() {
    check_backend("candle", &[Precision::F32]);
    let scratch = Scratch::new();
    write_tiny_model(scratch.path("tiny"), Family::Bert).unwrap();
    scratch.fails(
        "align --pairs sample.tsv:en,fr --aligner tiny --backend candle --device cpu --precision f16",
        2,
        &["slower in f16"],
    );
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
    assert_eq!(kintok::cli::run_with(arguments, None), 0);
    assert_eq!(GroupedTokenizer::from_pretrained(out).unwrap().group_of(" dog").unwrap(), [" dog", " chien"]);
}
