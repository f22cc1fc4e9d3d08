//! BERT's `vocab.txt`: one token a line.

use std::path::Path;

use kintok_base::error::Result;
use kintok_base::files;
use kintok_base::folder::Folder;
use serde_json::{Value, json};

use super::{UNKNOWN, model_json, pipeline};
use crate::file::AddedToken;

const SPECIAL: [&str; 5] = ["[PAD]", UNKNOWN, "[CLS]", "[SEP]", "[MASK]"];

/// The `tokenizer.json` that encodes as the file at `path` does.
pub fn vocab_txt_json(path: &Path, folder: &dyn Folder) -> Result<String> {
    let tokens: Vec<String> = files::read_text(path)?.lines().map(String::from).collect();
    if !tokens.iter().any(|token| token == UNKNOWN) {
        return Err(files::damaged(path, "it has no [UNK]"));
    }
    let settings = folder.json("tokenizer_config.json")?;
    let mut pipeline = pipeline();
    // BERT's own files say how to normalise. For any others the text is left as it is.
    let is_bert = settings["tokenizer_class"].is_string() || tokens.iter().any(|token| token == "[CLS]");
    if is_bert && settings["tokenizer_class"] != "PreTrainedTokenizerFast" {
        pipeline.normalizer = bert_normalizer(&tokens, &settings);
    }
    let mut added = Vec::new();
    for (id, token) in (0..).zip(&tokens) {
        if SPECIAL.contains(&token.as_str()) || (token.starts_with("<|") && token.ends_with("|>")) {
            added.push(AddedToken::new(id, token, true));
        }
    }
    Ok(pipeline.to_json(&added, &model_json(&tokens)))
}

fn bert_normalizer(tokens: &[String], settings: &Value) -> Value {
    let has_capitals = tokens.iter().any(|token| token.starts_with(|first: char| first.is_ascii_uppercase()));
    json!({
        "type": "BertNormalizer", "clean_text": true, "strip_accents": settings["strip_accents"].as_bool(),
        "handle_chinese_chars": settings["tokenize_chinese_chars"].as_bool().unwrap_or(true),
        "lowercase": settings["do_lower_case"].as_bool().unwrap_or(!has_capitals),
    })
}
