//! Loading a tokenizer from whichever files a folder or a Hub model has.

use std::path::{Path, PathBuf};

use kintok_base::error::{Error, Result};
use kintok_base::files;
use kintok_base::folder::Folder;
use serde_json::{Map, Value, json};

use crate::algorithms::regex::{self, RegexTokenizer};
use crate::algorithms::space_mark::{Numbering, from_model_file};
use crate::algorithms::{byte_bpe, wordpiece};
use crate::file::{self, AddedToken};
use crate::notation::to_token;
use crate::tokenizer::Tokenizer;

const TOKENIZER_FILE: &str = "tokenizer.json";
const CONFIG_FILE: &str = "tokenizer_config.json";
/// XLM-R and its relatives call their file so.
const FAIRSEQ_FILE: &str = "sentencepiece.bpe.model";
const OTHER_FILES: [&str; 7] = [
    regex::PATTERN_FILE,
    "vocab.txt",
    "tokenizer.model",
    "tokenizer.model.v3",
    "spiece.model",
    FAIRSEQ_FILE,
    "vocab.json",
];

fn main_file(folder: &dyn Folder) -> Result<PathBuf> {
    // `tokenizer.json` is fetched even if another file is cached, since their ids can differ.
    match folder.optional(TOKENIZER_FILE)? {
        Some(path) => Ok(path),
        None => folder.require(&[&[TOKENIZER_FILE][..], &OTHER_FILES].concat()),
    }
}

impl Tokenizer {
    /// Whether the tokenizer has the pre-tokenizer of this name, such as `qwen`.
    pub fn has_split(&self, name: &str) -> bool {
        byte_bpe::is_split(&self.file().pre_tokenizer, name)
    }

    /// Loads the tokenizer `name`, whose files are in `folder`. The name may also be that of one file there: a
    /// `tokenizer.json`, BERT's `vocab.txt`, GPT-2's `vocab.json`, a `.tiktoken` rank file or a SentencePiece `.model`.
    pub fn load(name: &Path, folder: &dyn Folder) -> Result<Self> {
        let path = if name.is_file() { name.to_owned() } else { main_file(folder)? };
        let json = match path.extension().and_then(|suffix| suffix.to_str()) {
            _ if path.ends_with(regex::PATTERN_FILE) => RegexTokenizer::from_file(&path)?.to_json(),
            _ if path.ends_with("vocab.json") => gpt2_files_json(&path, folder)?,
            Some("tiktoken") => byte_bpe::rank_file_json(&path)?,
            Some("txt") => wordpiece::vocab_txt_json(&path, folder)?,
            // Mistral puts a version after the suffix.
            _ if [path.as_path(), &path.with_extension("")]
                .iter()
                .any(|candidate| candidate.extension().is_some_and(|suffix| suffix == "model"))
                && path.extension().is_none_or(|suffix| suffix != "json") =>
            {
                model_file_json(&path, (!name.is_file()).then_some(folder))?
            }
            _ => files::read_text(&path)?,
        };
        Self::from_json(json).map_err(|cause| files::damaged(&path, cause))
    }
}

/// Converts a SentencePiece `.model` to `tokenizer.json`. Alone it behaves as in `sentencepiece`, and with its
/// `folder` as in transformers.
fn model_file_json(path: &Path, folder: Option<&dyn Folder>) -> Result<String> {
    let bytes = std::fs::read(path).map_err(Error::io(path))?;
    if byte_bpe::is_rank_file(&bytes) {
        return byte_bpe::rank_file_json(path);
    }
    let numbering = folder.map_or(Ok(Numbering::Own), |folder| numbering(path, folder))?;
    let json = from_model_file(&bytes, numbering).map_err(|cause| files::damaged(path, cause))?;
    match folder {
        Some(folder) => {
            with_ends(json, &folder.json(CONFIG_FILE)?).map_err(|cause| files::damaged(path, cause))
        }
        None => Ok(json),
    }
}

/// Adds a post-processor for the bos and eos tokens that `settings` ask for. transformers ignores those settings
/// once there is a `tokenizer.json`.
fn with_ends(json: String, settings: &Value) -> serde_json::Result<String> {
    let [start, end] = [("bos_token", "<s>"), ("eos_token", "</s>")].map(|(role, customary)| {
        let token = settings[role].as_str().or(settings[role]["content"].as_str()).unwrap_or(customary);
        (settings[format!("add_{role}")] == true).then_some(token)
    });
    if start.or(end).is_none() {
        return Ok(json);
    }

    let mut file: Value = serde_json::from_str(&json)?;
    let mut special = Map::new();
    for added in file["added_tokens"].as_array().into_iter().flatten() {
        if let Some(token) = added["content"].as_str().filter(|&token| [start, end].contains(&Some(token))) {
            special.insert(token.into(), json!({"id": token, "ids": [added["id"]], "tokens": [token]}));
        }
    }
    let template = |text: &str, type_id: u32| {
        let mark = |token: Option<&str>| {
            token
                .filter(|&token| special.contains_key(token))
                .map(|token| json!({"SpecialToken": {"id": token, "type_id": type_id}}))
        };
        [mark(start), Some(json!({"Sequence": {"id": text, "type_id": type_id}})), mark(end)]
            .into_iter()
            .flatten()
    };
    let single = Vec::from_iter(template("A", 0));
    let pair = Vec::from_iter(template("A", 0).chain(template("B", 1)));
    file["post_processor"] =
        json!({"type": "TemplateProcessing", "single": single, "pair": pair, "special_tokens": special});
    Ok(file.to_string())
}

fn numbering(path: &Path, folder: &dyn Folder) -> Result<Numbering> {
    let class = folder.json(CONFIG_FILE)?["tokenizer_class"].take();
    let family = folder.json("config.json")?["model_type"].take();
    let is_xlm_roberta = match (class.as_str(), family.as_str()) {
        (Some(class), _) => class.starts_with("XLMRoberta"),
        (None, Some(family)) => family.starts_with("xlm-roberta"),
        (None, None) => path.ends_with(FAIRSEQ_FILE),
    };
    if !is_xlm_roberta && path.ends_with(FAIRSEQ_FILE) {
        let advice = "load it in transformers and call save_pretrained, which writes tokenizer.json";
        return Err(Error::in_file(path, format!("is renumbered by its class in transformers; {advice}")));
    }
    Ok(if is_xlm_roberta { Numbering::XlmRoberta } else { Numbering::Own })
}

/// The `tokenizer.json` of a byte-level `vocab.json` and the `merges.txt` beside it.
fn gpt2_files_json(path: &Path, folder: &dyn Folder) -> Result<String> {
    let vocab: Map<String, Value> = files::read_json(path)?;
    if !vocab.contains_key(&to_token(b" ")) {
        return Err(Error::in_file(
            path,
            "is not byte-level BPE; save it as tokenizer.json with transformers",
        ));
    }
    let merges = files::read_text(&folder.require(&["merges.txt"])?)?;
    let merges = merges.lines().filter(|line| !line.is_empty() && !line.starts_with("#version"));

    // Newer folders list their added tokens. Older ones leave them to the class, so the conventional spellings
    // are used.
    let settings = folder.json(CONFIG_FILE)?;
    let mut added = Vec::new();
    for (id, token) in settings["added_tokens_decoder"].as_object().into_iter().flatten() {
        let token = serde_json::from_value(token.clone()).map_err(|error| files::damaged(path, error))?;
        added.push(AddedToken { id: id.parse().map_err(|error| files::damaged(path, error))?, ..token });
    }
    for name in ["<|endoftext|>", "<s>", "<pad>", "</s>", "<unk>", "<mask>"] {
        if let Some(id) = vocab.get(name).and_then(Value::as_u64)
            && added.iter().all(|token| token.content != name)
        {
            added.push(AddedToken { lstrip: name == "<mask>", ..AddedToken::new(id as u32, name, true) });
        }
    }
    let mut model = file::bpe_json("BPE", &[], &[]);
    model["vocab"] = vocab.into();
    model["merges"] = merges.collect();
    let mut pipeline = byte_bpe::gpt2_pipeline();
    pipeline.pre_tokenizer["add_prefix_space"] = (settings["add_prefix_space"] == true).into();
    // These two files do not store the pre-tokenizer, and Qwen's differs from GPT-2's.
    if settings["tokenizer_class"].as_str().is_some_and(|class| class.starts_with("Qwen")) {
        return Err(Error::in_file(
            path,
            "needs its class's own pre-tokenizer; save it as tokenizer.json with transformers",
        ));
    }
    Ok(pipeline.to_json(&added, &model))
}
