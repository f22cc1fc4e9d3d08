//! Loading a tokenizer from whichever files a folder or a Hub model has.

mod classes;
mod settings;

use std::path::{Path, PathBuf};

use kintok_base::error::{Error, Result};
use kintok_base::files;
use kintok_base::folder::Folder;
use serde_json::{Map, Value};

use crate::algorithms::regex::{self, RegexTokenizer};
use crate::algorithms::space_mark::{Reading, from_model_file};
use crate::algorithms::{byte_bpe, wordpiece};
use crate::file::{self, AddedToken};
use crate::notation::to_token;
use crate::tokenizer::Tokenizer;

use settings::Settings;

pub use classes::TokenizerClass;

const TOKENIZER_FILE: &str = "tokenizer.json";
/// XLM-R and its relatives call their file so.
const FAIRSEQ_FILE: &str = "sentencepiece.bpe.model";
const OTHER_FILES: [&str; 8] = [
    regex::PATTERN_FILE,
    "vocab.txt",
    "tokenizer.model",
    "tokenizer.model.v3",
    "spiece.model",
    "spm.model",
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
        // The files beside a lone `.model` may be unrelated to it.
        let settings = Settings::read(folder)?;
        let in_folder = (!name.is_file()).then_some(&settings);
        let completed = |json: String| match in_folder {
            Some(settings) => settings.complete(&json).map_err(|cause| files::damaged(&path, cause)),
            None => Ok(json),
        };
        let json = match path.extension().and_then(|suffix| suffix.to_str()) {
            _ if path.ends_with(regex::PATTERN_FILE) => RegexTokenizer::from_file(&path)?.to_json(),
            _ if path.ends_with("vocab.json") => completed(gpt2_files_json(&path, folder, &settings)?)?,
            Some("tiktoken") => byte_bpe::rank_file_json(&path)?,
            Some("txt") => completed(wordpiece::vocab_txt_json(&path, folder)?)?,
            // Mistral puts a version after the suffix.
            _ if [path.as_path(), &path.with_extension("")]
                .iter()
                .any(|candidate| candidate.extension().is_some_and(|suffix| suffix == "model"))
                && path.extension().is_none_or(|suffix| suffix != "json") =>
            {
                completed(model_file_json(&path, in_folder)?)?
            }
            _ => files::read_text(&path)?,
        };
        let parse = |json: String| Self::from_json(json).map_err(|cause| files::damaged(&path, cause));
        let tokenizer = parse(json)?;
        in_folder.and_then(|settings| settings.overrule(&tokenizer)).map_or(Ok(tokenizer), parse)
    }
}

/// Converts a SentencePiece `.model` to `tokenizer.json`. Alone it behaves as in `sentencepiece`, and with its
/// folder's `settings` as in transformers.
fn model_file_json(path: &Path, settings: Option<&Settings>) -> Result<String> {
    let bytes = std::fs::read(path).map_err(Error::io(path))?;
    if byte_bpe::is_rank_file(&bytes) {
        return byte_bpe::rank_file_json(path);
    }
    let reading = match settings {
        None => Reading::Alone,
        Some(settings) if settings.family() == "XLMRoberta" => Reading::AsXlmRoberta,
        Some(settings) if path.ends_with(FAIRSEQ_FILE) && settings.class_name.is_none() => {
            Reading::AsXlmRoberta
        }
        Some(_) if path.ends_with(FAIRSEQ_FILE) => {
            let advice = "load it in transformers and call save_pretrained, which writes tokenizer.json";
            return Err(Error::in_file(
                path,
                format!("is renumbered by its class in transformers; {advice}"),
            ));
        }
        Some(_) => Reading::InFolder,
    };
    from_model_file(&bytes, reading).map_err(|cause| files::damaged(path, cause))
}

/// The `tokenizer.json` of a byte-level `vocab.json` and the `merges.txt` beside it.
fn gpt2_files_json(path: &Path, folder: &dyn Folder, settings: &Settings) -> Result<String> {
    let vocab: Map<String, Value> = files::read_json(path)?;
    if !vocab.contains_key(&to_token(b" ")) {
        return Err(Error::in_file(
            path,
            "is not byte-level BPE; save it as tokenizer.json with transformers",
        ));
    }
    let merges = files::read_text(&folder.require(&["merges.txt"])?)?;
    let merges = merges.lines().filter(|line| !line.is_empty() && !line.starts_with("#version"));

    // A folder without a class has nothing that names its special tokens, so the conventional spellings are used.
    let mut added = Vec::new();
    for name in ["<|endoftext|>", "<s>", "<pad>", "</s>", "<unk>", "<mask>"] {
        if let Some(id) = vocab
            .get(name)
            .and_then(Value::as_u64)
            .filter(|_| settings.family().is_empty() || name.starts_with("<|"))
        {
            added.push(AddedToken { lstrip: name == "<mask>", ..AddedToken::new(id as u32, name, true) });
        }
    }
    let mut model = file::bpe_json("BPE", &[], &[]);
    model["vocab"] = vocab.into();
    model["merges"] = merges.collect();
    let mut pipeline = byte_bpe::gpt2_pipeline();
    pipeline.pre_tokenizer["add_prefix_space"] = (settings.config["add_prefix_space"] == true).into();
    Ok(pipeline.to_json(&added, &model))
}
