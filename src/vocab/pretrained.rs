//! Loading a tokenizer from whichever files a folder or a Hub model has, and writing the other formats.

use std::path::Path;

use serde_json::{Value, json};

use super::file::{self, AddedToken};
use super::tokenizer::Model;
use super::{RegexTokenizer, Tokenizer, regex, sentencepiece};
use crate::hub::Location;
use crate::{Progress, Result, files};

const FILES: [&str; 6] = [
    "tokenizer.json",
    regex::PATTERN_FILE,
    "vocab.txt",
    "tokenizer.model",
    "spiece.model",
    "sentencepiece.bpe.model",
];

impl Tokenizer {
    /// Loads a folder, a Hub model's tokenizer, or one file: a `tokenizer.json`, BERT's `vocab.txt` or a
    /// SentencePiece `.model`.
    pub fn from_pretrained(name: impl AsRef<Path>) -> Result<Self> {
        Self::load(name.as_ref(), &Progress::default())
    }

    pub(crate) fn load(name: &Path, progress: &Progress) -> Result<Self> {
        let location =
            if name.is_file() { Location::Folder(name.with_file_name("")) } else { Location::find(name)? };
        // `tokenizer.json` is fetched even if another file is cached, since their ids can differ.
        let found =
            if name.is_file() { Some(name.to_owned()) } else { location.first_of(&FILES[..1], progress)? };
        let path = found.map_or_else(|| location.require(&FILES, progress), Ok)?;
        let json = match path.extension().and_then(|suffix| suffix.to_str()) {
            _ if path.ends_with(regex::PATTERN_FILE) => RegexTokenizer::from_file(&path)?.to_json(),
            Some("txt") => vocab_txt_json(&path, &location, progress)?,
            Some("model") => {
                let bytes = std::fs::read(&path).map_err(crate::Error::io(&path))?;
                sentencepiece::to_json(&bytes).map_err(|cause| files::damaged(&path, cause))?
            }
            _ => files::read_text(&path)?,
        };
        Self::from_json(json).map_err(|cause| files::damaged(&path, cause))
    }

    /// The files that other tools know this kind of tokenizer by, beside `tokenizer.json`.
    pub(crate) fn companion_files(&self) -> Vec<(String, Vec<u8>)> {
        match &self.0.model {
            Model::ByteBpe(..) | Model::ClassicBpe(_) => Vec::new(),
            Model::Regex(chunker) => RegexTokenizer::from_parts(chunker.clone(), self).text_files(),
            Model::Cobpe(cobpe) => vec![("modifiers.json".into(), cobpe.modifiers.to_json().into())],
            Model::Standard(_) if self.file().model.kind() == "WordPiece" => {
                vec![("vocab.txt".into(), (Vec::from_iter(self.0.tokens.iter()).join("\n") + "\n").into())]
            }
            Model::Standard(_) => Vec::from_iter(
                sentencepiece::from_tokenizer(self).map(|model| ("tokenizer.model".into(), model)),
            ),
        }
    }

    /// The reserved tokens as `tokenizer_config.json` lists them.
    pub(crate) fn added_tokens_json(&self) -> Value {
        let entry = |token: &AddedToken| {
            let mut fields = json!(token);
            fields.as_object_mut().map(|fields| fields.shift_remove("id"));
            (token.id.to_string(), fields)
        };
        Value::Object(self.0.added.iter().map(entry).collect())
    }
}

/// BERT's own files say how to normalise. Without them the text is left as it is.
pub(crate) fn vocab_txt_json(path: &Path, location: &Location, progress: &Progress) -> Result<String> {
    let tokens: Vec<String> = files::read_text(path)?.lines().map(String::from).collect();
    if !tokens.iter().any(|token| token == "[UNK]") {
        return Err(files::damaged(path, "it has no [UNK]"));
    }
    let (mut pipeline, model) = file::word_piece(&tokens);
    let settings: Value = location
        .optional("tokenizer_config.json", progress)
        .map_or(Ok(Value::Null), |path| files::read_json(&path))?;
    let is_bert = tokens.iter().any(|token| token == "[CLS]")
        && settings["tokenizer_class"] != "PreTrainedTokenizerFast";
    if is_bert {
        let has_capitals = tokens
            .iter()
            .any(|token| !token.starts_with('[') && token.starts_with(|c: char| c.is_ascii_uppercase()));
        pipeline.normalizer = json!({
            "type": "BertNormalizer", "clean_text": true, "strip_accents": settings["strip_accents"].as_bool(),
            "handle_chinese_chars": settings["tokenize_chinese_chars"].as_bool().unwrap_or(true),
            "lowercase": settings["do_lower_case"].as_bool().unwrap_or(!has_capitals),
        });
    }
    let is_special = |token: &str| {
        ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"].contains(&token)
            || (token.starts_with("<|") && token.ends_with("|>"))
    };
    let special = (0..).zip(&tokens).filter(|(_, token)| is_special(token));
    let added: Vec<_> = special
        .map(|(id, token)| AddedToken { id, content: token.clone(), special: true, ..AddedToken::default() })
        .collect();
    Ok(pipeline.to_json(&added, &model))
}
