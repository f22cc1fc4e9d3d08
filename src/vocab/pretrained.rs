//! Loading a tokenizer from whichever files a folder or a Hub model has.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::file::{self, AddedToken};
use super::sentencepiece::{self, Numbering};
use super::{RegexTokenizer, Tokenizer, byte_bpe, regex, wordpiece};
use crate::hub::Location;
use crate::{Error, Progress, Result, files};

const TOKENIZER_FILE: &str = "tokenizer.json";
const CONFIG_FILE: &str = "tokenizer_config.json";
/// XLM-R and its relatives call their file so.
const FAIRSEQ_FILE: &str = "sentencepiece.bpe.model";
const OTHER_FILES: [&str; 6] =
    [regex::PATTERN_FILE, "vocab.txt", "tokenizer.model", "spiece.model", FAIRSEQ_FILE, "vocab.json"];

/// Where the files that belong with the tokenizer `name` are.
pub(crate) fn location(name: &Path) -> Result<Location> {
    if name.is_file() { Ok(Location::Folder(name.with_file_name(""))) } else { Location::find(name) }
}

fn main_file(location: &Location, progress: &Progress) -> Result<PathBuf> {
    // `tokenizer.json` is fetched even if another file is cached, since their ids can differ.
    match location.optional(TOKENIZER_FILE, progress)? {
        Some(path) => Ok(path),
        None => location.require(&[&[TOKENIZER_FILE][..], &OTHER_FILES].concat(), progress),
    }
}

impl Tokenizer {
    /// Loads a folder, a Hub model's tokenizer, or one file: a `tokenizer.json`, BERT's `vocab.txt`, GPT-2's
    /// `vocab.json`, a `.tiktoken` rank file or a SentencePiece `.model`.
    pub fn from_pretrained(name: impl AsRef<Path>) -> Result<Self> {
        Self::load(name.as_ref(), &Progress::default())
    }

    pub(crate) fn load(name: &Path, progress: &Progress) -> Result<Self> {
        let location = location(name)?;
        let path = if name.is_file() { name.to_owned() } else { main_file(&location, progress)? };
        let json = match path.extension().and_then(|suffix| suffix.to_str()) {
            _ if path.ends_with(regex::PATTERN_FILE) => RegexTokenizer::from_file(&path)?.to_json(),
            _ if path.ends_with("vocab.json") => gpt2_files_json(&path, &location, progress)?,
            Some("tiktoken") => byte_bpe::rank_file_json(&path)?,
            Some("txt") => wordpiece::vocab_txt_json(&path, &location, progress)?,
            Some("model") => {
                // The file alone means what `sentencepiece` makes of it, and a folder what transformers does.
                let numbering =
                    if name.is_file() { Numbering::Own } else { numbering(&path, &location, progress)? };
                let bytes = std::fs::read(&path).map_err(Error::io(&path))?;
                sentencepiece::to_json(&bytes, numbering).map_err(|cause| files::damaged(&path, cause))?
            }
            _ => files::read_text(&path)?,
        };
        Self::from_json(json).map_err(|cause| files::damaged(&path, cause))
    }

    /// The files that other tools know this kind of tokenizer by, beside `tokenizer.json`.
    pub(crate) fn companion_files(&self) -> Vec<(String, Vec<u8>)> {
        self.0.model.companion_files(self)
    }

    /// The reserved tokens as `tokenizer_config.json` lists them.
    pub(crate) fn added_tokens_json(&self) -> Value {
        let mut listed = Map::new();
        for token in &self.0.added {
            let Value::Object(mut fields) = json!(token) else { unreachable!("a struct is an object") };
            fields.shift_remove("id");
            listed.insert(token.id.to_string(), fields.into());
        }
        listed.into()
    }
}

fn numbering(path: &Path, location: &Location, progress: &Progress) -> Result<Numbering> {
    let class = location.json(CONFIG_FILE, progress)?["tokenizer_class"].take();
    let family = location.json("config.json", progress)?["model_type"].take();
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
fn gpt2_files_json(path: &Path, location: &Location, progress: &Progress) -> Result<String> {
    let vocab: Map<String, Value> = files::read_json(path)?;
    if !vocab.contains_key(&byte_bpe::to_token(b" ")) {
        return Err(Error::in_file(
            path,
            "is not byte-level BPE; save it as tokenizer.json with transformers",
        ));
    }
    let merges = files::read_text(&location.require(&["merges.txt"], progress)?)?;
    let merges = merges.lines().filter(|line| !line.is_empty() && !line.starts_with("#version"));

    // Newer folders list their added tokens. Older ones leave them to their class, but name them by custom.
    let settings = location.json(CONFIG_FILE, progress)?;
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
    // These two files do not hold the split, and Qwen's is not GPT-2's.
    if settings["tokenizer_class"].as_str().is_some_and(|class| class.starts_with("Qwen")) {
        return Err(Error::in_file(
            path,
            "needs its class's own split; save it as tokenizer.json with transformers",
        ));
    }
    Ok(pipeline.to_json(&added, &model))
}
