//! `adapt`, on a tiny model that knows the sample's English. Tests that run a model are in Python.

use std::collections::BTreeMap;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde_json::{Value, json};

use crate::support::*;

const WIDTH: usize = 48;
const TABLE: &str = "embeddings.word_embeddings.weight";
/// The starts of sentences that are surely in their language.
const FRENCH: &str = "Nous aimons le vieux";
const GERMAN: &str = "Wo wohnt der alte";
const ADAPT: &str = "adapt model --pairs sample.tsv:en,fr --out out";

fn save(scratch: &Scratch, file: &str, tensors: &[(&str, Dtype, &[usize])]) {
    let mut random = kintok_base::random::Random::new(1);
    let mut values = |dtype, count| -> Vec<u8> {
        let numbers = Vec::from_iter((0..count).map(|_| (random.unit() as f32 - 0.5).to_le_bytes()));
        // The upper half of an f32 is a bf16.
        numbers
            .iter()
            .flat_map(|bytes| if dtype == Dtype::BF16 { &bytes[2..] } else { &bytes[..] })
            .copied()
            .collect()
    };
    let data = Vec::from_iter(
        tensors.iter().map(|&(_, dtype, shape)| values(dtype, shape.iter().product::<usize>())),
    );
    let views = tensors
        .iter()
        .zip(&data)
        .map(|(&(name, dtype, shape), bytes)| (name, TensorView::new(dtype, shape.to_vec(), bytes).unwrap()));
    scratch
        .write(file, safetensors::serialize(views, Some([("format".into(), "pt".into())].into())).unwrap());
}

/// With the model in the folder `model`, and its number of tokens.
fn with_model(algorithm: &str) -> (Scratch, usize) {
    let scratch = Scratch::new();
    scratch.ok(&format!("train --text sample.tsv:en --algorithm {algorithm} --vocab-size 1000 --out model"));
    std::fs::remove_file(scratch.path("model/groups.json")).unwrap();
    let size = load(scratch.path("model")).unwrap().vocab_size();
    configure(&scratch, json!({"architectures": ["BertModel"], "vocab_size": size}));
    save(
        &scratch,
        "model/model.safetensors",
        &[("a", Dtype::F32, &[7]), (TABLE, Dtype::F32, &[size, WIDTH]), ("z", Dtype::F32, &[3, 5])],
    );
    (scratch, size)
}

fn configure(scratch: &Scratch, config: Value) {
    scratch.write("model/config.json", format!("{config:#}"));
}

fn tensors(scratch: &Scratch, file: &str) -> BTreeMap<String, (Vec<usize>, Vec<u8>)> {
    let bytes = std::fs::read(scratch.path(file)).unwrap();
    let all = SafeTensors::deserialize(&bytes).unwrap().tensors();
    all.into_iter().map(|(name, view)| (name, (view.shape().to_vec(), view.data().to_vec()))).collect()
}

/// The embedding of the token that ends with `word` when that stands at the end of `sentence`.
fn row(scratch: &Scratch, sentence: &str, word: &str) -> Vec<f32> {
    let tokenizer = load(scratch.path("out")).unwrap();
    let ids = tokenizer.encode(&format!("{sentence} {word}")).unwrap();
    let id = *ids.last().unwrap() as usize;
    let (_, bytes) = &tensors(scratch, "out/model.safetensors")[TABLE];
    bytes.as_chunks().0[id * WIDTH..][..WIDTH].iter().map(|bytes| f32::from_le_bytes(*bytes)).collect()
}

#[test]
fn a_new_token_gets_the_embedding_of_its_translation() {
    for algorithm in ["wordpiece", "byte-bpe", "unigram"] {
        let (scratch, _) = with_model(algorithm);
        let report = scratch.json(ADAPT);
        assert!(cosine(&row(&scratch, FRENCH, "roi"), &row(&scratch, "The", "king")) > 0.9, "{algorithm}");
        assert_has(scratch.ok("inspect out --word roi"), &["' king'"]);
        let held_out = &report["targets"][0]["held_out"];
        assert!(held_out["found_after"].as_f64() > held_out["found_before"].as_f64(), "{report}");

        let [old, new] = ["model", "out"].map(|name| load(scratch.path(name)).unwrap());
        for text in
            sample_rows().iter().map(|row| row[0].as_str()).chain(["village train", "table", "x = 2.5;"])
        {
            assert_eq!(old.encode(text).unwrap(), new.encode(text).unwrap(), "{algorithm}: {text}");
        }
    }
}

#[test]
fn an_accent_means_the_same_however_it_is_typed() {
    let (scratch, _) = with_model("wordpiece");
    scratch.warns("adapt model --pairs sample.tsv:en,de --out out", &["518 distinct pairs are too few"]);
    for word in ["König", "Ko\u{308}nig"] {
        assert!(cosine(&row(&scratch, GERMAN, word), &row(&scratch, "The", "king")) > 0.9, "{word}");
    }
    let counts = kintok::LinkCounts::load(scratch.path("out/link-counts.json")).unwrap();
    assert_eq!(counts.pairs(), 518);
}

#[test]
fn neither_the_order_of_the_columns_nor_the_threads_matter() {
    let (scratch, _) = with_model("wordpiece");
    scratch.warns(ADAPT, &["518 distinct pairs are too few"]);
    scratch.ok("adapt model --pairs sample.tsv:fr,en --threads 1 --out other");
    assert!(tensors(&scratch, "out/model.safetensors") == tensors(&scratch, "other/model.safetensors"));
}

#[test]
fn several_languages_text_and_a_dictionary_all_teach() {
    let (scratch, _) = with_model("wordpiece");
    scratch.write("words", "inkosi\tking\ninja\tdog\n");
    scratch.write("text", "zzqy zzqy zzqy zzqy\n".repeat(5));
    scratch.ok("adapt model --pairs sample.tsv:de,en,fr --dictionary words --text text --out out");
    for (start, word) in [(FRENCH, "roi"), (GERMAN, "König")] {
        assert!(cosine(&row(&scratch, start, word), &row(&scratch, "The", "king")) > 0.9, "{word}");
    }
    assert_has(scratch.ok("inspect out --word zzqy"), &["confidence: 0.00"]);
    scratch.ok("adapt model --dictionary words --keep-split --add 5 --out out");
    let taught: Value = serde_json::from_str(&scratch.read("out/new-tokens.json")).unwrap();
    assert!(taught["tokens"].as_array().unwrap().iter().any(|token| token["taught"].is_array()));
    scratch.warns("adapt model --text sample.tsv:fr --out out", &["teaches no meaning"]);
}

#[test]
fn all_but_the_tables_stay_byte_for_byte() {
    let (scratch, size) = with_model("byte-bpe");
    // The positions are as many as the tokens, and the head is a leftover of pretraining.
    let rows = size + 24;
    let config = format!(
        "{{\"limit\": [0, Infinity], \"max_position_embeddings\": {rows},\n\"text_config\": {{\"vocab_size\" : {rows}}}}}"
    );
    scratch.write("model/config.json", &config);
    std::fs::remove_file(scratch.path("model/model.safetensors")).unwrap();
    save(
        &scratch,
        "model/model-1.safetensors",
        &[(TABLE, Dtype::BF16, &[rows, WIDTH]), ("position_embeddings.weight", Dtype::F32, &[rows, 2])],
    );
    save(&scratch, "model/model-2.safetensors", &[("vision", Dtype::F32, &[9, 9])]);
    save(&scratch, "model/model-3.safetensors", &[("cls.predictions.bias", Dtype::F32, &[rows])]);
    let files = json!({"a": "model-1.safetensors", "b": "model-2.safetensors", "c": "model-3.safetensors"});
    scratch.write(
        "model/model.safetensors.index.json",
        json!({"metadata": {"total_size": 0}, "weight_map": files}).to_string(),
    );
    let kept = ["LICENSE", ".gitattributes", "modeling.py"];
    for name in kept.iter().chain(&[
        "onnx/model.onnx",
        "pytorch_model.bin",
        ".env",
        "checkpoint-500/x.json",
        "tekken.json",
        "model_quantized.safetensors",
    ]) {
        scratch.write(&format!("model/{name}"), name);
    }

    let report = scratch.json(&format!("{ADAPT} --keep-split --add 100"));
    assert_eq!(
        report["left_out"],
        json!([
            "checkpoint-500/",
            "model_quantized.safetensors",
            "onnx/",
            "pytorch_model.bin",
            "tekken.json",
            ".env"
        ])
    );
    let grown = (size + 100).next_multiple_of(64);
    assert_eq!(
        scratch.read("out/config.json"),
        config.replace(&format!(" : {rows}"), &format!(" : {grown}"))
    );
    assert_has(
        scratch.read("out/model.safetensors.index.json"),
        &[&((grown - rows) * (2 * WIDTH + 4)).to_string()],
    );
    for name in kept {
        assert_eq!(scratch.read(&format!("out/{name}")), name);
    }
    for number in 1..=3 {
        let [old, new] =
            ["model", "out"].map(|folder| tensors(&scratch, &format!("{folder}/model-{number}.safetensors")));
        assert!(old.keys().eq(new.keys()));
        for (name, tensor) in old {
            if [TABLE, "cls.predictions.bias"].contains(&name.as_str()) {
                assert_eq!(new[&name].0[0], grown);
            } else {
                assert!(new[&name] == tensor, "{name}");
            }
        }
    }
}

#[test]
fn bad_input_is_refused_and_nothing_is_lost() {
    let (scratch, size) = with_model("wordpiece");
    scratch.ok(ADAPT);
    let before = tensors(&scratch, "out/model.safetensors");
    scratch.fails(
        "adapt model --pairs sample.tsv:de,fr --out out",
        1,
        &["sample.tsv", "no side is in a language of the model"],
    );
    scratch.fails(&format!("{ADAPT} --add 90000"), 1, &["only", "--add"]);
    scratch.fails(&format!("{ADAPT} --steps 5"), 1, &["--steps", "PyTorch", "pip install"]);
    for out in ["model", "model/inside", "."] {
        scratch.fails(
            &format!("adapt model --pairs sample.tsv:en,fr --out {out}"),
            1,
            &["the model's own folder"],
        );
    }
    for (config, cause) in [
        (json!({"architectures": ["LlamaForCausalLM"]}), "PyTorch"),
        (json!({"quantization_config": {"quant_method": "gptq"}}), "is quantised"),
        (json!({"vocab_size": size - 50}), "its tokenizer has"),
        (json!({"vocab_size": size + 1}), "has no embedding matrix"),
    ] {
        configure(&scratch, config);
        scratch.fails(ADAPT, 1, &["model", cause]);
    }
    configure(&scratch, json!({}));
    scratch.write(
        "model/model.safetensors",
        &std::fs::read(scratch.path("model/model.safetensors")).unwrap()[..999],
    );
    scratch.fails(ADAPT, 1, &["model.safetensors", "cut short"]);
    std::fs::rename(scratch.path("model/model.safetensors"), scratch.path("model/pytorch_model.bin"))
        .unwrap();
    scratch.fails(ADAPT, 1, &["pickled", "save_pretrained"]);
    scratch.write("out/notes.txt", "mine");
    scratch.fails(ADAPT, 1, &["notes.txt", "did not write"]);

    assert!(tensors(&scratch, "out/model.safetensors") == before);
    assert_eq!(std::fs::read_dir(scratch.path("")).unwrap().count(), 3);
}

fn write_pairs(scratch: &Scratch, pairs: impl Iterator<Item = [String; 2]>) {
    scratch.write(
        "pairs.tsv",
        String::from_iter(["en\tfr\n".into()].into_iter().chain(pairs.map(|pair| pair.join("\t") + "\n"))),
    );
}

#[test]
fn a_run_that_learns_nothing_is_refused_and_swapped_pairs_are_turned() {
    let ((scratch, _), rows) = (with_model("wordpiece"), sample_rows());
    let (adapt, mut random) =
        ("adapt model --pairs pairs.tsv --out out", kintok_base::random::Random::new(1));
    let mut shuffled = rows.clone();
    shuffled.sort_by_cached_key(|_| random.bits());
    for column in [1, 0] {
        write_pairs(
            &scratch,
            rows.iter().zip(&shuffled).map(|(row, other)| [row[0].clone(), other[column].clone()]),
        );
        assert_eq!(scratch.run(adapt).code, Some(1));
        assert!(!scratch.path("out").exists());
    }

    write_pairs(
        &scratch,
        (0..)
            .zip(&rows)
            .map(|(index, row)| if index < 468 { [0, 1] } else { [1, 0] }.map(|column| row[column].clone())),
    );
    // Some of the 50 have only two or three words, which are too few to judge.
    assert!((38..=50).contains(&scratch.json(adapt)["turned"].as_u64().unwrap()));
    write_pairs(&scratch, rows[..50].iter().cycle().take(2000).map(|row| [row[0].clone(), row[1].clone()]));
    assert!(!scratch.warns(adapt, &["50 distinct pairs", "too few"]).contains("100.0%"));
}

#[test]
fn words_that_differ_only_in_their_marks_stay_apart_under_an_uncased_model() {
    let (scratch, _) = with_model("wordpiece");
    let mut file: Value = serde_json::from_str(&scratch.read("model/tokenizer.json")).unwrap();
    file["normalizer"] = json!({"type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": true, "lowercase": true});
    scratch.write("model/tokenizer.json", file.to_string());
    for words in [&["ma", "má", "mà", "mả", "mã", "mạ"][..], &["कल", "कुल"], &["ป่า", "ป้า"], &["かぎ", "かき"]]
    {
        let entries = words.iter().zip(["king", "dog", "horse", "house", "cat", "water"]);
        scratch
            .write("words", String::from_iter(entries.map(|(word, meaning)| format!("{meaning}\t{word}\n"))));
        scratch.ok("adapt model --dictionary words:en,xx --out out");
        let tokenizer = load(scratch.path("out")).unwrap();
        let encodings = words.iter().map(|word| tokenizer.encode(word).unwrap());
        assert_eq!(std::collections::BTreeSet::from_iter(encodings).len(), words.len(), "{words:?}");
    }
}

#[test]
fn a_folder_that_would_be_misjudged_is_refused_by_name() {
    let (scratch, size) = with_model("wordpiece");
    for (module, cause) in [("Router", "Router"), ("SpladePooling", "sparse encoder")] {
        scratch.write("model/modules.json", json!([{"idx": 0, "name": "0", "path": "", "type": format!("sentence_transformers.models.{module}")}]).to_string());
        scratch.fails(ADAPT, 1, &[cause]);
    }
    std::fs::remove_file(scratch.path("model/modules.json")).unwrap();
    configure(&scratch, json!({"model_type": "clip", "architectures": ["CLIPModel"]}));
    scratch.fails(ADAPT, 1, &["largest"]);

    configure(&scratch, json!({"vocab_size": size}));
    scratch.ok(ADAPT);
    scratch.write("out/model.safetensors", "trained since");
    scratch.fails(ADAPT, 1, &["model.safetensors", "changed"]);
    assert_eq!(scratch.read("out/model.safetensors"), "trained since");

    let mut weights = std::fs::read(scratch.path("model/model.safetensors")).unwrap();
    let middle = weights.len() / 8 * 4;
    weights[middle..middle + 4].copy_from_slice(&f32::NAN.to_le_bytes());
    scratch.write("model/model.safetensors", weights);
    scratch.fails("adapt model --pairs sample.tsv:en,fr --out other", 1, &["not finite", "damaged"]);
}

#[test]
fn a_latin_language_in_which_every_word_has_an_accent_gets_its_tokens() {
    let (scratch, _) = with_model("wordpiece");
    let accented = |text: &str| Vec::from_iter(text.split(' ').map(|word| format!("ọ{word}"))).join(" ");
    write_pairs(&scratch, sample_rows().iter().map(|row| [row[0].clone(), accented(&row[1])]));
    scratch.ok("adapt model --pairs pairs.tsv --out out");
    assert!(cosine(&row(&scratch, &accented(FRENCH), "ọroi"), &row(&scratch, "The", "king")) > 0.9);
}
