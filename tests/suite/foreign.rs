//! Other people's tokenizers mean the same here. `python/tests/test_foreign.py` holds them against transformers.

use serde_json::{Value, json};

use crate::support::*;

/// A folder like Qwen's: no bos token, an added word that is not special, and a template in its own file.
fn foreign() -> Scratch {
    let scratch = Scratch::new();
    scratch.ok("train --text sample.tsv:en --vocab-size 400 --additional-tokens <word> --out own");
    scratch.write("theirs/tokenizer.json", scratch.read("own/tokenizer.json"));
    let config = json!({"tokenizer_class": "Qwen2Tokenizer", "bos_token": null, "eos_token": "<|im_end|>", "model_max_length": 64});
    scratch.write("theirs/tokenizer_config.json", config.to_string());
    scratch.write("theirs/chat_template.jinja", "{{ messages }}");
    scratch
}

#[test]
fn added_words_stay_whole_in_ordinary_text() {
    let scratch = foreign();
    assert_eq!(scratch.ok("encode theirs <word> --ordinary --ids"), "3\n");
    assert_ne!(scratch.ok("encode theirs <|im_end|> --ordinary --ids"), "2\n");
    assert_ne!(scratch.ok("encode own <word> --ordinary --ids"), "3\n");
    scratch.write("text", "<word>\n");
    assert_eq!(scratch.json("pack theirs text --out p")["tokens"], 2);
}

#[test]
fn grouping_keeps_the_settings_and_invents_none() {
    let scratch = foreign();
    scratch.ok("train --tokenizer theirs --pairs sample.tsv:en,fr --model-max-length 131072 --out t");
    let config: Value = serde_json::from_str(&scratch.read("t/tokenizer_config.json")).unwrap();
    assert_eq!(
        (&config["model_max_length"], &config["bos_token"], config.get("pad_token")),
        (&json!(131_072), &Value::Null, None)
    );
    assert_eq!(scratch.read("t/chat_template.jinja"), "{{ messages }}");
    for folder in ["theirs", "t"] {
        scratch.fails(&format!("encode {folder} king --bos"), 2, &["no bos token"]);
    }
}

#[test]
fn a_sentencepiece_folder_keeps_its_start_token() {
    let scratch = Scratch::new();
    scratch.ok("train --text sample.tsv:en --algorithm sp-unigram --vocab-size 600 --special-tokens <pad> <s> </s> --out own");
    scratch.write("llama/tokenizer.model.v3", std::fs::read(scratch.path("own/tokenizer.model")).unwrap());
    scratch.write("llama/tokenizer_config.json", r#"{"add_bos_token": true}"#);
    scratch.ok("extend llama --text sample.tsv:fr --add 20 --out wider");
    let start = load(scratch.path("wider")).unwrap().token_to_id("<s>");
    let [plain, started] =
        [" --start-token=", ""].map(|flag| scratch.json(&format!("pack wider sample.tsv:en --out p{flag}")));
    assert_eq!(started["start_id"], start.unwrap());
    let count = |packed: &serde_json::Value, key: &str| packed[key].as_u64().unwrap();
    assert_eq!(count(&started, "tokens"), count(&plain, "tokens") + count(&plain, "documents"));
}

#[test]
fn a_rank_file_is_told_by_its_content_and_gets_no_invented_end_token() {
    let scratch = Scratch::new();
    scratch.ok("train --text sample.tsv:en --pretokenizer cl100k --vocab-size 600 --out own");
    scratch.ok("export own --tiktoken own.cl100k.tiktoken");
    scratch.write("llama/tokenizer.model", scratch.read("own.cl100k.tiktoken") + "= 600\n");
    assert_eq!(scratch.ok("encode llama --ids the~king"), scratch.ok("encode own --ids the~king"));
    scratch.fails("pack llama sample.tsv:en --out p", 2, &["--end-token"]);
}

#[test]
fn a_split_that_transformers_would_replace_is_refused() {
    let scratch = Scratch::new();
    scratch.write("model/config.json", r#"{"model_type": "qwen2"}"#);
    scratch.fails("train --text sample.tsv:en --vocab-size 400 --out model", 1, &["Qwen's split"]);
    scratch.ok("train --text sample.tsv:en --vocab-size 400 --pretokenizer qwen --out model");
    scratch.fails(
        "train --text sample.tsv:en --pretokenizer multilingal --out x",
        2,
        &["no built-in pattern called", "multilingual"],
    );
}

#[test]
fn a_rank_file_with_as_many_lines_as_gpt2s_is_not_taken_for_it() {
    use base64::prelude::*;

    let tokens =
        (0..=255).map(|byte| vec![byte]).chain((0..50_000_u16).map(|pair| pair.to_be_bytes().to_vec()));
    let scratch = Scratch::new();
    scratch.write(
        "own.gpt2.tiktoken",
        String::from_iter(
            tokens.zip(3..).map(|(token, id)| format!("{} {id}\n", BASE64_STANDARD.encode(token))),
        ),
    );
    assert_eq!(load(scratch.path("own.gpt2.tiktoken")).unwrap().token_to_id("<|endoftext|>"), None);
}
