//! Opening a transformers model's folder, and refusing one that cannot be adapted.

use std::path::{Path, PathBuf};

use kintok_base::error::{Error, Result};
use kintok_base::files;
use kintok_base::folder::Folder;
use kintok_base::progress::Progress;
use kintok_corpus::hub;
use kintok_vocab::Tokenizer;
use serde_json::Value;

use super::embeddings::Weights;
use super::folder::RECORD_FILE;
use super::report::Adapted;
use crate::checkpoint::SentenceModules;
use crate::context::Context;
use crate::embedder::Embedder;
use crate::tokenizer::GroupedTokenizer;
use crate::traits::Device;
use crate::traits::runtime::{Checkpoint, ModelKind};

pub const CONFIG_FILE: &str = "config.json";
/// An embedding matrix may be padded by this many rows. More mean that the tokenizer belongs to another model.
const MOST_PADDING: usize = 2048;

/// The kind of model, from the class that `config.json` names.
fn kind_of(class: &str, has_modules: bool) -> ModelKind {
    let is = |suffixes: &[&str]| suffixes.iter().any(|suffix| class.ends_with(suffix));
    match () {
        _ if is(&["ForSequenceClassification"]) => ModelKind::Classifier,
        _ if is(&["ForTokenClassification"]) => ModelKind::Tagger,
        // Many embedders still name the class that they were pretrained as.
        _ if has_modules => ModelKind::Embedder,
        // ELECTRA's discriminator has no output embeddings.
        _ if class == "ElectraForPreTraining" => ModelKind::Embedder,
        _ if is(&["ForMaskedLM", "ForPreTraining"]) => ModelKind::Masked,
        _ if is(&["ForCausalLM", "LMHeadModel", "ForConditionalGeneration"]) => ModelKind::Causal,
        _ => ModelKind::Embedder,
    }
}

/// The model that is being adapted.
pub struct Pretrained {
    pub folder: Box<dyn Folder>,
    /// Where its files are on this machine.
    pub path: PathBuf,
    pub files: Vec<String>,
    pub kind: ModelKind,
    pub modules: SentenceModules,
    pub config: Config,
    pub tokenizer: GroupedTokenizer,
    pub weights: Weights,
}

/// `config.json`. It is kept as text, so that nothing but the size changes in it.
pub struct Config {
    text: String,
    json: Value,
}

impl Config {
    fn read(path: &Path) -> Result<Self> {
        let text = files::read_text(path)?;
        // Python writes `Infinity` and `NaN`, which are not valid JSON.
        let json = serde_json::from_str(&text.replace("Infinity", "0").replace("NaN", "0"));
        Ok(Self { json: json.map_err(|error| files::damaged(path, error))?, text })
    }

    /// A setting from `text_config` if the model has one, or else from the top level.
    fn get(&self, key: &str) -> &Value {
        let nested = &self.json["text_config"][key];
        if nested.is_null() { &self.json[key] } else { nested }
    }

    /// Whether transformers imposes this family's pre-tokenizer, whatever the tokenizer's files say.
    pub fn imposes_split(&self) -> bool {
        self.json["model_type"].as_str().is_some_and(|family| family.starts_with("qwen"))
    }

    /// Whether another of the model's sizes is `size` too.
    pub fn has_other_size(&self, size: usize) -> bool {
        let objects = [&self.json, &self.json["text_config"]].into_iter().filter_map(Value::as_object);
        objects.flatten().any(|(key, value)| !key.starts_with("vocab_size") && *value == size)
    }

    /// The text, with each size of the vocabulary that was `old` set to `new`.
    pub fn resized(&self, old: usize, new: usize) -> String {
        let mut parts = self.text.split("\"vocab_size");
        let mut resized = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let value = part.split_once(':').map_or("", |(_, rest)| rest.trim_start());
            let digits =
                value.split(|character: char| !character.is_ascii_digit()).next().unwrap_or_default();
            resized += "\"vocab_size";
            resized += &if digits.parse() == Ok(old) {
                part.replacen(digits, &new.to_string(), 1)
            } else {
                part.to_owned()
            };
        }
        resized
    }
}

/// Why a model with these `modules` cannot be adapted, if it cannot.
fn obstacle_in(modules: &SentenceModules, has_config: bool) -> Option<String> {
    let has = |classes: &[&str]| modules.unsupported.iter().find(|class| classes.contains(&class.as_str()));
    if let Some(class) = has(&["SpladePooling", "MLMTransformer", "SparseStaticEmbedding"]) {
        return Some(format!(
            "is a sparse encoder ({class}), whose output has one dimension for each token, so new tokens would not fit its index; adapt a dense embedder"
        ));
    }
    // Model2Vec's static embeddings are beside a `config.json`, and can be adapted like any others.
    let elsewhere =
        has(&["Router", "Asym", "Transformer", "WordEmbeddings", "BoW", "WordWeights", "CLIPModel"]);
    let class = elsewhere.or(has(&["StaticEmbedding"]).filter(|_| !has_config))?;
    Some(format!(
        "keeps its tokens in a {class} module, which adapt cannot extend; give a model whose transformer is at the top of its folder"
    ))
}

/// Reads a model's settings, and refuses one that cannot be adapted. No weights are downloaded for this.
pub fn inspect(
    name: &Path,
    progress: &Progress,
) -> Result<(Box<dyn Folder>, Config, SentenceModules, ModelKind)> {
    if name.is_file() {
        return Err(Error::in_file(name, "is a file; give the model's folder, or its name on the Hub"));
    }
    let folder = hub::find(name, progress)?;
    let modules = SentenceModules::read(folder.as_ref())?;
    if let Some(obstacle) = obstacle_in(&modules, folder.optional(CONFIG_FILE)?.is_some()) {
        return Err(Error::in_file(name, obstacle));
    }
    let config = Config::read(&folder.require(&[CONFIG_FILE])?)?;
    let kind = kind_of(config.json["architectures"][0].as_str().unwrap_or_default(), modules.is_declared);
    let family = config.json["model_type"].as_str().unwrap_or_default();
    let obstacle = match () {
        _ if ["quantization_config", "quantization"].iter().any(|key| !config.get(key).is_null()) => {
            "is quantised; adapt the model that it was made from, and quantise the result"
        }
        _ if family.starts_with("clip") => {
            "is a CLIP model, which pools at the largest token id, and that would be a new token's; adapt a text encoder that was distilled from it"
        }
        _ if family.starts_with("siglip") => {
            "is a SigLIP model, whose processor builds its tokenizer from spiece.model and would ignore new tokens; adapt another text encoder"
        }
        _ if kind.is_language_model() && config.json["is_encoder_decoder"] == true => {
            "writes text with an encoder and a decoder, which adapt cannot fit; `kintok extend` adds tokens to its tokenizer alone"
        }
        _ => return Ok((folder, config, modules, kind)),
    };
    Err(Error::in_file(name, obstacle))
}

/// The report of the run that made the model in `folder`, if `adapt` did.
pub fn read_record(folder: &dyn Folder) -> Result<Option<Adapted>> {
    folder.optional(RECORD_FILE)?.map(|path| files::read_versioned(&path, 1)).transpose()
}

impl Pretrained {
    pub fn open(name: &Path, progress: &Progress) -> Result<Self> {
        let (folder, config, modules, kind) = inspect(name, progress)?;
        let (path, files) = (folder.require(&[CONFIG_FILE])?.with_file_name(""), folder.list()?);
        let tokenizer = GroupedTokenizer::open(name, progress)?;
        let rows = config.get("vocab_size").as_u64().map_or(tokenizer.vocab_size(), |size| size as usize);
        check_fit(name, tokenizer.tokenizer(), rows)?;
        let weights = Weights::open(folder.as_ref(), &files, rows, config.has_other_size(rows))?;
        Ok(Self { path, folder, files, kind, modules, config, tokenizer, weights })
    }

    /// The report of the run that made this model, if `adapt` did.
    pub fn record(&self) -> Result<Option<Adapted>> {
        read_record(self.folder.as_ref())
    }

    pub fn checkpoint(&self, device: Option<Device>) -> Checkpoint<'_> {
        Checkpoint {
            folder: &self.path,
            kind: self.kind,
            modules: &self.modules,
            device: device.filter(|&device| device != Device::Auto),
        }
    }

    /// The most tokens of an input.
    pub fn max_length(&self) -> usize {
        self.modules
            .max_length
            .unwrap_or(usize::try_from(self.tokenizer.model_max_length()).unwrap_or(usize::MAX))
    }

    pub fn embedder<'a>(&'a self, context: &'a Context, device: Option<Device>) -> Result<Embedder<'a>> {
        Embedder::load(
            self.checkpoint(device),
            self.tokenizer.tokenizer(),
            self.max_length(),
            context.runtime.as_deref(),
        )
    }

    /// A classifier's labels, in the order of its logits.
    pub fn labels(&self) -> Vec<String> {
        let name = |id: usize| self.config.json["id2label"][id.to_string()].as_str().map(String::from);
        let named = Vec::from_iter((0..).map_while(name));
        if named.is_empty() { vec!["LABEL_0".into(), "LABEL_1".into()] } else { named }
    }
}

fn check_fit(name: &Path, tokenizer: &Tokenizer, rows: usize) -> Result<()> {
    let tokens = tokenizer.vocab_size();
    // Gemma's tokenizer has a special token for images, for which its text models have no embedding.
    let special_past_end =
        tokenizer.added_tokens().iter().filter(|token| token.special && token.id as usize >= rows);
    if tokens - special_past_end.take(1).count() > rows || tokens + MOST_PADDING.min(tokens) < rows {
        let advice = "put the model's own tokenizer in its folder";
        return Err(Error::in_file(
            name,
            format!("its tokenizer has {tokens} tokens, and its embedding matrix {rows} rows; {advice}"),
        ));
    }
    Ok(())
}
