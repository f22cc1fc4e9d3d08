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
